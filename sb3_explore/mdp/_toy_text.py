"""Reading a model from an env that follows Gymnasium's toy-text custom."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.mdp._outcomes import Outcomes, check_entries
from sb3_explore.mdp._states import StateIndex, is_finite

_TRIAL_RESETS = 100


def read_table(env: Any) -> Outcomes:
    """Outcomes from a bare env's ``P[state][action]``, which lists (probability, successor, reward, terminated).

    A state that is only ever reached by terminating may have no outcomes.
    """
    table = getattr(env, "P", None)
    if table is None or not isinstance(env.action_space, spaces.Discrete):
        raise ValueError(
            f"{env} does not give its model: it needs Discrete actions and a toy-text `P` table. "
            "Build a `FiniteMDP` from arrays instead."
        )
    n_actions, first_action = int(env.action_space.n), int(env.action_space.start)
    try:
        keys = list(table) if isinstance(table, Mapping) else list(range(len(table)))
        n_states, number = _numbering(env.observation_space, keys)
        check_entries("The model", n_states, n_actions)
        entries = [
            (number(key) * n_actions + action, number(successor), float(probability), float(reward), bool(terminated))
            for key in keys
            for action in range(n_actions if len(table[key]) else 0)
            for probability, successor, reward, terminated in table[key][first_action + action]
        ]
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"Cannot read the `P` of {env}: {error!r}. For each action, `P[state][action]` must list (probability, "
            "successor, reward, terminated). If you have the model as arrays, pass them to `FiniteMDP`."
        ) from error
    live = {row // n_actions for row, *_ in entries} | {successor for _, successor, *_, ends in entries if not ends}
    for state in set(range(n_states)) - live:
        entries += [(state * n_actions + action, state, 1.0, 0.0, True) for action in range(n_actions)]
    return Outcomes((1, n_states, n_actions), *map(np.array, zip(*entries, strict=True)))


def _numbering(space: spaces.Space, keys: list[Any]) -> tuple[int, Callable[[Any], int]]:
    """The number of states, and the number of each: as the agents count them, where the keys are observations."""
    are_numbers = all(isinstance(key, int | np.integer) for key in keys)
    if are_numbers and not (isinstance(space, spaces.Discrete) and len(keys) <= space.n):
        return len(keys), lambda key: key
    index = StateIndex(space)
    return index.n_states, index.one


def read_start(env: Any, n_states: int) -> Any:
    """A bare env's ``initial_state_distrib``, or else the one state that its ``reset`` gives without drawing."""
    distribution = getattr(env, "initial_state_distrib", None)
    if distribution is not None:
        return distribution
    if is_finite(env.observation_space) and (index := StateIndex(env.observation_space)).n_states == n_states:
        trial = deepcopy(env)
        trial.np_random = np.random.default_rng(0)
        unused = trial.np_random.bit_generator.state
        # More than once, since the env may draw from a generator of its own.
        starts = {index.one(trial.reset()[0]) for _ in range(_TRIAL_RESETS)}
        if len(starts) == 1 and trial.np_random.bit_generator.state == unused:
            return starts.pop()
    raise ValueError(
        f"{env} has no `initial_state_distrib`, and no fixed first state was found. "
        "Give it that attribute, or pass `start=...` to `FiniteMDP.from_env`."
    )
