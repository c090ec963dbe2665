"""Transitions from the steps of a VecEnv, which resets its envs by itself."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.observations.batches import Observations, as_batch, batch_size, concatenate, leaves
from sb3_explore.observations.transitions import Transitions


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
        self._observations = [read(observations)]
        self._actions: list[np.ndarray] = []
        self._ends: list[tuple[int, Observations, bool]] = []

    def __len__(self) -> int:
        """The number of steps that wait to be taken."""
        return len(self._actions)

    @property
    def observations(self) -> Observations:
        """The envs' current observations."""
        return self._observations[-1]

    def add(self, actions: Any, observations: Any, dones: np.ndarray, infos: Sequence[dict[str, Any]]) -> None:
        """Keep a copy of one step of all envs. All other work waits for ``take``, where it is done once."""
        current = self._read(observations)
        for env in dones.nonzero()[0].tolist():
            if self._terminal_key not in infos[env]:
                raise ValueError(
                    "The VecEnv ended an episode without info['terminal_observation'], so the bonus cannot know "
                    "the last state. Make it set that key, as SB3's VecEnvs do."
                )
            last, truncated = self._read(infos[env][self._terminal_key]), infos[env].get("TimeLimit.truncated", False)
            self._ends.append((len(self) * len(dones) + env, last, truncated))
        self._observations.append(current)
        self._actions.append(np.array(actions))

    def take(self) -> Transitions:
        """The transitions since the last call. Their rows go through the envs, step after step."""
        before, successors = concatenate(self._observations[:-1]), concatenate(self._observations[1:])
        size = batch_size(before)
        actions = np.concatenate(self._actions).reshape(size, *(self._action_space.shape or ()))
        terminated, truncated = np.zeros((2, size), dtype=bool)
        for row, last, timeout in self._ends:
            (truncated if timeout else terminated)[row] = True
            for array, value in zip(leaves(successors), leaves(last), strict=True):
                array[row] = value[0]
        self._observations, self._actions, self._ends = self._observations[-1:], [], []
        return Transitions(before, as_batch(self._action_space, actions), successors, terminated, truncated)
