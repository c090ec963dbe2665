"""Transitions from the steps of a VecEnv, which resets its envs by itself."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.bonuses.base import Transitions
from sb3_explore.bonuses.observations import Observations, as_batch, leaves, map_leaves


class Recorder:
    """Pairs each step with the observations before it, and puts the true successor in at the end of an episode.

    :param read: Makes a clean batch of the VecEnv's observations, or of one env's last observation.
    :param action_space: One env's action space.
    :param observations: The VecEnv's current observations.
    :param terminal_key: Where an episode's last observation is in ``info``.
    """

    def __init__(
        self,
        read: Callable[[Any], Observations],
        action_space: spaces.Space,
        observations: Any,
        terminal_key: str = "terminal_observation",
    ) -> None:
        self._read, self._action_space, self._terminal_key = read, action_space, terminal_key
        self.observations = read(observations)

    def step(self, actions: Any, observations: Any, dones: np.ndarray, infos: Sequence[dict[str, Any]]) -> Transitions:
        """The transitions of one step, a row per env."""
        successors = current = self._read(observations)
        terminated, truncated = np.array(dones, dtype=bool), np.zeros(len(dones), dtype=bool)
        if np.count_nonzero(terminated):
            successors = map_leaves(np.copy, current)
            for env in np.flatnonzero(dones).tolist():
                if self._terminal_key not in infos[env]:
                    raise ValueError(
                        "The VecEnv ended an episode without info['terminal_observation'], so the bonus cannot know "
                        "the last state. Make it set that key, as SB3's VecEnvs do."
                    )
                last = self._read(infos[env][self._terminal_key])
                for array, row in zip(leaves(successors), leaves(last), strict=True):
                    array[env] = row[0]
                truncated[env] = infos[env].get("TimeLimit.truncated", False)
            terminated &= ~truncated
        actions = as_batch(self._action_space, np.reshape(actions, (len(dones), *(self._action_space.shape or ()))))
        previous, self.observations = self.observations, current
        return Transitions(previous, actions, successors, terminated, truncated)
