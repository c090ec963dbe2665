"""What the ``"anytime"`` settings add to a width, so that a pair which began badly is tried again."""

import math

import numpy as np

from sb3_explore.agents._overdue import overdue_shares
from sb3_explore.agents.lsvi._planning import Scale


def plans_made(episodes: float, growth: float) -> float:
    """About how many plans these episodes had, if each waits for the history to grow by the share ``growth``."""
    return episodes if episodes * growth <= 1 else 1 / growth + math.log(episodes * growth) / math.log1p(growth)


def overdue_bonus(widths: np.ndarray, single: float, quota: float, scale: Scale, remaining: int) -> np.ndarray | float:
    """Each pair's overdue share of the range of values.

    :param single: The width after one visit. A width of ``single / sqrt(n)`` counts as n visits.
    :param remaining: H - h + 1.
    """
    if quota <= 1:
        return 0.0
    visits = (single / np.maximum(widths, 1e-100)) ** 2
    return overdue_shares(visits, quota) * ((scale.high - scale.low) * remaining)
