"""The agents on representative states, whose cost does not grow with time (Domingues 2022, section 4.6.2)."""

from itertools import islice
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents.kernel._arguments import Forgetting, Region, checked_forgetting, optional, refuse_real_time
from sb3_explore.agents.kernel._base import KernelAgent
from sb3_explore.agents.kernel._interpolation import NEIGHBOURS, Interpolation
from sb3_explore.agents.kernel._model import Model
from sb3_explore.agents.kernel._planning import Plan
from sb3_explore.agents.kernel._trials import Trials
from sb3_explore.state.snapshots import Names

# With more coordinates, a search for the nearest representatives of every transition is slow.
_MOST_COORDINATES = 12
_USUAL_CAP = 1000


class RSKernelUCBVI(KernelAgent):
    """Kernel-UCBVI on representative states (Remark 4.15): the kernel agent to try first.

    It also takes the arguments of :class:`KernelUCBVI`.

    :param radius: epsilon: a state farther than this from all representatives becomes one. By default it is three
        times the bandwidth; if that is left out too, both follow the data of the first 50,000 steps.
    :param max_representatives: When they run out, a radius that still follows the data widens; otherwise new states
        go to the nearest representative. Either is logged.
    """

    saved: ClassVar[Names] = ("_trials",)
    _fixed: ClassVar[tuple[str, ...]] = (*KernelAgent._fixed, "radius")

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        radius: float | None = None,
        max_representatives: int = _USUAL_CAP,
        **kwargs: Any,
    ) -> None:
        self.radius = optional(_checks.number, "radius", radius, above=0)
        self.max_representatives = _checks.integer("max_representatives", max_representatives, at_least=1)
        super().__init__(policy, env, horizon, seed, **kwargs)

    @property
    def representatives(self) -> np.ndarray:
        """The representative states of all stages, as flat observations or features: (n, d)."""
        return np.vstack([layer.columns.T[: layer.n] for layer in self._model.layers])

    def dump_logs(self) -> None:
        self.logger.record("explore/interpolates", int(self._trials.winner is not None))
        super().dump_logs()

    def _build(self) -> None:
        self._check_plan_size(self.max_representatives)
        super()._build()
        self._trials = Trials()
        self._plan_on_trial: Plan | None = None

    @property
    def _may_interpolate(self) -> bool:
        """Only at the defaults, in a world that does not change, and where the model alone does badly."""
        is_plain = self.bonus == "anytime" and not (self.stage_dependent or self.real_time or self.lipschitz)
        is_small = len(self._features.widths) <= _MOST_COORDINATES and self._model.size > NEIGHBOURS
        is_box = isinstance(self.observation_space, spaces.Box)
        return self._is_crowded and is_plain and is_small and is_box and self._is_stationary

    @property
    def _is_crowded(self) -> bool:
        """Whether the cells are so many that each gets few visits, or have been widened to keep within the cap."""
        geometry = self._geometry
        return geometry.is_coarse or (geometry.automatic and 2 * self._model.size > self.max_representatives)

    @property
    def _is_stationary(self) -> bool:
        return self.forgetting == 1

    def _plan(self) -> None:
        super()._plan()
        if self._is_crowded and self._trials.is_round_due(self._n_updates):
            self._begin_round()

    def _warn_of_cap(self, effect: str) -> None:
        """Most control tasks reach the usual cap, and interpolated values make up for it."""
        if self.max_representatives < _USUAL_CAP or not self._may_interpolate:
            super()._warn_of_cap(effect)

    def _let_history_go(self) -> None:
        self._begin_round()
        super()._let_history_go()

    def _begin_round(self) -> None:
        newcomer = None
        if self._may_interpolate and len(self._history):
            table = np.zeros((self._model.size, self.n_actions))
            newcomer = Interpolation(self.representatives, self._geometry.metric.scale, table)
            newcomer.fit(transitions := self._history.columns, *self._rewards.bounds())
            newcomer = newcomer.refined(transitions, *self._rewards.bounds())
        if newcomer is not None or self._trials.has_begun:
            self._trials.begin_round(self._n_updates, newcomer)

    def _act(self, observation: Any, stage: int) -> int:
        trials = self._trials
        if not (trials.has_begun and observation is self._observations[0]):  # trials are played in the first env
            return super()._act(observation, stage)
        if stage == 0:
            trials.begin_episode(self._n_updates)
        if trials.player is None:
            return super()._act(observation, stage)
        if trials.player.values is not None:
            return int(trials.player.values.q_values(self._features(observation)).argmax())
        if stage == 0 or self._plan_on_trial is None:
            # Not `_recommended`, which `predict` may renew at any time.
            self._plan_on_trial = Plan(self._model, self.horizon, None, extrapolate=True)
            self._plan_on_trial.update(0, self._terms())
        return int(self._plan_on_trial.q_values(self._features(observation), stage).argmax())

    def _end_episode(self) -> None:
        super()._end_episode()
        if self._ending_env == 0:
            self._trials.end_episode(self._returns[0], self._stages[0])
            self._plan_on_trial = None

    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        if deterministic and self._trials.winner is not None:
            return self._q_values(observations, 0, deterministic).argmax(axis=1)
        return super()._predict(observations, stages, deterministic)

    def _q_values(self, observations: np.ndarray, stage: int, deterministic: bool) -> np.ndarray:
        if deterministic and (winner := self._trials.winner) is not None:
            return np.array([winner.q_values(self._features(each)) for each in observations])
        return super()._q_values(observations, stage, deterministic)


class RSKeRNS(RSKernelUCBVI):
    """RS-KeRNS (Algorithm C.1), for a world that changes. It also takes the arguments of :class:`RSKernelUCBVI`.

    :param forgetting: lambda, by which all counts are multiplied after each episode. For a change every n episodes,
        try 1 - 2.5 / n. With several factors, or ``"bandit"`` for a standard set, a bandit chooses among them.
    :param forgetting_region: A function (or its dotted path) from a point to whether data there is forgotten: one flag,
        or one for each action (section 4.4.2). Elsewhere all is kept. By default everything is forgotten.
    :param block_length: The episodes for which the bandit keeps its choice.
    """

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        forgetting: Forgetting = 0.999,
        forgetting_region: Region | None = None,
        block_length: int = 20,
        **kwargs: Any,
    ) -> None:
        self.forgetting = checked_forgetting(forgetting)
        self.forgetting_region = forgetting_region
        self.block_length = _checks.integer("block_length", block_length, at_least=1)
        refuse_real_time(self.forgetting != 1, kwargs)
        super().__init__(policy, env, horizon, seed, **kwargs)


class RestartBaseline(RSKernelUCBVI):
    """The baseline of section 4.7.2, which is told when the world changes.

    It then clears its rewards and the counts of its bonus, and keeps its transitions. It also takes the arguments of
    :class:`RSKernelUCBVI`.

    :param restart_every: Episodes between two changes, counted over all envs.
    """

    _fixed = (*RSKernelUCBVI._fixed, "restart_every")

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        restart_every: int = 25_000,
        **kwargs: Any,
    ) -> None:
        self.restart_every = _checks.integer("restart_every", restart_every, at_least=1)
        refuse_real_time(True, kwargs)
        super().__init__(policy, env, horizon, seed, **kwargs)

    @property
    def _is_stationary(self) -> bool:
        return False

    def _end_episode(self) -> None:
        super()._end_episode()
        if self._n_episodes % self.restart_every == 0:
            self._model.restart()
            self._planned_at = -np.inf

    def _replay(self, model: Model) -> None:
        transitions = self._history.transitions()
        latest_restart = self._n_episodes - self._n_episodes % self.restart_every
        for transition in islice(transitions, int((self._history.episodes < latest_restart).sum())):
            model.add(*transition)
        model.restart()
        for transition in transitions:
            model.add(*transition)
