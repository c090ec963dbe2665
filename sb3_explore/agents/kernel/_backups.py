"""The backups of Domingues (2022), chapter 4, for rewards scaled to [0, 1].

``remaining`` is H - h + 1, the most that can still be earned. Q is an affine function of the values that follow,

    Q(s, a) = fixed + per_step * remaining + gain * sum_j kernel(s, s_j) sum_y N(s_j, a, y) V(y),

so the three coefficients are computed once per plan, and the smoothed transition array (C.6) is never built.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from sb3_explore.agents._overdue import overdue_share
from sb3_explore.agents.kernel._model import ENDINGS, MOVES, REWARDS, VISITS


class Terms(NamedTuple):
    """The constants of a backup. The bonus is ``root / sqrt(C) + (flat + staged * remaining) / C + bias``."""

    #: beta.
    regularization: float
    #: The env's rewards lie in [low, low + width].
    low: float
    width: float
    root: float = 0.0
    flat: float = 0.0
    staged: float = 0.0
    bias: float = 0.0
    #: The count below which a pair is overdue, and what it may then pay at each step.
    quota: float = 0.0
    headroom: float = 1.0
    #: What a pair with no data near it may pay at each step. V is clipped at this multiple of ``remaining``.
    hope: float = 1.0


@njit(cache=True)
def smooth(neighbours: np.ndarray, weights: np.ndarray, n_neighbours: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The sums of (C.5) to (C.7): sum_j kernel(s_i, s_j) table[j], for each row i of ``n_neighbours``.

    :param table: (n, m). Four columns are summed at once, in registers, so m must be a multiple of 4.
    """
    result = np.empty((len(n_neighbours), table.shape[1]))
    for first in range(0, table.shape[1], 4):
        columns = np.ascontiguousarray(table[:, first : first + 4])
        for i in range(len(n_neighbours)):
            a = b = c = d = 0.0
            for slot in range(n_neighbours[i]):
                weight, j = weights[i, slot], neighbours[i, slot]
                a += weight * columns[j, 0]
                b += weight * columns[j, 1]
                c += weight * columns[j, 2]
                d += weight * columns[j, 3]
            result[i, first], result[i, first + 1], result[i, first + 2], result[i, first + 3] = a, b, c, d
    return result


@njit(cache=True, error_model="numpy")
def coefficients(sums: np.ndarray, terms: Terms) -> np.ndarray:
    """The estimates (4.2) and the bonus (4.3) or (4.9), as ``fixed``, ``per_step`` and ``gain``: (3, n, A).

    :param sums: The smoothed totals, (n, A, 4).
    """
    result = np.empty((3, sums.shape[0], sums.shape[1]))
    # A terminated episode earns the env's zero for each later step.
    zero = -terms.low / terms.width
    for i in range(sums.shape[0]):
        for action in range(sums.shape[1]):
            totals = sums[i, action]
            count, gain = terms.regularization + totals[VISITS], 1 / (terms.regularization + totals[MOVES])
            reward = (totals[REWARDS] - terms.low * totals[VISITS]) / terms.width / count
            ending = gain * totals[ENDINGS] * zero
            overdue = overdue_share(count, terms.quota)
            bonus = terms.root / np.sqrt(count) + terms.flat / count + terms.bias
            # Squared, so that one visit settles the hope.
            hoped = overdue * terms.headroom + (terms.hope - 1) * (terms.regularization / count) ** 2
            result[0, i, action] = (1 - overdue) * (reward - ending) + bonus
            result[1, i, action] = (1 - overdue) * ending + terms.staged / count + hoped
            result[2, i, action] = (1 - overdue) * gain
    return result


@njit(cache=True)
def backup(affine: np.ndarray, smoothed: np.ndarray, remaining: int, hope: float, q_values: np.ndarray) -> np.ndarray:
    """Write Q-tilde (Algorithm 4.2, line 6) to ``q_values``, (n, A). Returns V, (n,).

    V is the largest Q-tilde, clipped at ``hope`` (H - h + 1).

    :param affine: The :func:`coefficients`.
    :param smoothed: sum_j kernel(s, s_j) sum_y N(s_j, a, y) V(y), (n, A) or wider.
    """
    values = np.empty(len(q_values))
    for i in range(len(values)):
        best = -np.inf
        for action in range(affine.shape[2]):
            q = affine[0, i, action] + affine[1, i, action] * remaining + affine[2, i, action] * smoothed[i, action]
            q_values[i, action] = q
            best = q if q > best else best
        values[i] = min(best, hope * remaining)
    return values


@njit(cache=True)
def _flat_moves(
    successors: np.ndarray, n_successors: np.ndarray, moves: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each stored move's pair (as s * width + a), successor and count. One flat loop beats many short ones."""
    size, k = n_successors.sum(), 0
    pairs, ends, counts = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size)
    for i in range(n_successors.shape[0]):
        for action in range(n_successors.shape[1]):
            for slot in range(n_successors[i, action]):
                pairs[k], ends[k], counts[k] = i * width + action, successors[i, action, slot], moves[i, action, slot]
                k += 1
    return pairs, ends, counts


@njit(cache=True)
def backward_induction(
    kernel: tuple[np.ndarray, np.ndarray, np.ndarray],
    transitions: tuple[np.ndarray, np.ndarray, np.ndarray],
    affine: np.ndarray,
    values: np.ndarray,
    remaining: np.ndarray,
    hope: float,
    keep_onward: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Algorithms 4.2 and C.2, without interpolation, over stages that share a model.

    :param kernel: The first three arguments of :func:`smooth`.
    :param transitions: The successors of each pair, their number, and N(s, a, y).
    :param values: V at the stage that follows the last.
    :param remaining: H - h + 1 for each stage, from the last.
    :return: For each of these stages Q-tilde, or with ``keep_onward`` sum_y N(s, a, y) V(y); and V at the first.
    """
    _, n, n_actions = affine.shape
    width = (n_actions + 3) // 4 * 4
    pairs, ends, counts = _flat_moves(*transitions, width)
    tables = np.empty((len(remaining), n, n_actions))
    for index, steps in enumerate(remaining):
        flat = np.zeros(n * width)
        for k in range(len(pairs)):
            flat[pairs[k]] += counts[k] * values[ends[k]]
        onward = flat.reshape(n, width)
        values = backup(affine, smooth(*kernel, onward), steps, hope, tables[index])
        if keep_onward:
            for i in range(n):
                for action in range(n_actions):
                    tables[index, i, action] = onward[i, action]
    return tables, values


@njit(cache=True)
def lipschitz_interpolation(anchors: np.ndarray, distances: np.ndarray, lipschitz: float) -> np.ndarray:
    """Equation (4.6): Q(s, a) = min_i Q-tilde(s_i, a) + L rho(s, s_i), for m states: (m, A).

    :param anchors: Q-tilde, (n, A), and infinity at the pairs that do not count.
    :param distances: (n, m).
    """
    result = np.full((anchors.shape[1], distances.shape[1]), np.inf)
    for i in range(anchors.shape[0]):
        for action in range(anchors.shape[1]):
            anchor, row = anchors[i, action], result[action]
            if anchor < np.inf:
                for j in range(len(row)):
                    row[j] = min(row[j], anchor + lipschitz * distances[i, j])
    return result.T


@njit(cache=True)
def greedy(q_values: np.ndarray, draw: float) -> int:
    """A best action. ``draw``, in [0, 1), chooses among ties."""
    best, n_best = q_values.max(), 0
    for q in q_values:
        n_best += q == best
    skip = int(draw * n_best)
    for action, q in enumerate(q_values):
        skip -= q == best
        if skip < 0:
            return action
    raise FloatingPointError("The values overflowed. Scale the rewards down, or raise `regularization`.")
