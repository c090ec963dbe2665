"""The two ways of planning on a model: backward induction before an episode, and real-time backups during it."""

from typing import Any

import numpy as np
from numba import njit

from sb3_explore.agents.kernel._backups import (
    Terms,
    backup,
    backward_induction,
    coefficients,
    lipschitz_interpolation,
    smooth,
)
from sb3_explore.agents.kernel._model import MOVES, Layer, Model, grown
from sb3_explore.state.snapshots import Stateful


class Plan(Stateful):
    """Q at every stage, frozen at the time of planning (Domingues 2022, Algorithms 4.2 and C.2).

    Off the representatives, Q is the interpolation (4.6) if there is a Lipschitz constant. If not, it is that of the
    nearest representative (Definition C.16) or, when the model is exact, the estimate at the state itself (4.2).

    :param lipschitz: L, in the env's units of reward.
    :param extrapolate: Whether a state out of the kernel's reach takes the nearest state's Q. An optimistic plan must
        not, since it has to see that nothing is known there.
    """

    saved = ("terms", "_tables", "_totals")

    def __init__(self, model: Model, horizon: int, lipschitz: float | None, extrapolate: bool = False) -> None:
        self._model, self._horizon, self._lipschitz, self._extrapolate = model, horizon, lipschitz, extrapolate
        self._exact = model.geometry.radius == 0
        self.terms = Terms(1.0, 0.0, 1.0)
        # For each stage: Q-tilde at the representatives or, for estimates at the state itself, their onward values.
        self._tables = [np.zeros((0, model.layers[0].totals.shape[2]))] * horizon
        self._totals: dict[int, np.ndarray] = {}

    def update(self, memory: int, terms: Terms) -> None:
        """Backward induction on the model as it is now."""
        model, horizon, all_totals = self._model, self._horizon, {}
        tables: list[np.ndarray] = []
        values = np.zeros(model.layer(horizon).n)
        at_the_state = self._exact and self._lipschitz is None
        stage_dependent = model.n_layers > 1
        for steps in np.arange(1, horizon + 1).reshape(horizon if stage_dependent else 1, -1):
            stage = horizon - int(steps[-1])
            layer = model.layer(stage)
            totals = layer.totals[memory, : layer.n]
            kernel = layer.neighbours, layer.weights, layer.n_neighbours[: layer.n]
            transitions = layer.successors, layer.n_successors[: layer.n], layer.moves[memory]
            sums = smooth(*kernel, totals.reshape(layer.n, 4 * totals.shape[1])).reshape(totals.shape)
            affine = coefficients(sums, terms)
            if at_the_state:
                all_totals[stage] = totals.copy()
            if self._lipschitz is None:
                block, values = backward_induction(kernel, transitions, affine, values, steps, terms.hope, at_the_state)
                tables.extend(block)
                continue
            distances = model.geometry.pairwise(layer.columns, layer.n)
            for remaining in steps[:, None]:
                (anchors,), _ = backward_induction(kernel, transitions, affine, values, remaining, terms.hope, False)
                if self._exact:  # (4.6) runs over the pairs visited, and Algorithm C.2 over all
                    anchors[totals[..., MOVES] <= 0] = np.inf
                interpolated = lipschitz_interpolation(anchors, distances, self._lipschitz / terms.width)
                values = np.minimum(interpolated.max(axis=1), terms.hope * remaining)
                tables.append(anchors)
        self.terms, self._tables, self._totals = terms, tables[::-1], all_totals

    def play(self, point: np.ndarray, stage: int) -> np.ndarray:
        """As :meth:`q_values`, but through the search that learning from the step needs anyway."""
        if not self._exact and self._lipschitz is None:
            state, table = self._model.locate(point, stage), self._tables[stage]
            if state < len(table):
                return table[state]
        return self.q_values(point, stage)

    def q_values(self, point: np.ndarray, stage: int) -> np.ndarray:
        """Q(s, .), for rewards scaled to [0, 1]."""
        geometry, layer, table = self._model.geometry, self._model.layer(stage), self._tables[stage]
        if len(table) == 0:
            return np.zeros(layer.totals.shape[2])
        if self._lipschitz is not None:
            distances = geometry.metric.distances(point, layer.columns, len(table))
            return lipschitz_interpolation(table, distances[:, None], self._lipschitz / self.terms.width)[0]
        if not self._exact:
            return table[geometry.metric.nearest(point, layer.columns, len(table))[0]]
        near, weights = geometry.weights(point, layer.columns, len(table))
        totals = self._totals[stage % self._model.n_layers]
        if self._extrapolate and not totals[near, :, MOVES].any():
            distances = geometry.metric.distances(point, layer.columns, len(table))
            nearest = np.where(totals[..., MOVES].any(axis=1), distances, np.inf).argmin()
            near, weights = geometry.weights(layer.columns[:, nearest].copy(), layer.columns, len(table))
        sums = np.tensordot(weights, totals[near], 1)
        q_values = np.empty((1, table.shape[1]))
        affine = coefficients(sums[None], self.terms)
        backup(affine, weights[None] @ table[near], self._horizon - stage, self.terms.hope, q_values)
        return q_values[0]


@njit(cache=True)
def _look_ahead(
    near: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    successors: np.ndarray,
    n_successors: np.ndarray,
    moves: np.ndarray,
    next_gaps: np.ndarray,
    remaining: int,
    constants: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Algorithm 4.3, lines 7 and 12: Q-tilde(s, .) at one state with these kernel weights, and the gap of V-tilde."""
    regularization, low, width, root, flat, staged, bias, quota, headroom, hope = constants
    terms = Terms(regularization, low, width, root, flat, staged, bias, quota, headroom, hope)
    n_actions = n_successors.shape[1]
    sums, smoothed = np.zeros((1, n_actions, 4)), np.zeros((1, n_actions))
    for i, weight in zip(near, weights):  # noqa: B905, as numba's zip has no `strict`
        for action in range(n_actions):
            for kind in range(4):
                sums[0, action, kind] += weight * totals[0, i, action, kind]
            onward = 0.0
            for slot in range(n_successors[i, action]):
                value = remaining - 1 - next_gaps[successors[i, action, slot]] / terms.width
                onward += moves[0, i, action, slot] * value
            smoothed[0, action] += weight * onward
    q_values = np.empty((1, n_actions))
    values = backup(coefficients(sums, terms), smoothed, remaining, 1.0, q_values)
    return q_values[0], (remaining - values[0]) * terms.width


class RealTimePlan(Stateful):
    """Upper bounds on V that only fall, and only where the agent goes (Domingues 2022, Algorithm 4.3).

    Each is kept as its gap below the most that can be earned, in the env's units: it then stays an upper bound when
    a larger reward than any before turns up.
    """

    saved = ("terms", "_gaps")

    def __init__(self, model: Model, horizon: int, lipschitz: float | None) -> None:
        self._model, self._horizon, self._lipschitz = model, horizon, lipschitz
        self._gaps = [np.zeros(0)] * (horizon + 1)
        self.terms = Terms(1.0, 0.0, 1.0)
        self.update(0, self.terms)

    def update(self, memory: int, terms: Terms) -> None:
        # The range is a guess until two rewards differ. If its top falls, V must keep its worth to stay a bound.
        fall = (self.terms.low + self.terms.width) - (terms.low + terms.width)
        if fall > 0:
            self._gaps = [np.maximum(gaps - fall * (self._horizon - h), 0) for h, gaps in enumerate(self._gaps)]
        self.terms = terms
        self._constants = np.array(terms)  # numba takes an array much faster than a named tuple

    def play(self, point: np.ndarray, stage: int) -> np.ndarray:
        """Q-tilde(s, .), after which V(s) falls to it, and so does V around s, by (4.8)."""
        state, layer = self._model.locate(point, stage), self._model.layer(stage)
        q_values, gap = self._backup(*self._row(layer, state), stage)
        gaps = self._current_gaps(stage)
        if self._lipschitz is None:
            gaps[state] = max(gaps[state], gap)
        else:
            np.maximum(gaps, gap - self._slack(layer, state, len(gaps)), out=gaps)
        return q_values

    def q_values(self, point: np.ndarray, stage: int) -> np.ndarray:
        """What :meth:`play` would return."""
        geometry, layer = self._model.geometry, self._model.layer(stage)
        state, distance = geometry.metric.nearest(point, layer.columns, layer.n)
        if distance > geometry.radius and layer.n < self._model.cap:
            return self._backup(*geometry.weights(point, layer.columns, layer.n), stage)[0]
        return self._backup(*self._row(layer, state), stage)[0]

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._constants = np.array(self.terms)

    def _row(self, layer: Layer, state: int) -> tuple[np.ndarray, np.ndarray]:
        length = layer.n_neighbours[state]
        return layer.neighbours[state, :length], layer.weights[state, :length]

    def _backup(self, near: np.ndarray, weights: np.ndarray, stage: int) -> tuple[np.ndarray, float]:
        layer, next_gaps = self._model.layer(stage), self._current_gaps(stage + 1)
        counts = layer.totals, layer.successors, layer.n_successors, layer.moves
        return _look_ahead(near, weights, *counts, next_gaps, self._horizon - stage, self._constants)

    def _slack(self, layer: Layer, state: int, n: int) -> np.ndarray:
        """L rho(s, s_i) for the first ``n`` representatives."""
        point = layer.columns[:, state].copy()
        return self._lipschitz * self._model.geometry.metric.distances(point, layer.columns, n)

    def _current_gaps(self, stage: int) -> np.ndarray:
        """The gaps of a stage. A new state starts at min(H - h + 1, min_i V(s_i) + L rho(s, s_i))."""
        layer, known = self._model.layer(stage), self._gaps[stage]
        if len(known) < layer.n:
            self._gaps[stage] = gaps = grown(known, 0, layer.n)
            if self._lipschitz is not None and known.any():
                for state in range(len(known), layer.n):
                    gaps[state] = (known - self._slack(layer, state, len(known))).max(initial=0)
        return self._gaps[stage]
