"""UCRL2 (Jaksch, Ortner and Auer 2010), for a finite horizon."""

import math
from typing import Any

import numpy as np
from numba import njit
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents._overdue import headroom, overdue_shares
from sb3_explore.agents._reading import number_or_word
from sb3_explore.agents.tabular._counts import Arrays
from sb3_explore.agents.tabular.base import OptimisticAgent

_ANYTIME_SCALE = 0.02


def reward_radius(n: np.ndarray, steps: int, n_states: int, n_actions: int, delta: float) -> np.ndarray:
    """How far a mean reward may be from its estimate (Jaksch et al. 2010, eq. 3)."""
    return np.sqrt(3.5 * math.log(2 * n_states * n_actions * steps / delta) / np.maximum(n, 1))


def transition_radius(n: np.ndarray, steps: int, n_states: int, n_actions: int, delta: float) -> np.ndarray:
    """How far the transitions may be from their estimate, in L1 (Jaksch et al. 2010, eq. 4)."""
    return np.sqrt(14 * n_states * math.log(2 * n_actions * steps / delta) / np.maximum(n, 1))


@njit(cache=True)
def best_in_ball(
    successors: np.ndarray, probabilities: np.ndarray, values: np.ndarray, best: float, radius: float
) -> float:
    """The largest p V within an L1 ``radius`` of the estimate (Jaksch et al. 2010, figure 2).

    Half of the radius moves to the state of value ``best``, from the worst successors first.
    """
    moved = min(radius / 2, 1.0)
    total, left = moved * best, moved
    for entry in np.argsort(values[successors]):
        taken = min(left, probabilities[entry])
        left -= taken
        total += (probabilities[entry] - taken) * values[successors[entry]]
    return total


@njit(cache=True)
def extended_backup(
    arrays: Arrays, rewards: np.ndarray, radii: np.ndarray, can_terminate: bool, q: np.ndarray, values: np.ndarray
) -> None:
    """Extended value iteration (Jaksch et al. 2010, eq. 5), over the stages, into ``q`` and ``values``.

    :param rewards: Each row's upper bound.
    :param radii: Each row's L1 radius.
    """
    visits, _, spans, successors, _, probabilities = arrays
    horizon, n_states, n_actions = q.shape
    for stage in range(horizon - 1, -1, -1):
        later = values[stage + 1]
        best = later[: n_states + can_terminate].max()
        for state in range(n_states):
            for action in range(n_actions):
                row = ((stage * n_states + state) * n_actions + action) % len(visits)
                if visits[row]:
                    first, end = spans[row, 0], spans[row, 1]
                    onward = best_in_ball(successors[first:end], probabilities[first:end], later, best, radii[row])
                    q[stage, state, action] = rewards[row] + onward
            values[stage, state] = min(horizon - stage, q[stage, state].max())


class UCRL2(OptimisticAgent):
    """Before each episode, plays the optimal policy of the best MDP within confidence sets around the estimate.

    The paper's agent has no resets and maximises the average reward; this one has its confidence sets and a horizon.
    Further keyword arguments are those of :class:`~sb3_explore.agents.tabular.base.TabularAgent`.

    :param bonus_scale: Multiplies both radii. At 1 they are the paper's, and hold with probability 1 - ``delta``.
        ``"anytime"`` is 0.02, and also widens the sets of neglected actions.
    :param delta: The probability with which the confidence sets may fail.
    """

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        bonus_scale: float | str = "anytime",
        delta: float = 0.1,
        **kwargs: Any,
    ) -> None:
        self.bonus_scale = number_or_word("bonus_scale", bonus_scale, ["anytime"])
        self.delta = _checks.number("delta", delta, above=0, at_most=1)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def _reward_scale(self) -> tuple[float, float]:
        low, high = self._rewards.bounds()
        return low, (high - low) * headroom(self.horizon, self._rewards.is_inferred())

    def _plan(self) -> None:
        super()._plan()
        self._set_scale()
        (low, width), arrays = self._scale, self._counts.arrays
        sizes = arrays[0], max(self._n_updates, 1), self.n_states, self.n_actions, self.delta
        scale, quota = (_ANYTIME_SCALE, self._quota()) if isinstance(self.bonus_scale, str) else (self.bonus_scale, 0.0)
        means, overdue = (arrays[1][:, 0] - low) / width, overdue_shares(arrays[0], quota)
        rewards = means + scale * reward_radius(*sizes) + overdue * (1 - means)
        radii = scale * transition_radius(*sizes) + 2 * overdue
        extended_backup(arrays, rewards, radii, self._rewards.has_terminated, self._q, self._values)
