"""Posterior sampling for reinforcement learning (Osband et al. 2013)."""

import numpy as np
from numba import njit

from sb3_explore.agents.tabular._bonuses import unseen_share
from sb3_explore.agents.tabular._counts import Arrays
from sb3_explore.agents.tabular.base import TabularAgent

#: The prior's share of a draw is split until less than this much probability is left.
_LEFTOVER = 1e-4


@njit(cache=True)
def draw_transitions(
    arrays: Arrays, row: int, n_successors: int, rng: np.random.Generator, successors: np.ndarray, weights: np.ndarray
) -> int:
    """Draw from Dirichlet(1 / S + counts) into ``successors`` and ``weights``; return how many entries that took.

    The counts' part is a gamma variate for each successor seen. The prior's part has a Gamma(1) total, which
    stick-breaking spreads over uniformly drawn states. So a draw takes about ten entries more than the counts, not S.
    """
    _, _, spans, known, counts, _ = arrays
    size = 0
    total = left = rng.standard_exponential()
    for entry in range(spans[row, 0], spans[row, 1]):
        successors[size], weights[size] = known[entry], rng.standard_gamma(counts[entry])
        total += weights[size]
        size += 1
    while left > 0:
        piece = left * rng.random() if left > _LEFTOVER * total and size + 1 < len(weights) else left
        successors[size], weights[size] = int(rng.random() * n_successors), piece
        left -= piece
        size += 1
    for entry in range(size):
        weights[entry] /= total
    return size


@njit(cache=True)
def solve_a_draw(
    arrays: Arrays,
    seen: np.ndarray,
    low: float,
    width: float,
    can_terminate: bool,
    hope: float,
    rng: np.random.Generator,
    q: np.ndarray,
) -> None:
    """Draw an MDP from the posterior, and write its optimal action values into ``q``.

    :param hope: Above 1, the rewards may exceed the prior's range. Little-tried actions then get a share of that, but
        only at states that were ``seen``: the prior also leads to states that cannot be reached.
    """
    horizon, n_states, n_actions = q.shape
    visits, means, spans = arrays[:3]
    n_pairs = n_states * n_actions
    room = 40 + np.max(spans[:, 1] - spans[:, 0])
    (rewards, hopes), offsets = np.empty((2, n_pairs)), np.zeros(n_pairs + 1, np.uint64)
    successors, weights = np.empty(n_pairs * 16 + room, np.uint32), np.empty(n_pairs * 16 + room)
    later = np.zeros(n_states + 1)
    for stage in range(horizon - 1, -1, -1):
        if stage == horizon - 1 or len(visits) > n_pairs:
            used = 0
            for pair in range(n_pairs):
                row = (stage * n_pairs + pair) % len(visits)
                wins = visits[row] * min(max((means[row, 0] - low) / width, 0.0), 1.0)
                rewards[pair] = rng.beta(1 + wins, 1 + visits[row] - wins)
                hopes[pair] = (hope - 1) * unseen_share(float(visits[row])) * seen[stage % len(seen), pair // n_actions]
                if used + room > len(weights):
                    successors, weights = np.concatenate((successors, successors)), np.concatenate((weights, weights))
                free = slice(used, used + room)
                used += draw_transitions(arrays, row, n_states + can_terminate, rng, successors[free], weights[free])
                offsets[pair + 1] = used
        table = q[stage].reshape(n_pairs)
        for pair in range(n_pairs):
            value = rewards[pair] + hopes[pair] * (horizon - stage)
            for entry in range(offsets[pair], offsets[pair + 1]):
                value += weights[entry] * later[successors[entry]]
            table[pair] = value
        for state in range(n_states):
            later[state] = q[stage, state].max()
        later[n_states] -= low / width


class PSRL(TabularAgent):
    """Before each episode, draws an MDP from its posterior and plays that MDP's optimal policy.

    Transitions have a Dirichlet(1 / S) prior. Mean rewards, scaled to [0, 1], have a Beta(1, 1) prior, and a reward r
    counts as r of a win. Termination is one more successor, once it has been seen. The arguments are those of
    :class:`~sb3_explore.agents.tabular.base.TabularAgent`.
    """

    def _plan(self) -> None:
        super()._plan()
        low, width = self._reward_scale()
        can_terminate = self._rewards.has_terminated
        solve_a_draw(self._counts.arrays, self._seen, low, width, can_terminate, self._hope(), self._rng, self._q)
