"""Whole episodes, cut out of rollouts and kept in bounded memory."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sb3_explore.observations.batches import Observations, leaves, map_leaves
from sb3_explore.observations.hashing import hash_rows
from sb3_explore.state.snapshots import Stateful

# The most memory for the running episodes together, and for each shelf of finished ones.
_RUNNING_BYTES, _SHELF_BYTES = 2**25, 2**24
# Only the end of a longer episode is kept.
_MAX_LENGTH = 1000


class Steps(NamedTuple):
    """Successive steps of one env; see ``Rollout``."""

    inputs: Observations
    actions: np.ndarray
    masks: np.ndarray | None
    rewards: np.ndarray
    terminated: np.ndarray

    def take(self, rows: Any) -> "Steps":
        """A copy of some of the steps."""
        return Steps(*map_leaves(lambda array: None if array is None else np.array(array[rows]), tuple(self)))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in leaves(tuple(self)) if array is not None)


def joined(pieces: list[Steps]) -> Steps:
    """Several runs of steps as one."""
    if len(pieces) == 1:
        return pieces[0]
    return Steps(
        *map_leaves(lambda *arrays: None if arrays[0] is None else np.concatenate(arrays), *map(tuple, pieces))
    )


class Cutter:
    """Follows each env's episode through the rollouts, and copies out those that are wanted."""

    def __init__(self, n_envs: int) -> None:
        self._pieces: list[list[Steps]] = [[] for _ in range(n_envs)]

    def cut(self, steps: Steps, ends: np.ndarray, wanted: np.ndarray) -> list[tuple[int, int, Steps]]:
        """The episodes that end where ``wanted`` is true, each with that step and env. It must see every rollout.

        :param steps: Arrays of shape (steps, envs, ...).
        """
        step_bytes, found = steps.nbytes // ends.size, []
        length = int(np.clip(min(_RUNNING_BYTES // len(self._pieces), _SHELF_BYTES) // step_bytes, 16, _MAX_LENGTH))
        for env, pieces in enumerate(self._pieces):
            start = 0
            for last in np.flatnonzero(ends[:, env]).tolist():
                if wanted[last, env]:
                    episode = joined([*pieces, steps.take((slice(max(start, last + 1 - length), last + 1), env))])
                    is_long = len(episode.rewards) > length
                    found.append((last, env, episode.take(slice(-length, None)) if is_long else episode))
                start = last + 1
                pieces.clear()
            if start < len(ends):
                pieces.append(steps.take((slice(max(start, len(ends) - length), None), env)))
                # Short rollouts make many pieces, so they are looked over only now and then.
                if (len(pieces) - 1) * len(ends) > length:
                    pieces[:] = [joined(pieces).take(slice(-length, None))]
        return found


class Shelf(Stateful):
    """The latest episodes of some kind: up to ``capacity`` of them, and up to ``most_bytes``."""

    def __init__(self, capacity: int, most_bytes: int = _SHELF_BYTES) -> None:
        self._episodes: deque[Steps] = deque()
        self._capacity, self._most_bytes, self._bytes = capacity, most_bytes, 0

    def __len__(self) -> int:
        return len(self._episodes)

    def __iter__(self) -> Iterator[Steps]:
        return iter(self._episodes)

    @property
    def unseen(self) -> float:
        """How many observations one more such episode would have that these have not, by Good's (1953) estimate."""
        seen = [np.unique(hash_rows(episode.inputs)) for episode in self]
        return np.count_nonzero(np.unique(np.concatenate(seen), return_counts=True)[1] == 1) / len(self)

    def add(self, episode: Steps) -> None:
        """Keep an episode, in the place of the oldest if need be."""
        self._episodes.append(episode)
        self._bytes += episode.nbytes
        while len(self) > self._capacity or (self._bytes > self._most_bytes and len(self) > 1):
            self._bytes -= self._episodes.popleft().nbytes

    def clear(self) -> None:
        """Drop them all."""
        self._episodes, self._bytes = deque(), 0

    def state_dict(self) -> dict[str, Any]:
        return {"episodes": [list(episode) for episode in self]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.clear()
        for episode in state["episodes"]:
            self.add(Steps(*episode))


def without_loops(episode: Steps) -> Steps:
    """The episode if it went on from each state as on its last visit (Lawler 1980), unless that lowers its return."""
    states, earned = hash_rows(episode.inputs).tolist(), np.concatenate([[0], episode.rewards.cumsum()])
    rounding, visits = 1e-6 * np.abs(episode.rewards).sum(), {}  # type: ignore[var-annotated]
    for step, state in enumerate(states):
        visits.setdefault(state, []).append(step)
    kept, step = [], 0
    while step < len(states):
        step = next(later for later in reversed(visits[states[step]]) if earned[later] <= earned[step] + rounding)
        kept.append(step)
        step += 1
    return episode.take(kept)
