"""UCBVI's exploration bonuses, for rewards in [0, 1]."""

import math

from numba import njit

SIMPLIFIED, HOEFFDING, BERNSTEIN = range(3)
KINDS = {"simplified": SIMPLIFIED, "hoeffding": HOEFFDING, "bernstein": BERNSTEIN}


@njit(cache=True, inline="always")
def simplified_bonus(n: float, ceiling: float) -> float:
    """Domingues (2022), eq. 4.9, where ``ceiling`` is H - h + 1."""
    return 1 / math.sqrt(n) + ceiling / n


@njit(cache=True, inline="always")
def hoeffding_bonus(n: float, horizon: int, n_pairs: int, delta: float) -> float:
    """Domingues (2022), eq. 3.17, with ``n_pairs`` = S A."""
    return math.sqrt(2 * horizon**2 / n * math.log(6.0 * horizon * n_pairs * n * (n + 1) / delta))


@njit(cache=True, inline="always")
def bernstein_bonus(n: float, horizon: int, log_term: float, variance: float, correction: float) -> float:
    """UCBVI-BF (Azar et al. 2017), where ``correction`` is the successors' mean :func:`bernstein_correction`."""
    return math.sqrt(8 * log_term * variance / n) + 14 * horizon * log_term / (3 * n) + math.sqrt(8 * correction / n)


@njit(cache=True, inline="always")
def bernstein_correction(n: float, horizon: int, n_states: int, n_actions: int, log_term: float) -> float:
    """How far the variance may be off, through a successor that was visited ``n`` times at the next stage."""
    return min(1e4 * float(horizon) ** 3 * n_states**2 * n_actions * log_term**2 / max(n, 1), float(horizon) ** 2)
