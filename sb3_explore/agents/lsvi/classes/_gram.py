"""Ridge regression on features of state-action pairs.

Features have shape (n, K, D) and parameters (B, D), with K * B = A. Either each action has its own features and all
share one block of parameters (K = A), or the actions share the state's features and each has its own block (K = 1).
The second is the usual "one block per action" map without its zeros.
"""

import numba
import numpy as np
from scipy.linalg.blas import dger

# Rounding errors of rank-one updates add up, so the inverse is taken afresh this often.
_UPDATES_PER_INVERSION = 1000


# These two products have only a few columns. There a plain loop, which reads the features once, beats BLAS.
@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def evaluate(features: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """theta . phi(s, a), (n, A)."""
    (n, k, d), b = features.shape, len(parameters)
    values = np.empty((n, k * b))
    for state in range(n):
        for row in range(k):
            for block in range(b):
                total = 0.0
                for i in range(d):
                    total += features[state, row, i] * parameters[block, i]
                values[state, row * b + block] = total
    return values


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def moments(features: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The sum of ``sums[s, a] * phi(s, a)``, (B, D): the transpose of :func:`evaluate`."""
    n, k, d = features.shape
    total = np.zeros((sums.shape[1] // k, d))
    for state in range(n):
        for action in range(sums.shape[1]):
            weight, (block, row) = sums[state, action], divmod(action, k)
            if weight != 0:
                for i in range(d):
                    total[block, i] += weight * features[state, row, i]
    return total


def select(features: np.ndarray, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The feature vector of each pair, and the block of parameters that it meets."""
    blocks, rows = np.divmod(actions, features.shape[1])
    return features[states, rows], blocks


class Gram:
    """``G = ridge * I + sum of weight * phi phi'`` for each block, and its inverse: (B, D, D)."""

    def __init__(self, n_blocks: int, size: int, ridge: float) -> None:
        self.matrix = np.tile(ridge * np.eye(size), (n_blocks, 1, 1))
        self.inverse: np.ndarray = np.tile(np.eye(size) / ridge, (n_blocks, 1, 1))
        self._updates = 0

    def add(self, vectors: np.ndarray, blocks: np.ndarray, weights: np.ndarray) -> None:
        """Take in more pairs: a few by Sherman and Morrison's rank-one update, O(D^2) each, many by inverting."""
        scaled = vectors * np.sqrt(weights)[:, None]
        self._updates += len(scaled)
        inverts = len(scaled) > self.matrix.shape[1] or self._updates > _UPDATES_PER_INVERSION
        for block, (matrix, inverse) in enumerate(zip(self.matrix, self.inverse, strict=True)):
            own = scaled[blocks == block]
            matrix += own.T @ own
            for vector in () if inverts else own:
                direction = inverse @ vector
                # BLAS updates a column-major array in place; the inverse is symmetric.
                dger(-1 / (1 + vector @ direction), direction, direction, a=inverse.T, overwrite_a=True)
        if inverts:
            self.inverse, self._updates = np.linalg.inv(self.matrix), 0

    def solve(self, sums: np.ndarray) -> np.ndarray:
        """The ridge estimate ``G^-1 sum(target * phi)``, (B, D)."""
        return (self.inverse @ sums[:, :, None])[:, :, 0]

    def leverage(self, features: np.ndarray) -> np.ndarray:
        """``phi' G^-1 phi``, (n, A)."""
        n, k, d = features.shape
        flat = features.reshape(n * k, d)
        columns = [np.einsum("ij,ij->i", flat @ inverse, flat) for inverse in self.inverse]
        return np.maximum(np.stack(columns, axis=1).reshape(n, k * len(columns)), 0.0)
