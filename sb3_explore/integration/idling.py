"""Steps that change nothing cost a sampled policy little, but a deterministic policy repeats them for ever."""

from typing import Any

import numpy as np

from sb3_explore.integration.rare_actions import has_discrete_actions
from sb3_explore.observations.batches import map_leaves
from sb3_explore.observations.hashing import hash_rows
from sb3_explore.rewards.critic import discounted_sums

# The largest deviation of these advantages, beside that of the others, so that the task is still heard.
_SIZE = 2.0
# The steps that led to an idle one share its cost, by this factor a step.
_DECAY = 0.8
# If more than this share of the steps that stayed in place came from actions that also moved, chance decides.
_CHANCE = 0.1
# A shorter rollout repeats too few steps to show that.
LEAST_ROLLOUT = 256


def can_avoid_idling(model: Any) -> bool:
    """A recurrent policy may have reason to wait, and can stop waiting."""
    is_reactive = has_discrete_actions(model) and not hasattr(model.policy, "lstm_actor")
    return is_reactive and model.n_steps * model.n_envs >= LEAST_ROLLOUT


def idle_steps(states: np.ndarray, actions: np.ndarray, pays: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Where an action was taken that left its state as it was and was not paid, each time that it was taken there.

    :param states: A hash of the observation before each step, of shape (steps, envs).
    """
    # What a step led to is not known at the end of the rollout, nor at that of an episode.
    same, known = states == np.roll(states, -1, axis=0), ~ends
    known[-1] = False
    stays = known & same & ~pays
    pairs = hash_rows((states.ravel(), actions.reshape(states.size, -1))).reshape(states.shape)
    idle = stays & ~np.isin(pairs, pairs[known & ~same | pays])
    return idle & (idle.sum() >= (1 - _CHANCE) * stays.sum())


def idling_advantages(buffer: Any, states: np.ndarray | None, rewards: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """What the advantages of a full rollout buffer gain if each idle step costs what repeating it for ever would.

    That is the state's value (Bellemare et al. 2016). Where it is not positive, staying may be best, and is free.

    :param states: By default the buffer's observations are hashed.
    """
    if states is None:
        rows = map_leaves(lambda array: array.reshape(ends.size, -1), buffer.observations)
        states = hash_rows(rows).reshape(ends.shape)
    costs = buffer.values.clip(0) * idle_steps(states, buffer.actions, rewards > 0, ends)
    losses = discounted_sums(costs, _DECAY * ~ends)
    return (losses.mean() - losses) * min(1, _SIZE * buffer.advantages.std() / (losses.std() or np.inf))
