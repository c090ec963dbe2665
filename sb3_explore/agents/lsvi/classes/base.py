"""The interface of a function class, and what its implementations share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from sb3_explore import _checks
from sb3_explore.agents._reading import ArrayReader

MAX_DIMENSION = 4096
# Some envs write "unbounded" as the largest float32.
_LARGEST_BOUND = 1e6


class FunctionClass(ABC):
    """A set F of functions of (observation, action), one member f fitted to data Z, and the confidence set around f.

    Observations come as a batch of n in the env's own format, and actions count from 0. Queries answer for every action
    at once, with shape (n, A). Before any ``fit``, f is zero and Z is empty.

    A subclass implements ``_fit``, ``_predict`` and ``_width``, which get checked arrays, and can be deep-copied.

    :param observation_space: Any space of arrays.
    :param action_space: A ``Discrete`` space.
    """

    #: Whether widths depend on f, and so differ from stage to stage, or on Z alone.
    width_depends_on_fit: ClassVar[bool] = False

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        if not isinstance(action_space, spaces.Discrete):
            raise ValueError(f"A function class needs Discrete actions, not {action_space}.")
        self.observation_space, self.action_space = observation_space, action_space
        self.n_actions = int(action_space.n)
        self._reader = ArrayReader(observation_space)

    def fit(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        targets: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Self:
        """Make these pairs Z, and f their weighted least-squares fit (Nguyen and Hu, section 2.1).

        :param targets: None keeps f, and only changes the Z on which widths are measured.
        :param weights: How many times each pair counts; once by default.
        """
        batch, actions, weights = self._weighted_pairs(observations, actions, weights)
        targets = None if targets is None else _column("targets", targets, len(batch))[weights > 0]
        self._fit(batch[weights > 0], actions[weights > 0], targets, weights[weights > 0])
        return self

    def predict(self, observations: ArrayLike) -> np.ndarray:
        """f(s, a)."""
        return self._predict(self._batch(observations))

    def width(self, observations: ArrayLike, radius: float = 1.0) -> np.ndarray:
        """The largest g(s, a) - g'(s, a) in the confidence set ``{g in F: ||g - f||_Z^2 <= radius}``; may be infinite.

        :param radius: beta, which bounds a squared norm.
        """
        return self._width(self._batch(observations), _checks.number("radius", radius, above=0))

    def sensitivity(self, observations: ArrayLike) -> np.ndarray:
        """The largest ``(g - g')(s, a)^2 / ||g - g'||_Z^2`` over pairs of functions, up to 1 (Wang et al. 2020)."""
        return np.minimum((self.width(observations) / 2) ** 2, 1.0)

    @abstractmethod
    def _fit(
        self, observations: np.ndarray, actions: np.ndarray, targets: np.ndarray | None, weights: np.ndarray
    ) -> None:
        """As ``fit``. There may be no pairs, and weights are positive."""

    @abstractmethod
    def _predict(self, observations: np.ndarray) -> np.ndarray:
        """As ``predict``."""

    @abstractmethod
    def _width(self, observations: np.ndarray, radius: float) -> np.ndarray:
        """As ``width``."""

    def _batch(self, observations: ArrayLike) -> np.ndarray:
        return self._reader.batch(observations)[0].astype(self.observation_space.dtype)

    def _weighted_pairs(
        self, observations: ArrayLike, actions: ArrayLike, weights: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        batch = self._batch(observations)
        actions = _column("actions", actions, len(batch))
        if np.any((actions < 0) | (actions >= self.n_actions) | (actions % 1 != 0)):
            raise ValueError(f"`actions` must be whole numbers from 0 to {self.n_actions - 1}.")
        weights = np.ones(len(batch)) if weights is None else _column("weights", weights, len(batch))
        if np.any(weights < 0):
            raise ValueError("`weights` must not be negative.")
        return batch, actions.astype(np.int64), weights


def _column(name: str, values: ArrayLike, length: int) -> np.ndarray:
    column = np.asarray(values, dtype=np.float64)
    if column.shape != (length,) or not np.isfinite(column).all():
        raise ValueError(f"`{name}` must hold one finite number for each of the {length} observations.")
    return column


def checked_dimension(name: str, value: Any) -> int:
    """A number of features, whose square must fit in memory."""
    dimension = _checks.integer(name, value, at_least=1)
    if dimension > MAX_DIMENSION:
        raise ValueError(
            f"{name} is {dimension:,}, past the limit of {MAX_DIMENSION:,}: memory and time grow with its square. "
            "Use fewer features, such as a `feature_map` that summarises the observation."
        )
    return dimension


class Flattener:
    """Observations as vectors: one-hot if discrete, and with the bounded coordinates of a ``Box`` put in [-1, 1]."""

    def __init__(self, space: spaces.Space) -> None:
        self.size = checked_dimension("The flattened observation's size", spaces.flatdim(space))
        self._space = space
        if isinstance(space, spaces.Box):
            low, high = space.low.ravel().astype(np.float64), space.high.ravel().astype(np.float64)
            bounded = (low > -_LARGEST_BOUND) & (high < _LARGEST_BOUND) & (low < high)
            low, high = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
            self._centre, self._scale = (low + high) / 2, (high - low) / 2

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if isinstance(self._space, spaces.Box):
            return (observations.reshape(-1, self.size) - self._centre) / self._scale
        rows = [spaces.flatten(self._space, observation) for observation in observations]
        return np.array(rows, dtype=np.float64).reshape(-1, self.size)
