"""Kernel shapes: non-increasing functions of z, the distance over the bandwidth, that are 1 at z = 0.

Each takes z squared, which spares a square root, as a float or a NumPy array.
"""

from collections.abc import Callable

import numpy as np

# Past this exponent, single precision turns subnormal and arithmetic slows down many times over.
_MAX_EXPONENT = 80.0


def gaussian(z_squared: np.ndarray) -> np.ndarray:
    """exp(-z^2 / 2): Domingues (2022), Example 4.6 with q = 2."""
    return np.exp(np.maximum(-0.5 * z_squared, -_MAX_EXPONENT))


def quartic(z_squared: np.ndarray) -> np.ndarray:
    """exp(-z^4 / 2): Example 4.6 with q = 4."""
    return gaussian(z_squared * z_squared)


def triangular(z_squared: np.ndarray) -> np.ndarray:
    """max(0, 1 - z / 5): Example 4.6's kernel of bounded support, with q = 5."""
    return np.maximum(1 - np.sqrt(z_squared) / 5, 0)


def cauchy(z_squared: np.ndarray) -> np.ndarray:
    """1 / (1 + z^2), which never reaches zero: AKBX's kernel (Table 5.2)."""
    return 1 / (1 + z_squared)


SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gaussian": gaussian,
    "quartic": quartic,
    "triangular": triangular,
    "cauchy": cauchy,
}
