"""Exploration bonuses, for rewards in [0, 1]. ``n`` counts an action's visits, and ``ceiling`` is H - h + 1."""

import math

import numpy as np
from numba import njit

EMPIRICAL, SIMPLIFIED, HOEFFDING, BERNSTEIN = range(4)
KINDS = {
    "anytime": EMPIRICAL,
    "empirical": EMPIRICAL,
    "simplified": SIMPLIFIED,
    "hoeffding": HOEFFDING,
    "bernstein": BERNSTEIN,
}


@njit(cache=True)
def unseen_share(n: float) -> float:
    """The weight given to outcomes that have not come up. It falls fast, so that even a huge hope is soon settled."""
    return 1 / (n + 1) ** 3


@njit(cache=True)
def chance_of_noise(visits: np.ndarray, rewards: np.ndarray, spans: np.ndarray) -> float:
    """Laplace's rule for whether an action has several outcomes, from the actions that were tried more than once."""
    repeated = noisy = 1
    for row in range(len(visits)):
        repeated += visits[row] > 1
        noisy += spans[row, 1] - spans[row, 0] > 1 or rewards[row, 1] > 0
    return noisy / repeated


@njit(cache=True)
def empirical_bonus(n: float, log_steps: float) -> tuple[float, float]:
    """(c, d) in sqrt(c variance) + d ceiling: Bernstein's form, with constants that were measured and not proved."""
    return 0.1 * log_steps / n, 0.001 * log_steps / n


@njit(cache=True)
def simplified_bonus(n: float, ceiling: float) -> float:
    """Domingues (2022), eq. 4.9."""
    return 1 / math.sqrt(n) + ceiling / n


@njit(cache=True)
def hoeffding_bonus(n: float, horizon: int, n_pairs: int, delta: float) -> float:
    """Domingues (2022), eq. 3.17, with ``n_pairs`` = S A."""
    return math.sqrt(2 * horizon**2 / n * math.log(6.0 * horizon * n_pairs * n * (n + 1) / delta))


@njit(cache=True)
def bernstein_bonus(n: float, horizon: int, log_term: float, variance: float, correction: float) -> float:
    """UCBVI-BF (Azar et al. 2017), where ``correction`` is the successors' mean :func:`bernstein_correction`."""
    return math.sqrt(8 * log_term * variance / n) + 14 * horizon * log_term / (3 * n) + math.sqrt(8 * correction / n)


@njit(cache=True)
def bernstein_correction(n: float, horizon: int, n_states: int, n_actions: int, log_term: float) -> float:
    """How far the variance may be off, through a successor that was visited ``n`` times at the next stage."""
    return min(1e4 * float(horizon) ** 3 * n_states**2 * n_actions * log_term**2 / max(n, 1), float(horizon) ** 2)
