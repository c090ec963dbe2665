"""Information-directed sampling (Russo and Van Roy 2014), which section 5 of Nguyen and Hu suggests for MDPs."""

from typing import Any

import numpy as np
from numba import njit
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents.tabular.base import TabularAgent
from sb3_explore.agents.tabular.psrl import solve_a_draw


@njit(cache=True)
def regret_and_information(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each action's expected regret, and the variance of E[Q(a) | the best action], which stands for information.

    This is the variance-based IDS of Russo and Van Roy (2014), with draws of Q in place of mean rewards.

    :param draws: From the posterior of Q at one state: (M, A).
    """
    n_draws, n_actions = draws.shape
    wins, sums, regrets = np.zeros(n_actions), np.zeros((n_actions, n_actions)), np.zeros(n_actions)
    for draw in draws:
        best = draw.argmax()
        wins[best] += 1
        for action in range(n_actions):
            sums[best, action] += draw[action]
            regrets[action] += (draw[best] - draw[action]) / n_draws
    information = np.zeros(n_actions)
    for action in range(n_actions):
        mean = sums[:, action].sum() / n_draws
        for best in range(n_actions):
            if wins[best]:
                information[action] += wins[best] / n_draws * (sums[best, action] / wins[best] - mean) ** 2
    return regrets, information


@njit(cache=True)
def least_information_ratio(regrets: np.ndarray, information: np.ndarray) -> tuple[int, int, float]:
    """The mixture that minimises regret^2 / information: two actions, and the probability of the second.

    Two are always enough (Russo and Van Roy 2014). The ratio is convex along each pair, with a closed-form minimum.
    """
    safest = int(regrets.argmin())
    choice = (safest, safest, 0.0)
    if regrets[safest] == 0:
        return choice
    least = np.inf
    for first in range(len(regrets)):
        for second in range(len(regrets)):
            dearer, richer, share = regrets[second] - regrets[first], information[second] - information[first], 0.0
            if dearer > 0 and richer > 0:
                share = min(max(regrets[first] / dearer - 2 * information[first] / richer, 0.0), 1.0)
            gain = information[first] + share * richer
            ratio = (regrets[first] + share * dearer) ** 2 / gain if gain > 0 else np.inf
            if ratio < least:
                least = ratio
                choice = (first, second, share)
    return choice


@njit(cache=True)
def choose_actions(draws: np.ndarray, rng: np.random.Generator, chosen: np.ndarray) -> None:
    """Draw an action for each stage and state from its mixture, and mark it with 1 in ``chosen``: (H, S, A)."""
    chosen[:] = 0.0
    for stage in range(chosen.shape[0]):
        for state in range(chosen.shape[1]):
            first, second, share = least_information_ratio(*regret_and_information(draws[:, stage, state]))
            chosen[stage, state, second if rng.random() < share else first] = 1.0


class IDS(TabularAgent):
    """At each state, plays the mixture of actions whose squared regret is least for what it tells about the best one.

    Both are estimated before each episode, from the optimal Q of several MDPs drawn from :class:`PSRL`'s posterior.
    No regret bound is proven for this use in MDPs. Further keyword arguments are those of
    :class:`~sb3_explore.agents.tabular.base.TabularAgent`.

    :param n_samples: The MDPs drawn. A plan costs as much as that many of PSRL's.
    """

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        n_samples: int = 16,
        **kwargs: Any,
    ) -> None:
        self.n_samples = _checks.integer("n_samples", n_samples, at_least=2)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def _build(self) -> None:
        super()._build()
        if (needed_mb := self.n_samples * self._q.nbytes // 10**6) > self.max_memory_mb:
            raise ValueError(
                f"n_samples={self.n_samples} tables would take {needed_mb:,} MB, past "
                f"max_memory_mb={self.max_memory_mb:g}. Lower `n_samples` or `horizon`, or raise `max_memory_mb`."
            )

    def _plan(self) -> None:
        super()._plan()
        posterior = self._counts.arrays, self._seen, *self._reward_scale(), self._rewards.has_terminated, self._hope()
        draws = np.empty((self.n_samples, *self._q.shape))
        for draw in draws:
            solve_a_draw(*posterior, self._rng, draw)
        choose_actions(draws, self._rng, self._q)
