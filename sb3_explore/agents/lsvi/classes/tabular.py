"""The class of all tables on a finite space."""

import numpy as np
from gymnasium import spaces

from sb3_explore import _checks
from sb3_explore.agents.lsvi.classes.base import FunctionClass
from sb3_explore.mdp._states import StateIndex, is_finite

_MAX_PAIRS = 10_000_000


def inverse_counts(counts: np.ndarray, unseen: float) -> np.ndarray:
    """1 / n, which is a table's leverage, and ``unseen`` where n is 0."""
    return np.divide(1.0, counts, out=np.full(counts.shape, unseen), where=counts > 0)


class TabularClass(FunctionClass):
    """A free value for each pair: f is the mean target, and the width is exactly ``2 * sqrt(radius / n)``.

    :param observation_space: A finite space, with at most 10 million pairs.
    :param action_space: A ``Discrete`` space.
    :param ridge: Added to each count n, which makes this the linear class on one-hot features.
    """

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, ridge: float = 0.0) -> None:
        super().__init__(observation_space, action_space)
        self.ridge = _checks.number("ridge", ridge, at_least=0)
        if not is_finite(observation_space):
            raise ValueError(f"A table needs a finite space, not {observation_space}. Use the 'fourier' class.")
        self._index = StateIndex(observation_space)
        self.dimension = self._index.n_states * self.n_actions
        if self.dimension > _MAX_PAIRS:
            raise ValueError(f"A table holds at most {_MAX_PAIRS:,} pairs. Pass a `feature_map` for this space.")
        self._values = self._counts = np.zeros((self._index.n_states, self.n_actions))

    def _fit(
        self, observations: np.ndarray, actions: np.ndarray, targets: np.ndarray | None, weights: np.ndarray
    ) -> None:
        pairs = self._index.batch(observations)[0] * self.n_actions + actions
        self._counts = np.bincount(pairs, weights, self.dimension).reshape(-1, self.n_actions)
        if targets is not None:
            sums = np.bincount(pairs, weights * targets, self.dimension).reshape(-1, self.n_actions)
            self._values = sums * inverse_counts(self._counts + self.ridge, unseen=0.0)

    def _predict(self, observations: np.ndarray) -> np.ndarray:
        return self._values[self._index.batch(observations)[0]]

    def _width(self, observations: np.ndarray, radius: float) -> np.ndarray:
        counts = self._counts[self._index.batch(observations)[0]]
        return 2 * np.sqrt(radius * inverse_counts(counts + self.ridge, unseen=np.inf))
