"""What the plots of studies and reproductions share."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sb3_explore.experiments.statistics import bootstrap_interval


def plot_curves(axes: Axes, x: ArrayLike, curves: Iterable[ArrayLike], label: str, linestyle: str = "-") -> None:
    """Draw the interquartile mean of ``curves``, which has a row per seed, inside its bootstrap band.

    A row may be shorter than ``x``. Each point then sums up the runs that reach it.
    """
    rows = [np.asarray(row, dtype=float) for row in curves]
    ends = sorted({0, *map(len, rows)})
    parts = [bootstrap_interval([row[a:b] for row in rows if len(row) >= b]) for a, b in pairwise(ends)]
    value, low, high = np.hstack(parts)
    x = np.asarray(x)[: len(value)]
    (line,) = axes.plot(x, value, label=label, linestyle=linestyle)
    axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
