"""The default bonus: a lifelong inverse count, paid at each episode's first visit to a state."""

from dataclasses import dataclass, replace

import numpy as np

from sb3_explore.bonuses.base import Transitions
from sb3_explore.bonuses.count import TableSize
from sb3_explore.bonuses.distances import neighbour_distances, spread
from sb3_explore.bonuses.encoding import flatten
from sb3_explore.bonuses.episodes import CountedEpisode, Episode, EpisodicBonus, PointMemory
from sb3_explore.bonuses.hashing import CountTable, RepeatDetector, hash_rows
from sb3_explore.bonuses.kernel_count import KernelCount
from sb3_explore.bonuses.observations import Observations
from sb3_explore.bonuses.settings import BuiltInBonus, Positive, Size

_REFIT_EVERY = 512
# While counts are exact, a fit serves only to find noise.
_EXACT_REFIT_EVERY = 4096


def visit_radius(points: np.ndarray, resolution: float) -> float:
    """The distance within which two states are the same place.

    It is a share of the spread, but well above the distance between close neighbours, or noise would make every step
    a first visit. In many dimensions neighbours are nearly as far as anything else, so the margin shrinks there.
    """
    if len(points) < 2:
        return 0.0
    size, close = spread(points), np.quantile(neighbour_distances(points, 1), 0.1)
    return max(resolution * size, float(np.clip(0.2 * size, 1.5 * close, 3 * close)))


@dataclass(kw_only=True, eq=False)
class Recipe(BuiltInBonus, EpisodicBonus):
    """An inverse lifelong count of the state reached, paid at each episode's first visit to it.

    Where observations repeat, apart from coordinates that are white noise, it is 1 / sqrt(n), with exact counts and
    visits. Otherwise it is 1 / n for a kernel count on observations scaled by their ranges, and a visit is a first one
    if the episode has not been within a radius.

    :param resolution: That radius, as a share of the typical distance between two visited states.
    :param sample_size: The number of points behind the kernel count, and the most that an episode remembers.
    :param table_size: The most states that are counted exactly, at 16 bytes each.
    """

    # Reaching a goal that ends the episode forfeits the rest of its bonus, which must be well under the goal's reward.
    default_weight = 0.001
    default_off_policy_weight = 0.3
    update_every = 32

    resolution: Positive = 0.04
    sample_size: Size = 1024
    table_size: TableSize = 2**20

    def setup(self) -> None:
        self._table = CountTable(self.table_size)
        self._detector = RepeatDetector(self.observation_space)
        self._kernel = None
        if not self._detector.repeats:
            self._kernel = KernelCount(features="scaled", alpha=1, sample_size=self.sample_size)
            self._kernel.attach(self.observation_space, self.action_space, self.rng.spawn(1)[0])
        self._radius = 0.0
        self._noise: np.ndarray | None = None
        self._fitted_at = 0

    def score(self, batch: Transitions) -> np.ndarray:
        scores = self.episodic_term(batch).astype(np.float64)
        paid = np.flatnonzero(scores)
        if len(paid):
            scores[paid] *= self._novelty(batch[paid].next_observations)
        return scores

    def update(self, batch: Transitions) -> None:
        if not self._detector.settled:
            before, after = (
                self._denoised(rows, self._noise) for rows in (batch.observations, batch.next_observations)
            )
            self._detector.count(replace(batch, observations=before, next_observations=after), self._table)
        if self._kernel is None:
            return
        self._kernel._remember(batch)
        seen = self._kernel._memory.seen
        interval = _EXACT_REFIT_EVERY if self._detector.repeats else _REFIT_EVERY
        if seen >= self._fitted_at + min(self._fitted_at, interval):
            self._kernel.train(0)
            self._radius = visit_radius(self._kernel._states.T, self.resolution)
            self._fitted_at = seen
            self._count_without_noise(self._kernel)

    def diagnostics(self) -> dict[str, float]:
        return {"exact_counts": self._detector.repeats, "counted_states": len(self._table), "radius": self._radius}

    def episode_points(self, observations: Observations) -> np.ndarray:
        kernel = self._active_kernel()
        return self._keys(observations) if kernel is None else kernel.embed(observations)

    def new_episode(self) -> Episode:
        return _FirstVisits(self)

    def _active_kernel(self) -> KernelCount | None:
        return None if self._detector.repeats else self._kernel

    def _novelty(self, observations: Observations) -> np.ndarray:
        kernel = self._active_kernel()
        return (1 + self._table[self._keys(observations)]) ** -0.5 if kernel is None else kernel._novelty(observations)

    def _keys(self, observations: Observations) -> np.ndarray:
        return hash_rows(self._denoised(observations, self._noise))

    def _denoised(self, observations: Observations, noise: np.ndarray | None) -> Observations:
        return observations if noise is None else flatten(self.observation_space, observations)[:, ~noise]

    def _count_without_noise(self, kernel: KernelCount) -> None:
        """Restart the exact counts from the kernel's sample, if leaving out new noise makes a tenth of it repeat."""
        assert kernel._metric is not None
        noise = kernel._metric.noise if self._noise is None else kernel._metric.noise | self._noise
        if noise.all() or not noise.any():
            return
        states = kernel._memory.subset(self.sample_size).next_observations
        keys = hash_rows(self._denoised(states, noise))
        if len(np.unique(self._keys(states))) - len(np.unique(keys)) >= len(keys) / 10:
            self._noise, self._table = noise, CountTable(self.table_size)
            self._table.add(keys, kernel._multiplicity)
            self._detector = RepeatDetector(self.observation_space)


class _FirstVisits:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._hashes, self._points = CountedEpisode(), PointMemory(recipe.sample_size)

    def visit(self, points: np.ndarray) -> np.ndarray:
        if points.ndim == 1:
            return self._hashes.visit(points) == 1
        return self._points.first_visits(points, self._recipe._radius)
