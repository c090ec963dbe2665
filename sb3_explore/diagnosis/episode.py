"""One whole episode, and the best one of a run."""

from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sb3_explore._files import replacing
from sb3_explore.observations.batches import Observations, concatenate, leaves, take
from sb3_explore.observations.transitions import Transitions

# The running episodes' observations are kept up to this size, and their actions and rewards for this many steps.
_MOST_BYTES, _MOST_STEPS = 2**25, 2**20


@dataclass(frozen=True, eq=False)
class Episode:
    """An episode as the env gave it.

    :param observations: A row for the start and one after each step, or a dict of such arrays. It is None if they
        were too large to keep.
    :param actions: A row for each step, in the env's units.
    :param rewards: One for each step.
    :param terminated: Whether it ended by itself, and not at a time limit.
    :param is_success: The env's ``info["is_success"]`` at its end, if the env gives one.
    :param seed: What ``reset`` was given at its start, if that is known.
    """

    observations: Observations | None
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool
    is_success: bool | None = None
    seed: int | None = None

    @property
    def total(self) -> float:
        """Its return."""
        return float(self.rewards.sum())

    def save(self, path: str | Path) -> None:
        """Write a file for ``numpy.load``, with an array for each field that is known, and ``total``.

        The arrays of a Dict or Tuple observation are named like ``observations/position``. A path without a suffix
        gets ``.npz``.
        """
        with replacing(path, ".npz") as file:
            np.savez_compressed(file, **_arrays("", vars(self) | {"total": self.total}))


def _arrays(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict | tuple):
        parts = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: each for part, item in parts for key, each in _arrays(f"{name}/{part}".lstrip("/"), item).items()}
    return {} if value is None else {name: value}


class _Block(NamedTuple):
    """Steps without the observations before them. Those are the ones reached earlier, except where episodes start."""

    batch: Transitions
    rewards: np.ndarray
    start_rows: np.ndarray
    starts: Observations | None

    def without_observations(self) -> "_Block":
        return self._replace(batch=replace(self.batch, next_observations=None), starts=None)


class Backlog:
    """The latest steps, from which an episode that has just ended can be cut."""

    def __init__(self, n_envs: int) -> None:
        self._n_envs = n_envs
        self._blocks: deque[_Block] = deque()

    def add(self, batch: Transitions, rewards: np.ndarray, start_rows: np.ndarray, longest: int) -> None:
        """Take in rows that go through the envs, step after step.

        :param start_rows: The rows that begin an episode.
        :param longest: The length of the longest episode that was running before them.
        """
        starts = take(batch.observations, start_rows)
        kept = deque([_Block(replace(batch, observations=None), rewards, start_rows, starts)])
        rows = size = 0
        while self._blocks and rows < min(longest * self._n_envs, _MOST_STEPS):
            block = self._blocks.pop()
            if block.starts is not None:
                size += sum(array.nbytes for array in leaves((block.batch.next_observations, block.starts)))
            kept.appendleft(block if size <= _MOST_BYTES else block.without_observations())
            rows += len(block.rewards)
        # An episode's observations are of use only from its start.
        for index, block in enumerate(list(kept)[:-1]):
            if block.starts is not None and len(block.start_rows):
                break
            kept[index] = block.without_observations()
        self._blocks = kept

    def cut(self, last_row: int, length: int, **known: Any) -> Episode | None:
        """The episode of so many steps that ends in that row of the newest block, unless it is too long."""
        pieces: list[Transitions] = []
        paid: list[np.ndarray] = []
        for batch, rewards, start_rows, starts in reversed(self._blocks):
            last = last_row if not pieces else len(rewards) - self._n_envs + last_row % self._n_envs
            rows = np.arange(last, -1, -self._n_envs)[:length][::-1]
            pieces, paid = [batch[rows], *pieces], [rewards[rows], *paid]
            if not (length := length - len(rows)):
                steps, seen = Transitions.concatenate(pieces), None
                if steps.next_observations is not None:
                    seen = concatenate([take(starts, start_rows == rows[0]), steps.next_observations])
                return Episode(seen, steps.actions, np.concatenate(paid), bool(steps.terminated[-1]), **known)
        return None
