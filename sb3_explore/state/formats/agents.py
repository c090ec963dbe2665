"""An agent's stored state: its form in SB3's zip, and the migration from earlier formats."""

from typing import Any

import numpy as np
import torch as th

from sb3_explore.state.snapshots import snapshot

FORMAT_VERSION = 3
_ARRAY, _GENERATOR = ":array:", ":generator:"
_RENAMED = {
    "rewards_seen": "_rewards.ends",
    "geometry": "_geometry",
    "model": "_model",
    "plan": "_played",
    "trials": "_trials",
    "histories": "_histories",
    "pending": "_pending_steps",
    "key": "_key",
    "scale": "_scale",
    "sample": "_sample",
}
_PRIVATE_PARTS = ("bytes", "tables", "totals", "gaps", "contenders", "round_at", "steps")


def with_tensors(value: Any) -> Any:
    """A snapshot as tensors and builtins, since SB3 reads a policy's state with torch's ``weights_only``."""
    if isinstance(value, np.ndarray):
        return {_ARRAY: th.from_numpy(value.copy())}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict):
        return {with_tensors(key): with_tensors(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(with_tensors, value))
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(f"Cannot save a {type(value).__name__} as learned state: name its arrays in `saved` instead.")


def with_arrays(value: Any) -> Any:
    """The inverse of :func:`with_tensors`. Formats 1 and 2 also hold generators."""
    if isinstance(value, list | tuple):
        return type(value)(map(with_arrays, value))
    if not isinstance(value, dict):
        return value
    if _ARRAY in value:
        return value[_ARRAY].cpu().numpy().copy()
    if _GENERATOR in value:
        generator = np.random.default_rng()
        generator.bit_generator.state = value[_GENERATOR]
        return generator
    return {key: with_arrays(item) for key, item in value.items()}


def upgraded(state: dict[str, Any], fresh: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A state of format 1 or 2, whose names were dotted, in today's format.

    :param fresh: The state of a newly built agent, which supplies what the file lacks.
    :return: That state; and by their dotted names, the attributes that a user's class listed and does not declare now.
    """
    state, undeclared = {_RENAMED.get(name, name): value for name, value in state.items()}, {}
    if "_geometry" in state:
        state["_geometry"] = dict(zip(fresh["_geometry"], state["_geometry"], strict=True))
    for name in {"_model", "_played", "_trials"} & state.keys():
        state[name] = {"_" * (key in _PRIVATE_PARTS) + key: value for key, value in state[name].items()}
    if "_sample" in state:
        state["_sample"] = tuple(state["_sample"].values())
    if "_links" in state and state["_values"].ndim == 2:  # AdaptiveQL's stages were always apart in format 1
        state["_values"] = state["_values"][..., None].copy()
    for name, value in state.items():
        owner, _, part = name.rpartition(".")
        if isinstance(place := fresh.get(owner) if owner else fresh, dict) and part in place:
            place[part] = snapshot(value)
        else:
            undeclared[name] = value
    return fresh, undeclared
