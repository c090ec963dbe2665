"""Random numbers that are a function of (plan, stage, observation, action).

A plan's noise must be the same when it backs values up, when it acts and when ``predict`` asks, even at observations
that it has not met. A hash gives that with no table and no generator to disturb.
"""

import numba
import numpy as np
from scipy.special import ndtri

from sb3_explore._mixing import mix


@numba.njit(cache=True)
def fingerprints(rows: np.ndarray) -> np.ndarray:
    """A hash of each row of a float64 matrix."""
    hashes = np.zeros(len(rows), np.uint64)
    words = (rows + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
    for row in range(len(rows)):
        for word in words[row]:
            hashes[row] = mix(hashes[row], word)
    return hashes


@numba.njit(cache=True)
def uniforms(hashes: np.ndarray, key: int, n_actions: int) -> np.ndarray:
    """Independent draws from (0, 1), (n, A)."""
    draws = np.empty((len(hashes), n_actions))
    for row in range(len(hashes)):
        seed = mix(hashes[row], key)
        for action in range(n_actions):
            draws[row, action] = ((mix(seed, action) >> np.uint64(12)) + 0.5) / 2.0**52
    return draws


def maximum_of_normals(draws: np.ndarray, n_samples: int) -> np.ndarray:
    """The maximum of M standard normals from one uniform draw: its distribution function is Phi^M."""
    return -ndtri(-np.expm1(np.log(draws) / n_samples))
