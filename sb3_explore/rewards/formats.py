"""The versions of an attachment's stored state."""

from typing import Any

from sb3_explore.bonuses import format_1, make_bonus
from sb3_explore.state.snapshots import check_keys

FORMAT_VERSION = 2
_KEYS_1 = ("format_version", "name", "spaces", "steps", "kwargs", "bonus", "scaling", "bandit", "queue")
_ADDED_IN_2: dict[str, Any] = {
    "options": {},
    "default_weights": None,
    "probe": None,
    "automatic": False,
    "task": None,
    "critic": None,
}


def checked(state: Any) -> dict[str, Any]:
    """A stored state in today's format. What is none, is incomplete or comes from a later release is refused."""
    if not isinstance(state, dict) or not isinstance(state.get("format_version"), int):
        raise ValueError("This is not the saved state of a bonus. Give the file that a wrapper's save() wrote.")
    if state["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"The bonus was saved in format version {state['format_version']}, newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade sb3_explore."
        )
    state = {key: value for key, value in state.items() if key != "arguments"}
    if state["format_version"] == 1:
        check_keys("format 1", state, _KEYS_1)
        state = _ADDED_IN_2 | state | {"bonus": format_1.with_todays_pickles(state["bonus"], make_bonus)}
    check_keys(f"format {FORMAT_VERSION}", state, [*_KEYS_1, *_ADDED_IN_2])
    return state
