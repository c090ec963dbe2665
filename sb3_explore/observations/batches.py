"""Batches of raw observations: an array of shape (batch, *space.shape), or a dict or tuple of such."""

import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from gymnasium import spaces

Observations = Any
_Method = TypeVar("_Method", bound=Callable[..., Any])
_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
# Looked up first: asking whether something is a Dict or Tuple space is slow, and it would be asked at every step.
_LEAVES = frozenset({np.ndarray, *_ARRAY_SPACES})


def leaves(tree: Any) -> list[Any]:
    """The arrays of a batch, or the array spaces of a space, in one fixed order."""
    if type(tree) in _LEAVES:
        return [tree]
    if isinstance(tree, dict | spaces.Dict):
        return [leaf for key in sorted(tree.keys()) for leaf in leaves(tree[key])]
    if isinstance(tree, tuple | spaces.Tuple):
        return [leaf for part in tree for leaf in leaves(part)]
    return [tree]


def map_leaves(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply ``function`` to the matching leaves of batches or spaces, keeping the structure of the first."""
    if type(first) in _LEAVES:
        return function(first, *others)
    if isinstance(first, dict | spaces.Dict):
        return {key: map_leaves(function, part, *(other[key] for other in others)) for key, part in first.items()}
    if isinstance(first, tuple | spaces.Tuple):
        return tuple(map_leaves(function, *parts) for parts in zip(first, *others, strict=True))
    return function(first, *others)


def take(batch: Observations, rows: Any) -> Observations:
    """Some rows of a batch."""
    return map_leaves(lambda array: array[rows], batch)


def concatenate(batches: Sequence[Observations]) -> Observations:
    """Several batches as one."""
    return map_leaves(lambda *arrays: np.concatenate(arrays), *batches)


def batch_size(batch: Observations) -> int:
    """The number of rows in a batch."""
    return len(leaves(batch)[0])


def once_per_state(method: _Method) -> _Method:
    """Decorates a method with a row of output per observation, so that it skips the copies in a Discrete batch."""

    @wraps(method)
    def decorated(self: Any, observations: Observations, *args: Any) -> Any:
        if isinstance(self.observation_space, spaces.Discrete) and len(observations) > 32:
            states, rows = np.unique(observations, return_inverse=True)
            return method(self, states, *args)[rows]
        return method(self, observations, *args)

    return cast(_Method, decorated)


def as_batch(space: spaces.Space, values: Any) -> Observations:
    """A copy of one value or of many, with the space's dtype and shape (batch, *space.shape)."""
    return map_leaves(_as_array, space, values)


def _as_array(space: Any, values: Any) -> np.ndarray:
    array = np.array(values, dtype=space.dtype, order="C")
    if getattr(values, "dtype", array.dtype) != array.dtype:
        warn_if_changed(values, array, f"An observation or action does not fit the dtype of {space}")
    shape = space.shape
    if array.shape[1:] != shape or array.ndim == 0:
        # SB3's buffers give a scalar a column of its own.
        if array.shape != shape and not (shape == () and array.shape[1:] == (1,)):
            raise ValueError(f"Got an array of shape {array.shape} for {space}; expected (batch size, *{shape}).")
        array = array.reshape(-1, *shape)
    # This runs at every step, and on a small array counting is much quicker than all().
    if array.dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) < array.size:
        raise ValueError(
            "An observation or action holds NaN or infinity, which is not finite and would corrupt the bonus. "
            "Fix the env; SB3's VecCheckNan finds the step."
        )
    return array


def warn_if_changed(values: np.ndarray, cast: np.ndarray, cause: str) -> None:
    """Rounding to single precision is harmless, unless the values are so large that their differences are lost."""
    if np.abs(cast.astype(np.float64) - values).max(initial=0) > 0.01:
        warnings.warn(
            f"{cause}, so the bonus sees other values than the env gave. Correct the space's dtype, and subtract any "
            "large offset in the env or in `feature_fn`.",
            stacklevel=2,
        )


def holds_arrays(space: spaces.Space) -> bool:
    """Whether a bonus can read the space: not text, graphs or sequences."""
    return all(isinstance(leaf, _ARRAY_SPACES) for leaf in leaves(space))


def describe(space: Any) -> str:
    """What stored state depends on: kinds, shapes and sizes, in words that no Gymnasium release changes."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {describe(space[key])}" for key in sorted(space.keys())) + "}"
    if isinstance(space, spaces.Tuple):
        return "(" + ", ".join(map(describe, space)) + ")"
    if isinstance(space, spaces.Discrete):
        return f"Discrete({space.n})"
    if isinstance(space, spaces.MultiDiscrete):
        return f"MultiDiscrete({space.nvec.tolist()})"
    return f"{'Box' if isinstance(space, spaces.Box) else 'MultiBinary'}({list(space.shape)}, {space.dtype})"
