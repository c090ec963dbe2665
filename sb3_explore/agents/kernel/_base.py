"""What the four model-based kernel agents share."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents._overdue import headroom
from sb3_explore.agents._reading import Reader
from sb3_explore.agents.base import EpisodicAgent
from sb3_explore.agents.kernel._arguments import Region, bonus_terms, checked_bonus, checked_region, optional
from sb3_explore.agents.kernel._backups import Terms, greedy
from sb3_explore.agents.kernel._bandit import BlockBandit
from sb3_explore.agents.kernel._geometry import FILL, Features, Geometry, refuse_images
from sb3_explore.agents.kernel._history import History
from sb3_explore.agents.kernel._model import Model
from sb3_explore.agents.kernel._planning import Plan, RealTimePlan
from sb3_explore.kernels.metrics import MetricLike
from sb3_explore.kernels.shapes import SHAPES
from sb3_explore.state.snapshots import Names

# The geometry follows the data for this many steps. Then it is fixed, and the raw transitions are let go.
_CALIBRATION_STEPS = 50_000
# Where the range is inferred, the unknown is worth this many of its widths a step: enough for a walk of 0.9 H to it.
_HOPE = 10.0
# The default bonus keeps a plan until the logarithms of the counts have together grown by this much, which one visit to
# a new pair does, or until all the steps have grown by this factor.
_NEWS, _STEPS_GROWTH = 0.69, 1.02


class KernelAgent(EpisodicAgent):
    """Optimistic planning on a kernel-smoothed model. :class:`KernelUCBVI` describes the arguments."""

    _policy_name = "KernelPolicy"
    saved: ClassVar[Names] = ("_geometry", "_model", "_played", "_history", "_bandit", "_n_episodes")
    saved += ("_planned_at", "_planned_on", "_calibrate_at", "_n_widenings")
    _fixed: ClassVar[tuple[str, ...]] = ("bandwidth", "kernel", "scale", "_metric_name", "min_weight")
    _fixed += ("stage_dependent", "real_time", "lipschitz", "forgetting", "_feature_map_name")

    # Subclasses set those that they offer.
    radius: float | None = 0.0
    forgetting: float | list[float] = 1.0
    forgetting_region: Region | None = None
    block_length: int = 1
    max_representatives: float = math.inf

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        bandwidth: float | None = None,
        kernel: str = "gaussian",
        metric: MetricLike = "euclidean",
        scale: float | Sequence[float] | None = None,
        feature_map: Callable[[Any], Any] | str | None = None,
        regularization: float = 0.001,
        bonus: str | Sequence[float] = "anytime",
        bonus_scale: float = 1.0,
        lipschitz: float | None = None,
        stage_dependent: bool = False,
        real_time: bool = False,
        plan_interval: int | None = None,
        min_weight: float = 1e-4,
        max_memory_mb: float = 2000,
        **kwargs: Any,
    ) -> None:
        self.bandwidth = optional(_checks.number, "bandwidth", bandwidth, above=0)
        self.kernel = _checks.choice("kernel", kernel, SHAPES)
        self.metric, self.feature_map = metric, feature_map
        self.scale = None if scale is None else [_checks.number("scale", x, above=0) for x in np.ravel(scale).tolist()]
        self.regularization = _checks.number("regularization", regularization, above=0)
        self.bonus = bonus
        self.bonus_scale = _checks.number("bonus_scale", bonus_scale, at_least=0)
        self.lipschitz = optional(_checks.number, "lipschitz", lipschitz, above=0)
        self.stage_dependent = _checks.flag("stage_dependent", stage_dependent)
        self.real_time = _checks.flag("real_time", real_time)
        self.plan_interval = optional(_checks.integer, "plan_interval", plan_interval, at_least=1)
        self.min_weight = _checks.number("min_weight", min_weight, at_least=0, at_most=0.5)
        self.max_memory_mb = _checks.number("max_memory_mb", max_memory_mb, above=0)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def q_values(self, observation: Any, stage: int = 0, deterministic: bool = True) -> np.ndarray:
        """The return expected of each action, in the env's units: (n_actions,), or (n, n_actions) for a batch.

        Where ``RSKernelUCBVI`` recommends interpolated values, it is discounted by 0.99 and the same at every stage.

        :param stage: The step within the episode, from 0.
        :param deterministic: True for the values behind the recommended policy, False for the optimistic ones.
        """
        stage = _checks.integer("stage", stage, at_least=0, at_most=self.horizon - 1)
        observations, is_batch = self._reader.batch(observation)
        q_values = self._q_values(observations, stage, deterministic)
        return q_values if is_batch else q_values[0]

    def dump_logs(self) -> None:
        self.logger.record("explore/representatives", self._model.size)
        self.logger.record("explore/bandwidth", self._geometry.bandwidth)
        if self._geometry.radius:
            self.logger.record("explore/radius", self._geometry.radius)
            self.logger.record("explore/radius_widenings", self._n_widenings)
            self.logger.record("explore/states_past_cap", self._model.overflows)
        if isinstance(self.forgetting, list):
            self.logger.record("explore/forgetting", self.forgetting[self._bandit.arm])
        super().dump_logs()

    def _q_values(self, observations: np.ndarray, stage: int, deterministic: bool) -> np.ndarray:
        plan = self._recommendation() if deterministic else self._played
        scaled = np.array([plan.q_values(self._features(each), stage) for each in observations])
        return plan.terms.low * (self.horizon - stage) + plan.terms.width * scaled

    @property
    def _metric_name(self) -> str | float | None:
        return None if callable(self.metric) else self.metric

    @property
    def _feature_map_name(self) -> str | None:
        return "a function" if callable(self.feature_map) else self.feature_map

    def _make_reader(self) -> Reader:
        if self.feature_map is None:
            refuse_images(self.observation_space, "Pass a `feature_map` that gives a few")
        return super()._make_reader()

    def _build(self) -> None:
        feature_map = _checks.imported("feature_map", self.feature_map)
        if not (feature_map is None or callable(feature_map)):
            raise ValueError(f"`feature_map` must be a function or its dotted path; got {feature_map!r}.")
        self.bonus = checked_bonus(self.bonus)  # here, since `load` may change it
        self._features = Features(self.observation_space, feature_map)
        self._geometry = Geometry(
            self._features, self.metric, self.scale, self.kernel, self.min_weight, self.bandwidth, self.radius
        )
        self._history = History(len(self._features.widths))
        self._bandit = BlockBandit(np.size(self.forgetting), self.block_length)
        self._n_episodes = self._n_widenings = 0
        # The steps learnt when the geometry is next fitted, or infinity once it is fixed.
        self._calibrate_at: float = 1 if self._geometry.needs_data else math.inf
        self._warned_of_cap = False
        self._rebuild()

    def _rebuild(self) -> None:
        """Make the model afresh from the history."""
        n_layers = self.horizon + 1 if self.stage_dependent else 1
        limits = self.max_representatives, self.max_memory_mb * 1e6
        region = checked_region(self.forgetting_region, self.n_actions)
        model = Model(self._geometry, self.n_actions, np.ravel(self.forgetting), n_layers, *limits, region)
        self._replay(model)
        self._model = model
        self._played = (RealTimePlan if self.real_time else Plan)(model, self.horizon, self.lipschitz)
        self._recommended = Plan(model, self.horizon, None, extrapolate=True)
        self._planned_at = self._recommended_at = self._planned_on = -math.inf

    def _replay(self, model: Model) -> None:
        for transition in self._history.transitions():
            model.add(*transition)

    def _keeps_history(self) -> bool:
        return self._calibrate_at < math.inf

    def _plan(self) -> None:
        if self._calibrate_at < math.inf:
            self._calibrate()
        if self._model.overflows and not self._warned_of_cap and self._model.size >= self.max_representatives:
            self._warned_of_cap = True
            self._warn_of_cap(
                "new states now go to the nearest one, however far it is. Raise `max_representatives` or `radius`."
            )
        if self.real_time or self._is_stale():
            self._check_plan_size(self._model.size)
            bonus = bonus_terms(self.bonus, self.bonus_scale, self.regularization, self.horizon)
            self._played.update(self._bandit.arm, self._terms(*bonus, *self._anytime_terms()))
            self._planned_at, self._planned_on = self._n_updates, self._information()

    def _is_stale(self) -> bool:
        if self._n_updates - self._planned_at < (self.plan_interval or self.horizon):
            return False
        if self._n_updates > _STEPS_GROWTH * self._planned_at or self._terms()[:3] != self._played.terms[:3]:
            return True
        return self._information() >= self._planned_on + _NEWS

    def _information(self) -> float:
        """What the counts hold. It is infinite where a plan must not wait for it to grow."""
        waits = self.bonus == "anytime" and self.plan_interval is None and self.forgetting == 1 and not self.real_time
        return self._model.log_visits() if waits else math.inf

    def _anytime_terms(self) -> tuple[float, ...]:
        if self.bonus != "anytime":
            return ()
        inferred, quota = self._rewards.is_inferred(), self._model.quota(self._bandit.arm, self.horizon)
        return quota, headroom(self.horizon, inferred), _HOPE if inferred else 1.0

    def _check_plan_size(self, n_states: float) -> None:
        """The plan played and the plan recommended each hold H n A values, and interpolation needs n^2 distances."""
        interpolates = self.lipschitz is not None and not self.real_time
        needed_mb = 8e-6 * n_states * (2 * self.horizon * self.n_actions + interpolates * n_states)
        if needed_mb > self.max_memory_mb:
            raise MemoryError(
                f"Plans on {n_states:,} states need {needed_mb:,.0f} MB, past max_memory_mb={self.max_memory_mb:g}. "
                "Raise it, or use RSKernelUCBVI with a lower `max_representatives`, or a shorter `horizon`."
            )

    def _calibrate(self) -> None:
        """Fit the geometry each time that the data has doubled, and when the cap is reached."""
        crowded = self._geometry.automatic and self._model.overflows > 0
        if self._n_updates < self._calibrate_at and not crowded:
            return
        history, radius = self._history, self._geometry.radius
        done = self._n_updates >= _CALIBRATION_STEPS
        needs_room = crowded or (done and self._model.size > FILL * self.max_representatives)
        if self._geometry.calibrate(history.points, history.next_points, self.max_representatives, needs_room):
            self._rebuild()
        # The fit leaves out the states in which episodes end, and short episodes have many of those.
        while self._geometry.automatic and self._model.overflows:
            crowded = True
            self._geometry.widen()
            self._rebuild()
        if crowded:
            self._n_widenings += 1
            if self._n_widenings == 1:
                self._warn_of_cap(
                    f"the radius widens (from {radius:.3g} to {self._geometry.radius:.3g}, and again if needed). "
                    "Nothing learnt is lost. Raise `max_representatives` for a finer and slower model."
                )
        self._calibrate_at = math.inf if done else min(2 * self._n_updates, _CALIBRATION_STEPS)
        if not self._keeps_history():
            self._let_history_go()

    def _warn_of_cap(self, effect: str) -> None:
        warnings.warn(f"The cap of {self.max_representatives} representatives is reached, so {effect}", stacklevel=2)

    def _let_history_go(self) -> None:
        self._history.rows = self._history.rows[:0].copy()

    def _act(self, observation: Any, stage: int) -> int:
        return greedy(self._played.play(self._features(observation), stage), self._rng.random())

    def _observe(
        self, observation: Any, action: int, reward: float, next_observation: Any, terminated: bool, stage: int
    ) -> None:
        point, next_point = self._features(observation), self._features(next_observation)
        transition = point, action, reward, next_point, terminated, stage, self._n_episodes
        self._model.add(*transition)
        if self._keeps_history():
            self._history.append(transition)
        self._bandit.earned += reward

    def _end_episode(self) -> None:
        self._n_episodes += 1
        if isinstance(self.forgetting, list):
            (low, high), arm = self._rewards.bounds(), self._bandit.arm
            self._bandit.end_episode(self._n_episodes, low * self.horizon, high * self.horizon, self._rng)
            if self._bandit.arm != arm:  # or the new arm would be scored on the old one's plan
                self._planned_at = -math.inf

    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        plan = self._recommendation() if deterministic else self._played
        draws = np.zeros(len(stages)) if deterministic else self._predict_rng.random(len(stages))
        batch = zip(observations, stages.tolist(), draws.tolist(), strict=True)
        return np.array([greedy(plan.q_values(self._features(each), stage), draw) for each, stage, draw in batch])

    def _recommendation(self) -> Plan:
        """The plan without a bonus. The mass beta / C that the model lacks earns nothing, so sooner is better."""
        if self._recommended_at != self._n_updates:
            memory = int(self._bandit.scores.argmax()) if self._bandit.scores.any() else self._bandit.arm
            self._recommended.update(memory, self._terms())
            self._recommended_at = self._n_updates
        return self._recommended

    def _terms(self, *bonus: float) -> Terms:
        low, high = self._rewards.bounds()
        return Terms(float(self.regularization), float(low), float(high - low), *bonus)
