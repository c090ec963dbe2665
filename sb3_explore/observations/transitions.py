"""A batch of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sb3_explore.observations.batches import Observations, batch_size, concatenate, leaves, take

# The observations of a part take 4 MiB as floats, unless that would leave it fewer rows than this.
_PART_VALUES, _LEAST_ROWS = 2**20, 32


def part_rows(observations: Observations) -> list[slice]:
    """The rows of each part that a network should read at once."""
    if (size := batch_size(observations)) <= _LEAST_ROWS:
        return [slice(size)]
    rows = max(_LEAST_ROWS, _PART_VALUES * size // max(1, sum(each.size for each in leaves(observations))))
    return [slice(start, start + rows) for start in range(0, size, rows)]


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
        rows = part_rows(self.observations)
        return [self] if len(rows) == 1 else [self[each] for each in rows]

    @staticmethod
    def concatenate(batches: Sequence["Transitions"]) -> "Transitions":
        """Several batches as one."""
        if len(batches) == 1:
            return batches[0]
        fields = zip(*(vars(batch).values() for batch in batches), strict=True)
        joined: list[Any] = [None if any(part is None for part in field) else concatenate(field) for field in fields]
        return Transitions(*joined)
