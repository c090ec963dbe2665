"""A run's curves, in a fixed number of bins that widen as it goes on."""

import numpy as np

_BINS = 64


class History:
    """Sums of named quantities over stretches of steps."""

    def __init__(self) -> None:
        self.steps = 0
        self._width = 32
        self._sums: dict[str, np.ndarray] = {"steps": np.zeros(_BINS)}
        self._extremes: dict[str, tuple[float, float]] = {}

    def add(self, **columns: np.ndarray) -> None:
        """Take in the next steps. Each column has one value for each of them."""
        size = len(next(iter(columns.values())))
        while self.steps + size > _BINS * self._width:
            self._width *= 2
            for sums in self._sums.values():
                sums[:] = np.pad(sums[::2] + sums[1::2], (0, _BINS // 2))
        bins = np.arange(self.steps, self.steps + size) // self._width
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        added = np.add.reduceat(np.array([np.ones(size), *columns.values()], dtype=float), starts, axis=1)
        for name, values in zip(["steps", *columns], added, strict=True):
            self._sums.setdefault(name, np.zeros(_BINS))[bins[0] : bins[-1] + 1] += values
        self.steps += size

    def widen(self, name: str, values: np.ndarray) -> None:
        """Take in values for their least and greatest alone."""
        low, high = self.extremes(name)
        self._extremes[name] = float(values.min(initial=low)), float(values.max(initial=high))

    def extremes(self, name: str) -> tuple[float, float]:
        """The least and the greatest value that ``widen`` was given."""
        return self._extremes.get(name, (np.inf, -np.inf))

    def sums(self, name: str) -> np.ndarray:
        """The sum in each bin that has begun."""
        return self._sums.get(name, np.zeros(_BINS))[: -(-self.steps // self._width)]

    def curve(self, name: str, per: str = "steps") -> np.ndarray:
        """One sum over another in each bin, and NaN where the second is zero."""
        counts = self.sums(per)
        return self.sums(name) / np.where(counts > 0, counts, np.nan)

    def total(self, name: str, start: float = 0.0, end: float = 1.0) -> float:
        """The sum between two shares of the run, widened to whole bins."""
        sums = self.sums(name)
        return float(sums[int(start * len(sums)) : int(np.ceil(end * len(sums)))].sum())

    def mean(self, name: str, start: float = 0.0, end: float = 1.0, per: str = "steps") -> float:
        """One total over another, and NaN if the second is zero."""
        return self.total(name, start, end) / (self.total(per, start, end) or np.nan)

    def deviation(self, name: str, start: float = 0.0, end: float = 1.0) -> float:
        """The standard deviation of a quantity whose squares were added as ``name_squared``."""
        return float(np.sqrt(max(self.mean(f"{name}_squared", start, end) - self.mean(name, start, end) ** 2, 0)))
