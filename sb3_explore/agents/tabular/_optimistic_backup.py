"""UCBVI's backup (Domingues 2022, eq. 3.18), for all states at once or for one.

V is clipped and Q is not, so that clipping ties no actions. An untried action's Q is infinite.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from sb3_explore.agents._overdue import overdue_share
from sb3_explore.agents.tabular import _bonuses as bonuses
from sb3_explore.agents.tabular._counts import Arrays, moments
from sb3_explore.agents.tabular._greedy import best_of


class Settings(NamedTuple):
    """What a backup depends on, besides the counts."""

    kind: int
    scale: float
    delta: float
    log_term: float
    gamma: float
    #: The reward that counts as 0.
    low: float
    #: The difference of rewards that counts as 1.
    width: float
    #: The multiple of H - h + 1 at which V is clipped.
    hope: float
    #: Multiplies the allowance for outcomes that have not come up.
    doubt: float = 1.0
    #: The visits below which an action is overdue, and the multiple of H - h + 1 that it may then be worth.
    quota: float = 0.0
    headroom: float = 1.0


class Terms(NamedTuple):
    """Q = constant + per_step (H - h + 1) + carried p V + sqrt(per_variance Var(V) + reward_noise), at any stage."""

    constant: float
    per_step: float
    carried: float
    per_variance: float
    reward_noise: float


#: (the size of each slot, successors, probabilities)
Slots = tuple[np.ndarray, np.ndarray, np.ndarray]


@njit(cache=True)
def _terms(n: float, mean: float, variance: float, horizon: int, n_pairs: int, settings: Settings) -> Terms:
    """From a row's visits and rewards. Bernstein's bonus is not of this form, and comes on top."""
    kind, scale, delta, log_term, gamma, low, width, hope, doubt, quota, headroom = settings
    reward = (mean - low) / width
    if n == 0:
        return Terms(np.inf, 0.0, 0.0, 0.0, 0.0)
    if kind == bonuses.EMPIRICAL:
        unseen = min(scale * doubt * bonuses.unseen_share(n), 1.0)
        overdue = min(scale * overdue_share(n, quota), 1 - unseen)
        spread, slope = bonuses.empirical_bonus(n, log_term)
        spread, slope = scale**2 * spread, scale * doubt * slope + unseen * hope + overdue * headroom
        seen = 1 - unseen - overdue
        return Terms(seen * reward, slope, seen * gamma, spread * gamma**2, spread * variance / width**2)
    if kind == bonuses.SIMPLIFIED:
        return Terms(reward + scale * bonuses.simplified_bonus(n, 0.0), scale / n, gamma, 0.0, 0.0)
    if kind == bonuses.HOEFFDING:
        reward += scale * bonuses.hoeffding_bonus(n, horizon, n_pairs, delta)
    return Terms(reward, 0.0, gamma, 0.0, 0.0)


@njit(cache=True)
def _q_value(terms: Terms, ceiling: float, mean: float, variance: float) -> float:
    deviation = math.sqrt(terms.per_variance * variance + terms.reward_noise)
    return terms.constant + terms.per_step * ceiling + terms.carried * mean + deviation


@njit(cache=True)
def _bernstein(arrays: Arrays, row: int, stage: int, values: np.ndarray, n_actions: int, settings: Settings) -> float:
    visits, _, spans, successors, _, probabilities = arrays
    if visits[row] == 0:
        return 0.0
    scale, log_term = settings.scale, settings.log_term
    horizon, n_states = len(values) - 1, values.shape[1] - 1
    first_later_row = (stage + 1) * n_states * n_actions % len(visits)
    correction = 0.0
    for entry in range(spans[row, 0], spans[row, 1]):
        if stage + 1 < horizon and successors[entry] < n_states:  # otherwise the successor's value is known exactly
            n_later = 0
            for action in range(n_actions):
                n_later += visits[first_later_row + successors[entry] * n_actions + action]
            term = bonuses.bernstein_correction(n_later, horizon, n_states, n_actions, log_term)
            correction += probabilities[entry] * term
    _, variance = moments(arrays, row, values[stage + 1])
    return scale * bonuses.bernstein_bonus(visits[row], horizon, log_term, variance, correction)


@njit(cache=True)
def optimistic_backup(
    arrays: Arrays,
    seen: np.ndarray,
    ceilings: np.ndarray,
    settings: Settings,
    q: np.ndarray,
    values: np.ndarray,
    first_stage: int,
) -> None:
    """Every stage from ``first_stage`` on, into ``q`` and ``values``, at the states where an action was taken.

    The work is split into passes over plain arrays, so that the arithmetic is vectorised.
    """
    visits, rewards = arrays[:2]
    horizon, n_states, n_actions = q.shape
    n_pairs = n_states * n_actions
    # Not the rows of one array: unpacking would hide from numba that they are contiguous.
    a, b, c, d, e, means, squares, results = [np.empty(n_pairs) for _ in range(8)]
    for stage in range(horizon - 1, first_stage - 1, -1):
        if stage == horizon - 1 or len(seen) > 1:
            states = np.flatnonzero(seen[stage % len(seen)]).astype(np.uint64)
            rows, places, slots = _by_slot(arrays, stage % len(seen) * n_pairs, states, n_actions)
            for i, row in enumerate(rows):
                terms = _terms(float(visits[row]), rewards[row, 0], rewards[row, 1], horizon, n_pairs, settings)
                a[i], b[i], c[i], d[i], e[i] = terms
        _all_moments(slots, values[stage + 1], means[: len(rows)], squares[: len(rows)])
        _all_q_values((a, b, c, d, e), ceilings[stage], means, squares, results[: len(rows)])
        if settings.kind == bonuses.BERNSTEIN:
            for i, row in enumerate(rows):
                results[i] += _bernstein(arrays, row, stage, values, n_actions, settings)
        _store(results, places, states, settings.hope * ceilings[stage], q[stage], values[stage])


@njit(cache=True)
def _by_slot(
    arrays: Arrays, first_row: int, states: np.ndarray, n_actions: int
) -> tuple[np.ndarray, np.ndarray, Slots]:
    """The rows of ``states``, longest first; the place of each in that order; and their entries, slot by slot.

    Slot k holds the k-th successor of each row that has one. A loop over each row's own few successors would
    spend most of its time on mispredicted branches.
    """
    _, _, spans, successors, _, probabilities = arrays
    n_rows = len(states) * n_actions
    unsorted, lengths = np.empty(n_rows, np.int64), np.empty(n_rows, np.int64)
    for i in range(n_rows):
        unsorted[i] = row = first_row + np.int64(states[i // n_actions]) * n_actions + i % n_actions
        lengths[i] = spans[row, 1] - spans[row, 0]
    sizes = np.zeros(lengths.max() + 1 if n_rows else 1, np.int64)
    for length in lengths:
        sizes[:length] += 1
    rows, places, free = np.empty(n_rows, np.int64), np.empty(n_rows, np.uint32), sizes.copy()
    for i, length in enumerate(lengths):  # a counting sort: sizes[k] rows are longer than k
        rows[free[length]], places[i] = unsorted[i], free[length]
        free[length] += 1
    slot_successors, slot_probabilities, used = np.empty(sizes.sum(), np.uint32), np.empty(sizes.sum()), 0
    for slot, size in enumerate(sizes):
        for row in rows[:size]:
            entry = spans[row, 0] + slot
            slot_successors[used], slot_probabilities[used] = successors[entry], probabilities[entry]
            used += 1
    return rows, places, (sizes, slot_successors, slot_probabilities)


@njit(cache=True)
def _all_moments(slots: Slots, later: np.ndarray, means: np.ndarray, squares: np.ndarray) -> None:
    """p V and p V^2."""
    sizes, successors, probabilities = slots
    for i in range(len(means)):
        means[i] = squares[i] = 0.0
    first = 0
    for size in sizes:
        slot_successors, slot_probabilities = successors[first:], probabilities[first:]
        for i in range(size):
            value = later[slot_successors[i]]
            share = slot_probabilities[i] * value
            means[i] += share
            squares[i] += share * value
        first += size


@njit(cache=True)
def _all_q_values(
    terms: tuple[np.ndarray, ...], ceiling: float, means: np.ndarray, squares: np.ndarray, results: np.ndarray
) -> None:
    a, b, c, d, e = terms
    for i in range(len(results)):
        variance = max(squares[i] - means[i] * means[i], 0.0)
        results[i] = _q_value(Terms(a[i], b[i], c[i], d[i], e[i]), ceiling, means[i], variance)


@njit(cache=True)
def _store(
    results: np.ndarray, places: np.ndarray, states: np.ndarray, cap: float, q: np.ndarray, values: np.ndarray
) -> None:
    i = np.uint64(0)
    for state in states:
        best = -np.inf
        for action in range(q.shape[1]):
            q[state, action] = value = results[places[i]]
            best = max(best, value)
            i += np.uint64(1)
        values[state] = min(cap, best)


@njit(cache=True)
def look_ahead(
    arrays: Arrays,
    values: np.ndarray,
    ceilings: np.ndarray,
    settings: Settings,
    q: np.ndarray,
    stage: int,
    state: int,
    salt: int,
) -> int:
    """One state, into ``q`` of shape (A,). Returns the greedy action."""
    visits, rewards = arrays[:2]
    horizon, n_states, n_actions = len(values) - 1, values.shape[1] - 1, len(q)
    for action in range(n_actions):
        row = ((stage * n_states + state) * n_actions + action) % len(visits)
        terms = _terms(float(visits[row]), rewards[row, 0], rewards[row, 1], horizon, n_states * n_actions, settings)
        mean, variance = moments(arrays, row, values[stage + 1])
        q[action] = _q_value(terms, ceilings[stage], mean, variance)
        if settings.kind == bonuses.BERNSTEIN:
            q[action] += _bernstein(arrays, row, stage, values, n_actions, settings)
    return best_of(q, stage, state, salt)


@njit(cache=True)
def look_ahead_batch(
    arrays: Arrays,
    values: np.ndarray,
    ceilings: np.ndarray,
    settings: Settings,
    q: np.ndarray,
    stages: np.ndarray,
    states: np.ndarray,
    salt: int,
) -> np.ndarray:
    actions = np.empty(len(states), np.int64)
    for index, state in enumerate(states):
        actions[index] = look_ahead(arrays, values, ceilings, settings, q, stages[index], state, salt)
    return actions
