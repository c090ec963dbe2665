"""Metrics on states. Actions are infinitely far from one another (Domingues 2022, Example 4.5)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from sb3_explore import _checks

_ORDERS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf}
# Envs write "no bound" as infinity or as the largest float.
_LARGEST_BOUND = 1e9

#: A name, the order p of an Lp metric, or a function from a point (d,) and others (n, d) to n distances.
MetricLike = str | float | Callable[[np.ndarray, np.ndarray], ArrayLike]


@njit(cache=True)
def _powered_distances(point: np.ndarray, columns: np.ndarray, n: int, scale: np.ndarray, p: float) -> np.ndarray:
    """Lp distances to the power p (plain for p = inf), one coordinate at a time so that the loops vectorise."""
    total = np.zeros(n)
    for axis in range(len(point)):
        row, origin, factor = columns[axis], point[axis], 1 / scale[axis]
        if p == 2:
            for i in range(n):
                total[i] += ((row[i] - origin) * factor) ** 2
        elif p == 1:
            for i in range(n):
                total[i] += abs(row[i] - origin) * factor
        elif p == math.inf:
            for i in range(n):
                total[i] = max(total[i], abs(row[i] - origin) * factor)
        else:
            for i in range(n):
                total[i] += (abs(row[i] - origin) * factor) ** p
    return total


@njit(cache=True)
def _nearest(point: np.ndarray, columns: np.ndarray, n: int, scale: np.ndarray, p: float) -> tuple[int, float]:
    total = _powered_distances(point, columns, n, scale, p)
    best, least = 0, total[0]
    for i in range(1, n):
        if total[i] < least:
            best, least = i, total[i]
    return best, least if p == math.inf else least ** (1 / p)


def bounds_scale(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """The width of each coordinate's bounds, flattened: NaN where it is unbounded, and 1 where it is constant."""
    low, high = np.ravel(low).astype(float), np.ravel(high).astype(float)
    bounded = (low > -_LARGEST_BOUND) & (high < _LARGEST_BOUND)
    width = np.subtract(high, low, out=np.full(len(low), np.nan), where=bounded)
    return np.where(width == 0, 1.0, width)


def data_scale(points: np.ndarray) -> np.ndarray:
    """The width of each coordinate of ``points`` (n, d), without its outliers; 1 where it is constant."""
    least, low, high, most = np.quantile(points, [0, 0.001, 0.999, 1], axis=0)
    return np.select([high > low, most > least], [high - low, most - least], 1.0)


def checked_scale(scale: Any, n_coordinates: int) -> np.ndarray:
    """A user's ``scale``, as one positive number for each coordinate."""
    values = [_checks.number("scale", value, above=0) for value in np.ravel(scale).tolist()]
    if len(values) not in (1, n_coordinates):
        raise ValueError(f"`scale` must be one number, or {n_coordinates}, one for each coordinate; got {scale!r}.")
    return np.full(n_coordinates, values)


class Metric:
    """A distance between points, after dividing each coordinate by its scale.

    Sets of points are stored as columns, (d, capacity), of which the first ``n`` count.

    :param metric: ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``, an order p of at least 1, or a function (or its
        dotted path) from a point (d,) and others (n, d) to n distances. It must be symmetric.
    :param scale: What each of the d coordinates is divided by.
    """

    def __init__(self, metric: MetricLike, scale: np.ndarray) -> None:
        self.scale = np.array(scale, dtype=float)
        self._function: Callable[[np.ndarray, np.ndarray], ArrayLike] | None = None
        self._order = math.nan
        if callable(metric):
            self._function = metric
        elif isinstance(metric, str) and metric[:1].isalpha():
            if "." in metric or ":" in metric:
                self._function = _checks.imported("metric", metric)
            else:
                self._order = _ORDERS[_checks.choice("metric", metric, _ORDERS)]
        else:
            self._order = math.inf if metric == math.inf else _checks.number("metric", metric, at_least=1)

    @property
    def is_custom(self) -> bool:
        """Whether this is a user's function."""
        return self._function is not None

    def distances(self, point: np.ndarray, columns: np.ndarray, n: int) -> np.ndarray:
        """The distances from ``point`` to the first ``n`` columns."""
        if self._function is None:
            total = _powered_distances(point, columns, n, self.scale, self._order)
            return total if self._order == math.inf else total ** (1 / self._order)
        if n == 0:
            return np.zeros(0)
        result = np.asarray(self._function(point / self.scale, columns[:, :n].T / self.scale), dtype=float)
        if result.shape != (n,) or not (np.isfinite(result) & (result >= 0)).all():
            raise ValueError(
                f"`metric` must map a point (d,) and others (n, d) to n finite distances, none negative; "
                f"for n = {n} it gave {result!r}."
            )
        return result

    def nearest(self, point: np.ndarray, columns: np.ndarray, n: int) -> tuple[int, float]:
        """The first of the ``n`` columns nearest to ``point``, and its distance; (-1, inf) if there are none."""
        if n == 0:
            return -1, math.inf
        if self._function is None:
            return _nearest(point, columns, n, self.scale, self._order)
        distances = self.distances(point, columns, n)
        return int(distances.argmin()), float(distances.min())
