"""Kernels in time (Domingues 2022, Example 4.10). The age n of the latest finished episode is 0."""

import numpy as np


def sliding_window(age: np.ndarray, window: int) -> np.ndarray:
    """1 where n < W, and 0 elsewhere."""
    return (age < window).astype(float)


def exponential_discount(age: int | np.ndarray, forgetting: float | np.ndarray) -> np.ndarray:
    """lambda to the power n."""
    return np.float_power(forgetting, age)
