"""A finite MDP's table of outcomes, reading one from arrays, and changing it."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from scipy import sparse

#: The most entries that a model or a solution may have: 0.8 GB for an array of float64.
MAX_ENTRIES = 100_000_000


class Outcomes(NamedTuple):
    """One entry for each thing that can happen. ``rows`` number (stage, state, action), the action varying fastest."""

    shape: tuple[int, int, int]
    rows: np.ndarray
    successors: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray


def check_entries(what: str, *sizes: int) -> None:
    if np.prod(sizes, dtype=float) > MAX_ENTRIES:
        shape = " x ".join(map(str, sizes))
        raise ValueError(f"{what} would have {shape} entries; the limit is {MAX_ENTRIES:,}. Use smaller sizes.")


def checked(outcomes: Outcomes) -> Outcomes:
    """``outcomes`` sorted by row, without the impossible ones, each row summing to exactly one."""
    shape, rows, successors, probabilities, rewards, terminated = outcomes
    if min(shape) < 1:
        raise ValueError(f"An MDP needs at least one stage, state and action; got {shape}.")
    if not np.all(probabilities >= 0):
        raise ValueError("Probabilities must be numbers that are not negative.")
    totals = np.bincount(rows, probabilities, minlength=np.prod(shape))
    for row in np.flatnonzero(~np.isclose(totals, 1, rtol=0, atol=1e-6))[:1]:
        stage, state, action = np.unravel_index(row, shape)
        where = f"state {state}, action {action}" + (f", stage {stage}" if shape[0] > 1 else "")
        raise ValueError(
            f"The probabilities at {where} sum to {totals[row]:.7g}, not 1. "
            "Divide them by their sum; the successor is the last axis."
        )
    kept = np.flatnonzero(probabilities)
    kept = kept[np.argsort(rows[kept], kind="stable")]
    rows, successors, rewards = rows[kept], successors[kept], rewards[kept].astype(float)
    if not np.all((successors >= 0) & (successors < shape[1]) & (successors % 1 == 0)):
        raise ValueError(f"Successors must be whole numbers from 0 to {shape[1] - 1}.")
    if not np.isfinite(rewards).all():
        raise ValueError("Rewards must be finite.")
    probabilities = probabilities[kept] / totals[rows]
    return Outcomes(shape, rows, successors.astype(np.int64), probabilities, rewards, terminated[kept].astype(bool))


def from_transitions(transitions: Any) -> Outcomes:
    """Outcomes that pay nothing, from an array (S, A, S) or (H, S, A, S), or a SciPy matrix (S * A, S)."""
    if sparse.issparse(transitions):
        shape = (transitions.shape[1], transitions.shape[0] / transitions.shape[1], transitions.shape[1])
    else:
        transitions = np.asarray(transitions, dtype=float)
        shape = transitions.shape
    if len(shape) not in (3, 4) or shape[-3] != shape[-1] or shape[-2] % 1:
        raise ValueError(
            f"`transitions` must have shape (S, A, S) or (H, S, A, S), or be sparse with shape (S * A, S); "
            f"got {transitions.shape}."
        )
    matrix = sparse.coo_array(transitions.reshape(-1, shape[-1]))
    sizes = (shape[0] if len(shape) == 4 else 1, shape[-1], int(shape[-2]))
    nothing = np.zeros(matrix.nnz)
    return Outcomes(sizes, matrix.row.astype(np.int64), matrix.col, matrix.data, nothing, nothing.astype(bool))


def from_padded(successors: Any, probabilities: Any, rewards: Any, terminated: Any) -> Outcomes:
    """Outcomes from arrays that broadcast to (S, A, K) or (H, S, A, K)."""
    shape = np.broadcast_shapes(np.shape(successors), np.shape(probabilities))
    if len(shape) not in (3, 4):
        raise ValueError(f"`successors` and `probabilities` must have shape (S, A, K) or (H, S, A, K); got {shape}.")
    check_entries("The model", *shape)
    if np.shape(rewards) == shape[:-1]:
        rewards = np.expand_dims(rewards, -1)
    elif np.ndim(rewards) not in (0, len(shape)):
        raise ValueError(f"`rewards` must have shape {shape} or {shape[:-1]}; got {np.shape(rewards)}.")
    columns = [np.broadcast_to(column, shape).ravel() for column in (successors, probabilities, rewards, terminated)]
    sizes = (shape[0] if len(shape) == 4 else 1, shape[-3], shape[-2])
    return Outcomes(sizes, np.arange(len(columns[0])) // shape[-1], *columns)


def through_wrappers(outcomes: Outcomes, env: gym.Env) -> Outcomes:
    """``outcomes`` with the rewards that come out of the ``RewardWrapper``s of ``env``."""
    if not isinstance(env, gym.Wrapper):
        return outcomes
    if isinstance(env, gym.ActionWrapper):
        raise ValueError(f"{type(env).__name__} changes the actions, so the env's model does not hold. Remove it.")
    outcomes = through_wrappers(outcomes, env.env)
    if not isinstance(env, gym.RewardWrapper):
        return outcomes
    distinct, positions = np.unique(outcomes.rewards, return_inverse=True)
    return outcomes._replace(rewards=np.array([env.reward(float(reward)) for reward in distinct])[positions])


def repeated(outcomes: Outcomes, n_stages: int) -> Outcomes:
    """Stationary outcomes written out for each stage; stage-dependent ones cut to ``n_stages``."""
    (stages, n_states, n_actions), rows, *columns = outcomes
    shape = (n_stages, n_states, n_actions)
    if stages > 1:
        return Outcomes(shape, *(column[rows < np.prod(shape)] for column in (rows, *columns)))
    check_entries("The model", n_stages, len(rows))
    rows = (rows + n_states * n_actions * np.arange(n_stages)[:, None]).ravel()
    return Outcomes(shape, rows, *(np.tile(column, n_stages) for column in columns))


def with_stage_in_state(outcomes: Outcomes, horizon: int) -> Outcomes:
    """A stationary model on the states ``state * (horizon + 1) + stage``, which terminates at the horizon."""
    shape, rows, successors, probabilities, rewards, terminated = repeated(outcomes, horizon)
    _, n_states, n_actions = shape
    stages, states, actions = np.unravel_index(rows, shape)
    ends = np.repeat(np.arange(n_states) * (horizon + 1) + horizon, n_actions)
    return Outcomes(
        (1, n_states * (horizon + 1), n_actions),
        np.r_[states * (horizon + 1) + stages, ends] * n_actions + np.r_[actions, np.arange(len(ends)) % n_actions],
        np.r_[successors * (horizon + 1) + stages + 1, ends],
        np.r_[probabilities, np.ones(len(ends))],
        np.r_[rewards, np.zeros(len(ends))],
        np.r_[terminated | (stages + 1 == horizon), np.ones(len(ends), dtype=bool)],
    )
