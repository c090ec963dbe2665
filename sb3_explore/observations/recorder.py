"""Transitions from the steps of a VecEnv, which resets its envs by itself."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.observations.batches import Observations, as_batch, batch_size, concatenate, leaves, take
from sb3_explore.observations.transitions import Transitions

# An episode may end where the next begins, but hardly this often with no exception.
_SUSPICIOUS_ENDS = 5
# Taking steps makes two more copies of their observations, so a rollout past the first size goes in smaller pieces.
_WHOLE_BYTES, _PIECE_BYTES = 2**25, 2**23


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
        self._step_bytes = sum(array.nbytes for array in leaves(self.observations))
        self._suspicious_ends, self._has_warned = 0.0, False
        self._actions: list[np.ndarray] = []
        self._ends: list[tuple[int, Observations, bool]] = []

    def __len__(self) -> int:
        """The number of steps that wait to be taken."""
        return len(self._actions)

    @property
    def observations(self) -> Observations:
        """The envs' current observations."""
        return self._observations[-1]

    def is_full(self, rollout_steps: int) -> bool:
        """Whether the waiting steps should be taken now, to bound the memory in a rollout of that many."""
        return rollout_steps * self._step_bytes > _WHOLE_BYTES and len(self) * self._step_bytes >= _PIECE_BYTES

    def add(self, actions: Any, observations: Any, dones: np.ndarray, infos: Sequence[dict[str, Any]]) -> None:
        """Keep a copy of one step of all envs. All other work waits for ``take``, where it is done once."""
        current = self._read(observations)
        for env in dones.nonzero()[0].tolist():
            last, truncated = (
                self._last_observation(infos[env], current, env),
                infos[env].get("TimeLimit.truncated", False),
            )
            self._ends.append((len(self) * len(dones) + env, last, truncated))
        self._observations.append(current)
        self._actions.append(np.array(actions))

    def _last_observation(self, info: dict[str, Any], current: Observations, env: int) -> Observations:
        following = take(current, [env])
        if self._terminal_key not in info:
            # SuperSuit ends an agent's episode without a reset, and then what follows is the true successor.
            self._warn_once("The VecEnv ended an episode without info['terminal_observation']")
            return following
        last = self._read(info[self._terminal_key])
        if not _equal(last, following):
            self._suspicious_ends = -np.inf
        elif not _equal(last, take(self._observations[-1], [env])):
            self._suspicious_ends += 1
            if self._suspicious_ends >= _SUSPICIOUS_ENDS:
                self._warn_once(
                    "Each info['terminal_observation'] so far has equalled the next episode's first observation"
                )
        return last

    def _warn_once(self, symptom: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"{symptom}. If the env had reset by then, the bonus takes the jump to the start for a step. Make the "
                "VecEnv give the observation from before the reset, as SB3's do; for EnvPool, use make_envpool_env.",
                stacklevel=2,
            )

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


def _equal(first: Observations, second: Observations) -> bool:
    return all(np.array_equal(*pair) for pair in zip(leaves(first), leaves(second), strict=True))
