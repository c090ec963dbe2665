"""An even sample of all history, in bounded memory."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.observations.batches import Observations, leaves, map_leaves, take
from sb3_explore.observations.hashing import hash_rows
from sb3_explore.observations.transitions import Transitions
from sb3_explore.state.snapshots import Stateful

MAX_BYTES = 2**31
_DEFAULT_BYTES = 2**25
_DEFAULT_SIZE = 16_384
# The most transitions that are merged into each point of a sample, on average. At the defaults that is all of them.
_MERGED_PER_POINT = 16


def proportional_sample(keys: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows of at most ``size`` different keys, and weights for them that add up to 1.

    A key's expected weight is its share of the rows. Common keys are always taken, with just that weight. The others
    are drawn by systematic sampling, in proportion to their counts, and share what is left.
    """
    _, rows, counts = np.unique(keys, return_index=True, return_counts=True)
    if len(rows) > size:
        order = np.argsort(-counts, kind="stable")
        # What each further place in the sample stands for, once so many keys have been taken for certain.
        strides = (len(keys) - counts[order].cumsum() + counts[order])[:size] / np.arange(size, 0, -1)
        n_common = int(np.argmax(counts[order[:size]] <= strides))
        common, rare, stride = order[:n_common], rng.permutation(order[n_common:]), strides[n_common]
        drawn = rare[np.searchsorted(counts[rare].cumsum()[:-1], stride * (rng.random() + np.arange(size - n_common)))]
        rows, counts = rows[np.r_[common, drawn]], np.r_[counts[common], np.full(len(drawn), stride)]
    return rows, (counts / len(keys)).astype(np.float32)


class Reservoir(Stateful):
    """Holds each transition seen so far with equal probability (Vitter 1985, Algorithm R).

    :param capacity: The most to hold. By default 16,384, or fewer if those would take over 32 MiB.
    """

    saved = ("capacity", "seen", "_rng", "_rows")

    def __init__(
        self, observations: spaces.Space, actions: spaces.Space, capacity: int | None, rng: np.random.Generator
    ) -> None:
        row = (observations, actions, observations)
        row_bytes = sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves(row))
        self.capacity = capacity or min(_DEFAULT_SIZE, max(64, _DEFAULT_BYTES // row_bytes))
        if self.capacity * row_bytes > MAX_BYTES:
            raise ValueError(
                f"A memory of {self.capacity:,} transitions would take {self.capacity * row_bytes / 2**30:.1f} GiB, "
                f"and the limit is 2. Set `memory_size` to {MAX_BYTES // row_bytes:,} or less."
            )
        self.seen = 0
        self._rng = rng
        self._rows = map_leaves(lambda leaf: np.zeros((0, *leaf.shape), leaf.dtype), row)

    def __len__(self) -> int:
        return min(self.seen, self.capacity)

    def __getitem__(self, rows: np.ndarray) -> Transitions:
        never = np.zeros(len(rows), dtype=bool)
        return Transitions(*take(self._rows, rows), never, never)  # type: ignore[call-arg]

    def add(self, batch: Transitions) -> None:
        """Offer new transitions."""
        slots = self._slots(self.seen + np.arange(len(batch)))
        self.seen += len(batch)
        if (allocated := len(leaves(self._rows)[0])) < len(self):
            size = min(self.capacity, max(2 * allocated, len(self)))
            self._rows = map_leaves(lambda array: np.resize(array, (size, *array.shape[1:])), self._rows)
        kept = np.flatnonzero(slots < self.capacity)
        new_rows = (batch.observations, batch.actions, batch.next_observations)
        for array, new in zip(leaves(self._rows), leaves(new_rows), strict=True):
            array[slots[kept]] = new[kept]

    def sample(self, size: int) -> Transitions:
        """Transitions drawn with replacement."""
        return self[self._drawn_rows(size)]

    def sample_states(self, size: int) -> Observations:
        """The ``next_observations`` of such a sample."""
        return take(self._rows[2], self._drawn_rows(size))

    def subset(self, size: int) -> Transitions:
        """At most ``size`` different transitions: a random choice, but the same one until more are added."""
        return self[np.random.default_rng(self.seen).choice(len(self), min(size, len(self)), replace=False)]

    def merged(self, size: int, by_action: bool) -> tuple[Transitions, np.ndarray]:
        """At most ``size`` transitions that reach different states, and the share of history that each stands for.

        :param by_action: They differ in the state that they leave or in their action instead.
        """
        held = self.subset(_MERGED_PER_POINT * size)
        keys = hash_rows((held.observations, held.actions) if by_action else held.next_observations)
        rows, shares = proportional_sample(keys, size, self._rng)
        return held[rows], shares

    def _drawn_rows(self, size: int) -> np.ndarray:
        return self._rng.integers(len(self), size=size)

    def _slots(self, positions: np.ndarray) -> np.ndarray:
        """Where the transitions at these positions in history go. Those past the capacity are dropped."""
        if self.seen + len(positions) <= self.capacity:
            return positions
        return np.where(positions < self.capacity, positions, self._rng.integers(positions + 1))


class TrajectoryReservoir(Reservoir):
    """Keeps and draws whole sub-trajectories: ``length`` successive steps of one env, which may span episodes.

    They are unbroken if each batch has a multiple of ``length`` steps per env.
    """

    def __init__(self, length: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.length, self.capacity = length, max(length, self.capacity // length * length)
        #: The rows of a batch go through this many envs, step after step.
        self.n_envs = 1

    def add(self, batch: Transitions) -> None:
        super().add(batch[np.argsort(np.arange(len(batch)) % self.n_envs, kind="stable")])

    def _drawn_rows(self, size: int) -> np.ndarray:
        """Rows that go through the sub-trajectories, step after step, so that neighbouring rows are a random pair."""
        starts = self.length * self._rng.integers(-(-len(self) // self.length), size=-(-size // self.length))
        return (starts + np.arange(self.length)[:, None]).ravel()[:size] % len(self)

    def _slots(self, positions: np.ndarray) -> np.ndarray:
        trajectories, steps = np.divmod(positions, self.length)
        numbers, rows = np.unique(trajectories, return_inverse=True)
        places = np.where(numbers * self.length < self.capacity, numbers, self._rng.integers(numbers + 1))
        return places[rows] * self.length + steps
