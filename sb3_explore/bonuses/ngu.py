"""Never Give Up (Badia et al. 2020; Domingues 2022, section 5.3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch as th
from torch import nn

from sb3_explore.bonuses.episodes import Episode, EpisodicBonus, PointMemory
from sb3_explore.bonuses.rnd import RND
from sb3_explore.observations.batches import Observations, take
from sb3_explore.observations.distances import smallest
from sb3_explore.observations.transitions import Transitions
from sb3_explore.state.moments import RecentMoments
from sb3_explore.state.settings import Layers, Natural, Positive, Size

_CLUSTER_DISTANCE, _KERNEL_EPSILON, _PSEUDO_COUNT, _MAX_SIMILARITY = 8e-3, 1e-4, 1e-3, 8.0
_DISTANCE_WINDOW = 200_000


def lifelong_multiplier(errors: np.ndarray, mean: float, std: float, maximum: float) -> np.ndarray:
    """clip(1 + the standardised RND error, 1, L)."""
    return np.clip(1 + (errors - mean) / max(std, 1e-30), 1, maximum)


def episodic_reward(distances: np.ndarray) -> np.ndarray:
    """One over the similarity to the episode's nearest states (Badia et al. 2020, Algorithm 1).

    :param distances: Squared distances to the neighbours over their running mean, of shape (n, k); inf for none.
    """
    kernel = _KERNEL_EPSILON / (np.maximum(distances - _CLUSTER_DISTANCE, 0) + _KERNEL_EPSILON)
    similarity = np.sqrt(kernel.sum(axis=1)) + _PSEUDO_COUNT
    return np.where(similarity > _MAX_SIMILARITY, 0, 1 / similarity)


@dataclass(kw_only=True, eq=False)
class NGU(RND, EpisodicBonus):
    """An episodic kernel count on an inverse-dynamics embedding, times a lifelong factor from RND.

    :param neighbours: k, the number of the episode's nearest states that count.
    :param max_multiplier: L, the cap on the lifelong factor.
    :param episode_size: The number of last states that an episode remembers.
    """

    saved = ("_error_moments", "_distance_sum", "_distance_count")

    representation: Any = "inverse_dynamics"
    net_arch: Layers = (64, 64)
    embedding_dim: Size = 32
    update_every: Natural = 512
    neighbours: Size = 10
    max_multiplier: Positive = 5.0
    episode_size: Size = 1024

    def _configure(self) -> None:
        super()._configure()
        if self.max_multiplier < 1:
            raise ValueError(f"`max_multiplier` must be at least 1; got {self.max_multiplier}.")

    def setup(self) -> None:
        super().setup()
        self._error_moments = RecentMoments(4096)
        self._distance_sum = self._distance_count = 0.0

    def score(self, batch: Transitions) -> np.ndarray:
        episodic = self.episodic_term(batch)
        return episodic * self._multipliers(self._novelty(batch.next_observations))

    def update(self, batch: Transitions) -> None:
        rows = self.rng.integers(len(batch), size=min(len(batch), 256))
        errors = self._novelty(take(batch.next_observations, rows)).astype(np.float64)
        self._trainer.losses["multiplier"] = float(self._multipliers(errors).mean())
        self._error_moments.update(np.resize(errors, len(batch)))
        super().update(batch)

    def episode_points(self, observations: Observations) -> np.ndarray:
        return self.embed(observations)

    def new_episode(self) -> Episode:
        return _NeighbourEpisode(self)

    def _collection_state(self) -> tuple[str, ...]:
        return "_distance_sum", "_distance_count"

    def _multipliers(self, errors: np.ndarray) -> np.ndarray:
        moments = self._error_moments
        return lifelong_multiplier(errors, moments.mean, moments.std or np.inf, self.max_multiplier)

    def _build(self) -> dict[str, nn.Module]:
        target = self._encoder(self.embedding_dim).requires_grad_(False)
        return {"target": target, "predictor": self._encoder(self.embedding_dim)}

    def _inputs_and_targets(self, observations: Observations) -> tuple[list[th.Tensor], th.Tensor]:
        inputs = self._inputs(observations)
        return inputs, self._networks["target"](inputs)

    def _normalised(self, distances: np.ndarray) -> np.ndarray:
        """Each row over the running mean of all neighbours' distances, its own included."""
        known = np.isfinite(distances)
        sums = self._distance_sum + np.where(known, distances, 0).sum(axis=1, dtype=np.float64).cumsum()
        counts = self._distance_count + known.sum(axis=1).cumsum()
        # The embedding drifts, so old distances fade.
        kept = _DISTANCE_WINDOW / max(counts[-1], _DISTANCE_WINDOW)
        self._distance_sum, self._distance_count = float(kept * sums[-1]), float(kept * counts[-1])
        return distances / np.maximum(sums / np.maximum(counts, 1), 1e-12)[:, None]


class _NeighbourEpisode:
    def __init__(self, bonus: NGU) -> None:
        self._bonus, self._memory = bonus, PointMemory(bonus.episode_size)

    def visit(self, points: np.ndarray) -> np.ndarray:
        nearest = smallest(self._memory.distances(points), self._bonus.neighbours)
        return episodic_reward(self._bonus._normalised(nearest))
