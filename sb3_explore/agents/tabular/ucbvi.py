"""UCBVI (Azar et al. 2017), as in Algorithm 3.1 of Domingues (2022)."""

import math
from typing import Any

import numpy as np
from numba import njit
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents.tabular import _bonuses as bonuses
from sb3_explore.agents.tabular._counts import Arrays, expected, variance
from sb3_explore.agents.tabular._greedy import best_of
from sb3_explore.agents.tabular.base import OptimisticAgent

#: (the bonus's kind, its scale, delta, Bernstein's logarithm, gamma, the reward that counts as 0, the width of 1)
Settings = tuple[int, float, float, float, float, float, float]


@njit(cache=True, inline="always")
def _immediate(arrays: Arrays, row: int, horizon: int, n_pairs: int, settings: Settings) -> tuple[float, float]:
    """The reward plus the bonus, as an intercept and a slope in H - h + 1. Bernstein's bonus is not of this form."""
    kind, scale, delta, _, _, low, width = settings
    n, reward = float(arrays[0][row]), (arrays[1][row] - low) / width
    if n == 0:
        return np.inf, 0.0
    if kind == bonuses.SIMPLIFIED:
        return reward + scale * bonuses.simplified_bonus(n, 0.0), scale / n
    if kind == bonuses.HOEFFDING:
        return reward + scale * bonuses.hoeffding_bonus(n, horizon, n_pairs, delta), 0.0
    return reward, 0.0


@njit(cache=True)
def _bernstein(arrays: Arrays, row: int, stage: int, values: np.ndarray, n_actions: int, settings: Settings) -> float:
    """Bernstein's bonus for a row, which has been visited."""
    visits, _, spans, successors, _, probabilities = arrays
    _, scale, _, log_term, _, _, _ = settings
    horizon, n_states = len(values) - 1, values.shape[1] - 1
    first_later_row = (stage + 1) * n_states * n_actions % len(visits)
    correction = 0.0
    for entry in range(spans[row, 0], spans[row, 1]):
        first = first_later_row + successors[entry] * n_actions
        n_later = visits[first : first + n_actions].sum()
        if stage + 1 < horizon and successors[entry] < n_states:  # otherwise the successor's value is known exactly
            correction += probabilities[entry] * bonuses.bernstein_correction(
                n_later, horizon, n_states, n_actions, log_term
            )
    spread = variance(arrays, row, values[stage + 1], expected(arrays, row, values[stage + 1]))
    return scale * bonuses.bernstein_bonus(visits[row], horizon, log_term, spread, correction)


@njit(cache=True)
def optimistic_backup(
    arrays: Arrays, seen: np.ndarray, ceilings: np.ndarray, settings: Settings, q: np.ndarray, values: np.ndarray
) -> None:
    """Eq. 3.18, into ``q`` and ``values``. V is clipped and Q is not, so that clipping ties no actions."""
    horizon, n_states, n_actions = q.shape
    kind, gamma = settings[0], settings[4]
    terms = np.empty((n_states, n_actions, 2))
    states = np.empty(0, np.uint32)
    for stage in range(horizon - 1, -1, -1):
        layer = stage % len(seen)
        first = np.uint64(layer * n_states * n_actions)
        if stage == horizon - 1 or len(seen) > 1:
            states = np.flatnonzero(seen[layer]).astype(np.uint32)
            for state in states:
                for action in range(n_actions):
                    row = np.int64(first) + state * n_actions + action
                    terms[state, action] = _immediate(arrays, row, horizon, n_states * n_actions, settings)
        ceiling, later, now, table = ceilings[stage], values[stage + 1], values[stage], q[stage]
        for state in states:
            best = -np.inf
            for action in range(np.uint64(n_actions)):
                pair = first + state * np.uint64(n_actions) + action
                value = (
                    terms[state, action, 0] + terms[state, action, 1] * ceiling + gamma * expected(arrays, pair, later)
                )
                table[state, action] = value
                best = max(best, value)
            now[state] = min(ceiling, best)
        if kind == bonuses.BERNSTEIN:  # apart, since even an untaken call in the loop above would slow it
            for state in states:
                for action in range(n_actions):
                    row = np.int64(first) + state * n_actions + action
                    if arrays[0][row]:
                        table[state, action] += _bernstein(arrays, row, stage, values, n_actions, settings)
                now[state] = min(ceiling, table[state].max())


@njit(cache=True)
def look_ahead(
    arrays: Arrays,
    values: np.ndarray,
    ceilings: np.ndarray,
    settings: Settings,
    q: np.ndarray,
    stage: int,
    state: int,
    salt: int,
) -> int:
    """Eq. 3.18 at one state, into ``q`` of shape (A,). Returns the greedy action."""
    horizon, n_states, n_actions = len(values) - 1, values.shape[1] - 1, len(q)
    first = (stage * n_states + state) * n_actions % len(arrays[0])
    for action in range(n_actions):
        row = first + action
        intercept, slope = _immediate(arrays, row, horizon, n_states * n_actions, settings)
        q[action] = intercept + slope * ceilings[stage] + settings[4] * expected(arrays, row, values[stage + 1])
        if settings[0] == bonuses.BERNSTEIN and arrays[0][row]:
            q[action] += _bernstein(arrays, row, stage, values, n_actions, settings)
    return best_of(q, stage, state, salt)


@njit(cache=True)
def _look_ahead_batch(
    arrays: Arrays,
    values: np.ndarray,
    ceilings: np.ndarray,
    settings: Settings,
    q: np.ndarray,
    stages: np.ndarray,
    states: np.ndarray,
    salt: int,
) -> np.ndarray:
    actions = np.empty(len(states), np.int64)
    for index, state in enumerate(states):
        actions[index] = look_ahead(arrays, values, ceilings, settings, q, stages[index], state, salt)
    return actions


class UCBVI(OptimisticAgent):
    """Value iteration on the estimated model, with a bonus that shrinks as an action is tried.

    Theorem 3.14 is for ``bonus="hoeffding"``, ``stage_dependent=True`` and a stated ``reward_range``. Further keyword
    arguments are those of :class:`~sb3_explore.agents.tabular.base.TabularAgent`.

    :param bonus: ``"simplified"`` (eq. 4.9), ``"hoeffding"`` (eq. 3.17) or ``"bernstein"`` (Azar et al. 2017).
    :param bonus_scale: Multiplies the bonus. By default 0.1 for the simplified one, and 1 for the two with a theorem.
    :param delta: The probability with which the Hoeffding or Bernstein bonus may fail.
    :param real_time: Back up only the state that the agent is in, at each step, instead of all before each episode.
    :param gamma: Discounts the rewards within the horizon.
    """

    _learned = (*OptimisticAgent._learned, "_settings")
    _fixed = (*OptimisticAgent._fixed, "gamma")

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        bonus: str = "simplified",
        bonus_scale: float | None = None,
        delta: float = 0.1,
        real_time: bool = False,
        gamma: float = 1.0,
        **kwargs: Any,
    ) -> None:
        self.bonus = _checks.choice("bonus", bonus, bonuses.KINDS)
        default_scale = 0.1 if bonus == "simplified" else 1.0
        self.bonus_scale = _checks.number(
            "bonus_scale", default_scale if bonus_scale is None else bonus_scale, at_least=0
        )
        self.delta = _checks.number("delta", delta, above=0, at_most=1)
        self.real_time = _checks.flag("real_time", real_time)
        self.gamma = _checks.number("gamma", gamma, above=0, at_most=1)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def _build(self) -> None:
        super()._build()
        self._settings = self._current_settings()
        self._action_values = np.empty(self.n_actions)

    def _current_settings(self) -> Settings:
        # The paper's T is the length of the run. The steps up to this episode's end stand in, so that a run can go on.
        log_term = math.log(5 * self.n_states * self.n_actions * (self._n_updates + self.horizon) / self.delta)
        return bonuses.KINDS[self.bonus], float(self.bonus_scale), self.delta, log_term, self.gamma, *self._scale

    def _plan(self) -> None:
        super()._plan()
        if self._scale != self._reward_scale():
            self._values = self._first_values()  # bounds under the old range of rewards are bounds no longer
            self._set_scale()
        self._settings = self._current_settings()
        if not self.real_time:
            optimistic_backup(self._counts.arrays, self._seen, self._ceilings, self._settings, self._q, self._values)

    def _act(self, observation: int, stage: int) -> int:
        if not self.real_time:
            return super()._act(observation, stage)
        q, values = self._action_values, self._values
        action = look_ahead(
            self._counts.arrays, values, self._ceilings, self._settings, q, stage, observation, self._salt
        )
        # Bounds that hold may only fall (Efroni et al. 2019). The simplified bonus gives none, so its values may recover.
        ceiling = self._ceilings[stage] if self.bonus == "simplified" else values[stage, observation]
        values[stage, observation] = min(ceiling, q[action])
        return action

    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        if deterministic or not self.real_time:
            return super()._predict(observations, stages, deterministic)
        arrays, q = self._counts.arrays, self._action_values
        return _look_ahead_batch(
            arrays, self._values, self._ceilings, self._settings, q, stages, observations, self._salt
        )
