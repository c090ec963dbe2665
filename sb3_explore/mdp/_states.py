"""Numbering the observations of a finite space."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

_ARRAYS = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)


def is_finite(space: spaces.Space) -> bool:
    """Whether ``space`` is made of bounded whole numbers."""
    if isinstance(space, spaces.Box):
        return np.issubdtype(space.dtype, np.integer) and space.is_bounded()
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return all(isinstance(part, _ARRAYS) and is_finite(part) for part in _parts(space))
    return isinstance(space, _ARRAYS)


def _parts(space: spaces.Space) -> list[spaces.Space]:
    if isinstance(space, spaces.Dict):
        return list(space.values())
    return list(space) if isinstance(space, spaces.Tuple) else [space]


def _digits(space: Any) -> Iterator[tuple[int, int]]:
    """The lowest value and the number of values of each coordinate."""
    if isinstance(space, spaces.Discrete):
        low, high = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
    else:
        low, high = space.low, space.high
    return ((int(a), int(b) - int(a) + 1) for a, b in zip(np.ravel(low), np.ravel(high), strict=True))


class StateIndex:
    """Numbers a finite space's observations from 0 to ``n_states - 1``; the last coordinate varies fastest."""

    def __init__(self, space: spaces.Space) -> None:
        if not is_finite(space):
            raise ValueError(f"{space} is not a finite space: pass the observations that stand for its states.")
        self.space = space
        self._shapes: list[Any] = [part.shape for part in _parts(space)]
        self._digits = [digit for part in _parts(space) for digit in _digits(part)]
        self._lows, self._sizes = zip(*self._digits, strict=True)
        self.n_states = math.prod(self._sizes)
        self._is_plain = isinstance(space, spaces.Discrete) and space.start == 0

    def one(self, observation: Any) -> int:
        if self._is_plain and type(observation) is int and 0 <= observation < self.n_states:
            return observation
        values = [value for part in self._split(observation) for value in np.asarray(part).ravel().tolist()]
        if len(values) != len(self._digits):
            raise self._outside(observation)
        state = 0
        for value, (low, size) in zip(values, self._digits, strict=True):
            if not 0 <= value - low < size or value % 1:
                raise self._outside(observation)
            state = state * size + int(value) - low
        return state

    def batch(self, observations: Any) -> tuple[np.ndarray, bool]:
        """The states of one observation or of a batch, and whether it was a batch."""
        parts = list(zip(map(np.asarray, self._split(observations)), self._shapes, strict=True))
        if any(shape not in (part.shape, part.shape[1:]) for part, shape in parts):
            raise self._outside(observations)
        digits = np.hstack([part.reshape(-1, math.prod(shape)) for part, shape in parts]) - self._lows
        if not np.all((digits >= 0) & (digits < self._sizes) & (digits % 1 == 0)):
            raise self._outside(observations)
        return np.ravel_multi_index(tuple(digits.astype(np.int64).T), self._sizes), parts[0][0].shape != parts[0][1]

    def observations(self) -> Any:
        """Every observation, in order, as one batch."""
        digits = np.stack(np.unravel_index(np.arange(self.n_states), self._sizes), axis=1) + self._lows
        columns = np.split(digits, np.cumsum([math.prod(shape) for shape in self._shapes])[:-1], axis=1)
        parts = [part.reshape(-1, *shape) for part, shape in zip(columns, self._shapes, strict=True)]
        if isinstance(self.space, spaces.Dict):
            return dict(zip(self.space, parts, strict=True))
        return tuple(parts) if isinstance(self.space, spaces.Tuple) else parts[0]

    def _split(self, observation: Any) -> Any:
        if isinstance(self.space, spaces.Dict):
            return [observation[key] for key in self.space]
        return observation if isinstance(self.space, spaces.Tuple) else [observation]

    def _outside(self, observation: Any) -> ValueError:
        return ValueError(f"The observation {observation!r} is not in the env's observation space, {self.space}.")
