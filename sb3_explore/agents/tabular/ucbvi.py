"""UCBVI (Azar et al. 2017), as in Algorithm 3.1 of Domingues (2022)."""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents.tabular._bonuses import KINDS, chance_of_noise
from sb3_explore.agents.tabular._counts import has_grown
from sb3_explore.agents.tabular._greedy import greedy_action
from sb3_explore.agents.tabular._optimistic_backup import Settings, look_ahead, look_ahead_batch, optimistic_backup
from sb3_explore.agents.tabular.base import OptimisticAgent

# A plan survives this many visits to one action, however little it knew of it. Fewer would spend the time on planning.
_LEAST_REPEATS = 8
# A plan lasts into the next episode until some action's visits, or all the steps, have grown by these factors.
_VISITS_GROWTH, _STEPS_GROWTH = 1.1, 1.02


class UCBVI(OptimisticAgent):
    """Value iteration on the estimated model, with a bonus that shrinks as an action is tried.

    Theorem 3.14 is for ``bonus="hoeffding"``, ``stage_dependent=True`` and a stated ``reward_range``. Further keyword
    arguments are those of :class:`~sb3_explore.agents.tabular.base.TabularAgent`.

    :param bonus: ``"anytime"``, which follows the variances seen, returns to neglected actions, and plans whenever the
        counts have changed enough; ``"empirical"``, which only follows the variances; ``"simplified"`` (eq. 4.9);
        ``"hoeffding"`` (eq. 3.17); or ``"bernstein"`` (Azar et al. 2017). The last three expect a ``reward_range``.
    :param bonus_scale: Multiplies the bonus.
    :param delta: The probability with which the Hoeffding or Bernstein bonus may fail.
    :param real_time: Back up only the state that the agent is in, at each step, instead of all before each episode.
    :param gamma: Discounts the rewards within the horizon.
    """

    saved = ("_settings", "_planned_visits")
    _fixed = (*OptimisticAgent._fixed, "gamma")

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
        real_time: bool = False,
        gamma: float = 1.0,
        **kwargs: Any,
    ) -> None:
        self.bonus = _checks.choice("bonus", bonus, KINDS)
        self.bonus_scale = _checks.number("bonus_scale", bonus_scale, at_least=0)
        self.delta = _checks.number("delta", delta, above=0, at_most=1)
        self.real_time = _checks.flag("real_time", real_time)
        self.gamma = _checks.number("gamma", gamma, above=0, at_most=1)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def _build(self) -> None:
        super()._build()
        self._settings = self._current_settings()
        self._q_values = np.empty(self.n_actions)
        #: For each pair, the visits that the plan in force has left; None where a plan lasts the whole episode.
        self._allowance: list[int] | None = None
        #: The visits behind the plan in force; None if the next episode needs a new one anyway.
        self._planned_visits: np.ndarray | None = None

    def _current_settings(self) -> Settings:
        # Bernstein's T is the length of the run. The steps up to this episode's end stand in, so that a run can go on.
        steps = self._n_updates + self.horizon
        union = 5 * self.n_states * self.n_actions * steps / self.delta if self.bonus == "bernstein" else 1 + steps
        kind, scale = KINDS[self.bonus], float(self.bonus_scale)
        settings = Settings(kind, scale, self.delta, math.log(union), self.gamma, *self._units())
        if self.bonus != "anytime":
            return settings
        doubt = chance_of_noise(*self._counts.arrays[:3])
        return settings._replace(doubt=doubt, quota=self._quota(), headroom=self._overdue_ceiling())

    def _units(self) -> tuple[float, float, float]:
        return *self._reward_scale(), self._hope() if self.bonus in ("anytime", "empirical") else 1.0

    def _plan(self) -> None:
        super()._plan()
        if self._is_stale():
            self._replan(0)
        else:
            self._set_allowance()

    def _is_stale(self) -> bool:
        planned, settings = self._planned_visits, self._settings
        if planned is None or self._units() != (settings.low, settings.width, settings.hope) or self.bonus != "anytime":
            return True
        return has_grown(self._counts.arrays[0], planned, _VISITS_GROWTH, _STEPS_GROWTH)

    def _replan(self, first_stage: int) -> None:
        self._follow_rewards()
        self._settings = self._current_settings()
        if self.real_time:
            return
        arrays = self._counts.arrays
        optimistic_backup(arrays, self._seen, self._ceilings, self._settings, self._q, self._values, first_stage)
        if self.bonus == "anytime":
            self._planned_visits = arrays[0].copy()
            self._set_allowance()
            if first_stage:
                self._planned_visits = None

    def _set_allowance(self) -> None:
        if self._planned_visits is not None and not self.stage_dependent and self.horizon > _LEAST_REPEATS:
            limits = self._planned_visits + np.maximum(self._planned_visits, _LEAST_REPEATS)
            self._allowance = (limits - self._counts.arrays[0]).tolist()

    def _observe(
        self, observation: int, action: int, reward: float, next_observation: int, terminated: bool, stage: int
    ) -> None:
        super()._observe(observation, action, reward, next_observation, terminated, stage)
        if self._allowance is not None:
            self._allowance[observation * self.n_actions + action] -= 1

    def _follow_rewards(self) -> None:
        (low, width, hope), old = self._units(), self._settings
        if (low, width, hope) != (old.low, old.width, old.hope):  # bounds under the old range are bounds no longer
            self._settings = old._replace(low=low, width=width, hope=hope)
            self._set_scale()
            self._values[:, :-1] = self._settings.hope * self._ceilings[:, None]

    def _act(self, observation: int, stage: int) -> int:
        if not self.real_time:
            action = greedy_action(self._q, stage, observation, self._salt)
            if self._allowance is None or self._allowance[observation * self.n_actions + action] > 0:
                return action
            # The doubling rule of Jaksch et al. (2010). Without it, each new action that leads nowhere is repeated
            # until the episode ends.
            self._replan(min(self._stages))
            return greedy_action(self._q, stage, observation, self._salt)
        if not self.stage_dependent:  # pooled counts hold this episode's rewards
            self._follow_rewards()
        arrays, values, q = self._counts.arrays, self._values, self._q_values
        action = look_ahead(arrays, values, self._ceilings, self._settings, q, stage, observation, self._salt)
        # Bounds that hold may only fall (Efroni et al. 2019). Values that are no bounds must be able to recover.
        is_bound = self.bonus in ("hoeffding", "bernstein")
        cap = values[stage, observation] if is_bound else self._settings.hope * self._ceilings[stage]
        values[stage, observation] = min(cap, q[action])
        return action

    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        if deterministic or not self.real_time:
            return super()._predict(observations, stages, deterministic)
        arrays, values, q = self._counts.arrays, self._values, self._q_values
        return look_ahead_batch(arrays, values, self._ceilings, self._settings, q, stages, observations, self._salt)
