"""How far the bonus gives way to the task."""

import numba
import numpy as np

from sb3_explore.state.snapshots import Stateful

# Episodes in the share of those that were paid.
_WINDOW = 64
# With this power, a task that pays half of its episodes has the say, and one that pays a few does not stop the search.
_POWER = 4
# A task that only punishes may have nothing to find. After this many steps with its signal, the bonus is down by half.
_PATIENCE = 1_000_000
# Chance may keep the share of paid episodes low for ever. This many successes are enough to learn from all the same.
_MANY_SUCCESSES = 1000
# The reward is lost after so many episodes without it that this many successes were due.
_MISSED_SUCCESSES = 10


@numba.njit(cache=True)
def _finish(running: np.ndarray, pays: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Mark each env's episode as paid, and give for every row whether its episode has been paid so far."""
    paid = np.empty(len(ends), np.bool_)
    for row in range(len(ends)):
        env = row % len(running)
        paid[row] = running[env] or pays[row]
        running[env] = paid[row] and not ends[row]
    return paid


class Yielding(Stateful):
    """Follows the share p of recent episodes that the task paid. The bonus keeps (1 - p)^4 of its strength.

    It keeps less once the paid episodes, or successes, are enough for the learner to go on alone.
    """

    saved = ("_recent", "_steps_with_signal", "_successes", "_episodes", "_failures_in_a_row", "_enough")

    def __init__(self) -> None:
        self._recent: list[bool] = []
        self._steps_with_signal = 0
        # These count from the first success.
        self._successes = self._episodes = self._failures_in_a_row = 0
        self._enough: float = _MANY_SUCCESSES
        self.start_episodes(1)

    def start_episodes(self, n_envs: int) -> None:
        """Drop the unfinished episodes."""
        self._running = np.zeros(n_envs, dtype=bool)

    def forget(self) -> None:
        """Say that no episode so far was paid after all."""
        self._recent, self._running[:] = [], False
        self._successes = self._episodes = 0

    @property
    def paid_share(self) -> float:
        """p. A running episode counts from its first pay, so that a task with long episodes is heard at once."""
        running = int(np.count_nonzero(self._running))
        return (sum(self._recent) + running) / max(1, len(self._recent) + running)

    @property
    def need(self) -> float:
        """From 1 while successes are scarce, to 0."""
        return (self._enough / max(self._enough, self._successes)) ** 2

    @property
    def strength(self) -> float:
        """From 1 while the task is silent, to 0."""
        return self._unsolved() * self.need

    def update(self, pays: np.ndarray, ends: np.ndarray, has_signal: bool) -> np.ndarray:
        """Take in rows that go through the envs, step after step. Returns whether each one's episode has been paid."""
        paid = _finish(self._running, pays, ends)
        self._recent = [*self._recent, *paid[ends].tolist()][-_WINDOW:]
        for was_paid in paid[ends].tolist():
            self._count(was_paid)
        # Each pay renews the patience.
        self._steps_with_signal = 0 if pays.any() else self._steps_with_signal + has_signal * len(pays)
        return paid

    def _unsolved(self) -> float:
        return (1 - self.paid_share) ** _POWER / (1 + (self._steps_with_signal / _PATIENCE) ** 2)

    def _count(self, was_paid: bool) -> None:
        self._successes += was_paid
        self._episodes += self._successes > 0
        self._failures_in_a_row = failures = 0 if was_paid else self._failures_in_a_row + 1
        usual_gap = (self._episodes - failures - 1) / (self._successes - 1) if self._successes > 1 else np.inf
        if failures >= max(_WINDOW, _MISSED_SUCCESSES * usual_gap):
            self._successes = self._episodes = 0
