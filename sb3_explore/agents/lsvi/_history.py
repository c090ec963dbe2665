"""The transitions that an agent has seen, with repeats merged."""

from collections import Counter
from typing import NamedTuple

import numba
import numpy as np

_SUCCESSOR_BITS = 31


class Steps(NamedTuple):
    """Transitions, a row each. On a listed space an observation is its state's number."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    stages: np.ndarray


class Edges(NamedTuple):
    """How often each pair, numbered ``state * A + action``, led to each state without terminating."""

    pairs: np.ndarray
    successors: np.ndarray
    repeats: np.ndarray


class Totals(NamedTuple):
    """Some transitions, summed by pair. A pair may be named more than once."""

    pairs: np.ndarray
    counts: np.ndarray
    reward_sums: np.ndarray
    edges: Edges


@numba.njit(cache=True)
def target_sums(
    counts: np.ndarray, reward_sums: np.ndarray, edges: Edges, values: np.ndarray, baseline: float
) -> np.ndarray:
    """For each pair, the sum of ``r + V(s') - baseline`` over its transitions: (S, A)."""
    sums = reward_sums - baseline * counts
    flat = sums.reshape(-1)
    for edge in range(len(edges.pairs)):
        flat[edges.pairs[edge]] += edges.repeats[edge] * values[edges.successors[edge]]
    return sums


class History:
    """Counts, reward sums and successors of each pair. Its size is that of the distinct transitions.

    :param observations: The states known at first.
    :param n_actions: A.
    :param listed: Whether these are all the states. If not, states are numbered as they appear.
    """

    def __init__(self, observations: np.ndarray, n_actions: int, listed: bool) -> None:
        self.observations, self.listed = observations, listed
        self.counts = np.zeros((len(observations), n_actions))
        self.reward_sums = np.zeros_like(self.counts)
        self._numbers: dict[bytes, int] = {}
        self._repeats: Counter[int] = Counter()
        self._edges: Edges | None = None

    def add(self, steps: Steps) -> Totals:
        """Take in transitions, and return them by number."""
        goes_on = ~steps.terminated
        states, successors = self._number(steps.observations), self._number(steps.next_observations[goes_on])
        pairs = states * self.counts.shape[1] + steps.actions
        np.add.at(self.counts.reshape(-1), pairs, 1.0)
        np.add.at(self.reward_sums.reshape(-1), pairs, steps.rewards)
        self._repeats.update((pairs[goes_on] << _SUCCESSOR_BITS | successors).tolist())
        self._edges = None
        edges = Edges(pairs[goes_on], successors, np.ones(len(successors)))
        return Totals(pairs, np.ones(len(pairs)), steps.rewards, edges)

    @property
    def edges(self) -> Edges:
        """Made on demand, so that a regression that keeps its own sums never pays for their growth."""
        if self._edges is None:
            keys = np.fromiter(self._repeats, np.int64, len(self._repeats))
            repeats = np.fromiter(self._repeats.values(), np.float64, len(keys))
            self._edges = Edges(keys >> _SUCCESSOR_BITS, keys & (2**_SUCCESSOR_BITS - 1), repeats)
        return self._edges

    def totals(self) -> Totals:
        """All the transitions."""
        pairs = np.flatnonzero(self.counts)
        return Totals(pairs, self.counts.ravel()[pairs], self.reward_sums.ravel()[pairs], self.edges)

    def target_sums(self, values: np.ndarray, baseline: float) -> np.ndarray:
        """See :func:`target_sums`. ``values`` has an entry per known state."""
        return target_sums(self.counts, self.reward_sums, self.edges, values, baseline)

    def state(self) -> dict[str, np.ndarray]:
        """The arrays to save."""
        sums = {"observations": self.observations, "counts": self.counts, "reward_sums": self.reward_sums}
        return sums | self.edges._asdict()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        """Fill an empty history with what ``state`` gave."""
        self._number(state["observations"])
        self.counts, self.reward_sums = state["counts"].copy(), state["reward_sums"].copy()
        keys = state["pairs"] << _SUCCESSOR_BITS | state["successors"]
        self._repeats = Counter(dict(zip(keys.tolist(), state["repeats"].tolist(), strict=True)))
        self._edges = None

    def _number(self, observations: np.ndarray) -> np.ndarray:
        if self.listed:
            return observations
        known = len(self._numbers)
        states = np.array([self._numbers.setdefault(row.tobytes(), len(self._numbers)) for row in observations], int)
        distinct, first = np.unique(states, return_index=True)
        self.observations = np.concatenate([self.observations, observations[first[distinct >= known]]])
        growth = ((0, len(self._numbers) - known), (0, 0))
        self.counts, self.reward_sums = np.pad(self.counts, growth), np.pad(self.reward_sums, growth)
        return states
