"""Reads formats 3 to 5, whose standard form of the reward did not know how rare rewards are."""

from typing import Any

#: With this the largest rewards set the scale, as they did, until new steps have been seen.
UNKNOWN_RARITY = {"_shifted": {"_count": 0, "mean": 0.0, "_variance": float("inf")}}


def attachment(state: dict[str, Any]) -> dict[str, Any]:
    """An attachment's state in today's format."""
    if not (coach := (state["search"] or {}).get("_coach")):
        return state
    form = {name: value for name, value in coach["form"].items() if name != "_medians"}
    return state | {"search": state["search"] | {"_coach": coach | {"form": form | UNKNOWN_RARITY}}}
