"""The bounds of chapters 2, 3 and 5.1 of Domingues (2022). Each refuses arguments outside its theorem's conditions.

``n_episodes`` may be an array, to draw a curve. A name that ends in ``_order`` omits constants and logarithms, which
the theorem does not give: it shows a slope, not a level. Lower bounds hold for the worst MDP of a size, not for each.
"""

import math
from typing import Any

import numpy as np
from scipy.special import rel_entr

from sb3_explore import _checks
from sb3_explore.mdp.regularizers import regularized_maximum


def mbqvi_parameters(
    n_states: int, n_actions: int, gamma: float, epsilon: float, delta: float, max_reward: float = 1.0
) -> tuple[int, int]:
    """Theorem 2.1: the samples of each action, and the iterations, that give Q within ``epsilon``."""
    n_states, n_actions = _sizes(n_states=n_states, n_actions=n_actions)
    gamma, precision, delta = _discount(gamma), _precision(epsilon, max_reward), _probability(delta)
    n_samples = 32 / ((1 - gamma) ** 4 * precision**2) * math.log(4 * n_states * n_actions / delta)
    return math.ceil(n_samples), _effective_horizon(gamma, precision)


def sparse_sampling_parameters(
    n_actions: int, gamma: float, epsilon: float, delta: float, max_reward: float = 1.0
) -> tuple[int, int]:
    """Theorem 2.2: the width C and the depth H that give one state's Q within ``epsilon``."""
    n_actions = _checks.integer("n_actions", n_actions, at_least=2)
    gamma, precision, confidence = _discount(gamma), _precision(epsilon, max_reward), math.log(2 / _probability(delta))
    depth = 1 + _effective_horizon(gamma, precision)
    factor = 8 * gamma**2 / ((1 - gamma) ** 4 * precision**2)
    # The inner logarithm turns negative where gamma is tiny, outside the range of the lemma behind it.
    union = 2 * depth * max(math.log(2 * n_actions * depth * factor * confidence), 0)
    return math.ceil(factor * (confidence + union)), depth


def sparse_sampling_policy_loss(gamma: float, epsilon: float, delta: float, max_reward: float = 1.0) -> float:
    """Lemma 2.3: the value lost by acting greedily on estimates that are within ``epsilon``, except with ``delta``."""
    gamma, epsilon, max_reward = _discount(gamma), _positive("epsilon", epsilon), _positive("max_reward", max_reward)
    return 2 * epsilon / (1 - gamma) + 2 * _probability(delta) * max_reward / (1 - gamma) ** 2


def planning_lower_order(gamma: float, epsilon: float) -> float:
    """Theorem 2.4: the calls that any ``epsilon``-optimal planner needs when the states are unlimited."""
    with np.errstate(over="ignore"):
        return float(np.power(_positive("epsilon", epsilon), 1 / math.log(_discount(gamma))))


def smooth_cruiser_order(epsilon: float) -> float:
    """Theorems 2.6 and 2.7: SmoothCruiser's calls. The planner's ``n_calls`` is the exact number."""
    return _positive("epsilon", epsilon) ** -4


def regularization_gap(n_actions: int, gamma: float, regularizer: str, temperature: float) -> float:
    """Section 2.3.3: the most by which regularised and plain optimal values differ, F(0) / (1 - gamma)."""
    maximum, _ = regularized_maximum(regularizer, temperature)
    return float(maximum(np.zeros(_sizes(n_actions=n_actions)))[0]) / (1 - _discount(gamma))


def bernoulli_kl(p: float, q: float) -> float:
    """Definition 3.5: kl(p, q)."""
    p, q = (_checks.number(name, value, at_least=0, at_most=1) for name, value in (("p", p), ("q", q)))
    return float(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


def worst_case_gap(n_arms: int, n_episodes: Any) -> Any:
    """The gap that makes eq. 3.8 largest, for a hard MDP with ``n_arms`` choices of stage, leaf and action."""
    n_arms = _checks.integer("n_arms", n_arms, at_least=2)
    # The proof bounds a divergence by 4 gap^2, which holds for gaps up to 1/4.
    n_episodes = _episodes(n_episodes, math.ceil(2 * (n_arms - 1) ** 2 / n_arms), "A gap of at most 1/4")
    return (1 - 1 / n_arms) * np.sqrt(n_arms / (8 * n_episodes))


def hard_mdp_regret(n_arms: int, n_paid_steps: int, n_episodes: Any) -> Any:
    """Eq. 3.8, with its first factor squared: the expected regret, averaged over targets, at the worst-case gap.

    :param n_paid_steps: The steps for which the good state pays, H - H_bar - d.
    """
    gap = worst_case_gap(n_arms, n_episodes)
    return _sizes(n_paid_steps=n_paid_steps)[0] * gap * _episodes(n_episodes) * (1 - 1 / float(n_arms)) / 2


def regret_lower_bound(n_states: int, n_actions: int, horizon: int, n_episodes: Any) -> Any:
    """Theorem 3.8: any algorithm's expected regret, on some MDP whose transitions depend on the stage."""
    n_states, n_actions, horizon = _assumption_3_4(n_states, n_actions, horizon)
    n_episodes = _episodes(n_episodes, horizon * n_states * n_actions, "Theorem 3.8")
    return np.sqrt(n_episodes * float(horizon**3 * n_states * n_actions)) / (48 * math.sqrt(6))


def bpi_lower_bound(n_states: int, n_actions: int, horizon: int, epsilon: float, delta: float) -> float:
    """Theorem 3.9: the expected episodes before an (epsilon, delta)-PAC algorithm can stop, on some MDP."""
    n_states, n_actions, horizon = _assumption_3_4(n_states, n_actions, horizon)
    return horizon**3 * n_states * n_actions * _pac_factor(horizon, epsilon, delta) / 3456


def pac_mdp_lower_bound(n_states: int, n_actions: int, horizon: int, epsilon: float, delta: float) -> float:
    """Corollary 3.10: a number of mistakes that is exceeded with probability above ``delta``, on some MDP."""
    return bpi_lower_bound(n_states, n_actions, horizon, epsilon, delta) / 2 - 1


def regret_lower_order(n_states: int, n_actions: int, horizon: int, n_episodes: Any, stationary: bool = False) -> Any:
    """Theorem 3.11, which needs no full tree; with ``stationary``, section 3.5.2."""
    n_states, n_actions, horizon = _sizes(n_states=n_states, n_actions=n_actions, horizon=horizon)
    size = _relaxed_size(n_states, n_actions, horizon, stationary)
    return np.sqrt(size * _episodes(n_episodes, horizon * n_states * n_actions, "Theorem 3.11"))


def bpi_lower_order(
    n_states: int, n_actions: int, horizon: int, epsilon: float, delta: float, stationary: bool = False
) -> float:
    """Theorem 3.12 and, for mistakes, Corollary 3.13; with ``stationary``, section 3.5.2."""
    n_states, n_actions, horizon = _sizes(n_states=n_states, n_actions=n_actions, horizon=horizon)
    return _relaxed_size(n_states, n_actions, horizon, stationary) * _pac_factor(horizon, epsilon, delta)


def ucbvi_regret_order(n_states: int, n_actions: int, horizon: int, n_episodes: Any) -> Any:
    """Theorem 3.14: the regret of UCBVI with Hoeffding's bonus."""
    n_states, n_actions, horizon = _sizes(n_states=n_states, n_actions=n_actions, horizon=horizon)
    slope = horizon**2 * math.sqrt(n_states * n_actions) + horizon**1.5
    return slope * np.sqrt(_episodes(n_episodes)) + float(horizon**3 * n_states**2 * n_actions)


def rf_ucrl_order(n_states: int, n_actions: int, horizon: int, epsilon: float, delta: float) -> float:
    """Theorem 5.1: the episodes before RF-UCRL stops."""
    return _sizes(horizon=horizon)[0] * rf_express_order(n_states, n_actions, horizon, epsilon, delta)


def rf_express_order(n_states: int, n_actions: int, horizon: int, epsilon: float, delta: float) -> float:
    """Theorem 5.2: the episodes before RF-Express stops."""
    n_states, n_actions, horizon = _sizes(n_states=n_states, n_actions=n_actions, horizon=horizon)
    confidence = n_states - math.log(_probability(delta))
    return horizon**3 * n_states * n_actions * confidence / _positive("epsilon", epsilon) ** 2


def _sizes(**sizes: int) -> list[int]:
    return [_checks.integer(name, size, at_least=1) for name, size in sizes.items()]


def _positive(name: str, value: float) -> float:
    return _checks.number(name, value, above=0)


def _probability(delta: float) -> float:
    return _checks.number("delta", delta, above=0, at_most=1)


def _discount(gamma: float) -> float:
    gamma = _checks.number("gamma", gamma, above=0, at_most=1)
    if gamma == 1:
        raise ValueError("`gamma` must be below 1, since the sum of rewards is endless.")
    return gamma


def _precision(epsilon: float, max_reward: float) -> float:
    return _positive("epsilon", epsilon) / _positive("max_reward", max_reward)


def _effective_horizon(gamma: float, precision: float) -> int:
    """The steps after which what is left of a value is under half of ``precision``."""
    return max(math.ceil(math.log(2 / (precision * (1 - gamma)), 1 / gamma)), 1)


def _episodes(n_episodes: Any, at_least: int = 0, source: str = "A bound") -> np.ndarray:
    episodes = np.asarray(n_episodes, dtype=float)
    if not np.all(episodes >= at_least):
        raise ValueError(f"{source} needs `n_episodes` of at least {at_least}; got {episodes.min():g}.")
    return episodes


def _assumption_3_4(n_states: int, n_actions: int, horizon: int) -> tuple[int, int, int]:
    n_states = _checks.integer("n_states", n_states, at_least=6)
    n_actions = _checks.integer("n_actions", n_actions, at_least=2)
    depth = n_nodes = 0
    while n_nodes < n_states - 3:
        depth, n_nodes = depth + 1, n_nodes * n_actions + 1
    if n_nodes != n_states - 3:
        raise ValueError(
            f"Assumption 3.4 needs a full tree and three more states: with {n_actions} actions the next such size is "
            f"n_states={n_nodes + 3}. For any size use `regret_lower_order` or `bpi_lower_order`."
        )
    return n_states, n_actions, _checks.integer("horizon", horizon, at_least=3 * depth)


def _pac_factor(horizon: int, epsilon: float, delta: float) -> float:
    epsilon = _checks.number("epsilon", epsilon, above=0, at_most=horizon / 24)
    return -math.log(_checks.number("delta", delta, above=0, at_most=1 / 16)) / epsilon**2


def _relaxed_size(n_states: int, n_actions: int, horizon: int, stationary: bool) -> float:
    """H^3 S A, or H^2 S A, counting only the states that a tree within the horizon can hold."""
    if n_states < 11 or n_actions < 4 or horizon < 6:
        raise ValueError("Theorems 3.11 and 3.12 need `n_states` >= 11, `n_actions` >= 4 and `horizon` >= 6.")
    reachable = n_actions ** min(horizon / 3 - 2, math.log(n_states, n_actions))
    return reachable * n_actions * horizon ** (2 if _checks.flag("stationary", stationary) else 3)
