"""Greedy actions whose ties are broken at random, yet in the same way for as long as ``salt`` stays the same.

The policy played in an episode is thereby one fixed table, which can be evaluated exactly without being stored.
"""

import numpy as np
from numba import njit

from sb3_explore._mixing import scramble

#: Values closer than this, relative to their size, are equal. Rounding errors would otherwise break ties.
_TIE = 1e-12


@njit(cache=True, inline="always")
def best_of(values: np.ndarray, stage: int, state: int | np.integer, salt: int) -> int:
    """One of the largest of a state's action values."""
    best = -np.inf
    for value in values:
        best = max(best, value)
    threshold = best * (1 - _TIE if best > 0 else 1 + _TIE)
    n_ties = 0
    for value in values:
        n_ties += value >= threshold
    rank = 0 if n_ties == 1 else np.int64(scramble(salt + (stage << 32) + state) % np.uint64(n_ties))
    action = -1
    while rank >= 0:
        action += 1
        rank -= values[action] >= threshold
    return action


@njit(cache=True)
def greedy_action(q: np.ndarray, stage: int, state: int, salt: int) -> int:
    return best_of(q[stage, state], stage, state, salt)


@njit(cache=True)
def greedy_actions(q: np.ndarray, stages: np.ndarray, states: np.ndarray, salt: int) -> np.ndarray:
    actions = np.empty(len(states), np.int64)
    for index, state in enumerate(states):
        actions[index] = best_of(q[stages[index], state], stages[index], state, salt)
    return actions
