"""The constants, tunings and regret bounds of Domingues (2022), chapter 4. T counts episodes.

The theorems hide constants and logarithms, so the bounds give an order of growth, not a number that regret stays
under. Rewards lie in [0, 1].
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sb3_explore import _checks

# Assumption 4.4 for the Gaussian kernel: its decay constant is 1, and this is its largest slope.
_GAUSSIAN_SLOPE = math.exp(-0.5)


class Tuning(NamedTuple):
    """A row of Table 4.1. KeRNS takes the bandwidth, and either ``forgetting`` or ``window``."""

    bandwidth: float
    forgetting: float
    window: int


def _positive(**values: float) -> list[float]:
    return [_checks.number(name, value, above=0) for name, value in values.items()]


def _non_negative(**values: float) -> list[float]:
    return [_checks.number(name, value, at_least=0) for name, value in values.items()]


def _episodes(n_episodes: ArrayLike) -> np.ndarray:
    episodes = np.asarray(n_episodes, dtype=float)
    if not (np.isfinite(episodes) & (episodes >= 0)).all():
        raise ValueError(f"`n_episodes` must be finite and not negative; got {n_episodes!r}.")
    return episodes


def cube_covering_number(radius: float, dimension: int) -> int:
    """The size of a grid that covers the unit cube with Euclidean balls: an upper bound on its covering number."""
    radius, dimension = _checks.number("radius", radius, above=0), _checks.integer("dimension", dimension, at_least=1)
    return math.ceil(math.sqrt(dimension) / (2 * radius)) ** dimension


def theory_kappas(
    n_episodes: int,
    horizon: int,
    *,
    dimension: int,
    n_actions: int,
    bandwidth: float,
    regularization: float,
    lipschitz: float,
    reward_lipschitz: float,
    transition_lipschitz: float,
    delta: float = 0.1,
) -> tuple[float, float, float]:
    """The ``bonus`` of Definition C.1, for the Gaussian kernel and the Euclidean metric on the unit cube.

    The definition's closing kappas contradict the bonus above them. These are derived from that bonus.

    :param dimension: The number of coordinates of a state.
    :param lipschitz: L, of the optimal Q-function (Assumption 4.3).
    :param reward_lipschitz: L_r (Assumption 4.2).
    :param transition_lipschitz: L_p.
    :param delta: The probability with which optimism may fail.
    """
    episodes, stages, actions = _positive(n_episodes=n_episodes, horizon=horizon, n_actions=n_actions)
    sigma, beta = _positive(bandwidth=bandwidth, regularization=regularization)
    slope, reward_slope, transition_slope = _non_negative(
        lipschitz=lipschitz, reward_lipschitz=reward_lipschitz, transition_lipschitz=transition_lipschitz
    )
    delta = _checks.number("delta", delta, above=0, at_most=1)

    def width(n_stages: float) -> float:
        """sqrt(2 theta): of the rewards for one stage, and of the transitions for H."""
        covering = math.log(cube_covering_number(sigma**2 / (n_stages * episodes), dimension))
        return math.sqrt(2 * (covering + math.log(n_stages * actions * math.sqrt(1 + episodes / beta) * 6 / delta)))

    def bias(n_stages: float, constant: float) -> float:
        smoothing = 2 * constant * slope * (1 + math.sqrt(math.log(episodes / beta + math.e)))
        return _GAUSSIAN_SLOPE * (width(n_stages) / (2 * beta**1.5) + 4 / beta) + smoothing

    total_bias = bias(1, reward_slope) + bias(stages, transition_slope)
    return width(1) / stages + width(stages), 1 + 1 / stages, total_bias * sigma


def stationary_bandwidth(n_episodes: int, dimension: float) -> float:
    """Corollary 4.8: sigma = T^(-1 / (2 d + 1)), for a covering dimension d above 0."""
    episodes, d = _positive(n_episodes=n_episodes, dimension=dimension)
    return episodes ** (-1 / (2 * d + 1))


def kerns_tuning(n_episodes: int, horizon: int, dimension: float, variation: float, bound: int = 1) -> Tuning:
    """Corollary 4.13 and Table 4.1. On a finite MDP the bandwidth is 0: leave that argument out of the agent.

    :param dimension: The covering dimension d, which is 0 for a finite MDP.
    :param variation: Delta (Definition 4.11). It must be small enough for the regret to be sublinear.
    :param bound: Which bound of Theorem 4.12 to tune: 1 is better in Delta, and 2 in T.
    """
    episodes, stages, variation = _positive(n_episodes=n_episodes, horizon=horizon, variation=variation)
    (d,), bound = _non_negative(dimension=dimension), _checks.choice("bound", bound, [1, 2])
    if d == 0 or bound == 1:
        bandwidth, most = episodes ** (-1 / (2 * d + 3)), episodes ** (3 / (2 * d + 3))
        rate = variation ** (2 / 3) * episodes ** (-(2 * d + 2) / (2 * d + 3))
    else:
        bandwidth, most = episodes ** (-1 / (2 * d + 2)), episodes ** (1 / (d + 1))
        rate = math.sqrt(variation) / stages * episodes ** (-(2 * d + 1) / (2 * d + 2))
    if variation >= most:
        raise ValueError(
            f"Table 4.1 needs a `variation` below {most:.4g} for {episodes:g} episodes; got {variation:g}. "
            "Use more episodes, or choose `forgetting` by hand."
        )
    window = math.log(episodes / -math.expm1(-rate)) / rate
    return Tuning(bandwidth if d else 0.0, math.exp(-rate), math.ceil(window))


def variation(rewards: ArrayLike, transition_shifts: ArrayLike = 0.0, lipschitz: float = 1.0) -> float:
    """Definition 4.11: Delta = Delta_r + L Delta_p.

    :param rewards: The mean rewards, (episodes, H, ...), on a mesh of states and actions. Episodes that repeat the
        one before may be left out.
    :param transition_shifts: The 1-Wasserstein distances between consecutive episodes' transitions, on such a mesh:
        (episodes - 1, H, ...). For dynamics that add noise to a drift, it is the distance between the drifts.
    :param lipschitz: L.
    """
    rewards, shifts = np.asarray(rewards, dtype=float), np.asarray(transition_shifts, dtype=float)
    if rewards.ndim < 2 or (shifts.any() and shifts.shape[:2] != (len(rewards) - 1, rewards.shape[1])):
        raise ValueError(
            "`rewards` must have shape (episodes, H, ...), and `transition_shifts` (episodes - 1, H, ...)."
        )

    def total(changes: np.ndarray) -> float:
        return float(np.abs(changes).max(axis=tuple(range(2, changes.ndim))).sum())

    return total(np.diff(rewards, axis=0)) + _checks.number("lipschitz", lipschitz, at_least=0) * total(shifts)


def kernel_ucbvi_regret(
    n_episodes: ArrayLike,
    horizon: int,
    *,
    n_pairs: float,
    n_states: float,
    bandwidth: float,
    lipschitz: float,
    real_time: bool = False,
) -> np.ndarray:
    """Theorem 4.7, or Theorem 4.14 with ``real_time``.

    :param n_pairs: The covering number of the state-action space at the bandwidth.
    :param n_states: That of the state space.
    """
    episodes = _episodes(n_episodes)
    stages, pairs, states = _positive(horizon=horizon, n_pairs=n_pairs, n_states=n_states)
    sigma, slope = _non_negative(bandwidth=bandwidth, lipschitz=lipschitz)
    regret = stages**2 * np.sqrt(pairs * episodes) + slope * stages * episodes * sigma + stages**3 * pairs * states
    return regret + _checks.flag("real_time", real_time) * stages**2 * states


def kerns_regret(
    n_episodes: ArrayLike,
    horizon: int,
    *,
    n_pairs: float,
    n_states: float,
    bandwidth: float,
    lipschitz: float,
    forgetting: float,
    window: int,
    variation: float,
    radius: float = 0.0,
) -> np.ndarray:
    """Theorem 4.12 on dynamic regret, or Theorem 4.16 with the ``radius`` of the representatives.

    The covering numbers are those of :func:`kernel_ucbvi_regret`.
    """
    episodes = _episodes(n_episodes)
    stages, pairs, states, span = _positive(horizon=horizon, n_pairs=n_pairs, n_states=n_states, window=window)
    sigma, slope, drift, epsilon = _non_negative(
        bandwidth=bandwidth, lipschitz=lipschitz, variation=variation, radius=radius
    )
    factor = _checks.number("forgetting", forgetting, above=0, at_most=1)
    if factor == 1 or (epsilon and not sigma):
        raise ValueError("The bound needs `forgetting` below 1, and a `bandwidth` above 0 if there is a `radius`.")
    rate = -math.log(factor)
    first = stages**2 * (math.sqrt(rate * states * pairs) + pairs * rate)
    second = stages**2 * math.sqrt(rate * pairs) + stages**3 * pairs * states * rate
    bias = factor**span / (1 - factor) * stages**3 + slope * stages * sigma
    projection = 2 * slope * epsilon * stages**2 + epsilon / sigma * stages**3 if epsilon else 0.0
    return (min(first, second) + bias + projection) * episodes + span * drift * stages
