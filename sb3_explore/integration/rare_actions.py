"""Actions that have done nothing so far are kept in the policy, since one of them may be needed further on."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

# The pull on an action of average probability, beside bonus advantages of deviation 1.
_SIZE = 0.04
# The pull grows no further on an action that is this many times rarer than average, so one draw cannot rule an update.
_MAX_RARITY = 30.0


def has_discrete_actions(model: Any) -> bool:
    """Whether the learner is on-policy, and its rollouts hold probabilities of actions, not densities."""
    return isinstance(model, OnPolicyAlgorithm) and not isinstance(model.action_space, spaces.Box)


def choices(space: Any) -> np.ndarray:
    """The number of values of each part of a discrete action. A mask has an entry for each of them, in this order."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(np.prod(space.shape), 2)
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)


def rarity_advantages(space: Any, log_probs: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
    """Advantages in proportion to 1 / probability, whose policy gradient is that of a log barrier.

    An entropy term lets go of an action as it gets rare, and a barrier does not (Agarwal, Kakade et al. 2021).

    :param masks: The actions that were allowed at each step, if not all were.
    """
    counts = choices(space)
    if masks is not None:
        counts = np.add.reduceat(masks.reshape(*log_probs.shape, -1) > 0, counts.cumsum() - counts, axis=-1, dtype=int)
    rarities = np.exp(np.minimum(-log_probs - np.log(np.maximum(counts, 1)).sum(axis=-1), np.log(_MAX_RARITY)))
    return _SIZE * (rarities - rarities.mean())
