"""What the tabular agents share: the counts, the scale of rewards, and the policy that they recommend."""

from typing import Any, ClassVar

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents._overdue import headroom, visit_quota
from sb3_explore.agents._reading import has_stages
from sb3_explore.agents.base import EpisodicAgent
from sb3_explore.agents.tabular._counts import BYTES_PER_ROW, Counts
from sb3_explore.agents.tabular._greedy import greedy_action, greedy_actions
from sb3_explore.mdp import _dynamic_programming as dp
from sb3_explore.mdp._states import StateIndex, is_finite
from sb3_explore.state.snapshots import Names

# For each (stage, state, action): the values played and those recommended. For each (stage, state): tables of policies
# and values. For each row: the copies that the recommendation is computed from.
_BYTES_PER_ACTION = 16
_BYTES_PER_STATE = 48
_SCRATCH_BYTES_PER_ROW = 56
# Where only small rewards have been seen, as on RiverSwim or DeepSea, the real prize may be hundreds of times larger.
_HOPE = 500.0


class TabularAgent(EpisodicAgent):
    """An agent that counts transitions, and plays greedily in a table of values for each stage, state and action.

    Its tables are in units where rewards run from 0 to 1, so shifting or scaling the rewards changes nothing.
    Further keyword arguments are those of :class:`~sb3_explore.agents.base.EpisodicAgent`.

    :param stage_dependent: Count each stage apart instead of pooling them. By default, only if the env has a true
        ``stage_dependent`` attribute, as the hard MDPs do.
    :param max_memory_mb: Tables that would take more are refused.
    """

    _policy_name = "TabularPolicy"
    saved: ClassVar[Names] = ("_counts", "_seen", "_q", "_salt")
    _fixed: ClassVar[tuple[str, ...]] = ("stage_dependent", "n_states")

    gamma = 1.0
    _reader: StateIndex

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        stage_dependent: bool | None = None,
        max_memory_mb: float = 2000,
        **kwargs: Any,
    ) -> None:
        self.stage_dependent = None if stage_dependent is None else _checks.flag("stage_dependent", stage_dependent)
        self.max_memory_mb = _checks.number("max_memory_mb", max_memory_mb, above=0)
        super().__init__(policy, env, horizon, seed, **kwargs)

    @property
    def visits(self) -> np.ndarray:
        """How often each action was taken: shape (S, A), or (H, S, A) when ``stage_dependent``."""
        return np.array(self._counts.visits if self.stage_dependent else self._counts.visits[0])

    @property
    def estimated_values(self) -> np.ndarray:
        """The recommended policy's values in the estimated model, of shape (H, S).

        An untried action counts as earning the lowest reward from then on.
        """
        return self._in_env_units(self._recommendation()[0], *self._reward_scale())

    def policy_table(self, observations: Any = None, deterministic: bool = True) -> np.ndarray:
        states = np.arange(self.n_states) if observations is None else self._reader.batch(observations)[0]
        stages = np.arange(self.horizon).repeat(len(states))
        return self._predict(np.tile(states, self.horizon), stages, deterministic).reshape(self.horizon, -1)

    def _make_reader(self) -> StateIndex:
        if not is_finite(self.observation_space):
            raise ValueError(
                f"{type(self).__name__} needs a finite observation space, not {self.observation_space}. Use a kernel "
                "agent (RSKernelUCBVI, KernelUCBVI, AdaptiveQL), or Gymnasium's `DiscretizeObservation` wrapper."
            )
        return StateIndex(self.observation_space)

    def _setup_model(self) -> None:
        if self.stage_dependent is None:
            self.stage_dependent = has_stages(self.env)
        super()._setup_model()

    def _build(self) -> None:
        self.n_states = self._reader.n_states
        n_layers = self.horizon if self.stage_dependent else 1
        self._check_memory(n_layers)
        self._counts = Counts(n_layers, self.n_states, self.n_actions)
        #: Where an action was taken. Planning skips the other states, whose values are still the first ones.
        self._seen = np.zeros((n_layers, self.n_states), dtype=bool)
        #: An untried action comes first.
        self._q = np.full((self.horizon, self.n_states, self.n_actions), np.inf)
        self._salt = 0
        #: The most that can be earned from each stage on, down to 0 after the last.
        self._ceilings = np.r_[np.cumsum(self.gamma ** np.arange(self.horizon))[::-1], 0.0]
        self._recommended: tuple[int, np.ndarray, np.ndarray] | None = None

    def _check_memory(self, n_layers: int) -> None:
        per_action = self.horizon * _BYTES_PER_ACTION + n_layers * (BYTES_PER_ROW + _SCRATCH_BYTES_PER_ROW)
        needed_mb = self.n_states * (self.n_actions * per_action + self.horizon * _BYTES_PER_STATE) // 10**6
        if needed_mb > self.max_memory_mb:
            amount = f"{needed_mb:,} MB" if needed_mb < 10**15 else "more memory than exists"
            raise ValueError(
                f"Tables for {self.observation_space}, {self.n_actions} actions and horizon={self.horizon} would take "
                f"{amount}, past max_memory_mb={self.max_memory_mb:g}. Raise `max_memory_mb`, shorten `horizon`, pool "
                "the stages (`stage_dependent=False`), or use fewer states or a kernel agent."
            )

    def _plan(self) -> None:
        self._draw_salt()

    def _draw_salt(self) -> None:
        self._salt = int(self._rng.random() * 2**53)

    def _act(self, observation: int, stage: int) -> int:
        return greedy_action(self._q, stage, observation, self._salt)

    def _observe(
        self, observation: int, action: int, reward: float, next_observation: int, terminated: bool, stage: int
    ) -> None:
        layer = stage if self.stage_dependent else 0
        self._seen[layer, observation] = True
        row = (layer * self.n_states + observation) * self.n_actions + action
        self._counts.pending += row, reward, self.n_states if terminated else next_observation, 1

    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        if deterministic:
            return self._recommendation()[1][stages, observations]
        return greedy_actions(self._q, stages, observations, self._salt)

    def _reward_scale(self) -> tuple[float, float]:
        """The reward that counts as 0, and the difference that counts as 1."""
        low, high = self._rewards.bounds()
        # The best reward seen may not be the best there is. Without room above it nothing would be worth exploring.
        return low, (high - low) * (2 if self._rewards.is_inferred() else 1)

    def _hope(self) -> float:
        """The most that a step not yet seen may pay."""
        return _HOPE if self._rewards.is_inferred() else 1.0

    def _in_env_units(self, values: np.ndarray, low: float, width: float) -> np.ndarray:
        return width * values[: self.horizon, : self.n_states] + low * self._ceilings[:-1, None]

    def _estimated_model(self) -> dp.Model:
        low, width = self._reward_scale()
        return self._counts.model((self._counts.rewards - low) / width, -low / width)

    def _recommendation(self) -> tuple[np.ndarray, np.ndarray]:
        """The optimal values and policy of the estimated model."""
        if self._recommended is None or self._recommended[0] != self._n_updates:
            model = self._estimated_model()
            q, values = dp.backward_induction(model, self.horizon, self.gamma, lambda _, q: q.max(axis=1))
            self._recommended = (self._n_updates, values, dp.earliest_policy(model, q, values))
        return self._recommended[1:]


class OptimisticAgent(TabularAgent):
    """A tabular agent that keeps upper bounds on the optimal values."""

    saved: ClassVar[Names] = ("_values", "_scale")

    @property
    def optimistic_values(self) -> np.ndarray:
        """The upper bounds V_h that the agent is playing by, of shape (H, S), in the env's units."""
        return self._in_env_units(self._values, *self._scale)

    def _build(self) -> None:
        super()._build()
        #: Shape (H + 1, S + 1): there is a last stage, worth nothing, and a last state for termination.
        self._values = np.repeat(self._ceilings[:, None], self.n_states + 1, axis=1)
        self._set_scale()

    def _quota(self) -> float:
        n_seen = np.count_nonzero(self._seen) / len(self._seen)
        return visit_quota(self._n_updates, self.horizon, n_seen * self.n_actions)

    def _overdue_ceiling(self) -> float:
        """What an overdue action may pay at each step, in the tables' units."""
        low, high = self._rewards.bounds()
        return headroom(self.horizon, self._rewards.is_inferred()) * (high - low) / self._reward_scale()[1]

    def _set_scale(self) -> None:
        """Follow the range of rewards. Termination earns 0 in the env's units, which need not be 0 in the tables'."""
        low, width = self._scale = self._reward_scale()
        self._values[:, -1] = -low / width * self._ceilings
