"""MDP-GapE (Jonsson et al. 2020), which section 2.4 of Domingues (2022) compares with."""

import math
import warnings
from typing import Any

import gymnasium as gym
import numpy as np
from numba import njit

from sb3_explore import _checks
from sb3_explore.mdp import FiniteMDP
from sb3_explore.planners.base import GenerativeModel, Planner, state_key

_BISECTIONS = 20


@njit(cache=True)
def kl_upper_bound(probabilities: np.ndarray, values: np.ndarray, radius: float) -> float:
    """The largest p V over the p with KL(``probabilities``, p) <= ``radius``.

    It is the minimum over nu >= max V of nu - exp(E log(nu - V) - radius). Any nu gives a bound, so ending the search
    early errs on the safe side.
    """
    top = values.max()
    span = top - values.min()
    if span == 0:
        return top
    low, high, bound = -30.0, 15.0, top
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        excess, mean_log, mean_inverse = span * math.exp(middle), 0.0, 0.0
        for index, probability in enumerate(probabilities):
            distance = excess + (top - values[index])
            mean_log += probability * math.log(distance)
            mean_inverse += probability / distance
        geometric = math.exp(mean_log - radius)
        bound = min(bound, top + excess - geometric)
        low, high = (middle, high) if geometric * mean_inverse > 1 else (low, middle)
    return bound


@njit(cache=True)
def kl_interval(
    probabilities: np.ndarray, lowers: np.ndarray, uppers: np.ndarray, radius: float
) -> tuple[float, float]:
    """The least mean of ``lowers`` and the largest of ``uppers`` within the ball."""
    return -kl_upper_bound(probabilities, -lowers, radius), kl_upper_bound(probabilities, uppers, radius)


def threshold(n: int, n_outcomes: int, log_union: float) -> float:
    """beta(n, delta) of Jonsson et al. (2020), for ``n_outcomes`` successors; with two, also that of a mean reward."""
    free = max(n_outcomes - 1, 1)
    return log_union + free * (1 + math.log1p(n / free))


class _Node:
    """A state in the tree: for each action its bounds, its total reward, and its successors with their counts."""

    def __init__(self, n_actions: int, ceiling: float) -> None:
        self.lower, self.upper, self.totals = [0.0] * n_actions, [ceiling] * n_actions, [0.0] * n_actions
        self.counts: list[dict[bytes | None, int]] = [{} for _ in range(n_actions)]
        self.children: list[dict[bytes | None, _Node]] = [{} for _ in range(n_actions)]


class MDPGapE(Planner):
    """Simulates trajectories until it can name an action within ``epsilon`` of the best. Rewards must lie in [0, 1].

    Its cost follows the gaps between the actions, so ``n_calls`` is only the limit ``max_calls``, at which it warns and
    gives its best guess. See :class:`~sb3_explore.planners.base.Planner` for the other arguments.

    :param epsilon: The loss allowed in the sum of ``depth`` rewards.
    :param delta: The probability with which that may be missed.
    :param depth: H. By default, the depth past which all rewards together are worth at most ``epsilon``.
    :param n_successors: B, the most successors that an action has, termination included. A ``FiniteMDP`` tells it.
    :param bonus_scale: Multiplies the thresholds. Below 1 the planner stops sooner, without the guarantee.
    """

    def __init__(
        self,
        model: GenerativeModel | gym.Env | str,
        gamma: float,
        *,
        epsilon: float,
        delta: float = 0.1,
        depth: int | None = None,
        n_successors: int | None = None,
        bonus_scale: float = 1.0,
        max_calls: float = 1e6,
        seed: int | None = None,
    ) -> None:
        super().__init__(model, gamma, max_calls, seed)
        self.epsilon = _checks.number("epsilon", epsilon, above=0)
        self.delta = _checks.number("delta", delta, above=0, at_most=1)
        self.bonus_scale = _checks.number("bonus_scale", bonus_scale, above=0)
        if depth is None:
            depth = max(math.ceil(math.log(self.epsilon * (1 - self.gamma), self.gamma)), 1)
        self.depth = _checks.integer("depth", depth, at_least=1)
        if n_successors is None:
            if not isinstance(self.model, FiniteMDP):
                raise ValueError("Pass `n_successors`, the most successors that an action of this model can have.")
            n_successors = np.diff(self.model._model.offsets).max()
        self.n_successors = _checks.integer("n_successors", n_successors, at_least=1)
        self.n_calls = self.max_calls
        #: After a plan: the most by which the recommended action may fall short of the best.
        self.error_bound = math.inf
        self._reward_range = (0.0, 1.0)
        self._log_union = math.log(3 / self.delta) + self.depth * math.log(self.n_successors * self.n_actions)

    def plan(self, state: Any) -> np.ndarray:
        """Lower and upper bounds on the Q of ``depth`` steps at ``state``, of shape (2, A)."""
        root, limit = self._node(self.depth), self.calls_made + self.max_calls
        while True:
            best, challenger = _candidates(root.lower, root.upper)
            self.error_bound = max(root.upper[challenger] - root.lower[best], 0.0)
            if self.error_bound <= self.epsilon:
                break
            if self.calls_made + self.depth > limit:
                warnings.warn(
                    f"MDPGapE reached max_calls={self.max_calls:,} with an error bound of {self.error_bound:.3g}, "
                    f"above epsilon={self.epsilon:g}. Raise `max_calls` or `epsilon`, or lower `depth`.",
                    stacklevel=2,
                )
                break
            self._rollout(root, state, max(best, challenger, key=lambda each: root.upper[each] - root.lower[each]))
        return np.array([root.lower, root.upper])

    def act(self, state: Any) -> int:
        """Plan afresh, and take the action whose possible loss is least."""
        return _candidates(*self.plan(state).tolist())[0]

    def _ceiling(self, left: int) -> float:
        return (1 - self.gamma**left) / (1 - self.gamma)

    def _node(self, left: int) -> _Node:
        return _Node(self.n_actions, self._ceiling(left))

    def _rollout(self, node: _Node, state: Any, action: int) -> None:
        path = []
        for left in range(self.depth - 1, -1, -1):
            reward, state, terminated = self._sample_one(state, action)
            key, counts = None if terminated or not left else state_key(state), node.counts[action]
            node.totals[action] += reward
            counts[key] = counts.get(key, 0) + 1
            if len(counts) > self.n_successors:
                raise ValueError(
                    f"An action has more than n_successors={self.n_successors} successors. Raise it; if the states "
                    "are continuous, use SparseSampling."
                )
            path.append((node, action, left))
            if key is None:
                break
            node = node.children[action].setdefault(key, self._node(left))
            action = self._best(node.upper)
        for step in reversed(path):
            self._update(*step)

    def _update(self, node: _Node, action: int, left: int) -> None:
        counts, children = node.counts[action], node.children[action]
        n, outcomes = sum(counts.values()), np.array([0.0, 1.0])
        mean = min(node.totals[action] / n, 1.0)
        low, high = kl_interval(np.array([1 - mean, mean]), outcomes, outcomes, self._radius(n, 2))
        if left:
            rows = [
                (count / n, 0.0, 0.0)
                if key is None
                else (count / n, max(children[key].lower), max(children[key].upper))
                for key, count in counts.items()
            ]
            if len(rows) < self.n_successors:  # one that has not come up may be worth anything
                rows.append((0.0, 0.0, self._ceiling(left)))
            probabilities, lowers, uppers = np.array(rows).T.copy()
            onward = kl_interval(probabilities, lowers, uppers, self._radius(n, self.n_successors))
            low, high = low + self.gamma * onward[0], high + self.gamma * onward[1]
        node.lower[action], node.upper[action] = low, high

    def _radius(self, n: int, n_outcomes: int) -> float:
        return self.bonus_scale * threshold(n, n_outcomes, self._log_union) / n


def _candidates(lower: list[float], upper: list[float]) -> tuple[int, int]:
    """UGapE's choice: the action whose possible loss is least, and its strongest rival."""
    first, second = sorted(range(len(upper)), key=lambda action: -upper[action])[:2]
    rivals = [second if action == first else first for action in range(len(upper))]
    best = min(range(len(upper)), key=lambda action: upper[rivals[action]] - lower[action])
    return best, rivals[best]
