"""Exact counts of observations, by 64-bit hashes in a table of bounded size."""

import numba
import numpy as np
from gymnasium import spaces

from sb3_explore._mixing import mix
from sb3_explore.observations.batches import Observations, batch_size, leaves
from sb3_explore.observations.transitions import Transitions
from sb3_explore.state.snapshots import Stateful

MAX_TABLE_SIZE = 2**26
_PROBES = 16


def hash_rows(batch: Observations) -> np.ndarray:
    """A non-zero uint64 per row, equal for equal rows."""
    hashes = np.ones(batch_size(batch), np.uint64)
    for array in leaves(batch):
        # Adding zero turns -0.0 into 0.0.
        array = np.ascontiguousarray(array + 0 if array.dtype.kind == "f" else array)
        data = array.reshape(len(hashes), -1).view(np.uint8)
        if data.shape[1] % 8:
            data = np.concatenate([data, np.zeros((len(data), -data.shape[1] % 8), np.uint8)], axis=1)
        _mix(hashes, data.view(np.uint64))
    return hashes


@numba.njit(cache=True)
def _mix(hashes: np.ndarray, words: np.ndarray) -> None:
    """Fold each row's words into its hash."""
    # A few rows at a time stay in the cache, and give the processor independent work.
    for first in range(0, len(hashes), 8):
        for column in range(words.shape[1]):
            for row in range(first, min(first + 8, len(hashes))):
                hashes[row] = max(mix(hashes[row], words[row, column]), np.uint64(1))


@numba.njit(cache=True)
def _slot(keys: np.ndarray, counts: np.ndarray, key: np.uint64) -> int:
    """Where ``key`` is or belongs: its own slot, else the first empty one nearby, else the least counted."""
    home = np.int64(key % np.uint64(len(keys)))
    least = home
    for probe in range(_PROBES):
        slot = (home + probe) % len(keys)
        if keys[slot] == key or keys[slot] == 0:
            return int(slot)
        if counts[slot] < counts[least]:
            least = slot
    return int(least)


@numba.njit(cache=True)
def _add(keys: np.ndarray, counts: np.ndarray, new: np.ndarray, amounts: np.ndarray) -> tuple[np.ndarray, int]:
    """Count the keys in order. Returns each one's count just before, and the number of slots newly filled."""
    before = np.zeros(len(new))
    filled = 0
    for index, key in enumerate(new):
        slot = _slot(keys, counts, key)
        if keys[slot] != key:
            filled += keys[slot] == 0
            keys[slot], counts[slot] = key, 0
        before[index] = counts[slot]
        counts[slot] += amounts[index]
    return before, filled


@numba.njit(cache=True)
def _get(keys: np.ndarray, counts: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    found = np.zeros(len(wanted))
    for index, key in enumerate(wanted):
        slot = _slot(keys, counts, key)
        found[index] = counts[slot] if keys[slot] == key else 0
    return found


class CountTable(Stateful):
    """Grows to ``capacity`` slots of 16 bytes. From then on a new key may push out a rarely seen one."""

    saved = ("capacity", "_filled", "_keys", "_counts")

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._filled = 0
        self._allocate(min(capacity, 64))

    def __len__(self) -> int:
        return self._filled

    def __getitem__(self, keys: np.ndarray) -> np.ndarray:
        return _get(self._keys, self._counts, keys)

    def counts(self) -> np.ndarray:
        """The counts of all keys, in no order."""
        return self._counts[self._keys > 0]

    def add(self, keys: np.ndarray, amount: float = 1.0) -> np.ndarray:
        """Count the keys in order, and return the count that each had just before."""
        # At most a quarter full while it can still grow, so that no key is pushed out before then.
        needed = 4 * (self._filled + len(keys))
        if len(self._keys) < min(needed, self.capacity):
            used = self._keys > 0
            old = self._keys[used], self._counts[used]
            self._allocate(min(2 * needed, self.capacity))
            self._filled = _add(self._keys, self._counts, *old)[1]
        before, filled = _add(self._keys, self._counts, keys, np.full(len(keys), amount))
        self._filled += filled
        return before

    def _allocate(self, size: int) -> None:
        self._keys, self._counts, self._filled = np.zeros(size, np.uint64), np.zeros(size), 0


class RepeatDetector(Stateful):
    """Tells from the data whether observations repeat exactly.

    They do while at least a quarter of the last thousand or so had been seen before, and always in a discrete space.
    Past the first 4,096 observations a "no" is final: a learner that has found a source of noise would return to it.
    """

    saved = ("_discrete", "repeats", "settled", "share", "seen")

    def __init__(self, space: spaces.Space) -> None:
        self._discrete = not any(isinstance(leaf, spaces.Box) for leaf in leaves(space))
        self.repeats = self._discrete
        self.settled = False
        self.share = 0.0
        self.seen = 0

    def count(self, batch: Transitions, table: CountTable) -> None:
        """Add the states reached to the table, and take in whether they were there already."""
        keys = hash_rows(batch.next_observations)
        counts_before = table.add(keys)
        if self._discrete:
            return
        # Standing still repeats an observation in any env, so it is no evidence.
        counts_before = counts_before[keys != hash_rows(batch.observations)]
        if not (size := len(counts_before)):
            return
        self.seen += size
        self.share += min(1, size / min(self.seen, 1024)) * (np.count_nonzero(counts_before) / size - self.share)
        self.repeats = bool(self.share >= 0.25)
        self.settled = not self.repeats and self.seen >= 4096
