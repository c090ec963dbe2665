"""Sums over episodes, from rows that go through the envs, step after step."""

import numba
import numpy as np


class EpisodeTracker:
    """Follows the running episode of each env, and adds up several quantities over it."""

    def __init__(self, n_envs: int, n_columns: int = 1) -> None:
        self._running = np.zeros((n_columns, n_envs))

    def add(self, ends: np.ndarray, *columns: np.ndarray) -> np.ndarray:
        """For each column and row, the sum from the start of the row's episode up to and including that row.

        :param ends: Whether each row is the last of its episode. There the sum is the episode's total.
        """
        return _running_sums(self._running, np.array(columns, np.float64), ends)


@numba.njit(cache=True)
def _running_sums(running: np.ndarray, columns: np.ndarray, ends: np.ndarray) -> np.ndarray:
    for column, row in np.ndindex(columns.shape):
        env = row % running.shape[1]
        columns[column, row] += running[column, env]
        running[column, env] = 0 if ends[row] else columns[column, row]
    return columns
