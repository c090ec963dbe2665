"""Running statistics that follow a drifting signal."""

import numba
import numpy as np

from sb3_explore.state.snapshots import Stateful


class RecentMoments(Stateful):
    """Mean and deviation over about the last ``window`` values.

    Early on the window is a quarter of all values, so that the first scores of an untrained bonus soon stop counting.
    """

    saved = ("_count", "mean", "_variance")

    def __init__(self, window: int) -> None:
        self._window = window
        self._count = 0
        self.mean = self._variance = 0.0

    @property
    def std(self) -> float:
        return self._variance**0.5

    def update(self, values: np.ndarray) -> None:
        self._count += len(values)
        rate = min(1.0, len(values) / min(self._window, max(self._count / 4, min(self._count, 256))))
        self.mean, self._variance = _blend(self.mean, self._variance, values, rate)


@numba.njit(cache=True)
def _blend(mean: float, variance: float, values: np.ndarray, rate: float) -> tuple[float, float]:
    shift = values.mean() - mean
    return mean + rate * shift, (1 - rate) * (variance + rate * shift**2) + rate * values.var()
