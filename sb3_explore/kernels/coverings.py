"""Coverings of a sample of states (Domingues 2022, section 4.2)."""

import numpy as np
from numpy.typing import ArrayLike

from sb3_explore import _checks
from sb3_explore.kernels.metrics import Metric, MetricLike, checked_scale


def checked_points(name: str, points: ArrayLike) -> np.ndarray:
    """A batch of finite points, each flattened: (n, d)."""
    points = np.asarray(points, dtype=float)
    if points.ndim == 0 or points.size == 0 or not np.isfinite(points).all():
        raise ValueError(f"`{name}` must be a non-empty batch of finite points; check it for NaN and infinity.")
    return np.ascontiguousarray(points.reshape(len(points), -1))


def greedy_net(points: np.ndarray, radius: float, metric: Metric, limit: int | None = None) -> np.ndarray:
    """Algorithm 4.4 on a sample: the points farther than ``radius`` from all those kept before them.

    :param limit: Stop once this many are kept.
    :return: The kept points, (n_kept, d).
    """
    columns, n = np.empty((points.shape[1], limit or len(points))), 0
    for point in points:
        if metric.nearest(point, columns, n)[1] > radius:
            columns[:, n] = point
            n += 1
            if n == limit:
                break
    return columns[:, :n].T


def covering_number(points: ArrayLike, radius: float, metric: MetricLike = "euclidean", scale: ArrayLike = 1.0) -> int:
    """The size of a greedy covering of a sample, which lies between N(radius) and N(radius / 2).

    It is also the number of representatives that an agent would keep. Multiply it by the number of actions to cover
    the state-action space.

    :param points: The sample, (n, d).
    :param radius: The radius of the balls.
    :param metric: As for the kernel agents.
    :param scale: What each coordinate is divided by.
    """
    points = checked_points("points", points)
    radius = _checks.number("radius", radius, at_least=0)
    return len(greedy_net(points, radius, Metric(metric, checked_scale(scale, points.shape[1]))))


def covering_dimension(
    points: ArrayLike, radii: ArrayLike, metric: MetricLike = "euclidean", scale: ArrayLike = 1.0
) -> float:
    """The slope of log N(radius) against log(1 / radius). The other arguments are those of :func:`covering_number`.

    :param radii: At least two. Each should be well below the sample's width and well above its spacing.
    """
    values = [_checks.number("radii", radius, above=0) for radius in np.ravel(radii).tolist()]
    if len(set(values)) < 2:
        raise ValueError(f"`radii` must hold at least two different radii; got {radii!r}.")
    sizes = [covering_number(points, radius, metric, scale) for radius in values]
    return float(np.polyfit(-np.log(values), np.log(sizes), 1)[0])
