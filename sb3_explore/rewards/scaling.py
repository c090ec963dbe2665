"""How a raw score becomes a reward of a known size, before the weight."""

from typing import Any

import numba
import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd

from sb3_explore import _checks
from sb3_explore.state.moments import RecentMoments
from sb3_explore.state.snapshots import Stateful

_TINY = 1e-30


class Scaling(Stateful):
    """Leaves scores as they are."""

    def update(self, scores: np.ndarray) -> None:
        """Take in newly collected scores, of shape (steps, envs)."""

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores


class MeanScaling(Scaling):
    """Divides by the recent mean size, so that the weight is the mean bonus per step.

    :param window: The number of steps that count as recent.
    :param clip: The largest size of a result.
    """

    saved = ("_moments",)

    def __init__(self, window: int = 20_000, clip: float = 100.0) -> None:
        self._moments = RecentMoments(_checks.integer("window", window, at_least=1))
        self._clip = _checks.number("clip", clip, above=0)

    def update(self, scores: np.ndarray) -> None:
        self._moments.update(np.abs(scores).ravel())

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self._clipped(scores / max(self._moments.mean, _TINY))

    def _clipped(self, values: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(values, -self._clip), self._clip)


class StandardScaling(MeanScaling):
    """Subtracts the recent mean and divides by the deviation. A centred bonus does not pay for staying alive."""

    def update(self, scores: np.ndarray) -> None:
        self._moments.update(scores.ravel())

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        mean = self._moments.mean
        # The floor keeps rounding errors from being blown up when all scores are equal.
        return self._clipped((scores - mean) / max(self._moments.std, 1e-3 * abs(mean), _TINY))


class ReturnScaling(Scaling):
    """Divides by the deviation of each env's discounted sum of scores, which runs across episodes (Burda et al. 2019).

    :param gamma: The discount.
    """

    saved = ("_moments", "_sums")

    def __init__(self, gamma: float = 0.99) -> None:
        self._gamma = _checks.number("gamma", gamma, at_least=0, at_most=1)
        self._moments = RunningMeanStd(epsilon=0)
        self._sums = np.zeros(1)

    def update(self, scores: np.ndarray) -> None:
        # Envs that join after a load start from the others' sums, not from a misleading zero.
        self._sums = np.resize(self._sums, scores.shape[1])
        self._moments.update(_discounted_sums(scores, self._sums, self._gamma).ravel())

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        # One step has no deviation yet; the floor bounds the first few results.
        return scores / max(float(self._moments.var) ** 0.5, 0.1 * abs(float(self._moments.mean)), _TINY)


@numba.njit(cache=True)
def _discounted_sums(scores: np.ndarray, sums: np.ndarray, gamma: float) -> np.ndarray:
    history = np.empty(scores.shape)
    for step, env in np.ndindex(scores.shape):
        sums[env] = history[step, env] = gamma * sums[env] + scores[step, env]
    return history


_SCALINGS = {None: Scaling, "mean": MeanScaling, "standardize": StandardScaling, "return": ReturnScaling}


def make_scaling(spec: Any) -> tuple[str | None, Scaling]:
    """The name and the scaling that ``name`` or ``{name: kwargs}`` asks for."""
    name, kwargs = _checks.split_spec("scaling", spec)
    scaling = _SCALINGS[_checks.choice("scaling", name, _SCALINGS)]
    return name, scaling(**_checks.keywords(scaling, kwargs))
