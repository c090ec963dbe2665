"""The MDPs behind the minimax lower bounds (Domingues 2022, sections 3.2.1 and 3.5): bandits with about H S A arms."""

from typing import Any

import numpy as np

from sb3_explore import _checks
from sb3_explore.mdp import FiniteMDP, FiniteMDPEnv, bounds

WAITING, GOOD, BAD, ROOT = range(4)
_MAX_ROWS = 5_000_000


def _tree(n_nodes: int, n_actions: int) -> tuple[list[list[int]], int]:
    """The children of each node, and the number of levels, of a tree whose leaves are all on its last level.

    It is full if ``n_nodes`` allows. Otherwise half the nodes make a balanced tree, and each leaf that is a level too
    high gets a single child (section 3.5.1).
    """
    level_ends = [1]
    while level_ends[-1] < n_nodes:
        level_ends.append(level_ends[-1] * n_actions + 1)
    size = n_nodes if level_ends[-1] == n_nodes else n_nodes // 2
    inner_ends = [end for end in level_ends if end < size]
    children = [list(range(node * n_actions + 1, min((node + 1) * n_actions + 1, size))) for node in range(size)]
    for node in range(max(inner_ends, default=0)):
        if not children[node]:
            children[node].append(len(children))
            children.append([])
    return children, len(inner_ends) + 1


class HardMDP(FiniteMDPEnv):
    """Wait, walk down a tree, and act at a leaf. That leads to the good state with probability 1/2, else to the bad.

    One target, a (stage, leaf, action), raises the probability by ``gap``. The good state pays 1 for each of the last
    H - H_bar - d steps, where d is the tree's number of levels. States: 0 waiting, 1 good, 2 bad, and the tree from 3
    on, level by level; any that are left over cannot be reached. Action 0 waits. Stages and leaves count from 0.

    :param n_states: S, at least 4. Four gives Figure 3.1, and 3 + (A^d - 1) / (A - 1) the full tree of Figure 3.2.
    :param n_actions: A, at least 2. H S A may be up to 5,000,000.
    :param horizon: H, above H_bar + d.
    :param wait_horizon: H_bar, the number of stages at which the agent may leave the waiting state; by default H / 3.
    :param gap: From 0 to 1/2. Zero gives the reference MDP, in which every policy is optimal.
    :param target: (stage, leaf, action), with the stage from d to H_bar + d - 1; or (leaf, action) if ``stationary``.
        By default it is drawn from ``layout_seed``.
    :param stationary: The class of section 3.5.2: start at the root, the target works at any stage, and the good
        state always pays.
    :param layout_seed: Fixes the default target, so that training and evaluation envs are the same problem.
    :param observe_stage: Observe (state, stage).
    :param render_mode: ``"rgb_array"`` or ``"ansi"``.
    """

    def __init__(
        self,
        n_states: int = 10,
        n_actions: int = 2,
        horizon: int = 12,
        wait_horizon: int | None = None,
        gap: float = 0.1,
        target: tuple[int, ...] | None = None,
        stationary: bool = False,
        layout_seed: int = 0,
        observe_stage: bool = False,
        render_mode: str | None = None,
    ) -> None:
        n_states = _checks.integer("n_states", n_states, at_least=4)
        n_actions = _checks.integer("n_actions", n_actions, at_least=2)
        horizon = _checks.integer("horizon", horizon, at_least=1)
        if horizon * n_states * n_actions > _MAX_ROWS:
            raise ValueError(f"horizon x n_states x n_actions may be at most {_MAX_ROWS:,}. Use smaller sizes.")
        self.gap = _checks.number("gap", gap, at_least=0, at_most=0.5)
        self.stationary = _checks.flag("stationary", stationary)
        if stationary and wait_horizon is not None:
            raise ValueError("The stationary class has no waiting state. Leave `wait_horizon` out.")
        wait_horizon = max(horizon // 3, 1) if wait_horizon is None else wait_horizon
        self.wait_horizon = 0 if stationary else _checks.integer("wait_horizon", wait_horizon, at_least=1)

        children, self.depth = _tree(n_states - 3, n_actions)
        #: The leaves' states.
        self.leaves = [ROOT + node for node, below in enumerate(children) if not below]
        #: The number of possible targets.
        self.n_arms = max(self.wait_horizon, 1) * len(self.leaves) * n_actions
        self._n_paid_steps = horizon - self.wait_horizon - self.depth
        if self._n_paid_steps < 1:
            raise ValueError(
                f"horizon={horizon} leaves no step to be paid in, after {self.wait_horizon} of waiting and a tree of "
                f"{self.depth} levels. Raise `horizon` (the theorems take at least {3 * self.depth}), or lower "
                "`wait_horizon` or `n_states`."
            )
        self.target = self._checked_target(target, n_actions, _checks.integer("layout_seed", layout_seed, at_least=0))
        super().__init__(self._model(children, n_states, n_actions, horizon), horizon, observe_stage, render_mode)

    @property
    def optimal_value(self) -> float:
        """The closed form, (H - H_bar - d) (1/2 + gap)."""
        return self._n_paid_steps * (0.5 + self.gap)

    def worst_case_gap(self, n_episodes: int) -> float:
        """The gap at which an MDP of this size is hardest over ``n_episodes``."""
        return float(bounds.worst_case_gap(self.n_arms, n_episodes))

    def regret_lower_bound(self, n_episodes: Any) -> Any:
        """Eq. 3.8 for this size: any algorithm's expected regret, averaged over targets, at the worst-case gap."""
        return bounds.hard_mdp_regret(self.n_arms, self._n_paid_steps, n_episodes)

    def _checked_target(self, target: Any, n_actions: int, layout_seed: int) -> tuple[int, ...]:
        stages = {} if self.stationary else {"stage": range(self.depth, self.depth + self.wait_horizon)}
        ranges = stages | {"leaf": range(len(self.leaves)), "action": range(n_actions)}
        if target is None:
            rng = np.random.default_rng(layout_seed)
            return tuple(int(rng.choice(options)) for options in ranges.values())
        if np.shape(target) != (len(ranges),):
            raise ValueError(f"`target` must be ({', '.join(ranges)}); got {target!r}.")
        return tuple(
            _checks.integer(f"target's {name}", value, at_least=options[0], at_most=options[-1])
            for value, (name, options) in zip(target, ranges.items(), strict=True)
        )

    def _model(self, children: list[list[int]], n_states: int, n_actions: int, horizon: int) -> FiniteMDP:
        """Each action has two outcomes, which differ only at the leaves (eq. 3.1)."""
        shape = (1 if self.stationary else horizon, n_states, n_actions, 2)
        successors, probabilities, rewards = np.full(shape, BAD), np.zeros(shape), np.zeros(shape[:-1])
        probabilities[..., 0] = 1
        successors[:, GOOD], successors[:, WAITING] = GOOD, ROOT
        for node, below in enumerate(children):
            successors[:, ROOT + node] = ROOT + np.resize(below, (n_actions, 1)) if below else (GOOD, BAD)
        probabilities[:, self.leaves] = 0.5
        *stage, leaf, action = self.target
        probabilities[stage or 0, self.leaves[leaf], action] += (self.gap, -self.gap)
        if self.stationary:
            rewards[:, GOOD] = 1
            return FiniteMDP.from_outcomes(successors, probabilities, rewards, start=ROOT)
        # The thesis prints h <= H_bar, which would allow one wait too many and forfeit a paid step.
        successors[: self.wait_horizon - 1, WAITING, 0] = WAITING
        rewards[-self._n_paid_steps :, GOOD] = 1
        return FiniteMDP.from_outcomes(successors, probabilities, rewards, start=WAITING)
