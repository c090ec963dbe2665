"""The part of the ``"anytime"`` bonuses that grows with time, so that no run of bad luck rules an action out.

It follows MOSS (Audibert and Bubeck 2009) in counting time against the number of actions: only an action that has had
less than its quota of visits is doubted. The quota is one step of each episode, shared among all states and actions,
so a large problem is left alone for long and a bandit is not.
"""

import math

import numpy as np
from numba import njit


def visit_quota(steps: float, horizon: int, n_pairs: float) -> float:
    """The visits of each pair, if one step in H were shared equally among them."""
    return steps / (horizon * max(n_pairs, 1))


@njit(cache=True)
def overdue_share(n: float, quota: float) -> float:
    """The probability of a best possible outcome that ``n`` visits may have missed: log+(quota / n) / n, at most 1.

    An outcome that likely is missed n times with probability at most n / quota.
    """
    n = max(n, 1.0)
    return min(math.log(quota / n) / n, 1.0) if quota > n else 0.0


@njit(cache=True)
def overdue_shares(visits: np.ndarray, quota: float) -> np.ndarray:
    """:func:`overdue_share` for each entry."""
    shares = np.empty(visits.shape)
    for index, n in np.ndenumerate(visits):
        shares[index] = overdue_share(float(n), quota)
    return shares


def headroom(horizon: int, is_inferred: bool) -> float:
    """The multiple of the rewards' range that such an outcome pays at each step.

    Where the range is only that of the rewards seen, a lure is at its top, and nothing within it could look better.
    A short episode has fewer steps in which to make up for a small share, so it gets more.
    """
    return 2 + 3 / horizon if is_inferred else 1.0
