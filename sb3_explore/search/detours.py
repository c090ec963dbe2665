"""A policy that needs chance to get out of loops is taught its own episodes without them, late in a run."""

from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.search.coach import Coach
from sb3_explore.search.imitation import imitate
from sb3_explore.search.records import Shelf, Steps, without_loops
from sb3_explore.search.returns import FEWEST, gap

# An early check comes when this share of a call of `learn` is left, if a turn takes no more than the second.
_LEFT, _AFFORDABLE = 0.3, 0.02
_EPISODES, _STEPS_PER_BATCH = 256, 256


class Detours:
    """Serves one call of ``learn``.

    Imitating its own actions leaves a policy as it is, on average. So all that it learns here is to avoid those actions
    that were cut out, and it learns that again from the loops that it makes next.

    :param steps: Those that the call has.
    """

    def __init__(self, model: Any, coach: Coach, steps: int) -> None:
        self._model, self._coach, self._steps = model, coach, steps
        # Continuous actions never lead back to the very same observation.
        self._wants_check = not isinstance(model.action_space, spaces.Box)
        self._episodes, self._batches_due = Shelf(_EPISODES), 0.0
        #: Episodes with a higher return are taught.
        self.floor = np.inf

    def begins_check(self, steps_left: int, turn: int) -> bool:
        """Whether the policy is now to play deterministically for a turn of that many steps. It is asked to once."""
        is_due = self._wants_check and steps_left <= _LEFT * self._steps and turn <= _AFFORDABLE * self._steps
        self._wants_check &= not is_due
        return is_due

    def judge(self, deterministic: np.ndarray, sampled: np.ndarray) -> None:
        """Begin to teach if the deterministic returns are the lower ones."""
        if gap(deterministic, sampled) < -1:
            self.floor = float(deterministic.min())

    def stop(self) -> None:
        """Teach no more."""
        self.floor = np.inf
        self._episodes.clear()

    def add(self, episode: Steps) -> None:
        """Take in an episode of the learner's whose return is above the floor."""
        self._episodes.add(without_loops(episode))
        self._batches_due += len(episode.rewards) / _STEPS_PER_BATCH

    def teach(self) -> bool:
        """Take the gradient steps that are due on the learner's policy, and tell whether there were any."""
        (steps, self._batches_due), model = divmod(self._batches_due, 1), self._model
        if not steps or len(self._episodes) < FEWEST:
            return False
        lessons = self._coach.lessons(self._episodes)
        own = lessons if getattr(model, "target_kl", None) else None
        imitate(model, model.policy, lessons, int(steps), own, is_choosy=False)
        return True
