"""Least-squares value iteration: the backward pass that all three agents share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np

from sb3_explore.agents.lsvi._noise import mix
from sb3_explore.agents.lsvi._regression import Batch, Regression

#: From a stage, its fitted function and a batch to the (n, A) numbers that are added to f.
Bonus = Callable[[int, Any, Batch], np.ndarray]

_TIE = 1e-10
# Small enough to change no real decision, and far above the tolerance for ties: the earlier of two equal rewards wins.
_IMPATIENCE = 1e-6


class Scale(NamedTuple):
    """The rewards that a plan allows for. Values are clipped to ``[low, high]`` a step; bonuses scale by ``unit``."""

    low: float
    high: float
    unit: float


@numba.njit(cache=True)
def greedy(
    scores: np.ndarray, floor: float, ceiling: float, hashes: np.ndarray, key: int
) -> tuple[np.ndarray, np.ndarray]:
    """``V = clip(max Q)`` and the greedy actions. Clipping would tie actions, so they are compared before it.

    Real ties are broken by a hash: at random, yet always alike for one key and state.
    """
    values, actions = np.empty(len(scores)), np.zeros(len(scores), np.int32)
    for state in range(len(scores)):
        best, n_tied = -np.inf, 0
        for action in range(scores.shape[1]):
            best = max(best, scores[state, action])
        good = best - _TIE * abs(best)
        for action in range(scores.shape[1]):
            if scores[state, action] >= good:
                n_tied += 1
                if n_tied == 1 or mix(mix(hashes[state], ~key), action) % np.uint64(n_tied) == 0:
                    actions[state] = action
        values[state] = min(max(best, floor), ceiling)
    return values, actions


class Plan:
    """``Q_h = f_h + bonus`` for h = H, ..., 1, where f_h regresses ``r + V_{h+1}`` (Nguyen and Hu, section 2.1).

    :param regressions: One for all stages, or one for each.
    :param horizon: H.
    :param scale: The range of the rewards.
    :param bonus: None gives the plan to recommend. On a listed space it takes what it has not seen to be the worst.
    :param key: Breaks ties. Stage h uses ``key + h``.
    """

    def __init__(
        self, regressions: Sequence[Regression], horizon: int, scale: Scale, bonus: Bonus | None = None, key: int = 0
    ) -> None:
        self._regressions, self._horizon, self._scale, self._bonus, self._key = regressions, horizon, scale, bonus, key
        self.functions: list[Any] = [None] * horizon
        # A fit shrinks to its baseline where it has no data. Were that far below every value, no bonus could make up.
        self._baselines = [max(scale.low, 0.0) * (horizon - stage) for stage in range(horizon)]
        #: The greedy actions, (H, S), if the states are listed.
        self.table = None
        if regressions[0].history.listed:
            self.table = np.empty((horizon, len(regressions[0].known.observations)), np.int32)

        values, function = np.zeros(len(regressions[-1].known.observations)), None
        for stage in reversed(range(horizon)):
            if bonus is None:
                values = values * (1 - _IMPATIENCE)
            if bonus is None and self.table is not None:
                # Shrunk to zero, an untried action would beat every costly one. Smooth classes are left alone: there
                # the pull to the floor leaks into the states that were visited.
                self._baselines[stage] = scale.low * (horizon - stage)
            function = self.functions[stage] = self.regression(stage).fit(values, self._baselines[stage], function)
            values, actions = self.greedy(stage, self.regression(stage - 1).known)
            if self.table is not None:
                self.table[stage] = actions

    def regression(self, stage: int) -> Regression:
        """The regression that serves ``stage``."""
        return self._regressions[stage % len(self._regressions)]

    def greedy(self, stage: int, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """V and the action at each observation."""
        return greedy(self._scores(stage, batch), *self._limits(stage), batch.hashes, self._key + stage)

    def q_values(self, stage: int, batch: Batch) -> np.ndarray:
        """Q, clipped: (n, A)."""
        return np.clip(self._scores(stage, batch), *self._limits(stage))

    def _scores(self, stage: int, batch: Batch) -> np.ndarray:
        function, baseline = self.functions[stage], self._baselines[stage]
        scores = self.regression(stage).predict(function, batch)
        scores = scores + baseline if baseline else scores
        return scores if self._bonus is None else scores + self._bonus(stage, function, batch)

    def _limits(self, stage: int) -> tuple[float, float]:
        return self._scale.low * (self._horizon - stage), self._scale.high * (self._horizon - stage)
