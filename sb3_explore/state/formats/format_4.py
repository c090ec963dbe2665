"""Reads formats 3 and 4, whose search had no pilot."""

from typing import Any

import numpy as np

_NO_TURNS = {"steps": 0, "_credits": 0.0, "_barren_turns": 0, "_set_record": False}


def attachment(state: dict[str, Any]) -> dict[str, Any]:
    """An attachment's state in today's format."""
    search = dict(state["search"] or {})
    if shares := search.get("_shares"):
        search["_shares"] = shares | {name: shares[name] | {"pilot": start} for name, start in _NO_TURNS.items()}
    if standings := search.get("_standings"):
        search["_standings"] = standings | {"pilot": {"values": np.zeros(0), "_times": np.zeros(0), "steps": 0}}
    return state | {"search": search or state["search"]}
