"""What an attachment learns about the task when no weight is stated."""

from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.observations.transitions import Transitions
from sb3_explore.rewards.escapes import Escapes
from sb3_explore.rewards.lasting_choice import LastingChoice
from sb3_explore.rewards.task import TaskReward
from sb3_explore.rewards.yielding import Yielding
from sb3_explore.state.snapshots import Stateful


class TaskModel(Stateful):
    """The form of the task's reward, how often it pays, and whether lasting actions help on it."""

    saved = ("reward", "yielding", "lasting", "escapes")

    def __init__(self, action_space: spaces.Space) -> None:
        self.reward, self.yielding, self.lasting = TaskReward(action_space), Yielding(), LastingChoice()
        self.escapes = Escapes()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # A run that was saved without this part goes on as it began.
        (trusting := Escapes()).trust_all()
        super().load_state_dict({"escapes": trusting.state_dict()} | state)

    @property
    def strength(self) -> float:
        """How much of the bonus is left. A search in vain ends it, or it would keep leading away from the goal."""
        return 0.0 if self._has_only_escapes else self.yielding.strength

    @property
    def has_paid(self) -> bool:
        """Whether a step has been rewarded. After a search in vain, the endings that it passed over were rewards."""
        return self.reward.has_paid or self._has_only_escapes

    @property
    def _has_only_escapes(self) -> bool:
        return self.escapes.has_searched and self.reward.seeks_escape

    @property
    def lasting_share(self) -> float:
        """The probability that random actions last in a new episode."""
        return self.lasting.share * self.yielding.need

    def start_episodes(self, n_envs: int) -> None:
        """Say that all envs were reset."""
        self.yielding.start_episodes(n_envs)
        self.escapes.start_episodes(n_envs)

    def update(self, batch: Transitions, rewards: np.ndarray, gamma: float) -> np.ndarray:
        """Take in new steps and the env's rewards. Returns whether each step's episode has been paid so far."""
        had_paid, ends = self.reward.has_paid, batch.terminated | batch.truncated
        early = batch.terminated & self.escapes.before_time(ends)
        pays = self.reward.update(batch, rewards, early & (not self.escapes.is_searching))
        self.escapes.update(early & (self.reward.surprises(batch, rewards) == 0) if early.any() else early)
        if had_paid and not self.reward.has_paid:
            self.yielding.forget()
        return self.yielding.update(pays, ends, self.reward.size(gamma) > 0)
