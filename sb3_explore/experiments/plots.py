"""What the plots of studies and reproductions share."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sb3_explore.experiments.statistics import bootstrap_interval


def plot_curves(axes: Axes, x: ArrayLike, curves: ArrayLike, label: str, linestyle: str = "-") -> None:
    """Draw the interquartile mean of ``curves``, which has a row per seed, inside its bootstrap band."""
    value, low, high = bootstrap_interval(curves)
    (line,) = axes.plot(np.asarray(x), value, label=label, linestyle=linestyle)
    axes.fill_between(np.asarray(x), low, high, color=line.get_color(), alpha=0.2, linewidth=0)
