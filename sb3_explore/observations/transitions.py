"""A batch of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb3_explore.observations.batches import Observations, concatenate, leaves, take

# The observations of a part take 8 MiB as floats, unless that would leave it fewer rows than this.
_PART_VALUES, _LEAST_ROWS = 2**21, 64


@dataclass(frozen=True, eq=False)
class Transitions:
    """A batch of steps, as raw env values: not encoded, not normalised, actions in the env's units.

    :param observations: Shape (batch, *space.shape), or a dict of such arrays for a Dict space.
    :param actions: Shape (batch, *space.shape).
    :param next_observations: The true successors; at the end of an episode, its last observation.
    :param terminated: Booleans of shape (batch,).
    :param truncated: Booleans of shape (batch,).
    :param episodic: For a bonus with episodic memory, the term that each step earned when it was collected.
    """

    observations: Observations
    actions: np.ndarray
    next_observations: Observations
    terminated: np.ndarray
    truncated: np.ndarray
    episodic: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.terminated)

    def __getitem__(self, rows: Any) -> "Transitions":
        fields: list[Any] = [None if field is None else take(field, rows) for field in vars(self).values()]
        return Transitions(*fields)

    def parts(self) -> list["Transitions"]:
        """The batch in pieces that a network can read without much memory. Only large observations make several."""
        if (size := len(self)) <= _LEAST_ROWS:
            return [self]
        rows = max(_LEAST_ROWS, _PART_VALUES * size // max(1, sum(each.size for each in leaves(self.observations))))
        return [self] if size <= rows else [self[start : start + rows] for start in range(0, size, rows)]

    @staticmethod
    def concatenate(batches: Sequence["Transitions"]) -> "Transitions":
        """Several batches as one."""
        if len(batches) == 1:
            return batches[0]
        fields = zip(*(vars(batch).values() for batch in batches), strict=True)
        joined: list[Any] = [None if any(part is None for part in field) else concatenate(field) for field in fields]
        return Transitions(*joined)
