"""What a kernel agent takes to be near: its points, metric, radius and bandwidth, and how data sets them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from sb3_explore.kernels.coverings import greedy_net
from sb3_explore.kernels.metrics import Metric, MetricLike, bounds_scale, checked_scale, data_scale
from sb3_explore.kernels.shapes import SHAPES
from sb3_explore.state.snapshots import Stateful

# The radius of section 4.7, where the space is the unit square.
_COARSEST_RADIUS = 0.05
# Section 4.7 has 2. The narrower kernel blurs motion less, and has half as many neighbours to sum over.
_RADIUS_PER_BANDWIDTH = 3.0
# Bounds count as loose when the data spans less than this share of them.
_LOOSE = 0.6
_WIDENING = 1.1
#: A widening leaves this share of the cap in use, and the rest for states yet to be found.
FILL = 0.8
# An exact model has no cap, but few data: its kernel is as wide as if it had this many representatives.
_EXACT_CELLS = 200
# Smaller changes than this ratio are not worth rebuilding the model for.
_TOLERANCE = 1.25
_STEPS_MEASURED = 500


def refuse_images(space: spaces.Space, mend: str, max_coordinates: int = 512) -> None:
    """Raise if distances between raw observations would be meaningless, and slow."""
    shape = space.shape or ()
    if is_image_space(space) or math.prod(shape) > max_coordinates or (len(shape) > 1 and space.dtype == np.uint8):
        raise ValueError(
            f"The kernel agents need a few coordinates, not images or other observations of shape {shape}. "
            f"{mend}, or give a deep learner a bonus with `BonusCallback`."
        )


class Features:
    """Turns an observation, as the agent's hooks get it, into a flat point."""

    def __init__(self, space: spaces.Space, feature_map: Callable[[Any], Any] | None) -> None:
        self._map = feature_map
        self._first = int(space.start) if isinstance(space, spaces.Discrete) else None
        self._latest: tuple[Any, Any] = (None, None)
        #: The width of each coordinate, and NaN where the space does not tell.
        self.widths: np.ndarray
        #: Whether the coordinates are labels, not positions.
        self.are_labels = feature_map is None and not isinstance(space, spaces.Box)
        if feature_map is not None:
            self.widths = np.full(np.size(feature_map(_some_observation(space))), np.nan)
        elif isinstance(space, spaces.Box):
            self.widths = bounds_scale(space.low, space.high)
        else:
            self.widths = np.ones(math.prod(space.shape or ()))  # which keeps any two labels apart

    def __call__(self, observation: Any) -> np.ndarray:
        # The same array comes back for the same observation, which lets the model skip its search.
        if observation is not self._latest[0]:
            self._latest = observation, self._compute(observation)
        return self._latest[1]

    def _compute(self, observation: Any) -> np.ndarray:
        if self._map is None:
            return observation.ravel() if self._first is None else np.array([observation], dtype=float)
        raw = observation.copy() if self._first is None else int(observation) + self._first
        point = np.array(self._map(raw), dtype=float).ravel()
        if len(point) != len(self.widths) or not math.isfinite(sum(point.tolist())):
            raise ValueError(f"`feature_map` must give {len(self.widths)} finite numbers; {raw!r} gave {point!r}.")
        return point


def _some_observation(space: spaces.Space) -> Any:
    """An observation of the space that does not draw on its generator."""
    if isinstance(space, spaces.Discrete):
        return int(space.start)
    if isinstance(space, spaces.Box):
        return np.clip(np.ones(space.shape), space.low, space.high)
    return np.zeros(space.shape or ()) + getattr(space, "start", 0)


class Geometry(Stateful):
    """The kernel on states, and the radius epsilon of Algorithm 4.4. What the user left open follows the data.

    :param radius: 0 for an exact model.
    """

    saved = ("scale", "bandwidth", "radius", "_least_radius")

    def __init__(
        self,
        features: Features,
        metric: MetricLike,
        scale: Any,
        kernel: str,
        min_weight: float,
        bandwidth: float | None,
        radius: float | None,
    ) -> None:
        self._shape, self._min_weight = SHAPES[kernel], min_weight
        self._widths = widths = features.widths
        self.metric = Metric(metric, np.ones(len(widths)))
        # Only then are distances measured on a cube of side 1. A user's function sees the coordinates as they are.
        self._unit_cube = scale is None and not self.metric.is_custom
        if scale is not None:
            self.metric.scale = checked_scale(scale, len(widths))
        elif self._unit_cube:
            self.metric.scale = np.nan_to_num(widths, nan=1.0)

        self._exact = radius == 0
        #: Whether the radius and the bandwidth follow the data.
        self.automatic = bandwidth is None and not radius and (self.metric.is_custom or not features.are_labels)
        self._least_radius = 0.0
        self._set_resolution(radius or (bandwidth * _RADIUS_PER_BANDWIDTH if bandwidth else _COARSEST_RADIUS))
        self.bandwidth: float = bandwidth or self.bandwidth

    @property
    def scale(self) -> np.ndarray:
        """What each coordinate is divided by."""
        return self.metric.scale

    @scale.setter
    def scale(self, scale: np.ndarray) -> None:
        self.metric.scale = scale

    @property
    def needs_data(self) -> bool:
        return self.automatic or (self._unit_cube and bool(np.isnan(self._widths).any()))

    @property
    def is_coarse(self) -> bool:
        """Whether the cap has made the radius wider than the motion calls for."""
        return self._least_radius > 0

    def weights(self, point: np.ndarray, columns: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The columns at which the kernel around ``point`` is not negligible, and its values there."""
        with np.errstate(over="ignore"):
            weights = self._shape((self.metric.distances(point, columns, n) / self.bandwidth) ** 2)
        near = np.flatnonzero(weights > self._min_weight)
        return near.astype(np.uint32), weights[near]

    def pairwise(self, columns: np.ndarray, n: int) -> np.ndarray:
        """The distances among the first ``n`` columns."""
        return np.array([self.metric.distances(point, columns, n) for point in columns.T[:n].copy()]).reshape(n, n)

    def calibrate(self, points: np.ndarray, next_points: np.ndarray, cap: float, crowded: bool) -> bool:
        """Fit what is open to these transitions, and say whether anything changed.

        The radius is the length of a typical step, since cells wider than that blur the motion. It is at most a
        twentieth of the space, unless it has to be wider for ``cap`` representatives to cover the data.

        :param crowded: Whether to check that the cap leaves room, even if nothing else has changed.
        """
        scale = self._fitted_scale(np.vstack([points, next_points]))
        growth = scale / self.metric.scale
        rescaled = bool(np.abs(np.log(growth)).max() > math.log(_TOLERANCE))
        if rescaled:
            self.metric.scale = scale
            self._least_radius /= growth.max()
        if not self.automatic:
            return rescaled
        current = self.bandwidth * _RADIUS_PER_BANDWIDTH
        radius = max(self._least_radius, self._natural_radius(points, next_points))
        if not rescaled and abs(math.log(radius / current)) <= math.log(_TOLERANCE):
            if not (crowded or self._exact):
                return False
            radius = current
        limit = _EXACT_CELLS if self._exact else max(1, int(FILL * cap))
        while len(greedy_net(points, radius, self.metric, limit + 1)) > limit:
            self._least_radius = radius = radius * _WIDENING
        if radius != current:
            self._set_resolution(radius)
        return rescaled or radius != current

    def widen(self) -> None:
        """Widen the radius by one notch, for good."""
        self._least_radius = self.radius * _WIDENING
        self._set_resolution(self._least_radius)

    def _set_resolution(self, radius: float) -> None:
        self.radius, self.bandwidth = 0.0 if self._exact else radius, radius / _RADIUS_PER_BANDWIDTH

    def _fitted_scale(self, points: np.ndarray) -> np.ndarray:
        if not self._unit_cube:
            return self.metric.scale
        seen = np.where(np.ptp(points, axis=0) > 0, data_scale(points), self.metric.scale)
        # Loose bounds would hide a coordinate. They stay if the user gave a length, which is measured against them.
        loose = self.automatic & (seen < _LOOSE * self._widths)
        return np.where(np.isnan(self._widths) | loose, seen, self._widths)

    def _natural_radius(self, points: np.ndarray, next_points: np.ndarray) -> float:
        sample = np.linspace(0, len(points) - 1, min(len(points), _STEPS_MEASURED)).astype(int)
        steps = np.array([self.metric.distances(points[i], next_points[i, :, None], 1)[0] for i in sample])
        spread = np.zeros(0) if self._unit_cube else self.pairwise(next_points[sample].T.copy(), len(sample))
        coarsest = _COARSEST_RADIUS * (spread.max(initial=0) or 1.0)
        steps = steps[steps > 0]
        if len(steps) == 0:
            return coarsest
        # Where the shortest step recurs, the states lie on a lattice, and a radius of one step would merge neighbours.
        on_lattice = np.isclose(steps, steps.min(), rtol=1e-4, atol=0).sum() > 2 + len(steps) / 10
        return min(coarsest, float(steps.min() / 2 if on_lattice else np.median(steps)))
