"""UCT (Kocsis and Szepesvari 2006), which section 2.4 of Domingues (2022) compares with."""

import math
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_explore import _checks
from sb3_explore.planners.base import GenerativeModel, Planner, state_key


def upper_confidence_bound(total: float, n: int, n_parent: int, scale: float) -> float:
    """The mean return plus 2 C_p sqrt(log t / n) (Kocsis and Szepesvari 2006), where ``scale`` is 2 C_p."""
    return total / n + scale * math.sqrt(math.log(n_parent) / n) if n else math.inf


@dataclass
class _Node:
    visits: list[int]
    totals: list[float]
    children: dict[tuple[int, bytes], "_Node"] = field(default_factory=dict)


class UCT(Planner):
    """Monte Carlo tree search, with a bandit at each node. It has no guarantee for a given budget.

    States share a node only if they are equal, so with continuous noise the tree stays one level deep and plays at
    random below it. See :class:`~sb3_explore.planners.base.Planner` for the other arguments.

    :param n_rollouts: The trajectories simulated for one plan.
    :param depth: The rewards summed in each.
    :param bonus_scale: 2 C_p, for each unit of discounted steps left. The default suits rewards whose range is 1.
    """

    def __init__(
        self,
        model: GenerativeModel | gym.Env | str,
        gamma: float,
        *,
        n_rollouts: int = 1000,
        depth: int = 10,
        bonus_scale: float = math.sqrt(2),
        max_calls: float = 1e8,
        seed: int | None = None,
    ) -> None:
        super().__init__(model, gamma, max_calls, seed)
        self.n_rollouts = _checks.integer("n_rollouts", n_rollouts, at_least=self.n_actions)
        self.depth = _checks.integer("depth", depth, at_least=1)
        self.bonus_scale = _checks.number("bonus_scale", bonus_scale, at_least=0)
        self.n_calls = self.n_rollouts * self.depth

    def plan(self, state: Any) -> np.ndarray:
        """The mean return of each action at ``state``, of shape (A,). Exploration below the root biases it down."""
        self._check_budget("lower `n_rollouts` or `depth`")
        root = self._node()
        for _ in range(self.n_rollouts):
            self._rollout(root, state)
        return np.divide(root.totals, root.visits)

    def act(self, state: Any) -> int:
        """Plan afresh, and take the action with the best mean return."""
        return self._best(self.plan(state).tolist())

    def _node(self) -> _Node:
        return _Node([0] * self.n_actions, [0.0] * self.n_actions)

    def _rollout(self, node: _Node, state: Any) -> None:
        path = []
        for left in range(self.depth, 0, -1):
            scale, n_parent = self.bonus_scale * (1 - self.gamma**left) / (1 - self.gamma), sum(node.visits)
            arms = zip(node.totals, node.visits, strict=True)
            action = self._best([upper_confidence_bound(total, n, n_parent, scale) for total, n in arms])
            reward, state, terminated = self._sample_one(state, action)
            path.append((node, action, reward))
            if terminated or left == 1:
                break
            node = node.children.setdefault((action, state_key(state)), self._node())
        value = 0.0
        for node, action, reward in reversed(path):
            value = reward + self.gamma * value
            node.visits[action] += 1
            node.totals[action] += value
