"""Under a step cost, a goal that earns nothing extra looks just like a trap or a time limit. This tells them apart."""

import numba
import numpy as np

from sb3_explore.state.snapshots import Stateful

# An untrained policy that ends this many episodes in its first steps has found something easy, as traps are.
_FIRST_STEPS, _EASY_ENDINGS = 4096, 3
# The search for a better ending goes on for this many times the steps at which the count of cells last grew so much.
_SEARCH_FACTOR, _GROWTH = 2, 1.02
# It takes between these many steps, except that a small world needs no more than this many for each cell.
_SHORTEST_SEARCH, _LONGEST_SEARCH, _STEPS_PER_CELL = 30_000, 200_000, 200


@numba.njit(cache=True)
def cut_short(lengths: np.ndarray, longest: float, ends: np.ndarray) -> tuple[np.ndarray, float]:
    """Add rows to each env's length. Gives whether an episode has been longer than each row's, and the longest."""
    shorter = np.empty(len(ends), np.bool_)
    for row in range(len(ends)):
        env = row % len(lengths)
        lengths[env] += 1
        shorter[row], longest = lengths[env] < longest, max(longest, lengths[env])
        lengths[env] *= not ends[row]
    return shorter, longest


class Escapes(Stateful):
    """Says which terminations may be a goal, if all that they earn is the end of a step cost.

    One that comes as late as any episode has lasted may be a time limit. Those that come easily may be traps, so they
    count only once the agent has stopped finding new states.
    """

    saved = ("_longest", "_steps", "_first_endings", "_cells", "_search_until")

    def __init__(self) -> None:
        self._longest = 0.0
        self._steps = self._first_endings = self._cells = 0
        self._search_until = _SHORTEST_SEARCH
        self.start_episodes(1)

    @property
    def is_searching(self) -> bool:
        """Whether no termination counts yet, because they are easy or it is too soon to say."""
        may_be_easy = self._first_endings >= _EASY_ENDINGS or self._steps < _FIRST_STEPS
        return may_be_easy and self._steps <= self._search_until

    @property
    def has_searched(self) -> bool:
        """Whether terminations were easy, and the search for a better one is over."""
        return self._first_endings >= _EASY_ENDINGS and not self.is_searching

    def start_episodes(self, n_envs: int) -> None:
        """Say that all envs were reset."""
        self._lengths = np.zeros(n_envs, np.int64)

    def trust_all(self) -> None:
        """Count every termination from now on."""
        self._longest, self._steps = np.inf, _LONGEST_SEARCH

    def note_cells(self, n_cells: int) -> None:
        """Say how many cells the bonus has counted, which is 0 if it counts none. Fewer than before are other cells."""
        if not self._cells <= n_cells <= _GROWTH * self._cells:
            shortest = min(_SHORTEST_SEARCH, _STEPS_PER_CELL * n_cells)
            self._cells, self._search_until = n_cells, min(_LONGEST_SEARCH, max(shortest, _SEARCH_FACTOR * self._steps))

    def before_time(self, ends: np.ndarray) -> np.ndarray:
        """Take in rows that go through the envs, step after step. Returns whether a longer episode has been seen."""
        shorter, self._longest = cut_short(self._lengths, self._longest, ends)
        return shorter

    def update(self, escapes: np.ndarray) -> None:
        """Take in which of the same rows terminated before time, with no reward or penalty."""
        self._first_endings += int(np.count_nonzero(escapes[: max(0, _FIRST_STEPS - self._steps)]))
        self._steps += len(escapes)
