"""Optimistic Q-learning (Jin et al. 2018)."""

import math
from typing import Any

import numpy as np
from numba import njit
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents.tabular._bonuses import simplified_bonus
from sb3_explore.agents.tabular.base import OptimisticAgent


@njit(cache=True)
def q_learning_update(
    q: np.ndarray,
    values: np.ndarray,
    visits: np.ndarray,
    stage: int,
    state: int,
    action: int,
    reward: float,
    successor: int,
    scale: float,
    log_term: float,
    headroom: float,
) -> None:
    """Move Q toward r + V(s') + b at the rate (H + 1) / (H + n).

    The bonus is Hoeffding's, sqrt(H^3 ``log_term`` / n), or with a ``log_term`` of 0 the simplified one, capped.
    V is clipped at H - h + 1 + ``headroom``.
    """
    horizon, n = len(q), visits[stage, state, action]
    ceiling = float(horizon - stage)
    bonus = math.sqrt(horizon**3 * log_term / n) if log_term else min(simplified_bonus(n, ceiling), ceiling)
    target = reward + values[stage + 1, successor] + scale * bonus
    rate = (horizon + 1) / (horizon + n)
    q[stage, state, action] = target if n == 1 else (1 - rate) * q[stage, state, action] + rate * target
    values[stage, state] = min(ceiling + headroom, q[stage, state].max())


class OptQL(OptimisticAgent):
    """Q-learning with a table for each stage and a bonus. It never plans, so a step's cost does not grow with S.

    The policy that it recommends is that of the estimated model, as for the other tabular agents. Further keyword
    arguments are those of :class:`~sb3_explore.agents.tabular.base.TabularAgent`; the stages are never pooled.

    :param bonus: ``"simplified"`` (eq. 4.9 of Domingues 2022, at most H - h + 1) or ``"hoeffding"``.
    :param bonus_scale: Multiplies the bonus.
    :param delta: The probability with which Hoeffding's bonus may fail.
    """

    _learned = (*OptimisticAgent._learned, "_log_term")

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        bonus: str = "simplified",
        bonus_scale: float = 1.0,
        delta: float = 0.1,
        **kwargs: Any,
    ) -> None:
        self.bonus = _checks.choice("bonus", bonus, ["simplified", "hoeffding"])
        self.bonus_scale = _checks.number("bonus_scale", bonus_scale, at_least=0)
        self.delta = _checks.number("delta", delta, above=0, at_most=1)
        if kwargs.pop("stage_dependent", None) not in (None, True):
            raise ValueError("OptQL needs a table for each stage. Leave `stage_dependent` out, or use UCBVI.")
        super().__init__(policy, env, horizon, seed, stage_dependent=True, **kwargs)

    def _build(self) -> None:
        super()._build()
        self._log_term = 0.0

    @property
    def _headroom(self) -> float:
        """Where the range is inferred, one untried step may pay for a whole episode. More takes too long to unlearn."""
        return float(self.horizon * self._rewards.is_inferred())

    def _plan(self) -> None:
        super()._plan()
        if self.bonus == "hoeffding":
            self._log_term = math.log(self.n_states * self.n_actions * (self._n_updates + self.horizon) / self.delta)

    def _observe(
        self, observation: int, action: int, reward: float, next_observation: int, terminated: bool, stage: int
    ) -> None:
        super()._observe(observation, action, reward, next_observation, terminated, stage)
        if self._scale != self._reward_scale():
            self._rescale()
        low, width = self._scale
        successor = self.n_states if terminated else next_observation
        step = (stage, observation, action, (reward - low) / width, successor)
        q_learning_update(
            self._q, self._values, self._counts.visits, *step, self.bonus_scale, self._log_term, self._headroom
        )

    def _rescale(self) -> None:
        """Under a wider range each value keeps its place in the range or its worth, whichever is the more hopeful."""
        old_low, old_width = self._scale
        self._set_scale()
        low, width = self._scale
        ceilings = self._ceilings[:-1, None]
        np.maximum(self._q, (old_width * self._q + (old_low - low) * ceilings[..., None]) / width, out=self._q)
        self._values[:-1, :-1] = np.minimum(ceilings + self._headroom, self._q.max(axis=2))
