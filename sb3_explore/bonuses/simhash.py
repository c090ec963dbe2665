"""Counts of SimHash codes (Tang et al. 2017), for observations that never repeat."""

import numpy as np
from gymnasium import spaces

from sb3_explore.observations.batches import Observations
from sb3_explore.observations.hashing import CountTable, hash_rows
from sb3_explore.observations.memory import Reservoir
from sb3_explore.observations.ranges import RangeMetric
from sb3_explore.observations.transitions import Transitions
from sb3_explore.state.snapshots import Stateful


class SimHashCounts(Stateful):
    """A code says on which side of each of ``bits`` random planes an observation lies.

    Planes through the origin would cut a small space into mere sectors, so they are spread over the region seen so
    far. That region grows: each time history doubles, the planes are laid again and an even sample is recounted.
    """

    saved = ("table", "_memory", "_metric", "_normals", "_positions", "_offsets", "_laid_at")

    def __init__(
        self, observations: spaces.Space, actions: spaces.Space, bits: int, table_size: int, rng: np.random.Generator
    ) -> None:
        self.table = CountTable(table_size)
        self._memory = Reservoir(observations, actions, None, rng)
        self._metric = RangeMetric(observations, rng)
        self._normals = rng.standard_normal((self._metric.dimension, bits), np.float32)
        self._positions = rng.uniform(-0.25, 1.25, bits)
        self._offsets = np.zeros(bits)
        self._laid_at = 0

    def keys(self, observations: Observations) -> np.ndarray:
        """The hash of each observation's code."""
        return hash_rows(self._project(observations) > self._offsets)

    def add(self, batch: Transitions, active: bool) -> None:
        """Count the states reached. While not ``active``, only keep the sample from which counts can be made later."""
        self._memory.add(batch)
        self._metric.observe(batch.next_observations)
        if not active:
            self._laid_at = 0
        elif self._memory.seen < 2 * self._laid_at:
            self.table.add(self.keys(batch.next_observations))
        else:
            self._lay_planes()

    def _project(self, observations: Observations) -> np.ndarray:
        return np.einsum("nd,db->nb", self._metric(observations), self._normals)

    def _lay_planes(self) -> None:
        sample = self._memory.subset(len(self._memory))
        self._metric.fit(sample[:512])
        projections = self._project(sample.next_observations)
        self._offsets = projections.min(axis=0) + self._positions * np.ptp(projections, axis=0)
        self.table = CountTable(self.table.capacity)
        self.table.add(hash_rows(projections > self._offsets), self._memory.seen / len(sample))
        self._laid_at = self._memory.seen
