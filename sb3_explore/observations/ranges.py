"""A metric taken from the data: each coordinate over its range, without those that are only noise."""

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_explore.observations.batches import Observations
from sb3_explore.observations.encoding import flatten, width
from sb3_explore.observations.transitions import Transitions
from sb3_explore.state.snapshots import Stateful

_MAX_DIMENSION = 64


def noise_coordinates(before: np.ndarray, after: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Which coordinates are white noise, judged on the steps in which each one changes.

    Noise forgets its last value, takes many values, and fills its range, where a noisy one-hot code leaves a gap.

    :param before: Observations, of shape (n, d).
    :param after: Their successors.
    :param low: Each coordinate's least value over all history.
    :param high: Its greatest.
    """
    changes = before != after
    counts = np.maximum(changes.sum(axis=0), 1).astype(np.float32)
    means = (after * changes).sum(axis=0) / counts
    old, new = (before - means) * changes, (after - means) * changes
    variances = (old * old + new * new).sum(axis=0) / (2 * counts)
    forgets = np.abs((old * new).sum(axis=0) / counts) < np.maximum(0.2, 3.5 / np.sqrt(counts)) * variances
    noise = forgets & (counts >= 48)
    gaps = np.diff(np.sort(np.column_stack([low[noise], after.T[noise], high[noise]])))
    noise[noise] = (np.count_nonzero(gaps, axis=1) > 32) & (gaps.max(axis=1) < 0.4 * gaps.sum(axis=1))
    return noise


class RangeMetric(Stateful):
    """Maps observations to points of at most 64 dimensions, whose Euclidean distance is that metric."""

    saved = ("_low", "_high", "_origin", "_weights", "_projection", "dimension")

    def __init__(self, space: spaces.Space, rng: np.random.Generator) -> None:
        self._space = space
        size = width(space)
        self._low, self._high = np.full(size, np.inf, np.float32), np.full(size, -np.inf, np.float32)
        self._origin: np.ndarray | None = None
        self._weights = np.ones(size, np.float32)
        self._projection = None
        self.dimension = min(size, _MAX_DIMENSION)
        if size > _MAX_DIMENSION:
            self._projection = rng.standard_normal((size, self.dimension), np.float32) / self.dimension**0.5

    def __call__(self, observations: Observations) -> np.ndarray:
        points = flatten(self._space, observations)
        if self._origin is not None:
            points -= self._origin
        if self._projection is None:
            return points * self._weights
        # By torch, whose threads the learner already has; NumPy's would compete with them.
        return (th.from_numpy(points).mul_(th.from_numpy(self._weights)) @ th.from_numpy(self._projection)).numpy()

    @property
    def noise(self) -> np.ndarray:
        """Which coordinates the last fit left out."""
        return self._weights == 0

    def observe(self, observations: Observations) -> None:
        """Widen the ranges. The metric itself changes only in ``fit``."""
        rows = flatten(self._space, observations)
        self._low, self._high = np.minimum(self._low, rows.min(axis=0)), np.maximum(self._high, rows.max(axis=0))

    def fit(self, sample: Transitions) -> None:
        """Set the coordinates' weights from their ranges and a sample of history."""
        before, after = flatten(self._space, sample.observations), flatten(self._space, sample.next_observations)
        if self._origin is None:
            # Fixed once, so that points in episodic memory move little when the weights change.
            self._origin = after.mean(axis=0)
        ranges = self._high - self._low
        noise = noise_coordinates(before, after, self._low, self._high)
        # If all that varies looks like noise, the env merely mixes fast.
        noise &= (~noise & (ranges > 0)).any()
        self._weights = (~noise / np.where(ranges > 1e-30, ranges, 1)).astype(np.float32)
