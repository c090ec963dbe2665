"""Actions that have done nothing so far are kept in the policy, since one of them may be needed further on."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from sb3_explore.state.moments import RecentMoments

# The pull on an action of average probability, beside bonus advantages of deviation 1.
_SIZE = 0.04
# The pull grows no further on an action that is this many times rarer than average, so one draw cannot rule an update.
_MAX_RARITY = 30.0
# A state is unsolved if the learner values it under this share of the mean over so many recent starts.
_UNSOLVED_SHARE, _STARTS = 0.2, 256


def has_discrete_actions(model: Any) -> bool:
    """Whether the learner is on-policy, and its rollouts hold probabilities of actions, not densities."""
    return isinstance(model, OnPolicyAlgorithm) and not isinstance(model.action_space, spaces.Box)


def rarity_advantages(space: Any, log_probs: np.ndarray) -> np.ndarray:
    """Advantages in proportion to 1 / probability, whose policy gradient is that of a log barrier.

    An entropy term lets go of an action as it gets rare, and a barrier does not (Agarwal, Kakade et al. 2021).
    """
    if isinstance(space, spaces.MultiBinary):
        log_count = np.prod(space.shape) * np.log(2)
    else:
        log_count = np.log(space.n if isinstance(space, spaces.Discrete) else space.nvec).sum()
    rarities = np.exp(np.minimum(-log_probs - log_count, np.log(_MAX_RARITY)))
    return _SIZE * (rarities - rarities.mean())


class UnsolvedStates:
    """Finds the states from which the learner expects nothing, in a task that it solves from other starts."""

    def __init__(self) -> None:
        self._starts = RecentMoments(_STARTS)

    def stakes(self, values: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The value of an average start at each unsolved step of a rollout, and 0 at the others."""
        if starts.any():
            self._starts.update(values[starts].astype(np.float64))
        return max(0.0, self._starts.mean) * (values < _UNSOLVED_SHARE * self._starts.mean)
