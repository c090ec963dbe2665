"""A player's returns, and the comparisons between them on which every decision of the search rests."""

import numpy as np

from sb3_explore.state.snapshots import Stateful

_KEPT = 4096
#: A mean over fewer episodes is compared with nothing.
FEWEST = 4
# Returns are sums of rewards in single precision.
_ROUNDING = 1e-6


class Returns(Stateful):
    """The returns of a player's whole episodes, each with the number of steps that the player had taken by then."""

    saved = ("values", "_times", "steps")

    def __init__(self) -> None:
        self.restart()

    def __len__(self) -> int:
        return len(self.values)

    def restart(self, values: np.ndarray | None = None) -> None:
        """Say that the player has new weights, which have earned these returns."""
        self.values = np.zeros(0) if values is None else values
        self._times, self.steps = np.zeros(len(self.values)), 0

    def add(self, values: np.ndarray, steps: int) -> None:
        """Take in some more steps, and the episodes that ended in them."""
        self.steps += steps
        if len(values):
            self.values = np.concatenate([self.values, values])[-_KEPT:]
            self._times = np.concatenate([self._times, np.full(len(values), self.steps)])[-_KEPT:]

    def last(self, count: int) -> np.ndarray:
        """The latest returns."""
        return self.values[len(self.values) - min(count, len(self.values)) :]

    def count_within(self, steps: int) -> int:
        """The number of episodes that ended in the player's last so many steps."""
        return len(self) - int(np.searchsorted(self._times, self.steps - steps, "right"))

    def last_quarters(self) -> tuple[np.ndarray, np.ndarray]:
        """The returns in the last quarter of the steps that are remembered, and in the quarter before."""
        first = self._times[0] if len(self) == _KEPT else 0
        middle, late = np.searchsorted(self._times, first + np.array([0.5, 0.75]) * (self.steps - first), "right")
        return self.values[late:], self.values[middle:late]


def tamed(returns: np.ndarray) -> np.ndarray:
    """The returns with the highest and the lowest one moved to their neighbours, so that no accident rules a mean."""
    return returns.clip(*np.sort(returns)[[1, -2]]) if len(returns) >= 4 * FEWEST else returns


def gap(first: np.ndarray, second: np.ndarray) -> float:
    """By how many standard errors the mean of the first returns exceeds that of the second (Welch 1947)."""
    if min(len(first), len(second)) < FEWEST:
        return 0.0
    first, second = tamed(first), tamed(second)
    error = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    return float((first.mean() - second.mean()) / max(error, tolerance(second)))


def tolerance(returns: np.ndarray) -> float:
    """Returns that differ by less are equal."""
    return _ROUNDING * float(np.abs(returns).mean()) + 1e-30


def good(returns: np.ndarray, bar: np.ndarray) -> np.ndarray:
    """Whether each return is among the best tenth of the ``bar``'s, and above their mean."""
    margin = tolerance(bar)
    return (returns >= np.quantile(bar, 0.9) - margin) & (returns > bar.mean() + margin)


def lead(returns: np.ndarray, bar: np.ndarray) -> float:
    """From 0 if the returns are good no more often than the ``bar``'s own, to 1 if they all are."""
    if not (len(returns) and len(bar)):
        return 0.0
    usual = good(bar, bar).mean()
    return max(0.0, float((good(returns, bar).mean() - usual) / (1 - usual)))


def record_level(returns: np.ndarray) -> float:
    """The return above which an episode is a record: three interquartile ranges over the median (Tukey 1977)."""
    if len(returns) < FEWEST:
        return np.inf
    low, median, high = np.quantile(returns, [0.25, 0.5, 0.75])
    return float(median + 3 * (high - low) + tolerance(returns))
