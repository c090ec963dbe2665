"""Aggregates over seeds, as Agarwal et al. (2021) recommend for reinforcement learning."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import bootstrap

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """An estimate and its 95% interval: floats, or arrays for curves. One seed gives no interval: the ends are NaN."""

    value: Any
    low: Any
    high: Any

    def __str__(self) -> str:
        return f"{self.value:.4g}" + ("" if np.isnan(self.low) else f" [{self.low:.4g}, {self.high:.4g}]")


def interquartile_mean(scores: ArrayLike) -> Any:
    """The mean without the lowest and the highest quarter of the seeds, rounded down. Seeds are on axis 0."""
    return _trimmed(np.asarray(scores, dtype=float), 0)


def bootstrap_interval(scores: ArrayLike) -> Estimate:
    """The interquartile mean and its percentile bootstrap interval. Seeds are on axis 0."""
    return _estimate(_trimmed, scores)


def bootstrap_difference(scores: ArrayLike, control: ArrayLike) -> Estimate:
    """How far the interquartile mean of ``scores`` is above that of ``control``; the two are resampled apart."""
    return _estimate(lambda first, second, axis: _trimmed(first, axis) - _trimmed(second, axis), scores, control)


def _trimmed(scores: np.ndarray, axis: int) -> Any:
    # SciPy's `trim_mean` takes the slices one by one if any holds a NaN, as a curve does before its first episode.
    ordered = np.sort(np.moveaxis(scores, axis, -1))
    cut = ordered.shape[-1] // 4
    return np.where(np.isnan(ordered[..., -1]), np.nan, ordered[..., cut : -cut or None].mean(axis=-1))[()]


def _estimate(statistic: Callable[..., Any], *samples: ArrayLike) -> Estimate:
    arrays = [np.asarray(sample, dtype=float) for sample in samples]
    value = statistic(*arrays, axis=0)
    if min(map(len, arrays)) < 2:
        return Estimate(value, value * np.nan, value * np.nan)
    known = [np.nan_to_num(array) for array in arrays]
    result = bootstrap(known, statistic, n_resamples=_RESAMPLES, method="percentile", axis=0, rng=0)
    return Estimate(value, *(np.where(np.isnan(value), np.nan, end)[()] for end in result.confidence_interval))
