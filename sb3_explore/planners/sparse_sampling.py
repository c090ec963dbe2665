"""SparseSampling (Kearns et al. 2002), as in Algorithm 2.2 of Domingues (2022)."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_explore import _checks
from sb3_explore.mdp import bounds
from sb3_explore.planners.base import MAX_DEPTH, GenerativeModel, Planner, theorem_or_given


class SparseSampling(Planner):
    """Estimates one state's Q from a look-ahead tree, at a cost that does not depend on the number of states.

    See :class:`~sb3_explore.planners.base.Planner` for the other arguments.

    :param epsilon: The accuracy, from which Theorem 2.2 sets ``width`` and ``depth``.
    :param delta: The probability with which that accuracy may be missed.
    :param max_reward: The largest absolute reward, which that accuracy rests on.
    :param width: C, the draws of each action at each node.
    :param depth: H. The last level is worth zero, so H - 1 rewards are summed.
    """

    def __init__(
        self,
        model: GenerativeModel | gym.Env | str,
        gamma: float,
        *,
        epsilon: float | None = None,
        delta: float = 0.1,
        max_reward: float = 1.0,
        width: int | None = None,
        depth: int | None = None,
        max_calls: float = 1e8,
        seed: int | None = None,
    ) -> None:
        super().__init__(model, gamma, max_calls, seed)
        if theorem_or_given(epsilon, width=width, depth=depth):
            assert epsilon is not None
            width, depth = bounds.sparse_sampling_parameters(self.n_actions, gamma, epsilon, delta, max_reward)
            self._reward_range = (-float(max_reward), float(max_reward))
        self.width = _checks.integer("width", width, at_least=1)
        self.depth = _checks.integer("depth", depth, at_least=2)
        levels = ((self.n_actions * self.width) ** level for level in range(1, self.depth))
        self.n_calls = sum(levels) if self.depth <= MAX_DEPTH else math.inf

    def plan(self, state: Any) -> np.ndarray:
        """An estimate of the optimal Q at ``state``, of shape (A,)."""
        self._check_budget("raise `epsilon`, set `width` and `depth`")
        return self._q_values(np.array([state]), 1)[0]

    def act(self, state: Any) -> int:
        """The policy of Lemma 2.3: plan afresh, and take the best action."""
        q = self.plan(state)
        return int(self._rng.choice(np.flatnonzero(q == q.max())))

    def _q_values(self, states: np.ndarray, level: int) -> np.ndarray:
        def value(successors: np.ndarray) -> Any:
            return 0.0 if level + 1 == self.depth else self._q_values(successors, level + 1).max(axis=1)

        return self._mean_returns(states, self.width, value)
