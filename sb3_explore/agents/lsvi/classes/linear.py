"""Classes that are linear in fixed features: a user's, or random Fourier features."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from sb3_explore import _checks
from sb3_explore.agents.lsvi.classes._gram import Gram, evaluate, select
from sb3_explore.agents.lsvi.classes.base import Flattener, FunctionClass, checked_dimension
from sb3_explore.mdp._states import StateIndex, is_finite

FeatureMap = Callable[[Any, int], ArrayLike] | ArrayLike | str

RIDGE = 0.01
MAX_ENTRIES = 2**26


def check_entries(what: str, count: int, mend: str = "Use fewer features") -> None:
    """Refuse an array of more than 512 MiB before it is made."""
    if count > MAX_ENTRIES:
        raise ValueError(f"{what} would take {count:,} numbers, past the limit of {MAX_ENTRIES:,}. {mend}.")


class FeatureClass(FunctionClass):
    """``theta . phi(s, a)``, fitted by ridge regression. The width is ``2 * sqrt(radius * phi' G^-1 phi)``.

    The ridge counts as data: the confidence set's norm is ``||g||_Z^2 + ridge * ||theta||^2``.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, size: int, per_action: bool, ridge: float
    ) -> None:
        super().__init__(observation_space, action_space)
        self.ridge = _checks.number("ridge", ridge, at_least=1e-10)
        n_blocks = self.n_actions if per_action else 1
        check_entries("The Gram matrices", n_blocks * size**2)
        #: d, the number of parameters.
        self.dimension = n_blocks * size
        self._parameters = np.zeros((n_blocks, size))
        self._gram = self._empty_gram()

    @abstractmethod
    def _features(self, observations: np.ndarray) -> np.ndarray:
        """(n, A, D), or (n, 1, D) if each action has its own parameters."""

    def _empty_gram(self) -> Gram:
        n_blocks, size = self._parameters.shape
        return Gram(n_blocks, size, self.ridge)

    def _fit(
        self, observations: np.ndarray, actions: np.ndarray, targets: np.ndarray | None, weights: np.ndarray
    ) -> None:
        vectors, blocks = select(self._features(observations), np.arange(len(actions)), actions)
        self._gram = self._empty_gram()
        self._gram.add(vectors, blocks, weights)
        if targets is not None:
            membership = blocks == np.arange(len(self._parameters))[:, None]
            self._parameters = self._gram.solve((membership * weights * targets) @ vectors)

    def _predict(self, observations: np.ndarray) -> np.ndarray:
        return evaluate(self._features(observations), self._parameters)

    def _width(self, observations: np.ndarray, radius: float) -> np.ndarray:
        return 2 * np.sqrt(radius * self._gram.leverage(self._features(observations)))


class Features:
    """A user's feature map, checked at every call. It turns n observations into (n, A, d)."""

    def __init__(self, feature_map: FeatureMap, observation_space: spaces.Space, action_space: Any) -> None:
        self._actions = range(action_space.start, action_space.start + action_space.n)
        self._map = _checks.imported("feature_map", feature_map)
        self.size = 0
        if callable(self._map):
            self.size = self._vector(_some_observation(observation_space), self._actions[0]).size
        else:
            self._map = np.asarray(self._map, dtype=np.float64)
            self._index = StateIndex(observation_space) if is_finite(observation_space) else None
            if not self._index or self._map.ndim != 3 or self._map.shape[:2] != (self._index.n_states, action_space.n):
                raise ValueError(
                    "`feature_map` must be a function of (observation, action), or on a finite space an array of "
                    f"shape (states, actions, dimension); got shape {self._map.shape} for {observation_space}."
                )
            if not np.isfinite(self._map).all():
                raise ValueError("`feature_map` holds NaN or infinity. Features must be finite.")
            self.size = self._map.shape[2]
        checked_dimension("The dimension of `feature_map`", self.size)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if not callable(self._map):
            assert self._index is not None
            return self._map[self._index.batch(observations)[0]]
        features = np.empty((len(observations), len(self._actions), self.size))
        for row, observation in zip(features, observations, strict=True):
            for index, action in enumerate(self._actions):
                row[index] = self._vector(observation, action)
        return features

    def __deepcopy__(self, memo: dict[int, Any]) -> "Features":
        return self  # it never changes, and the map may be a method of a large env

    def _vector(self, observation: np.ndarray, action: int) -> np.ndarray:
        vector = np.asarray(self._map(observation.copy() if observation.ndim else observation.item(), action), float)
        if vector.ndim != 1 or self.size not in (0, vector.size):
            problem = f"has shape {vector.shape}, not ({self.size or 'd'},). It must always be a vector of one length"
        elif not np.isfinite(vector).all():
            problem = "holds NaN or infinity. Features must be finite"
        else:
            return vector
        raise ValueError(f"`feature_map({observation}, {action})` {problem}.")


def _some_observation(space: Any) -> np.ndarray:
    """A member of ``space``, found without drawing from its generator."""
    if isinstance(space, spaces.Box):
        low, high = np.clip(-1.0, space.low, space.high), np.clip(1.0, space.low, space.high)
        return np.asarray(low + 0.6 * (high - low), dtype=space.dtype)
    return np.full(space.shape, getattr(space, "start", 0), dtype=space.dtype)


class LinearClass(FeatureClass):
    """``theta . feature_map(s, a)``. The width is exactly ``2 * sqrt(radius * phi' G^-1 phi)``.

    :param observation_space: Any space of arrays.
    :param action_space: A ``Discrete`` space.
    :param feature_map: A function from one observation and one action to a vector of d numbers, at most 4,096; its
        dotted path; or on a finite space an array of shape (S, A, d). The defaults suit vectors of norm about 1.
    :param ridge: lambda, in ``G = lambda * I + sum of phi phi'``.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, feature_map: FeatureMap, ridge: float = RIDGE
    ) -> None:
        FunctionClass.__init__(self, observation_space, action_space)  # checks the spaces before the map is tried
        self._feature_map = Features(feature_map, observation_space, action_space)
        super().__init__(observation_space, action_space, self._feature_map.size, False, ridge)

    def _features(self, observations: np.ndarray) -> np.ndarray:
        return self._feature_map(observations)


class FourierClass(FeatureClass):
    """Linear in ``sqrt(2 / D) * cos(W x + b)``, with parameters per action (Rahimi and Recht 2007).

    The width is exact for these features, which approximate a Gaussian kernel. x is the flattened observation, with
    bounded coordinates put in [-1, 1] and unbounded ones left as they are.

    :param observation_space: Any space of arrays, of at most 4,096 numbers.
    :param action_space: A ``Discrete`` space.
    :param n_features: D, at most 4,096.
    :param bandwidth: The kernel's deviation in x; by default ``sqrt(k) * min(k / 8, 1 / 2)`` for k numbers.
    :param ridge: lambda, in ``G = lambda * I + sum of phi phi'``.
    :param seed: Draws W and b.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        n_features: int = 128,
        bandwidth: float | None = None,
        ridge: float = RIDGE,
        seed: int = 0,
    ) -> None:
        n_features = checked_dimension("n_features", n_features)
        super().__init__(observation_space, action_space, n_features, True, ridge)
        self._flatten = Flattener(observation_space)
        size = self._flatten.size
        # In more dimensions the same features can only cover the space with a wider kernel.
        default = math.sqrt(size) * min(size / 8, 0.5)
        self.bandwidth = _checks.number("bandwidth", default if bandwidth is None else bandwidth, above=0)
        rng = np.random.default_rng(_checks.integer("seed", seed, at_least=0))
        self._frequencies = rng.standard_normal((size, n_features)) / self.bandwidth
        self._phases = rng.uniform(0, 2 * np.pi, n_features)

    def _features(self, observations: np.ndarray) -> np.ndarray:
        angles = self._flatten(observations) @ self._frequencies + self._phases
        return math.sqrt(2 / len(self._phases)) * np.cos(angles)[:, None]
