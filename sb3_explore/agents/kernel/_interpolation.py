"""Values that vary smoothly between centres, for tasks whose cells are too many or too wide for the model.

In a cell that is wider than a step, most steps lead back to the same cell, and the actions differ by less than the
places at which they were tried. Here each transition counts by the change in value along it,

    Q(s, a) = sum_t w_s(x_t) (r_t + gamma (V(s) + V(y_t) - V(x_t))) / sum_t w_s(x_t),

over the transitions (x_t, a, r_t, y_t), where V(x) = sum_s w_s(x) V(s). This is akin to the relative transitions of
Jong and Stone (2007). It is no contraction, and it leaks through walls, so `_trials.py` decides whether it is used.
"""

from typing import Any

import numpy as np
from numba import njit
from scipy import sparse
from scipy.spatial import KDTree

#: A point's value comes from this many of the nearest centres, so the kernel is narrow where they are dense.
NEIGHBOURS = 12
#: Without a discount, nothing holds back the errors that go round a loop.
GAMMA = 0.99
_SWEEPS, _REGULARIZATION = 400, 1e-3
# Centres are chosen among at most so many points.
_CANDIDATES = 10_000


@njit(cache=True)
def weighted_covering(points: np.ndarray, needs: np.ndarray, size: int) -> list[int]:
    """Up to ``size`` rows, each where need times squared distance to the earlier ones is greatest (Gonzalez 1985)."""
    chosen, gaps = [0], np.full(len(points), np.inf)
    while len(chosen) < size:
        best, most = -1, 0.0
        for row in range(len(points)):
            squared = 0.0
            for axis in range(points.shape[1]):
                squared += (points[row, axis] - points[chosen[-1], axis]) ** 2
            gaps[row] = min(gaps[row], squared)
            if gaps[row] * needs[row] > most:
                best, most = row, gaps[row] * needs[row]
        if best < 0:
            break
        chosen.append(best)
    return chosen


class Interpolation:
    """Discounted Q at any point, from a table at the centres.

    :param scale: What each coordinate is divided by.
    """

    def __init__(self, centres: np.ndarray, scale: np.ndarray, table: np.ndarray) -> None:
        self.centres, self.scale, self.table = centres, scale, table
        self._tree = KDTree(centres / scale)

    def fit(self, transitions: tuple[np.ndarray, ...], low: float, high: float) -> None:
        """Fill the table from points, actions, rewards, next points and terminations. Rewards lie in [low, high]."""
        points, actions, rewards, next_points, terminated = transitions
        here, there = self._matrices(points, next_points)
        there = sparse.diags_array(1.0 - terminated) @ there
        moves, counts, earned = [], [], []
        for action in range(self.table.shape[1]):
            before, after = here[actions == action], there[actions == action]
            counts.append(before.sum(axis=0))
            moves.append(before.T @ (after - before) + sparse.diags_array(counts[-1]))
            earned.append(before.T @ rewards[actions == action])
        least, most = min(low, 0.0) / (1 - GAMMA), max(high, 0.0) / (1 - GAMMA)
        # An action that was not tried nearby is worth the least.
        gains = 1 / (np.concatenate(counts) + _REGULARIZATION)
        fixed = gains * (np.concatenate(earned) + _REGULARIZATION * least)
        onward, values = sparse.csr_array(sparse.diags_array(GAMMA * gains) @ sparse.vstack(moves)), self.table[:, 0]
        for sweep in range(1, _SWEEPS + 1):
            self.table = (fixed + onward @ values).reshape(self.table.shape[::-1]).T
            values = np.clip(self.table.max(axis=1), *np.multiply([least, most], 1 - GAMMA**sweep))

    def refined(self, transitions: tuple[np.ndarray, ...], low: float, high: float) -> "Interpolation":
        """A fit with as many centres, which lie close together where this one's temporal differences are large."""
        stride = -(-len(transitions[0]) // _CANDIDATES)
        points, actions, rewards, next_points, terminated = (column[::stride] for column in transitions)
        here, there = self._matrices(points, next_points)
        estimates = (here @ self.table)[np.arange(len(points)), actions.astype(int)]
        errors = np.abs(rewards + GAMMA * (1 - terminated) * (there @ self.table.max(axis=1)) - estimates)
        # Averaged over each centre's surroundings, so that one noisy reward draws no centre.
        needs = here @ (here.T @ errors / (here.sum(axis=0) + _REGULARIZATION))
        centres = points[weighted_covering(points / self.scale, needs, len(self.centres))]
        if len(centres) <= NEIGHBOURS:
            return self
        finer = Interpolation(centres, self.scale, np.zeros((len(centres), self.table.shape[1])))
        finer.fit(transitions, low, high)
        return finer

    def q_values(self, point: np.ndarray) -> np.ndarray:
        """The discounted return of each action, in the env's units."""
        (near,), (weights,) = self._weights(point[None])
        return weights @ self.table[near]

    def arguments(self) -> list[Any]:
        """Those from which the constructor makes a copy."""
        return [self.centres, self.scale, self.table]

    def _weights(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's nearest centres, and quartic weights that vanish at the next nearest."""
        distances, near = self._tree.query(points / self.scale, NEIGHBOURS + 1)
        weights = np.maximum(1 - (distances[:, :-1] / distances[:, -1:]) ** 2, 1e-9) ** 2
        return near[:, :-1], weights / weights.sum(axis=1, keepdims=True)

    def _matrices(self, points: np.ndarray, next_points: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The weights of both. A next point is mostly the following row's point, and is then not looked up again."""
        is_new = (next_points != np.roll(points, -1, axis=0)).any(axis=1)
        rows = np.where(is_new, len(points) - 1 + is_new.cumsum(), (np.arange(len(points)) + 1) % len(points))
        matrix = self._matrix(np.vstack([points, next_points[is_new]]))
        return matrix[: len(points)], matrix[rows]

    def _matrix(self, points: np.ndarray) -> sparse.csr_array:
        near, weights = self._weights(points)
        starts = np.arange(len(points) + 1) * NEIGHBOURS
        return sparse.csr_array((weights.ravel(), near.ravel(), starts), (len(points), len(self.centres)))
