"""Reads formats 2 and 3, which stored a classifier of rewards, and knew some bonuses and settings by other names."""

from typing import Any

import numpy as np

from sb3_explore.state.formats.format_5 import UNKNOWN_RARITY
from sb3_explore.state.formats.names import RENAMED

_ADJACENCY = ("centring", "shrinkage", "repulsion", "huber_delta", "huber_power")
_GONE_OPTIONS = ("gamma",)


def attachment(state: dict[str, Any]) -> dict[str, Any]:
    """An attachment's state in today's format."""
    state, options = dict(state), {key: value for key, value in state["options"].items() if key not in _GONE_OPTIONS}
    # They were possible without the archive, and are the default with it.
    options["lasting_actions"] = False if options.get("lasting_actions") is False else None
    if (task := state.pop("task")) is not None and state["search"] is None:
        state["search"] = {"form": _standard_form(task["reward"])}
    if "_archive" in (state["search"] or {}):
        archive = state["search"]["_archive"]
        state["search"] = state["search"] | {"_archive": archive | {"_grid": archive["_grid"] | {"delays": None}}}
    name = RENAMED.get(state["name"], state["name"])
    return state | {"options": options, "name": name, "kwargs": _without_features(state["kwargs"])}


def arguments(stored: dict[str, Any], name: str) -> dict[str, Any]:
    """The arguments of a wrapper whose bonus has that name today."""
    stored = _without_features({key: value for key, value in stored.items() if key not in _GONE_OPTIONS})
    if name == "StateCount" and stored["bonus"] in (None, "recipe"):
        stored["bonus"] = "state_count"
    return stored


def bonus(state: dict[str, Any], settings: dict[str, Any], saved: list[str]) -> dict[str, Any]:
    """A bonus's own state, for a class that has these settings and saves these attributes."""
    # A user's class on AKBX's representation had that one's constants as settings too.
    stored = {key: value for key, value in state["settings"].items() if key in settings or key not in _ADJACENCY}
    learnt = dict(state["learnt"])
    if "merge_repeats" not in stored:
        learnt |= {name: None for name in ("_batch_shares", "_shares") if name in saved}
    if "_delays" in saved and "small_objects" not in stored:
        learnt |= {"_delays": None, "_cells": {"_part_weight": 1.0} | learnt["_cells"]}
    return {"settings": _renamed_settings(stored), "learnt": learnt}


def _renamed_settings(value: Any) -> Any:
    if type(value) is not dict:
        return value
    is_kernel_count = {"features", "kernel", "use_actions"} <= value.keys()
    kept = {key: item for key, item in value.items() if not (is_kernel_count and key == "features")}
    return {RENAMED.get(key, key): _renamed_settings(item) for key, item in kept.items()}


def _without_features(value: Any) -> Any:
    """Arguments in which the kernel counts' ``features`` has become ``representation``."""
    if type(value) is not dict:
        return value
    value = {"state_count" if key == "recipe" and item else key: _without_features(item) for key, item in value.items()}
    if isinstance(features := value.get("features"), str) and features in ("learned", "random", "raw", "scaled"):
        value["representation"] = value.pop("features")
    if value.get("representation") == "learned":
        value["representation"] = "akbx"
    return value


def _standard_form(stored: dict[str, Any]) -> dict[str, Any]:
    """The units in which an on-policy learner's critic has learnt. They hold until new rewards call for others."""
    first = np.full(min(len(stored["_first_rewards"]), 2048), stored["usual"])
    extremes = [[np.repeat(ends[np.isfinite(ends)], 4) for ends in stored["_ranges"]]]
    return {"usual": stored["usual"], "_first": first, "_extremes": extremes} | UNKNOWN_RARITY
