"""Dynamic programming on a sparse model whose rows are (stage, state, action). A stationary model has one stage."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from sb3_explore.mdp.regularizers import Maximum

#: Values closer than this, relative to the largest, are equal.
_TIE = 1e-12


class Model(NamedTuple):
    """Mean ``rewards`` of shape (stages, S, A), and in compressed rows the probabilities of going on."""

    rewards: np.ndarray
    offsets: np.ndarray
    successors: np.ndarray
    probabilities: np.ndarray


@njit(cache=True, inline="always")
def _expected(model: Model, row: int, values: np.ndarray) -> float:
    total = 0.0
    for entry in range(model.offsets[row], model.offsets[row + 1]):
        total += model.probabilities[entry] * values[model.successors[entry]]
    return total


@njit(cache=True)
def expectation(model: Model, stage: int, values: np.ndarray) -> np.ndarray:
    """p V (Domingues 2022, eq. 3.14), of shape (S, A). Termination is worth zero."""
    _, n_states, n_actions = model.rewards.shape
    first = stage * n_states * n_actions % (len(model.offsets) - 1)  # only the rewards may depend on the stage
    result = np.empty(n_states * n_actions)
    for pair in range(len(result)):
        result[pair] = _expected(model, first + pair, values)
    return result.reshape(n_states, n_actions)


def q_values(model: Model, stage: int, values: np.ndarray, gamma: float) -> np.ndarray:
    """r + gamma p V."""
    return model.rewards[stage % len(model.rewards)] + gamma * expectation(model, stage, values)


@njit(cache=True)
def follow(model: Model, actions: np.ndarray, gamma: float) -> np.ndarray:
    """The values, of shape (H, S), of playing ``actions[stage, state]``."""
    n_stages, n_states, n_actions = model.rewards.shape
    values = np.zeros((len(actions) + 1, n_states))
    for stage in range(len(actions) - 1, -1, -1):
        layer, later = stage % n_stages, values[stage + 1]
        for state in range(n_states):
            action = actions[stage, state]
            row = (layer * n_states + state) * n_actions + action
            values[stage, state] = model.rewards[layer, state, action] + gamma * _expected(model, row, later)
    return values[:-1]


def backward_induction(
    model: Model, horizon: int, gamma: float, state_values: Callable[[int, np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Q (H, S, A) and V (H, S), where ``state_values(stage, q)`` turns the one into the other."""
    q = np.empty((horizon, *model.rewards.shape[1:]))
    values = np.zeros((horizon + 1, q.shape[1]))
    for stage in reversed(range(horizon)):
        q[stage] = q_values(model, stage, values[stage + 1], gamma)
        values[stage] = state_values(stage, q[stage])
    return q, values[:-1]


def earliest_policy(model: Model, q: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of the optimal policies, one that minimises the sum of each reward times its delay.

    Without this, waiting ties with acting until the last moment, and the first stage's policy may go nowhere.
    """
    tolerance = _TIE * len(q) * np.abs(values).max()
    policy = np.empty(values.shape, np.int64)
    owed = np.zeros(values.shape[1])
    for stage in reversed(range(len(q))):
        delays = np.where(q[stage] >= values[stage, :, None] - tolerance, expectation(model, stage, owed), np.inf)
        least = delays.min(axis=1)
        # The first of the equals, so that rounding errors do not choose.
        policy[stage] = np.argmax(delays <= least[:, None] + tolerance * len(q), axis=1)
        owed = values[stage] + least
    return policy


def discounted_values(model: Model, policy: np.ndarray, gamma: float, extra: np.ndarray | float = 0.0) -> np.ndarray:
    """Solve V = r + extra + gamma p V under ``policy``, probabilities of shape (S, A)."""
    n_states, n_actions = policy.shape
    moves = sparse.csr_array((model.probabilities, model.successors, model.offsets), shape=(policy.size, n_states))
    mix = sparse.csr_array((policy.ravel(), np.arange(policy.size), np.arange(n_states + 1) * n_actions))
    system = sparse.eye_array(n_states) - gamma * mix @ moves
    return sparse.linalg.spsolve(system.tocsc(), (policy * model.rewards[0]).sum(axis=1) + extra)


def policy_iteration(model: Model, gamma: float, maximum: Maximum) -> tuple[np.ndarray, np.ndarray]:
    """Q (S, A) and V (S,) at the fixed point of the operator (2.2). Each step is an exact linear solve."""
    q, values = model.rewards[0], np.full(model.rewards.shape[1], -np.inf)
    while True:
        best, policy = maximum(q)
        regularization = best - (policy * q).sum(axis=1)
        values, previous = discounted_values(model, policy, gamma, regularization), values
        q = q_values(model, 0, values, gamma)
        # In exact arithmetic no value ever falls, so the end has come when none rises by more than rounding errors do.
        if np.all(values - previous <= 1e-14 / (1 - gamma) * np.abs(values).max()):
            return q, values


@njit(cache=True)
def draw(offsets: np.ndarray, probabilities: np.ndarray, rows: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """For each of ``rows``, the entry in which its uniform number falls."""
    entries = np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        entry, left = offsets[row], uniforms[index]
        while entry < offsets[row + 1] - 1 and left >= probabilities[entry]:
            left -= probabilities[entry]
            entry += 1
        entries[index] = entry
    return entries
