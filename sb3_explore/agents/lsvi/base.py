"""What the agents of least-squares value iteration share. They differ only in what they add to the fitted values."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import VecEnv, VecTransposeImage

from sb3_explore import _checks
from sb3_explore.agents._reading import ArrayReader, Reader
from sb3_explore.agents.base import EpisodicAgent
from sb3_explore.agents.lsvi._anytime import plans_made
from sb3_explore.agents.lsvi._choosing import by_numbers, make_function_class, own_feature_map
from sb3_explore.agents.lsvi._history import History, Steps
from sb3_explore.agents.lsvi._planning import Bonus, Plan, Scale
from sb3_explore.agents.lsvi._regression import Batch, Regression, regression_type
from sb3_explore.agents.lsvi.classes import LinearClass, TabularClass
from sb3_explore.agents.lsvi.classes.linear import FeatureClass, FeatureMap, Features, check_entries
from sb3_explore.mdp._states import StateIndex, is_finite
from sb3_explore.state.snapshots import Names

_MAX_LISTED_PAIRS = 100_000
_REPLAN_GROWTH = 0.1
_DOUBTFUL_EPISODES = 100
_PRIZE_OVER_COST = 4.0


class LSVIAgent(EpisodicAgent):
    """Least-squares value iteration on the whole history. A subclass says how it explores, in ``_bonus``.

    :param policy: ``"LSVIPolicy"``.
    :param env: An env, a ``VecEnv`` or an id, with ``Discrete`` actions or a ``Box`` of up to three numbers.
    :param horizon: H; by default the env's time limit.
    :param seed: Seeds the agent, its function class and the env.
    :param function_class: ``"tabular"``, ``"linear"``, ``"fourier"`` or ``"network"``; a ``FunctionClass``, as a class,
        dotted path or instance; or a regressor with scikit-learn's ``fit`` and ``predict``. By default it is linear
        if there is a ``feature_map``, tabular on a finite space of up to 100,000 pairs, and otherwise Fourier.
    :param function_class_kwargs: Its arguments.
    :param feature_map: A function from one observation and one action to a vector, its dotted path, or an array of
        shape (S, A, d). By default the env's own ``feature_map`` method, if it has one.
    :param ridge: lambda, if not the function class's default.
    :param replan_growth: Plan again only when the history has grown by this share. The default is 0, every episode,
        where a plan's cost does not grow with the history, and 0.1 elsewhere.
    :param kwargs: ``reward_range`` and the other arguments of ``EpisodicAgent``.
    """

    saved: ClassVar[Names] = ("_histories", "_pending_steps", "_key", "_scale")
    _policy_name = "LSVIPolicy"
    _fixed: ClassVar[tuple[str, ...]] = ("stage_dependent",)
    stage_dependent = False

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        function_class: Any = None,
        function_class_kwargs: Mapping[str, Any] | None = None,
        feature_map: FeatureMap | None = None,
        ridge: float | None = None,
        replan_growth: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.function_class, self.feature_map = function_class, feature_map
        self.function_class_kwargs = _checks.keywords(lambda **_: None, function_class_kwargs or {})
        self.ridge = None if ridge is None else _checks.number("ridge", ridge, at_least=0)
        self.replan_growth = replan_growth
        if replan_growth is not None:
            self.replan_growth = _checks.number("replan_growth", replan_growth, at_least=0)
        self._class_seed: int | None = None
        super().__init__(policy, env, horizon, seed, **kwargs)

    @abstractmethod
    def _bonus(self) -> Bonus:
        """What the plan in force adds to f. It depends only on the saved state, so that loading restores the plan."""

    def q_values(self, observations: Any, stage: int = 0, deterministic: bool = True) -> np.ndarray:
        """Q at one observation, (A,), or at a batch, (n, A).

        :param stage: From 0 to H - 1.
        :param deterministic: True for the estimate that the agent recommends by, False for the values it plays by.
        """
        stage = _checks.integer("stage", stage, at_least=0, at_most=self.horizon - 1)
        observations, is_batch = self._reader.batch(observations)
        batch, rows = self._locate(observations)
        values = (self._recommended() if deterministic else self._played()).q_values(stage, batch)[rows]
        return values if is_batch else values[0]

    @staticmethod
    def _wrap_env(env: GymEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        # SB3 moves an image's channels first, for its CNNs. A feature map and `predict` get images as the env has them.
        wrapped = EpisodicAgent._wrap_env(env, verbose, monitor_wrapper)
        return wrapped.venv if isinstance(wrapped, VecTransposeImage) and wrapped is not env else wrapped

    def _make_reader(self) -> Reader:
        space = self.observation_space
        if is_finite(space) and StateIndex(space).n_states * self.n_actions <= _MAX_LISTED_PAIRS:
            return StateIndex(space)
        return ArrayReader(space)

    def _build(self) -> None:
        space = self.observation_space
        self._listed = isinstance(self._reader, StateIndex)
        if isinstance(self._reader, StateIndex):
            # Function classes take arrays, so the states of a Dict or Tuple space go by their numbers.
            space = spaces.Discrete(self._reader.n_states) if space.shape is None else space
            self._states = StateIndex(space).observations()
        else:
            self._states = np.zeros((0, *ArrayReader(space).shape))
        self._class = self._make_class(space)
        n_histories = self.horizon if self.stage_dependent else 1
        if isinstance(self._class, FeatureClass):
            per_state = self._class.dimension * len(self._states)
            check_entries("The features of all states", per_state * max(self.n_actions, n_histories))
            check_entries("A Gram matrix per stage", n_histories * self._class._gram.matrix.size)
        elif isinstance(self._class, TabularClass) and not self._listed:
            check_entries("A table per stage", self.horizon * self._class.dimension, "Pass a `feature_map` instead")
        self._regressions = self._regress([self._history() for _ in range(n_histories)])
        if type(self._class) is LinearClass and self._listed:
            _warn_if_drowned(self._regressions[0].known.features, self._class.ridge)
        #: The steps since the last plan, which the regressions take in only at the next.
        self._pending: list[tuple[Any, ...]] = []
        self._key, self._scale = 0, self._current_scale()
        self._played_plan: Plan | None = None
        self._recommendation: tuple[int, Plan] | None = None
        closed_form = self._listed and type(self._regressions[0]) is not Regression
        self._growth = (0.0 if closed_form else _REPLAN_GROWTH) if self.replan_growth is None else self.replan_growth

    def _make_class(self, space: spaces.Space) -> Any:
        """Settle the defaults in the saved arguments, since ``load`` may have no env, and build the class."""
        own_actions = self.action_table if isinstance(self.action_space, spaces.Box) else None
        actions = self.action_space if own_actions is None else spaces.Discrete(self.n_actions)
        if self._class_seed is None:
            self._class_seed = int(self._rng.integers(2**31))
        has_features = self.feature_map is not None or "feature_map" in self.function_class_kwargs
        if self.function_class in (None, "linear", LinearClass) and not has_features:
            self.feature_map = own_feature_map(self.env)
            has_features = self.feature_map is not None
            if has_features and self._listed:  # a table, or the whole env would be saved with its method
                features = Features(by_numbers(self.feature_map, self.observation_space, own_actions), space, actions)
                check_entries("The features of all states", features.size * len(self._states) * self.n_actions)
                self.feature_map = features(self._states)
            elif not has_features and self.function_class is not None:
                raise ValueError("The linear class needs a `feature_map`. Without one, use 'tabular' or 'fourier'.")
        if self.function_class is None:
            self.function_class = "linear" if has_features else "tabular" if self._listed else "fourier"
        shortcuts = {name: getattr(self, name) for name in ("feature_map", "ridge") if getattr(self, name) is not None}
        for name in shortcuts.keys() & self.function_class_kwargs:
            raise ValueError(f"`{name}` is given both on its own and in `function_class_kwargs`. Keep one of them.")
        kwargs = shortcuts | self.function_class_kwargs
        if "feature_map" in kwargs:
            kwargs["feature_map"] = by_numbers(kwargs["feature_map"], self.observation_space, own_actions)
        return make_function_class(self.function_class, kwargs, space, actions, self._class_seed)

    def _history(self, state: dict[str, np.ndarray] | None = None) -> History:
        history = History(self._states, self.n_actions, self._listed)
        if state is not None:
            history.restore(state)
        return history

    def _regress(self, histories: Sequence[History]) -> list[Regression]:
        kind = regression_type(self._class, self._listed)
        first = kind(self._class, histories[0])
        return [first, *(kind(self._class, other, first.known if self._listed else None) for other in histories[1:])]

    def _steps(self, start: int = 0) -> Steps:
        """The pending steps from ``start`` on, of which there must be some."""
        return Steps(*map(np.array, zip(*self._pending[start:], strict=True)))

    def _extend(self, regressions: Sequence[Regression]) -> None:
        steps = self._steps()
        if not self.stage_dependent:
            regressions[0].extend(steps)
            return
        for stage in np.unique(steps.stages):
            regressions[stage].extend(Steps(*(column[steps.stages == stage] for column in steps)))

    def _current_scale(self) -> Scale:
        low, high = self._rewards.bounds()
        unit = high - low
        if not self._rewards.stated:
            # The best reward may be the one not yet found, so allow for the papers' range of 1 at least.
            unit = max(high - low, 1.0)
            if isinstance(self._class, TabularClass):
                # A table cannot diverge, so it can allow for far more at first, and keep its ceiling loose. Otherwise
                # a small reward near the start reaches the ceiling, and nothing further away can look better.
                unit = max(unit, (high - low) * (1 + _DOUBTFUL_EPISODES / (1 + self._n_updates / self.horizon)))
                high = low + 2 * unit
            elif self._rewards.low < self._rewards.high < -self._rewards.low:
                # No reward so far outweighs the cost of a step. A prize that is worth the way must be far larger.
                unit = max(unit, _PRIZE_OVER_COST * (high - low))
            high = max(high, low + unit)
        # Rewards that lie further above zero than they are wide are measured from the least of them.
        return Scale(low if low > unit else min(low, 0.0), max(high, 0.0), unit)

    @property
    def _value_range(self) -> float:
        """No width need be larger."""
        return (self._scale.high - self._scale.low) * (self.horizon + 1)

    @property
    def _n_planned(self) -> int:
        """The steps behind the plan in force."""
        return self._n_updates - len(self._pending)

    def _quota(self) -> float:
        """The visits below which a pair is overdue. It counts plans, since one that errs is played until the next."""
        n_pairs = max(len(self._regressions[0].known.observations), 1) * self.n_actions
        n_pairs = min(n_pairs, getattr(self._class, "dimension", None) or n_pairs)
        return plans_made(self._n_planned / self.horizon, self._growth) / n_pairs

    def _is_due(self) -> bool:
        """Whether to plan again. It is asked before each episode."""
        return len(self._pending) > self._growth * self._n_planned

    def _plan(self) -> None:
        if self._key and not self._is_due():
            return
        if self._pending:
            self._extend(self._regressions)
            self._pending.clear()
        self._key, self._scale, self._played_plan = int(self._rng.integers(1, 2**62)), self._current_scale(), None

    def _played(self) -> Plan:
        if self._played_plan is None:
            self._played_plan = Plan(self._regressions, self.horizon, self._scale, self._bonus(), self._key)
        return self._played_plan

    def _recommended(self) -> Plan:
        if self._recommendation is None or self._recommendation[0] != self._n_updates:
            # On a copy, because taking in the pending steps would change the plan that is being played.
            regressions = self._regress([self._history(each.history.state()) for each in self._regressions])
            if self._pending:
                self._extend(regressions)
            self._recommendation = self._n_updates, Plan(regressions, self.horizon, self._current_scale())
        return self._recommendation[1]

    def _locate(self, observations: np.ndarray) -> tuple[Batch, np.ndarray]:
        """A batch that holds these observations, and their rows in it."""
        if self._listed:
            return self._regressions[0].known, observations
        return self._regressions[0].encode(observations), np.arange(len(observations))

    def _choose(self, observation: Any, stage: int) -> tuple[Batch, int, int]:
        """A batch that holds the observation, its row there, and the action to play."""
        plan = self._played()
        if plan.table is not None:
            return self._regressions[0].known, observation, plan.table.item(stage, observation)
        batch = self._regressions[0].encode(observation[None])
        return batch, 0, plan.greedy(stage, batch)[1].item()

    def _act(self, observation: Any, stage: int) -> int:
        return self._choose(observation, stage)[2]

    def _observe(
        self, observation: Any, action: int, reward: float, next_observation: Any, terminated: bool, stage: int
    ) -> None:
        if isinstance(self._class, LinearClass) and not (self._listed or terminated):
            self._locate(next_observation[None])  # an observation that breaks the feature map must not be stored
        self._pending.append((observation, action, float(reward), next_observation, bool(terminated), stage))

    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        plan = self._recommended() if deterministic else self._played()
        if plan.table is not None:
            return plan.table[stages, observations]
        actions = np.zeros(len(stages), np.int64)
        for stage in np.unique(stages).tolist():
            actions[stages == stage] = plan.greedy(stage, self._locate(observations[stages == stage])[0])[1]
        return actions

    @property
    def _histories(self) -> list[dict[str, np.ndarray]]:
        return [regression.history.state() for regression in self._regressions]

    @_histories.setter
    def _histories(self, states: list[dict[str, np.ndarray]]) -> None:
        self._regressions = self._regress([self._history(each) for each in states])

    @property
    def _pending_steps(self) -> dict[str, np.ndarray] | None:
        return self._steps()._asdict() if self._pending else None

    @_pending_steps.setter
    def _pending_steps(self, steps: dict[str, np.ndarray] | None) -> None:
        self._pending = list(zip(*Steps(**steps), strict=True)) if steps else []


def _warn_if_drowned(features: np.ndarray, ridge: float) -> None:
    largest = np.einsum("ijk,ijk->ij", features, features).max()
    if largest < ridge / 10:
        warnings.warn(
            f"The longest feature vector has norm {largest**0.5:.2g}, so ridge={ridge:g} drowns the data "
            "and the agent may never explore. Scale the features to a norm of about 1, or lower `ridge`.",
            stacklevel=2,
        )
