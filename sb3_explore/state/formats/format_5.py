"""Reads formats 3 to 5, whose search had no drills, and did not know how rare rewards are."""

from typing import Any

#: With this the largest rewards set the scale, as they did, until new steps have been seen.
UNKNOWN_RARITY = {"_shifted": {"_count": 0, "mean": 0.0, "_variance": float("inf")}}


def attachment(state: dict[str, Any]) -> dict[str, Any]:
    """An attachment's state in today's format."""
    search = dict(state["search"] or {})
    if coach := search.get("_coach"):
        form = {name: value for name, value in coach["form"].items() if name != "_medians"}
        search["_coach"] = coach | {"form": form | UNKNOWN_RARITY}
    if closing := search.get("_closing"):
        search["_closing"] = closing | {"drilled_steps": 0}
    return state | {"search": search or state["search"]}
