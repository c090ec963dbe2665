"""Kernel counts, computed directly (Domingues 2022, equation 5.3), over all history or within the episode."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from gymnasium import spaces

from sb3_explore import _checks
from sb3_explore.bonuses.embedding import EmbeddingBonus
from sb3_explore.bonuses.episodes import Episode, EpisodicBonus, PointMemory
from sb3_explore.kernels.shapes import SHAPES
from sb3_explore.observations.batches import Observations, batch_size, once_per_state
from sb3_explore.observations.distances import as_columns, kernel_sums, typical_bandwidth
from sb3_explore.observations.encoding import encode_actions
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.adjacency import AdjacencySettings
from sb3_explore.state.settings import Flag, Kernel, OptionalPositive, Positive, Size, one_of
from sb3_explore.state.snapshots import Names

_FEATURES = ("learned", "random", "raw", "scaled")
# In bandwidths: other discrete actions then count for nothing, and a continuous one's range is ten bandwidths.
_DISCRETE_ACTION_SCALE, _CONTINUOUS_ACTION_SCALE = 1e3, 5.0


def default_regularization(multiplicity: float) -> float:
    """beta, when each point of a sample stands for ``multiplicity`` transitions.

    A state that the sample misses has seldom been seen, but the longer the history, the less likely never.
    """
    return max(1.0, multiplicity / 32)


def with_actions(points: np.ndarray, space: spaces.Space, actions: np.ndarray, bandwidth: float) -> np.ndarray:
    """Points for a kernel of that bandwidth over pairs of a state and an action."""
    scale = _CONTINUOUS_ACTION_SCALE if isinstance(space, spaces.Box) else _DISCRETE_ACTION_SCALE
    return np.concatenate([points, scale * bandwidth * encode_actions(space, actions)], 1)


@dataclass(kw_only=True, eq=False)
class KernelCount(AdjacencySettings, EmbeddingBonus):
    """An inverse count in which nearby states count too: (beta + the sum of the kernel over history)^-alpha.

    The sum is exact up to ``sample_size`` transitions. From then on it is estimated from that many, drawn evenly.

    :param representation: Where distances are measured; by default in AKBX's representation.
    :param features: Another way to choose it: ``"learned"`` (AKBX's), ``"random"``, ``"raw"`` or ``"scaled"``.
    :param kernel: ``"gaussian"``, ``"quartic"``, ``"triangular"`` or ``"cauchy"``.
    :param bandwidth: By default the mean distance from a point of the sample to its 16 nearest neighbours.
    :param alpha: The exponent.
    :param regularization: beta. By default a 32nd of the transitions that a point of the sample stands for, or 1.
    :param use_actions: Count the pair of a state and the action taken in it, instead of the state reached.
    :param sample_size: The number of points that a state is compared with.
    """

    saved: ClassVar[Names] = ("_bandwidth", "_states", "_pairs", "_multiplicity")
    # One env of several gives few steps, and the embedding must keep up with what they all find.
    _single_env_defaults: ClassVar[dict[str, Any]] = {"gradient_steps": 2, "learning_rate": 3e-3, "sample_size": 4096}

    representation: Any = None
    features: Annotated[str, one_of(*_FEATURES)] = "learned"
    kernel: Kernel = "gaussian"
    bandwidth: OptionalPositive = None
    alpha: Positive = 0.5
    regularization: OptionalPositive = None
    use_actions: Flag = False
    sample_size: Size = 1024

    def setup(self) -> None:
        super().setup()
        self._bandwidth = self.bandwidth or 1.0
        self._states = self._pairs = np.zeros((0, 0), np.float32)
        self._multiplicity = 1.0

    def score(self, batch: Transitions) -> np.ndarray:
        if not (self.use_actions and self._pairs.size):
            return self._novelty(batch.next_observations)
        return self._inverse_counts(self._with_actions(self.embed(batch.observations), batch), self._pairs)

    @property
    def sample_points(self) -> np.ndarray:
        """The features of the past states that a state is compared with, a row each."""
        return self._states.T

    @property
    def multiplicity(self) -> float:
        """The number of transitions that each of those points stands for."""
        return self._multiplicity

    def diagnostics(self) -> dict[str, float]:
        return {**super().diagnostics(), "bandwidth": self._bandwidth}

    @property
    def _scores_state_reached(self) -> bool:
        return not self.use_actions

    def _configure(self) -> None:
        if self.representation is None:
            self.representation = _checks.choice("features", self.features, _FEATURES)
        elif "features" in self._stated and not hasattr(self, "_defaults"):
            raise ValueError("`features` and `representation` choose the same thing. Give only `representation`.")
        super()._configure()

    def _train(self, steps: int, recent: Transitions | None) -> None:
        super()._train(steps, recent)
        sample = self.memory.subset(self.sample_size)
        points = self.embed(sample.observations if self.use_actions else sample.next_observations)
        self._bandwidth = self.bandwidth or typical_bandwidth(points)
        self._multiplicity = self.memory.seen / len(sample)
        self._states = as_columns(points)
        if self.use_actions:
            self._pairs = as_columns(self._with_actions(points, sample))

    def _with_actions(self, points: np.ndarray, batch: Transitions) -> np.ndarray:
        return with_actions(points, self.action_space, batch.actions, self._bandwidth)

    @once_per_state
    def _novelty(self, observations: Observations) -> np.ndarray:
        if not self._states.size:
            return np.full(batch_size(observations), (self.regularization or 1.0) ** -self.alpha)
        return self._inverse_counts(self.embed(observations), self._states)

    def _inverse_counts(self, points: np.ndarray, sample: np.ndarray) -> np.ndarray:
        counts = self._multiplicity * kernel_sums(points, sample, self.kernel, self._bandwidth)
        return ((self.regularization or default_regularization(self._multiplicity)) + counts) ** -self.alpha


@dataclass(kw_only=True, eq=False)
class EpisodicKernelCount(KernelCount, EpisodicBonus):
    """The kernel count over the states of the running episode alone, with beta = 1 by default.

    :param episode_size: The number of last states that an episode remembers.
    """

    saved = ()

    episode_size: Size = 1024

    def _configure(self) -> None:
        super()._configure()
        if self.use_actions:
            raise ValueError("An episodic kernel count is over states. Leave `use_actions` out.")

    def score(self, batch: Transitions) -> np.ndarray:
        return self.episodic_term(batch)

    def episode_points(self, observations: Observations) -> np.ndarray:
        return self.embed(observations)

    def new_episode(self) -> Episode:
        return _KernelEpisode(self)


class _KernelEpisode:
    def __init__(self, bonus: EpisodicKernelCount) -> None:
        self._bonus, self._memory = bonus, PointMemory(bonus.episode_size)

    def visit(self, points: np.ndarray) -> np.ndarray:
        bonus = self._bonus
        counts = SHAPES[bonus.kernel](self._memory.distances(points) / bonus._bandwidth**2).sum(axis=1)
        return ((bonus.regularization or 1.0) + counts) ** -bonus.alpha
