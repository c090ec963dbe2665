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
    """Follows the share p of recent episodes that the task paid. The bonus keeps (1 - p)^4 of its strength."""

    saved = ("_recent", "_steps_with_signal")

    def __init__(self) -> None:
        self._recent: list[bool] = []
        self._steps_with_signal = 0
        self.start_episodes(1)

    def start_episodes(self, n_envs: int) -> None:
        """Drop the unfinished episodes."""
        self._running = np.zeros(n_envs, dtype=bool)

    def forget(self) -> None:
        """Say that no episode so far was paid after all."""
        self._recent, self._running[:] = [], False

    @property
    def paid_share(self) -> float:
        """p. A running episode counts from its first pay, so that a task with long episodes is heard at once."""
        running = int(np.count_nonzero(self._running))
        return (sum(self._recent) + running) / max(1, len(self._recent) + running)

    @property
    def strength(self) -> float:
        """From 1 while the task is silent, to 0."""
        return (1 - self.paid_share) ** _POWER / (1 + (self._steps_with_signal / _PATIENCE) ** 2)

    def update(self, pays: np.ndarray, ends: np.ndarray, has_signal: bool) -> np.ndarray:
        """Take in rows that go through the envs, step after step. Returns whether each one's episode has been paid."""
        paid = _finish(self._running, pays, ends)
        self._recent = [*self._recent, *paid[ends].tolist()][-_WINDOW:]
        # Each pay renews the patience.
        self._steps_with_signal = 0 if pays.any() else self._steps_with_signal + has_signal * len(pays)
        return paid
