"""Where an agent has been, in any space and in bounded memory."""

import math

import numpy as np
from gymnasium import spaces
from scipy.special import entr

from sb3_explore.observations.batches import Observations, batch_size, leaves, take
from sb3_explore.observations.cells import EXACT, TILED, Cells
from sb3_explore.observations.coordinates import Coordinates
from sb3_explore.observations.encoding import action_features
from sb3_explore.observations.hashing import CountTable, hash_rows
from sb3_explore.observations.memory import Reservoir
from sb3_explore.observations.transitions import Transitions

# Cells are laid whenever the steps have grown fourfold, from the first number until they are a full sample, which is
# smaller for wide observations. Later they are laid only if many states are still new.
_FIRST_FIT, _SAMPLE_SIZES = 128, (512, 2048)
# Observations repeat while no more than this share of them are seen just once.
_UNREPEATED = 0.1
_FIT_NUMBERS, _SETTLED = 2**18, 16
_TILINGS = 4
_CHUNK = 1024


def row_bytes(space: spaces.Space) -> int:
    """The size of one observation."""
    return max(1, sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves(space)))


class Visits:
    """Counts states, and keeps samples of the steps to draw from.

    Observations that repeat are counted exactly. Others are sorted into the cells of the default bonus, without clocks
    and noise. The cells then keep their size, so that the count grows with the ground covered.

    :param capacity: The most states to count.
    """

    def __init__(self, space: spaces.Space, action_space: spaces.Space, capacity: int = 2**20) -> None:
        self.space, self.action_space = space, action_space
        # A generator of its own, so that equal runs give equal counts.
        self._rng = np.random.default_rng(0)
        size = row_bytes(space)
        rows = max(4, min(max(2**22 // size, 256), 16_384, 2**25 // size))
        #: An even sample of all steps.
        self.sample = Reservoir(space, action_space, rows, self._rng)
        #: An even sample of the steps that reached a new state, which holds the rare places that ``sample`` misses.
        self.firsts = Reservoir(space, action_space, rows // 4, self._rng)
        self.coordinates: Coordinates | None
        try:
            self.coordinates = Coordinates(space)
        except ValueError:  # too wide for anything but exact counts
            self.coordinates = None
        self._fit_size = int(np.clip(_FIT_NUMBERS // getattr(self.coordinates, "size", 1), *_SAMPLE_SIZES))
        self._table = CountTable(capacity)
        self._cells: Cells | None = None
        self._tilings = 1
        self._checked_at = self._new_since = self._settled_until = 0

    @property
    def exact(self) -> bool:
        """Whether a state is an observation, and not a cell of similar ones."""
        return self._cells is None

    @property
    def states(self) -> int:
        """The number of different states seen."""
        return round(len(self._table) / self._tilings)

    @property
    def entropy(self) -> float:
        """The entropy of the visits, in nats."""
        counts = self._table.counts()
        return max(0.0, float(entr(counts / counts.sum()).sum()) - math.log(self._tilings))

    def add(self, batch: Transitions) -> np.ndarray:
        """Count the states that steps reached. Returns how new each was, from 0 to 1."""
        seen = self.sample.seen
        if seen + len(batch) >= max(_FIRST_FIT, 4 * self._checked_at, self._settled_until):
            many = _UNREPEATED if self.exact else 0.5
            if self._checked_at < self._fit_size or self._new_since > many * (seen - self._checked_at):
                self._fit(batch)
            self._checked_at, self._new_since = seen + len(batch), 0
        self.sample.add(batch)
        new = self.count(batch.next_observations)
        self._new_since += int(new.sum())
        if new.any():
            self.firsts.add(batch if new.all() else batch[np.flatnonzero(new)])
        return new

    def count(self, observations: Observations, amount: float = 1.0) -> np.ndarray:
        """Count states that no step led to, such as an episode's first."""
        keys = self._keys(observations)
        return (self._table.add(keys.ravel(), amount) == 0).reshape(keys.shape).mean(axis=1)

    def counts(self, observations: Observations) -> np.ndarray:
        """The number of visits to each observation's state."""
        keys = self._keys(observations)
        return self._table[keys.ravel()].reshape(keys.shape).mean(axis=1)

    def unrepeated_share(self) -> float:
        """The share of a sample's observations that have no exact copy in it."""
        return _unrepeated_share(self.sample.subset(_SAMPLE_SIZES[1]))

    def _keys(self, observations: Observations) -> np.ndarray:
        """A row of hashes for each observation, with one for each tiling."""
        if not (size := batch_size(observations)):
            return np.zeros((0, self._tilings), np.uint64)
        if self._cells is None or self.coordinates is None:
            return hash_rows(observations)[:, None]
        parts = []
        for start in range(0, size, _CHUNK):
            points = self.coordinates(take(observations, slice(start, start + _CHUNK)))
            keys = self._cells(points)
            # The even tilings are those that take the discrete coordinates in too.
            places = np.searchsorted(keys.rows, np.arange(len(points)))[:, None] + 2 * np.arange(self._tilings)
            parts.append(keys.hashes[places])
        return np.concatenate(parts)

    def _fit(self, batch: Transitions) -> None:
        """Lay the cells for the steps so far and those that are about to be counted."""
        if self.coordinates is None or not any(isinstance(leaf, spaces.Box) for leaf in leaves(self.space)):
            return
        size = self._fit_size
        steps = batch[self._rng.permutation(len(batch))[:size]]
        if len(steps) < size and len(self.sample):
            steps = Transitions.concatenate([self.sample.subset(size - len(steps)), steps])
        cells = None
        if _unrepeated_share(steps) > _UNREPEATED:
            before, after = self.coordinates(steps.observations), self.coordinates(steps.next_observations)
            cells = Cells(self.coordinates, self._rng)
            cells.fit(before, action_features(self.action_space, steps.actions), after)
            if self._cells and self._checked_at >= size and (cells.kinds == self._cells.kinds).all():
                return
            if (cells.kinds == EXACT).all() and not self.coordinates.pixels.any():
                # Many states, but none to merge. Looking again is costly, and seldom changes that.
                cells, self._settled_until = None, _SETTLED * self.sample.seen
        if cells is None and self._cells is None:
            return
        self._cells, self._table = cells, CountTable(self._table.capacity)
        # A tiling cuts three coordinates, so with more of them the count is a mean over several tilings.
        self._tilings = _TILINGS if cells and np.count_nonzero(cells.kinds == TILED) > 3 else 1
        if len(self.sample):
            self.count(self.sample.subset(len(self.sample)).next_observations, self.sample.seen / len(self.sample))


def _unrepeated_share(steps: Transitions) -> float:
    counts = np.unique(hash_rows(steps.next_observations), return_counts=True)[1]
    return int(np.count_nonzero(counts == 1)) / len(steps)
