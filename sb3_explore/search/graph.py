"""Every step that any player has taken, as a graph of cells, and the best ways through it."""

from typing import NamedTuple

import numba
import numpy as np

from sb3_explore.observations.hashing import hash_rows
from sb3_explore.state.snapshots import Stateful

# Past this much memory, the edges that were walked longest ago are dropped.
_BYTES = 2**22
# Value iteration ends after this many sweeps, or this many edges read, or once no value changes by this share.
_SWEEPS, _WORK, _PRECISION = 500, 10_000_000, 1e-4
#: The cell after a termination. No observation's is 0.
END = 0


class Model(NamedTuple):
    """The graph as a finite MDP. A move is an action that was taken in a cell, and an edge is one of its outcomes."""

    #: In rising order. ``END`` is the first.
    cells: np.ndarray
    #: Cell i has the moves from ``first_move[i]`` up to ``first_move[i + 1]``, and likewise a move its edges.
    first_move: np.ndarray
    first_edge: np.ndarray
    #: The mean action and the mean reward of each move.
    actions: np.ndarray
    rewards: np.ndarray
    #: The index of the cell to which each edge leads, and its probability.
    successors: np.ndarray
    chances: np.ndarray

    def find(self, cells: np.ndarray) -> np.ndarray:
        """The index of each cell, or that of ``END``, which has no moves, if it is unknown."""
        indices = np.searchsorted(self.cells, cells) % len(self.cells)
        return indices * (self.cells[indices] == cells)

    def best_moves(self, gamma: float) -> np.ndarray:
        """Each cell's move towards the highest return, or -1 if it has none."""
        gamma, goes_on = min(gamma, 0.999), self.successors[self.first_edge[:-1]] != END
        # Where nobody has acted yet, ordinary steps are assumed to follow.
        ordinary = np.median(self.rewards[goes_on]) / (1 - gamma) if goes_on.any() else 0.0
        values = np.full((len(self.cells), 1), ordinary)
        return self._solve(self.rewards, values, np.full_like(values, -np.inf), gamma)[0]

    def moves_towards(self, prizes: np.ndarray, gamma: float) -> np.ndarray:
        """For each row of prizes for stopping in a cell, each cell's move towards the best of them, or -1 to stop."""
        return self._solve(np.zeros(len(self.rewards)), prizes.T.copy(), prizes.T.copy(), gamma)

    def _solve(self, rewards: np.ndarray, values: np.ndarray, stops: np.ndarray, gamma: float) -> np.ndarray:
        values[END], sweeps = 0, min(_SWEEPS, _WORK // max(1, len(self.chances)))
        edges = self.first_move, self.first_edge, self.successors, self.chances
        return _value_iteration(*edges, rewards, values, stops, gamma, sweeps).T


class Graph(Stateful):
    """Counts the steps from cell to cell by action, with their rewards, in at most 4 MiB.

    :param action_size: The number of coordinates in an action.
    """

    saved = ("_edges", "_sums")

    def __init__(self, action_size: int) -> None:
        self._action_size = action_size
        self._capacity = _BYTES // (8 * (5 + action_size))
        self.clear()

    def clear(self) -> None:
        """Forget every step."""
        # A row for each edge, the one walked last at the end: its cell, move and successor; and the number of its
        # steps, with the sums of their rewards and actions.
        self._edges, self._sums = np.zeros((0, 3), np.uint64), np.zeros((0, 2 + self._action_size))
        self._waiting: list[tuple[np.ndarray, np.ndarray]] = []
        self._rows_waiting = 0

    def add(
        self, cells: np.ndarray, moves: np.ndarray, successors: np.ndarray, actions: np.ndarray, rewards: np.ndarray
    ) -> None:
        """Take in steps. ``moves`` has a hash for each, which is the same for actions that are alike."""
        sums = np.column_stack([np.ones(len(cells)), rewards, actions])
        self._waiting.append((np.column_stack([cells, moves, successors]), sums))
        self._rows_waiting += len(cells)
        if 4 * self._rows_waiting > self._capacity:
            self._merge()

    def state_dict(self) -> dict[str, np.ndarray]:
        self._merge()
        return super().state_dict()

    def model(self) -> Model:
        """The graph as it is now."""
        self._merge()
        order = np.lexsort((self._edges[:, 1], self._edges[:, 0]))
        edges, sums = self._edges[order], self._sums[order]
        cells = np.unique(np.concatenate([np.array([END], np.uint64), edges[:, 0], edges[:, 2]]))
        begins_move = np.ones(len(edges), bool)
        begins_move[1:] = (edges[1:, :2] != edges[:-1, :2]).any(axis=1)
        starts = np.flatnonzero(begins_move)
        totals = np.add.reduceat(sums, starts)
        return Model(
            cells,
            np.append(np.searchsorted(edges[starts, 0], cells), len(starts)),
            np.append(starts, len(edges)),
            totals[:, 2:] / totals[:, :1],
            totals[:, 1] / totals[:, 0],
            np.searchsorted(cells, edges[:, 2]),
            sums[:, 0] / totals[begins_move.cumsum() - 1, 0],
        )

    def _merge(self) -> None:
        if not self._waiting:
            return
        edges, sums = (
            np.concatenate(each)[::-1] for each in zip((self._edges, self._sums), *self._waiting, strict=True)
        )
        _, latest, groups = np.unique(hash_rows(edges), return_index=True, return_inverse=True)
        kept = np.argsort(latest)[: self._capacity][::-1]
        self._edges = edges[latest[kept]]
        self._sums = np.column_stack([np.bincount(groups, column)[kept] for column in sums.T])
        self._waiting, self._rows_waiting = [], 0


@numba.njit(cache=True, error_model="numpy")
def _value_iteration(
    first_move: np.ndarray,
    first_edge: np.ndarray,
    successors: np.ndarray,
    chances: np.ndarray,
    rewards: np.ndarray,
    values: np.ndarray,
    stops: np.ndarray,
    gamma: float,
    sweeps: int,
) -> np.ndarray:
    """The best move in each cell, or -1 where it has none that is worth more than stopping. Overwrites ``values``.

    Each column of ``values`` and ``stops`` is a problem of its own. They share one reading of the edges.
    """
    chosen, problems = np.full(values.shape, -1), values.shape[1]
    value, best, best_move = np.empty(problems), np.empty(problems), np.empty(problems, np.int64)
    is_open = np.ones(problems, np.bool_)
    for _ in range(sweeps):
        has_changed = np.zeros(problems, np.bool_)
        for cell in range(len(values)):
            if first_move[cell] == first_move[cell + 1]:
                continue
            for k in range(problems):
                best[k], best_move[k] = stops[cell, k], -1
            for move in range(first_move[cell], first_move[cell + 1]):
                value[:], stays = rewards[move], 0.0
                for edge in range(first_edge[move], first_edge[move + 1]):
                    successor, weight = successors[edge], gamma * chances[edge]
                    if successor == cell:
                        stays += chances[edge]
                    else:
                        for k in range(problems):
                            value[k] += weight * values[successor, k]
                for k in range(problems):
                    # The move is repeated until the cell is left, which saves the sweeps that would find that out.
                    worth = value[k] / (1 - gamma * stays)
                    best_move[k] = move if worth > best[k] else best_move[k]
                    best[k] = worth if worth > best[k] else best[k]
            for k in range(problems):
                has_changed[k] |= abs(best[k] - values[cell, k]) > _PRECISION * (1 - gamma) * abs(best[k])
                values[cell, k] = best[k]
                chosen[cell, k] = best_move[k] if is_open[k] else chosen[cell, k]
        is_open &= has_changed
        if not is_open.any():
            break
    return chosen
