"""Optimistic Q-learning (Jin et al. 2018)."""

import math
from typing import Any

import numpy as np
from numba import njit
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents._overdue import overdue_share, visit_quota
from sb3_explore.agents._reading import has_stages
from sb3_explore.agents.tabular._bonuses import simplified_bonus
from sb3_explore.agents.tabular._greedy import best_of
from sb3_explore.agents.tabular.base import OptimisticAgent
from sb3_explore.mdp._dynamic_programming import Model


@njit(cache=True)
def q_learning_update(
    q: np.ndarray,
    values: np.ndarray,
    n: int,
    stage: int,
    state: int,
    action: int,
    reward: float,
    successor: int,
    scale: float,
    log_term: float,
    headroom: float,
) -> None:
    """Move Q toward r + V(s') + b at the rate (H + 1) / (H + n), for the ``n``-th visit.

    The bonus is Hoeffding's, sqrt(H^3 ``log_term`` / n), or with a ``log_term`` of 0 the simplified one, capped.
    V is clipped at H - h + 1 + ``headroom``.
    """
    horizon = len(q)
    ceiling = float(horizon - stage)
    bonus = math.sqrt(horizon**3 * log_term / n) if log_term else min(simplified_bonus(n, ceiling), ceiling)
    target = reward + values[stage + 1, successor] + scale * bonus
    rate = (horizon + 1) / (horizon + n)
    q[stage, state, action] = target if n == 1 else (1 - rate) * q[stage, state, action] + rate * target
    values[stage, state] = min(ceiling + headroom, q[stage, state].max())


@njit(cache=True)
def pooled_update(
    q: np.ndarray,
    values: np.ndarray,
    n: int,
    state: int,
    action: int,
    reward: float,
    successor: int,
    scale: float,
    headroom: float,
) -> None:
    """The same update at every stage, for the ``n``-th visit at any. The stages share one bonus among them."""
    for stage in range(len(q) - 1, -1, -1):
        q_learning_update(q, values, n, stage, state, action, reward, successor, scale / len(q), 0.0, headroom)


@njit(cache=True)
def overdue_action(
    q: np.ndarray, visits: np.ndarray, stage: int, state: int, quota: float, per_step: float, salt: int
) -> int:
    """The greedy action, once each Q has moved toward ``per_step`` (H - h + 1) by its overdue share."""
    row = q[stage, state].copy()
    for action, value in enumerate(row):
        shortfall = per_step * (len(q) - stage) - value
        if shortfall > 0:
            row[action] += overdue_share(float(visits[stage % len(visits), state, action]), quota) * shortfall
    return best_of(row, stage, state, salt)


@njit(cache=True)
def overdue_actions(
    q: np.ndarray, visits: np.ndarray, stages: np.ndarray, states: np.ndarray, quota: float, per_step: float, salt: int
) -> np.ndarray:
    actions = np.empty(len(states), np.int64)
    for index, state in enumerate(states):
        actions[index] = overdue_action(q, visits, stages[index], state, quota, per_step, salt)
    return actions


class OptQL(OptimisticAgent):
    """Q-learning with a table for each stage and a bonus. It never plans, so a step's cost does not grow with S.

    The policy that it recommends is that of the estimated model, as for the other tabular agents. Further keyword
    arguments are those of :class:`~sb3_explore.agents.tabular.base.TabularAgent`. Unless ``stage_dependent`` is true
    here or on the env, the estimated model pools the stages, and with the default bonus so does Q.

    :param bonus: ``"simplified"`` (eq. 4.9 of Domingues 2022, at most H - h + 1); ``"anytime"``, which is that and also
        returns to neglected actions; or ``"hoeffding"``.
    :param bonus_scale: Multiplies the bonus.
    :param delta: The probability with which Hoeffding's bonus may fail.
    """

    saved = ("_log_term",)

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        bonus: str = "anytime",
        bonus_scale: float = 1.0,
        delta: float = 0.1,
        **kwargs: Any,
    ) -> None:
        self.bonus = _checks.choice("bonus", bonus, ["anytime", "simplified", "hoeffding"])
        self.bonus_scale = _checks.number("bonus_scale", bonus_scale, at_least=0)
        self.delta = _checks.number("delta", delta, above=0, at_most=1)
        if kwargs.get("stage_dependent") not in (None, True):
            raise ValueError("OptQL needs a table for each stage. Leave `stage_dependent` out, or use UCBVI.")
        # These are saved with the settings, and a file without them keeps these values.
        self._pools_model = self._pools_updates = False
        self._overdue = (0.0, 1.0)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def _setup_model(self) -> None:
        if self.stage_dependent is None:
            self._pools_model, self.stage_dependent = not has_stages(self.env), True
            self._pools_updates = self._pools_model and self.bonus == "anytime"
        super()._setup_model()

    def _build(self) -> None:
        super()._build()
        self._log_term = 0.0
        self._pooled_visits = np.zeros((1, self.n_states, self.n_actions), np.int64)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._pooled_visits[0] = self._counts.visits.sum(axis=0)

    @property
    def _visits(self) -> np.ndarray:
        """Those that Q has learnt from, for each stage or for all."""
        return self._pooled_visits if self._pools_updates else self._counts.visits

    def _quota(self) -> float:
        if not self._pools_updates:
            return super()._quota()
        return visit_quota(self._n_updates, self.horizon, self._pooled_visits.any(axis=2).sum() * self.n_actions)

    @property
    def _headroom(self) -> float:
        """Where the range is inferred, one untried step may pay for a whole episode. More takes too long to unlearn."""
        return float(self.horizon * self._rewards.is_inferred())

    def _plan(self) -> None:
        super()._plan()
        if self.bonus == "hoeffding":
            self._log_term = math.log(self.n_states * self.n_actions * (self._n_updates + self.horizon) / self.delta)
        self._overdue = (self._quota() if self.bonus == "anytime" else 0.0, self._overdue_ceiling())

    def _act(self, observation: int, stage: int) -> int:
        return overdue_action(self._q, self._visits, stage, observation, *self._overdue, self._salt)

    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        if deterministic:
            return super()._predict(observations, stages, deterministic)
        return overdue_actions(self._q, self._visits, stages, observations, *self._overdue, self._salt)

    def _estimated_model(self) -> Model:
        if not self._pools_model:
            return super()._estimated_model()
        (low, width), counts = self._reward_scale(), self._counts.pooled()
        return counts.model((counts.rewards - low) / width, -low / width)

    def _observe(
        self, observation: int, action: int, reward: float, next_observation: int, terminated: bool, stage: int
    ) -> None:
        super()._observe(observation, action, reward, next_observation, terminated, stage)
        if self._scale != self._reward_scale():
            self._rescale()
        low, width = self._scale
        successor = self.n_states if terminated else next_observation
        step = (stage, observation, action, (reward - low) / width, successor)
        if self._pools_updates:
            self._pooled_visits[0, observation, action] = n = self._pooled_visits.item(0, observation, action) + 1
            pooled_update(self._q, self._values, n, *step[1:], self.bonus_scale, self._headroom)
        else:
            n = self._counts.visits.item(stage, observation, action)
            q_learning_update(self._q, self._values, n, *step, self.bonus_scale, self._log_term, self._headroom)

    def _rescale(self) -> None:
        """Under a wider range each value keeps its place in the range or its worth, whichever is the more hopeful."""
        old_low, old_width = self._scale
        self._set_scale()
        low, width = self._scale
        ceilings = self._ceilings[:-1, None]
        np.maximum(self._q, (old_width * self._q + (old_low - low) * ceilings[..., None]) / width, out=self._q)
        self._values[:-1, :-1] = np.minimum(ceilings + self._headroom, self._q.max(axis=2))
