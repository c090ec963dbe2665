"""The versions of an attachment's stored state."""

import zlib
from typing import Any

import numpy as np

from sb3_explore.state.formats import format_1, format_2, format_4, format_5
from sb3_explore.state.snapshots import check_keys

FORMAT_VERSION = 6
_KEYS_1 = ("format_version", "name", "spaces", "steps", "kwargs", "bonus", "scaling", "bandit", "queue")
_ADDED_IN_2: dict[str, Any] = {
    "options": {},
    "default_weights": None,
    "probe": None,
    "automatic": False,
    "task": None,
    "critic": None,
}
# Arrays from this size on are compressed in a model's zip, where SB3 would store them as they are.
_PACKED_BYTES, _PACKED = 1024, "packed_array"


def checked(state: Any, make_bonus: Any) -> dict[str, Any]:
    """A stored state in today's format. What is none, is incomplete or comes from a later release is refused.

    :param make_bonus: Builds the built-in bonuses that a user's own has pickled.
    """
    if not isinstance(state, dict) or not isinstance(state.get("format_version"), int):
        raise ValueError("This is not the saved state of a bonus. Give the file that a wrapper's save() wrote.")
    if state["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"The bonus was saved in format version {state['format_version']}, newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade sb3_explore."
        )
    state = {key: _unpacked(value) for key, value in state.items() if key != "arguments"}
    if state["format_version"] == 1:
        check_keys("format 1", state, _KEYS_1)
        state = _ADDED_IN_2 | state | {"bonus": format_1.with_todays_pickles(state["bonus"], make_bonus)}
    if state["format_version"] <= 3:
        check_keys("format 2", state := {"search": None} | state, [*_KEYS_1, *_ADDED_IN_2, "search"])
        state = format_2.attachment(state)
    check_keys(f"format {FORMAT_VERSION}", state, {*_KEYS_1, *_ADDED_IN_2, "search"} - {"task"})
    if state["format_version"] <= 4:
        state = format_4.attachment(state)
    if state["format_version"] <= 5:
        state = format_5.attachment(state)
    return state | {"format_version": FORMAT_VERSION}


def packed(value: Any) -> Any:
    """A state with its large arrays compressed. Tables of counts are mostly empty, and observations much alike."""
    if type(value) is np.ndarray and value.nbytes >= _PACKED_BYTES and value.dtype.kind in "biuf":
        return {_PACKED: (zlib.compress(value.tobytes(), 1), value.dtype.str, value.shape)}
    return _mapped(packed, value)


def _unpacked(value: Any) -> Any:
    if type(value) is dict and _PACKED in value:
        data, dtype, shape = value[_PACKED]
        return np.frombuffer(zlib.decompress(data), dtype).reshape(shape).copy()
    return _mapped(_unpacked, value)


def _mapped(function: Any, value: Any) -> Any:
    if type(value) is dict:
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value
