"""Representative states and their raw counts (Domingues 2022, Algorithms 4.4 and C.3, Definition C.17).

Counts are kept unsmoothed, and the kernel is applied when planning (Lemma C.18), so that a step costs one search and
one increment. With a radius of 0 every distinct state is a representative, and the model is that of (4.2) and (4.4).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

from sb3_explore.agents._overdue import visit_quota
from sb3_explore.agents.kernel._geometry import Geometry
from sb3_explore.kernels.forgetting import exponential_discount
from sb3_explore.state.snapshots import Stateful

#: The last axis of ``Layer.totals``. A restart clears the first two only.
VISITS, REWARDS, MOVES, ENDINGS = range(4)
# Counts are flushed to zero long before they turn subnormal, which would slow all arithmetic on them.
_FORGOTTEN = 1e-100
_ENDED = -1
# Past this many cells the quota shrinks further. Most are then seen only in passing, and checking them all is dear.
_FEW_CELLS = 60


def grown(array: np.ndarray, axis: int, size: int) -> np.ndarray:
    """A copy padded with zeros to ``size`` along ``axis``."""
    padding = [(0, 0)] * array.ndim
    padding[axis] = (0, size - array.shape[axis])
    return np.pad(array, padding)


@njit(cache=True)
def _count(
    totals: np.ndarray, successors: np.ndarray, n_successors: np.ndarray, moves: np.ndarray, transitions: np.ndarray
) -> np.ndarray:
    """Add rows of (state, action, reward, successor, weight) to every memory, until a list of successors is full.

    :return: The rows that are left.
    """
    for index, row in enumerate(transitions):
        state, action, reward, successor, weight = int(row[0]), int(row[1]), row[2], int(row[3]), row[4]
        slot, length = 0, n_successors[state, action]
        if successor != _ENDED:
            while slot < length and successors[state, action, slot] != successor:
                slot += 1
            if slot == successors.shape[2]:
                return transitions[index:]
            successors[state, action, slot] = successor
            n_successors[state, action] = max(length, slot + 1)
        for memory in range(len(totals)):
            if successor == _ENDED:
                totals[memory, state, action, ENDINGS] += weight
            else:
                moves[memory, state, action, slot] += weight
            totals[memory, state, action, VISITS] += weight
            totals[memory, state, action, MOVES] += weight
            totals[memory, state, action, REWARDS] += weight * reward
    return transitions[:0]


@njit(cache=True)
def _decay(
    totals: np.ndarray, n_successors: np.ndarray, moves: np.ndarray, fades: np.ndarray, factors: np.ndarray
) -> None:
    for memory, factor in enumerate(factors):
        for state in range(len(fades)):
            for action in range(totals.shape[2]):
                if not fades[state, action]:
                    continue
                for kind in range(4):
                    value = totals[memory, state, action, kind] * factor
                    totals[memory, state, action, kind] = value if abs(value) > _FORGOTTEN else 0.0
                for slot in range(n_successors[state, action]):
                    value = moves[memory, state, action, slot] * factor
                    moves[memory, state, action, slot] = value if value > _FORGOTTEN else 0.0


@njit(cache=True)
def _log_visits(totals: np.ndarray, n: int) -> float:
    """By a running product, since a logarithm for each pair would cost as much as an episode's steps."""
    total, product = 0.0, 1.0
    for state in range(n):
        for action in range(totals.shape[2]):
            product *= 1 + totals[0, state, action, VISITS]
            if product > 1e200:
                total, product = total + np.log(product), 1.0
    return total + np.log(product)


class Layer(Stateful):
    """The ``n`` representatives of one stage, or of all stages when they are pooled. Sparse rows are padded.

    There is one memory, a set of counts, for each forgetting factor.
    """

    saved = ("n", "columns", "neighbours", "weights", "n_neighbours", "successors", "moves", "n_successors", "totals")

    def __init__(self, n_coordinates: int, n_actions: int, n_memories: int) -> None:
        self.n = 0
        self.columns = np.zeros((n_coordinates, 1))
        #: The representatives within the kernel's reach of each, itself included, and the kernel's value there.
        self.neighbours, self.weights = np.zeros((1, 1), np.uint32), np.zeros((1, 1))
        self.n_neighbours = np.zeros(1, np.int32)
        #: The representatives of the next stage that each pair has led to, and N(s, a, y) for each memory.
        self.successors, self.moves = np.zeros((1, n_actions, 1), np.uint32), np.zeros((n_memories, 1, n_actions, 1))
        self.n_successors = np.zeros((1, n_actions), np.int32)
        self.totals = np.zeros((n_memories, 1, n_actions, 4))


_STATE_AXES = {"columns": 1, "moves": 1, "totals": 1}
_STATE_AXES |= dict.fromkeys(["neighbours", "weights", "n_neighbours", "successors", "n_successors"], 0)


class Model(Stateful):
    """All the layers. The states met at stage h + 1 are the next states of stage h, so one set serves as both.

    :param forgetting: The factor lambda of each memory.
    :param n_layers: 1 to pool the stages, or else H + 1.
    :param cap: The most representatives in a layer. Past it, a state goes to the nearest one, however far.
    :param max_bytes: The limit on all the layers' arrays.
    :param region: From a point to whether its counts fade: one flag, or one for each action. By default all do.
    """

    saved = ("layers", "episode", "overflows", "_bytes")

    def __init__(
        self,
        geometry: Geometry,
        n_actions: int,
        forgetting: np.ndarray,
        n_layers: int,
        cap: float,
        max_bytes: float,
        region: Callable[[np.ndarray], Any] | None = None,
    ) -> None:
        self.geometry, self.forgetting, self.cap, self._max_bytes = geometry, forgetting, cap, max_bytes
        self.n_layers = n_layers
        #: For each layer, the numbers of the transitions that are counted when it is next read. One compiled call for
        #: each step would cost more than the counting.
        self._pending: list[list[float]] = [[] for _ in range(n_layers)]
        self._layers = [Layer(len(geometry.metric.scale), n_actions, len(forgetting)) for _ in range(n_layers)]
        #: The number of the latest episode that has data here.
        self.episode = 0
        #: How often a state found no room.
        self.overflows = 0
        self._bytes, self._forgets = 0, bool(forgetting.min() < 1)
        self._region, self._fades = region, [np.zeros((0, n_actions), bool)] * n_layers
        self._located: tuple[Any, Any, int] = (None, None, 0)

    @property
    def layers(self) -> list[Layer]:
        return [self.layer(index) for index in range(self.n_layers)]

    @layers.setter
    def layers(self, layers: list[Layer]) -> None:
        self._layers = layers

    @property
    def size(self) -> int:
        """The number of representatives in the fullest layer."""
        return max(layer.n for layer in self._layers)

    def layer(self, stage: int) -> Layer:
        layer, pending = self._layers[index := stage % self.n_layers], self._pending[index]
        if pending:
            left, self._pending[index] = np.array(pending, float).reshape(-1, 5), []
            while len(left := _count(layer.totals, layer.successors, layer.n_successors, layer.moves, left)):
                self._grow(layer, {"successors": 2, "moves": 3}, 2 * layer.successors.shape[2])
        return layer

    def locate(self, point: np.ndarray, stage: int) -> int:
        """The representative of ``point``: itself, from now on, if none is within the radius (Algorithm 4.4)."""
        layer = self._layers[stage % self.n_layers]
        # A step's next state is asked for again, as the state of the following step.
        if point is self._located[0] and layer is self._located[1]:
            return self._located[2]
        state, distance = self.geometry.metric.nearest(point, layer.columns, layer.n)
        if distance > self.geometry.radius:
            if layer.n < self.cap:
                state = self._insert(point, layer)
            else:
                self.overflows += 1
        self._located = point, layer, state
        return state

    def add(
        self,
        point: np.ndarray,
        action: int,
        reward: float,
        next_point: np.ndarray,
        terminated: bool,
        stage: int,
        episode: int,
        weight: float = 1.0,
    ) -> None:
        """Algorithm C.3, except that all counts decay, once per episode, as Definition C.17 requires."""
        state = self.locate(point, stage)
        successor = _ENDED if terminated else self.locate(next_point, stage + 1)
        if episode > self.episode:
            self._forget(episode - self.episode)
            self.episode = episode
        self._pending[stage % self.n_layers] += state, action, reward, successor, weight

    def quota(self, memory: int, horizon: int) -> float:
        """The count below which a pair is overdue. It follows the visits that are remembered, not all the steps."""
        layer = max(self.layers, key=lambda each: each.n)
        n_cells = layer.n
        if self.geometry.radius == 0:  # states within the kernel's reach of one another share their visits
            n_cells = (1 / layer.weights[: layer.n].sum(axis=1)).sum()
        visits = sum(each.totals[memory, : each.n, :, VISITS].sum() for each in self.layers)
        return float(visit_quota(visits, horizon, n_cells * layer.totals.shape[2]) / max(n_cells / _FEW_CELLS, 1))

    def log_visits(self) -> float:
        """The sum of log(1 + visits) over all pairs, in the first memory."""
        return sum([_log_visits(layer.totals, layer.n) for layer in self.layers])

    def restart(self) -> None:
        """Clear the rewards and the bonus's counts, and keep the transitions (section 4.7.2)."""
        for layer in self.layers:
            layer.totals[..., [VISITS, REWARDS]] = 0

    def _forget(self, n_episodes: int) -> None:
        if self._forgets:
            factors = exponential_discount(n_episodes, self.forgetting)
            for index, layer in enumerate(self.layers):
                _decay(layer.totals, layer.n_successors, layer.moves, self._fading(index), factors)

    def _fading(self, index: int) -> np.ndarray:
        """Whether each pair of a layer lies in the region that is forgotten (section 4.4.2): (n, A)."""
        layer, known = self._layers[index], self._fades[index]
        if len(known) < layer.n:
            fades = grown(known, 0, layer.n)
            for state in range(len(known), layer.n):
                fades[state] = self._region is None or self._region(layer.columns[:, state].copy())
            self._fades[index] = fades
        return self._fades[index]

    def _insert(self, point: np.ndarray, layer: Layer) -> int:
        new = layer.n
        near, weights = self.geometry.weights(point, layer.columns, new)
        if new == len(layer.n_neighbours):
            self._grow(layer, _STATE_AXES, int(min(new * 3 // 2 + 1, self.cap)))
        slots = layer.n_neighbours[near]
        width = max(len(near), slots.max(initial=0)) + 1
        if width > layer.weights.shape[1]:
            self._grow(layer, {"neighbours": 1, "weights": 1}, width * 5 // 4)
        layer.neighbours[near, slots], layer.weights[near, slots] = new, weights
        layer.n_neighbours[near] += 1
        layer.neighbours[new, : len(near)], layer.weights[new, : len(near)] = near, weights
        layer.neighbours[new, len(near)], layer.weights[new, len(near)] = new, 1.0
        layer.n_neighbours[new] = len(near) + 1
        layer.columns[:, new] = point
        layer.n += 1
        return new

    def _grow(self, layer: Layer, axes: dict[str, int], size: int) -> None:
        arrays = vars(layer)
        extra = sum(arrays[name].nbytes * (size / arrays[name].shape[axis] - 1) for name, axis in axes.items())
        if self._bytes + extra > self._max_bytes:
            raise MemoryError(
                f"The model would pass max_memory_mb={self._max_bytes / 1e6:g}. What it has learnt is kept. Use "
                "RSKernelUCBVI or RSKeRNS, fewer representatives or a smaller `bandwidth`, or raise `max_memory_mb`."
            )
        arrays.update({name: grown(arrays[name], axis, size) for name, axis in axes.items()})
        self._bytes += round(extra)
