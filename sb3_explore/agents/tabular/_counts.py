"""The empirical model (Domingues 2022, eq. 3.16), whose memory follows the transitions seen and not S^2 A H.

A row is a (layer, state, action). There is a layer for each stage, or one for all of them. Termination leads to an
extra state, numbered S.
"""

from typing import Any

import numpy as np
from numba import njit

from sb3_explore.mdp._dynamic_programming import Model
from sb3_explore.state.snapshots import Stateful

#: (visits, rewards, spans, successors, counts, probabilities). ``rewards[i]`` is row i's mean and variance, and it owns
#: the entries ``spans[i, 0]`` to ``spans[i, 1]`` of the last three. Numba is quickest with a plain tuple and unsigned
#: indices.
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

BYTES_PER_ROW = 32


@njit(cache=True)
def _record(arrays: Arrays, used: int, row: int, reward: float, successor: int, times: int) -> int:
    """Count a transition so many ``times``, and return the number of entries now in use."""
    visits, rewards, spans, successors, counts, probabilities = arrays
    visits[row] += times
    surprise = reward - rewards[row, 0]
    rewards[row, 0] += times * surprise / visits[row]
    rewards[row, 1] += times * (surprise * (reward - rewards[row, 0]) - rewards[row, 1]) / visits[row]
    first: Any = np.int64(spans[row, 0])
    end: Any = np.int64(spans[row, 1])
    entry = first
    while entry < end and successors[entry] != successor:
        entry += 1
    if entry == end:
        size = end - first
        if size & (size - 1) == 0:  # a row's room is a power of two; when that is full, the row moves to twice as much
            for offset in range(size):
                successors[used + offset], counts[used + offset] = successors[first + offset], counts[first + offset]
            first, entry, used = used, used + size, used + max(2 * size, 1)
        successors[entry], end = successor, entry + 1
        spans[row, 0], spans[row, 1] = first, end
    counts[entry] += times
    for entry in range(first, end):
        probabilities[entry] = counts[entry] / visits[row]
    return used


@njit(cache=True)
def _record_all(arrays: Arrays, used: int, margin: int, transitions: np.ndarray) -> tuple[int, int]:
    """Count transitions for as long as there is room. Returns the entries in use, and the transitions counted."""
    for index, (row, reward, successor, times) in enumerate(transitions):
        if used + margin > len(arrays[3]):
            return used, index
        used = _record(arrays, used, int(row), reward, int(successor), int(times))
    return used, len(transitions)


@njit(cache=True)
def has_grown(visits: np.ndarray, earlier: np.ndarray, factor_of_one: float, factor_of_all: float) -> bool:
    """Whether the visits of some row, or of all together, are more than that factor times the ``earlier`` ones."""
    return bool(visits.sum() > factor_of_all * earlier.sum() or np.any(visits > factor_of_one * earlier))


@njit(cache=True, inline="always")
def expected(arrays: Arrays, row: int | np.integer, values: np.ndarray) -> float:
    """p V under the estimated transitions (eq. 3.14)."""
    _, _, spans, successors, _, probabilities = arrays
    total = 0.0
    for entry in range(spans[row, 0], spans[row, 1]):
        total += probabilities[entry] * values[successors[entry]]
    return total


@njit(cache=True, inline="always")
def moments(arrays: Arrays, row: int, values: np.ndarray) -> tuple[float, float]:
    """The mean and the variance of V under the estimated transitions."""
    _, _, spans, successors, _, probabilities = arrays
    mean = square = 0.0
    for entry in range(spans[row, 0], spans[row, 1]):
        value = values[successors[entry]]
        share = probabilities[entry] * value
        mean += share
        square += share * value
    return mean, max(square - mean * mean, 0.0)


class Counts(Stateful):
    """Visits, mean rewards and successors of each row."""

    saved = ("arrays", "used")

    def __init__(self, n_layers: int, n_states: int, n_actions: int) -> None:
        self.shape = (n_layers, n_states, n_actions)
        n_rows = n_layers * n_states * n_actions
        self.used = 0
        self._margin = 2 * (n_states + 1)  # room for the longest row to move
        pool = (np.zeros(0, np.uint32), np.zeros(0), np.zeros(0))
        rows = (np.zeros(n_rows, np.int64), np.zeros((n_rows, 2)), np.zeros((n_rows, 2), np.uint32))
        self._arrays: Arrays = (*rows, *pool)
        #: Row, reward, successor and number, one after another, of the transitions that are counted when ``arrays`` is
        #: next read. One compiled call for each step would cost more than the counting.
        self.pending: list[float] = []

    @property
    def arrays(self) -> Arrays:
        while self.pending:
            if len(self._arrays[3]) < self.used + self._margin:
                pool = [np.pad(array[: self.used], (0, self.used + 2 * self._margin)) for array in self._arrays[3:]]
                self._arrays = (*self._arrays[:3], *pool)  # type: ignore[assignment]
            transitions = np.array(self.pending, dtype=float).reshape(-1, 4)
            self.used, n_done = _record_all(self._arrays, self.used, self._margin, transitions)
            del self.pending[: 4 * n_done]
        return self._arrays

    @arrays.setter
    def arrays(self, arrays: Arrays) -> None:
        self._arrays = arrays

    @property
    def visits(self) -> np.ndarray:
        return self.arrays[0].reshape(self.shape)

    @property
    def rewards(self) -> np.ndarray:
        return self.arrays[1][:, 0].reshape(self.shape)

    def transitions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, the successor and the count of each distinct transition."""
        visits, _, spans, successors, counts, _ = self.arrays
        first, end = spans.T.astype(np.int64)
        rows = np.repeat(np.arange(len(visits)), end - first)
        entries = np.arange(len(rows)) + np.repeat(end - np.cumsum(end - first), end - first)
        return rows, successors[entries], counts[entries]

    def pooled(self) -> "Counts":
        """The same transitions in one layer. The rewards' variances are left at zero."""
        _, n_states, n_actions = self.shape
        (visits, rewards), (rows, successors, counts) = self.arrays[:2], self.transitions()
        moves, places = np.unique(rows % (n_states * n_actions) * (n_states + 1) + successors, return_inverse=True)
        pairs, totals = moves // (n_states + 1), np.bincount(places, counts).astype(float)
        result = Counts(1, n_states, n_actions)
        n, means, new_spans = result.arrays[:3]
        n[:] = self.visits.sum(axis=0).ravel()
        means[:, 0] = (visits * rewards[:, 0]).reshape(-1, len(n)).sum(axis=0) / np.maximum(n, 1)
        new_spans[:] = np.searchsorted(pairs, np.arange(len(n))[:, None] + [0, 1])
        result.arrays = (n, means, new_spans, (moves % (n_states + 1)).astype(np.uint32), totals, totals / n[pairs])
        result.used = len(moves)
        return result

    def model(self, rewards: np.ndarray, final_reward: float) -> Model:
        """The estimate as a model with S + 1 states, in which an untried action earns nothing from then on.

        :param rewards: Shape (stages, S, A); there may be more stages than layers.
        :param final_reward: What each step pays after termination.
        """
        n_layers, n_states, n_actions = self.shape
        visits, _, spans, successors, _, probabilities = self.arrays
        # The extra state's rows all point at one more entry, which leads back to it.
        loops = np.broadcast_to([self.used, self.used + 1], (n_layers, 1, n_actions, 2))
        first, end = np.concatenate([spans.reshape(*self.shape, 2), loops], axis=1).reshape(-1, 2).T
        offsets = np.r_[0, np.cumsum(end - first)]
        entries = np.repeat(first - offsets[:-1], end - first) + np.arange(offsets[-1])
        final_rewards = np.full((len(rewards), 1, n_actions), final_reward)
        return Model(
            np.concatenate([rewards * (visits > 0).reshape(self.shape), final_rewards], axis=1),
            offsets,
            np.r_[successors[: self.used].astype(np.int64), n_states][entries],
            np.r_[probabilities[: self.used], 1.0][entries],
        )
