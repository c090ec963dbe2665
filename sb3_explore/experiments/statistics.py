"""Aggregates over seeds, as Agarwal et al. (2021) recommend for reinforcement learning."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import trim_mean

_RESAMPLES = 2000
_TAILS = (0.025, 0.975)


class Estimate(NamedTuple):
    """An estimate and its 95% interval: floats, or arrays for curves. One seed gives no interval: the ends are NaN."""

    value: Any
    low: Any
    high: Any

    def __str__(self) -> str:
        return f"{self.value:.4g}" + ("" if np.isnan(self.low) else f" [{self.low:.4g}, {self.high:.4g}]")


def interquartile_mean(scores: ArrayLike) -> Any:
    """The mean without the lowest and the highest quarter of the seeds, rounded down. Seeds are on axis 0."""
    return trim_mean(np.asarray(scores, dtype=float), 0.25, axis=0)


def bootstrap_interval(scores: ArrayLike) -> Estimate:
    """The interquartile mean and its percentile bootstrap interval. Seeds are on axis 0."""
    draws = _resampled_means(scores, np.random.default_rng(0))
    return Estimate(interquartile_mean(scores), *np.quantile(draws, _TAILS, axis=0))


def bootstrap_difference(scores: ArrayLike, control: ArrayLike) -> Estimate:
    """How far the interquartile mean of ``scores`` is above that of ``control``; the two are resampled apart."""
    rng = np.random.default_rng(0)
    draws = _resampled_means(scores, rng) - _resampled_means(control, rng)
    return Estimate(interquartile_mean(scores) - interquartile_mean(control), *np.quantile(draws, _TAILS, axis=0))


def _resampled_means(scores: ArrayLike, rng: np.random.Generator) -> np.ndarray:
    values = np.asarray(scores, dtype=float)
    if len(values) < 2:
        return np.full((_RESAMPLES, *values.shape[1:]), np.nan)
    return interquartile_mean(values[rng.integers(len(values), size=(len(values), _RESAMPLES))])
