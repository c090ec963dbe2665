"""Whether observations fit the space that their env declares."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.diagnosis.report import Finding, listed
from sb3_explore.observations.batches import Observations, holds_arrays

_ADVICE = {
    "structure": "Make `observation_space` describe what `reset` and `step` return. SB3 may not be able to store them.",
    "finite": "Find where the env divides by zero or overflows. One such value ruins a policy's weights.",
    "bounds": "Widen `observation_space`, or clip the values in the env. Whatever scales by the bounds is misled.",
    "dtype": "Return the space's dtype, or declare the one that you return. SB3 casts to the space's without a word.",
}


class SpaceCheck:
    """Reads observations one at a time, and remembers each way in which they did not fit.

    :param space: The env's observation space.
    """

    def __init__(self, space: spaces.Space) -> None:
        self._space = space
        self._seen = 0
        self._problems: dict[tuple[str, str], tuple[str, int]] = {}
        self._coordinates: dict[tuple[str, str], np.ndarray] = {}
        self._limits: dict[str, tuple[Any, Any]] = {}

    def read(self, observation: Any) -> Observations | None:
        """A copy of its numbers as a learner would store them, or None if they have no such form."""
        self._seen += 1
        return self._read(self._space, observation, "obs")

    def findings(self) -> list[Finding]:
        """One for each part of the observation and each way in which it did not fit."""
        findings = []
        for (name, problem), (text, count) in self._problems.items():
            names = [name]
            if (name, problem) in self._coordinates:
                indices = np.argwhere(self._coordinates[name, problem])
                names = [f"{name}[{', '.join(map(str, index))}]" if len(index) else name for index in indices]
            message = f"In {count:,} of {self._seen:,} observations, {listed(names)} {text}."
            findings.append(Finding("space_mismatch", message, _ADVICE[problem], tuple(names)))
        return findings

    def _read(self, space: spaces.Space, value: Any, name: str) -> Observations | None:
        if isinstance(space, spaces.Dict):
            if not isinstance(value, Mapping) or set(value) != set(space.spaces):
                got = f"had the keys {list(value)}" if isinstance(value, Mapping) else f"was a {type(value).__name__}"
                self._note(name, "structure", f"{got}, where the space has the keys {list(space.spaces)}")
                if not (isinstance(value, Mapping) and set(value) > set(space.spaces)):
                    return None
            readable = {key: part for key, part in space.spaces.items() if holds_arrays(part)}
            parts = {key: self._read(part, value[key], f"{name}[{key!r}]") for key, part in readable.items()}
            return None if any(part is None for part in parts.values()) else parts
        if isinstance(space, spaces.Tuple):
            if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(space):
                self._note(name, "structure", f"was not a tuple of {len(space)} parts, as the space says")
                return None
            items = tuple(self._read(part, value[index], f"{name}[{index}]") for index, part in enumerate(space))
            return None if any(item is None for item in items) else items
        return self._read_array(space, value, name)

    def _read_array(self, space: Any, value: Any, name: str) -> np.ndarray | None:
        try:
            array = np.asarray(value)
        except ValueError:  # rows of different lengths
            array = np.array(None)
        if array.dtype.kind not in "biuf":
            self._note(name, "structure", f"was a {type(value).__name__} that is not an array of numbers")
            return None
        if array.shape != space.shape:
            self._note(name, "structure", f"had the shape {array.shape}, where the space has {space.shape}")
            if array.size != np.prod(space.shape):
                return None
            array = array.reshape(space.shape)
        if name not in self._limits:
            self._limits[name] = _limits(space)
        low, high = self._limits[name]
        if array.dtype != space.dtype:
            self._check_dtype(space, array, isinstance(value, np.ndarray), name)
        if np.count_nonzero((array >= low) & (array <= high)) < array.size:
            if not (finite := np.isfinite(array)).all():
                self._note(name, "finite", "held NaN or infinity", ~finite)
            # Rounding to the space's dtype may bring a value at a bound back inside.
            with np.errstate(over="ignore"):
                stored = array.astype(space.dtype) if space.dtype.kind == "f" else array
            if (outside := finite & ((stored < low) | (stored > high))).any():
                first = tuple(np.argwhere(outside)[0])
                example = f"{array[first]:.6g} is not between {low[first]:.6g} and {high[first]:.6g}"
                self._note(name, "bounds", f"lay outside the space: {example}", outside)
            if not np.isfinite(stored).all():
                return None
            if not isinstance(space, spaces.Box):
                array = np.clip(array, low, high)
        return np.array(array).astype(space.dtype, copy=False)

    def _check_dtype(self, space: Any, array: np.ndarray, is_array: bool, name: str) -> None:
        if isinstance(space, spaces.Box):
            fits = np.can_cast(array.dtype, space.dtype, "safe" if is_array else "same_kind")
            fits |= not is_array and array.dtype.kind == "i"
        else:
            fits = array.dtype.kind != "f" or (isinstance(space, spaces.MultiBinary) and not (array % 1).any())
        if not fits:
            self._note(name, "dtype", f"had the dtype {array.dtype}, where the space has {space.dtype}")

    def _note(self, name: str, problem: str, text: str, where: np.ndarray | None = None) -> None:
        first_text, count = self._problems.get((name, problem), (text, 0))
        self._problems[name, problem] = first_text, count + 1
        if where is not None:
            self._coordinates[name, problem] = where | self._coordinates.get((name, problem), False)


def _limits(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest values allowed, which are finite even where the space is unbounded."""
    if isinstance(space, spaces.Box):
        return np.nan_to_num(space.low), np.nan_to_num(space.high)
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.asarray(space.start), np.asarray(space.start + sizes - 1)
