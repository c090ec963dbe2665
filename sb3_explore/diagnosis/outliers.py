"""Rare values that lie very far from all the others."""

import numpy as np

# The bulk of a coordinate leaves out this share of its values at each end.
_TAIL = 0.05
# A value is far at this many times the bulk's width from the bulk.
_FAR = 10


def outliers(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Which values of ``after`` are outliers. Both arrays have the shape (steps, coordinates).

    A rare place is no outlier: the agent gets there by way of the values between, and stays a while. So a coordinate's
    far values count only if most are reached in one jump, or if a wide gap parts them from the rest.
    """
    low, high = np.quantile(after, [_TAIL, 1 - _TAIL], axis=0)
    # A coordinate that seldom changes, such as a flag, has no width of its own.
    width = np.where(high > low, high - low, 5 * np.maximum(np.abs(high), 1))
    start, end = (np.maximum(low - values, values - high) / width for values in (before, after))
    far = end > _FAR
    jumps = 2 * (far & (start <= 1)).sum(axis=0) >= far.sum(axis=0)
    apart = ~((end > 1) & (end < 10 * _FAR)).any(axis=0)
    return far & (jumps | apart)
