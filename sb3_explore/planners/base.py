"""What the planners share: a generative model, and a budget of calls to it."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from sb3_explore import _checks
from sb3_explore.mdp import FiniteMDP, bounds

# Calls are made in batches of this many, which bounds the memory at each level of a tree.
_BATCH = 2**15
#: The calls of a deeper tree, over 2^250, are given as infinite.
MAX_DEPTH = 250


class GenerativeModel(Protocol):
    """Anything that draws transitions, as :class:`~sb3_explore.mdp.FiniteMDP` does. A state may be any array."""

    n_actions: int

    def sample(
        self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rewards, successors and termination flags for a batch. Each row counts as one call."""


class Planner:
    """Plans for the endless discounted sum. Building a planner makes no call, so ``n_calls`` can be read first.

    :param model: A generative model, or an env or id that ``FiniteMDP.from_env`` takes.
    :param gamma: The discount, below 1.
    :param max_calls: A plan that would make more calls is refused.
    :param seed: Seeds the draws.
    """

    #: The calls that one plan makes. A tree makes fewer where episodes terminate.
    n_calls: float

    def __init__(
        self, model: GenerativeModel | gym.Env | str, gamma: float, max_calls: float, seed: int | None
    ) -> None:
        self.model: Any = FiniteMDP.from_env(model) if isinstance(model, gym.Env | str) else model
        if not (hasattr(self.model, "sample") and hasattr(self.model, "n_actions")):
            raise TypeError(
                f"`model` needs `n_actions` and `sample(states, actions, rng)`, as FiniteMDP has; got {model!r}."
            )
        if isinstance(self.model, FiniteMDP) and self.model.horizon:
            raise ValueError("A discounted planner needs a stationary model. Use `FiniteMDP.solve` for this one.")
        self.n_actions = _checks.integer("the model's n_actions", self.model.n_actions, at_least=2)
        self.gamma = bounds._discount(gamma)
        self.max_calls = _checks.integer("max_calls", max_calls, at_least=0, at_most=1e18)
        #: The calls made so far, over all plans.
        self.calls_made = 0
        self._rng = np.random.default_rng(None if seed is None else _checks.integer("seed", seed, at_least=0))
        self._reward_range = (-math.inf, math.inf)

    def _check_budget(self, mend: str) -> None:
        if self.n_calls > self.max_calls:
            digits = math.log10(self.n_calls)
            count = (
                f"{self.n_calls:,}" if digits < 18 else f"about 1e{digits:.0f}" if digits < math.inf else "over 1e75"
            )
            raise ValueError(
                f"This plan would make {count} calls, past max_calls={self.max_calls:,}. "
                f"Lower `gamma`, {mend}, or raise `max_calls`."
            )

    def _sample(self, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rewards, successors, terminated = map(np.asarray, self.model.sample(states, actions, self._rng))
        self.calls_made += len(actions)
        if not rewards.shape == successors.shape[:1] == terminated.shape == actions.shape:
            raise ValueError("`sample` must return a reward, a successor and a termination flag for each row.")
        low, high = self._reward_range
        for reward in (rewards.min(), rewards.max()):
            if not (low <= reward <= high and math.isfinite(reward)):
                raise ValueError(
                    f"The model paid {reward:g}, but this plan's accuracy needs finite rewards in [{low:g}, {high:g}]. "
                    "Rescale the rewards, or state `max_reward` where the planner takes it."
                )
        return rewards, successors, terminated.astype(bool)

    def _sample_one(self, state: Any, action: int) -> tuple[float, Any, bool]:
        rewards, successors, terminated = self._sample(np.array([state]), np.array([action]))
        return float(rewards[0]), successors[0], bool(terminated[0])

    def _best(self, scores: list[float]) -> int:
        """One of the largest, at random."""
        top = max(scores)
        ties = [index for index, score in enumerate(scores) if score == top]
        return ties[0] if len(ties) == 1 else ties[int(self._rng.random() * len(ties))]

    def _batches(self, n_states: int, width: int) -> Iterator[np.ndarray]:
        """The number ``state * A + action`` of each pair, ``width`` times over."""
        total = n_states * self.n_actions * width
        return (np.arange(first, min(first + _BATCH, total)) // width for first in range(0, total, _BATCH))

    def _returns(self, states: np.ndarray, actions: np.ndarray, value: Callable[[np.ndarray], Any]) -> np.ndarray:
        """One draw of r + gamma V(s') for each row."""
        rewards, successors, terminated = self._sample(states, actions)
        returns = rewards.astype(float)
        if not terminated.all():
            returns[~terminated] += self.gamma * value(successors[~terminated])
        return returns

    def _mean_returns(self, states: np.ndarray, width: int, value: Callable[[np.ndarray], Any]) -> np.ndarray:
        """The mean of ``width`` draws of r + gamma V(s') for each state and action, of shape (n, A)."""
        totals = np.zeros(len(states) * self.n_actions)
        for pairs in self._batches(len(states), width):
            indices, actions = np.divmod(pairs, self.n_actions)
            returns = self._returns(states[indices], actions, value)
            totals[pairs[0] : pairs[-1] + 1] += np.bincount(pairs - pairs[0], returns)
        return totals.reshape(-1, self.n_actions) / width


def state_key(state: Any) -> bytes:
    """Equal for equal states."""
    return np.asarray(state).tobytes()


def theorem_or_given(epsilon: float | None, **settings: int | None) -> bool:
    """Whether the settings come from a theorem's ``epsilon``. They must come from it or from the user, not both."""
    given = [value is not None for value in settings.values()]
    if any(given) if epsilon is not None else not all(given):
        raise ValueError(f"Pass either `epsilon`, or both `{'` and `'.join(settings)}`.")
    return epsilon is not None
