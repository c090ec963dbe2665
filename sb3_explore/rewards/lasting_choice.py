"""In which episodes random actions last: as many as their finds earn, and none once the task is solved without."""

import numpy as np

from sb3_explore.state.snapshots import Stateful

# Both kinds keep at least this share, so that each goes on being measured.
_LEAST_SHARE = 0.05
# The share follows this power of the ratio of their finds: half as much again takes 96% of the episodes.
_SHARPNESS = 8
# Steps in each kind's mean score, and plain episodes in the share that was paid.
_STEPS, _EPISODES = 8192, 16


class LastingChoice(Stateful):
    """Compares the novelty per step that the two kinds of episode find.

    Lasting actions cross open ground, and ruin tasks that need a sequence of different ones.
    """

    saved = ("_scores", "_steps", "_paid", "_episodes")

    def __init__(self) -> None:
        # Each is a fading sum, for plain episodes and for lasting ones.
        self._scores, self._steps = np.zeros(2), np.zeros(2)
        self._paid = self._episodes = 0.0

    @property
    def share(self) -> float:
        """The probability that a new episode is a lasting one."""
        if not self._episodes:
            return 0.0
        plain, lasting = self._scores / np.maximum(self._steps, 1)
        odds = np.clip(lasting / plain, 0.1, 10) ** _SHARPNESS if self._steps.all() and plain > 0 else 1.0
        return float(np.clip(odds / (1 + odds), _LEAST_SHARE, 1 - 4 * _LEAST_SHARE) * (1 - self._paid / self._episodes))

    def update(self, kinds: np.ndarray, scores: np.ndarray, ends: np.ndarray, paid: np.ndarray) -> None:
        """Take in whether each step's episode is a lasting one, its score, and whether that episode has been paid."""
        # Both fade together, since all scores fall as training goes on.
        kept = np.exp(-len(kinds) / (2 * _STEPS))
        self._scores = kept * self._scores + np.bincount(kinds, scores, 2)
        self._steps = kept * self._steps + np.bincount(kinds, minlength=2)
        for was_paid in paid[ends & ~kinds].tolist():
            self._paid = (1 - 1 / _EPISODES) * self._paid + was_paid
            self._episodes = (1 - 1 / _EPISODES) * self._episodes + 1
