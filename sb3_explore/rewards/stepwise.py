"""Rewards for a wrapper, which must answer at every step and so cannot wait for a rollout."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.observations.transitions import Transitions
from sb3_explore.rewards.intrinsic import IntrinsicReward

# The most rows that wait, and the largest share of all rows so far: the first statistics change fast.
_BLOCK, _BLOCK_SHARE = 64, 1 / 16
# Up to this many states are scored sooner all at once than one by one between two updates.
_TABULATED_STATES = 1024


class StepwiseReward(IntrinsicReward):
    """With an automatic weight, pays ordinary steps at the rates in force, and takes them in a block at a time.

    A step is ordinary if it ends no episode and its reward lies within the range seen so far. Taking in one row costs
    nearly as much as taking in a block.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._waiting: list[tuple[Any, ...]] = []
        self._room = 0
        # The rates in force, and the rewards that they hold for.
        self._weight = self._usual = self._factor = 0.0
        self._range = [0.0, 0.0]
        self._table: np.ndarray | None = None

    def additions(self, batch: Transitions, task_rewards: np.ndarray, learn: bool, offered: np.ndarray) -> np.ndarray:
        """What to add to the rewards ``offered`` for one step of each env. The arguments are those of ``collect``."""
        if learn and self._can_wait(batch, offered):
            batch = self._tracked(batch, learn)
            scores = self._looked_up(batch)
            rewards = self._weight * self._scaling(scores)
            self._waiting.append((batch, task_rewards, offered, scores, rewards))
            self._room -= len(batch)
            return rewards + (offered - self._usual) * self._factor - offered
        self._settle()
        collected = self.collect(batch, task_rewards, learn, offered)
        if self.automatic and self.task is not None and self.steps > self.options.warmup:
            self._room = int(min(_BLOCK, _BLOCK_SHARE * self.steps))
            self._weight, self._range = self.weight, self.task.reward.step_range
            self._usual, self._factor = self.task.reward.step_form(self.gamma)
        return collected.rewards + (collected.task - offered)

    def flush(self) -> None:
        self._settle()
        self._table = None
        super().flush()

    def logs(self) -> dict[str, float]:
        self._settle()
        return super().logs()

    def start_episodes(self, n_envs: int) -> None:
        self._settle()
        super().start_episodes(n_envs)

    def state_dict(self) -> dict[str, Any]:
        self._settle()
        return super().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._settle()
        self._table = None
        super().load_state_dict(state)

    def _can_wait(self, batch: Transitions, offered: np.ndarray) -> bool:
        if self._room <= len(batch) or np.count_nonzero(batch.terminated | batch.truncated):
            return False
        low, high = self._range
        is_due = self.bonus._wants_update(self._queued + (len(self._waiting) + 1) * len(batch))
        return not is_due and all(low <= reward <= high for reward in offered.tolist())

    def _looked_up(self, batch: Transitions) -> np.ndarray:
        space = self.view.space
        if not (self.bonus._scores_state_reached and type(space) is spaces.Discrete and space.n <= _TABULATED_STATES):
            return self._score(batch)
        if self._table is None:
            steps = batch[np.zeros(space.n, int)]
            self._table = self._score(replace(steps, next_observations=space.start + np.arange(space.n)))
        rows = batch.next_observations - space.start
        is_inside = all(0 <= row < space.n for row in rows.tolist())
        return self._table[rows] if is_inside else self._score(batch)

    def _settle(self) -> None:
        waiting, self._waiting, self._room = self._waiting, [], 0
        if waiting:
            assert self.task is not None
            batches, *columns = zip(*waiting, strict=True)
            batch = Transitions.concatenate(batches)
            task_rewards, offered, scores, rewards = map(np.concatenate, columns)
            self.task.update(batch, offered, self.gamma)
            self._note_scores(scores)
            self._book(batch, task_rewards, rewards, learn=True)
