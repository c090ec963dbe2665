"""SmoothCruiser (Grill et al. 2019), as in Algorithms 2.3 to 2.5 of Domingues (2022)."""

import math
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_explore import _checks
from sb3_explore.mdp.regularizers import regularized_maximum
from sb3_explore.planners.base import MAX_DEPTH, GenerativeModel, Planner


class SmoothCruiser(Planner):
    """Estimates one state's regularised Q with about 1 / epsilon^4 calls. Rewards must lie in [0, 1].

    The constants are huge: read ``n_calls`` first. See :class:`~sb3_explore.planners.base.Planner` for the other
    arguments.

    :param epsilon: The accuracy.
    :param delta: delta', for each estimate in the tree. The whole fails with probability at most ``delta * n_calls``.
    :param regularizer: ``"entropy"`` or ``"sqrt"``.
    :param temperature: The regulariser's weight, lambda.
    :param sample_scale: Multiplies each number of draws, N(epsilon). Below 1 the guarantee is lost.
    """

    def __init__(
        self,
        model: GenerativeModel | gym.Env | str,
        gamma: float,
        *,
        epsilon: float,
        delta: float = 0.1,
        regularizer: str = "entropy",
        temperature: float = 1.0,
        sample_scale: float = 1.0,
        max_calls: float = 1e8,
        seed: int | None = None,
    ) -> None:
        super().__init__(model, gamma, max_calls, seed)
        self.epsilon = _checks.number("epsilon", epsilon, above=0)
        self.delta = _checks.number("delta", delta, above=0, at_most=1)
        self.sample_scale = _checks.number("sample_scale", sample_scale, above=0)
        self._maximum, smoothness = regularized_maximum(regularizer, temperature)
        self._reward_range = (0.0, 1.0)
        self._root_gamma = math.sqrt(self.gamma)
        #: (1 + M) / (1 - gamma), which no value exceeds.
        self.max_value = (1 + float(self._maximum(np.zeros(self.n_actions))[0])) / (1 - self.gamma)
        #: The accuracy below which F is replaced by its tangent.
        self.kappa = (1 - self._root_gamma) / (self.n_actions * smoothness)
        depth = math.log(self.epsilon / self.max_value, self._root_gamma)
        self.n_calls = self._calls_for_q(self.epsilon, {}) if depth <= MAX_DEPTH else math.inf

    def plan(self, state: Any) -> np.ndarray:
        """An estimate of the optimal regularised Q at ``state``, of shape (A,)."""
        self._check_budget("raise `epsilon`, lower `sample_scale`")
        return self._estimate_q(np.array([state]), self.epsilon)[0]

    def _n_samples(self, epsilon: float) -> int:
        """N(epsilon), from line 2 of Algorithm 2.5."""
        spread = self.max_value / ((1 - self.gamma) * (1 - self._root_gamma) * epsilon)
        return math.ceil(self.sample_scale * 18 * spread**2 * math.log(2 * self.n_actions / self.delta))

    def _estimate_q(self, states: np.ndarray, epsilon: float) -> np.ndarray:
        """Algorithm 2.5, for a batch."""
        value = partial(self._sample_v, epsilon=epsilon / self._root_gamma)
        return self._mean_returns(states, self._n_samples(epsilon), value).clip(0, self.max_value)

    def _sample_v(self, states: np.ndarray, epsilon: float) -> np.ndarray:
        """Algorithm 2.4, for a batch. The result is noisy with a small bias, which clipping it would spoil."""
        if epsilon >= self.max_value:
            return np.zeros(len(states))
        if epsilon >= self.kappa:
            return self._maximum(self._estimate_q(states, epsilon))[0]
        q = self._estimate_q(states, math.sqrt(self.kappa * epsilon))
        value, policy = self._maximum(q)
        actions = (policy.cumsum(axis=1)[:, :-1] < self._rng.random((len(states), 1))).sum(axis=1)
        returns = self._returns(states, actions, partial(self._sample_v, epsilon=epsilon / self._root_gamma))
        return value - np.vecdot(q, policy) + returns

    def _calls_for_q(self, epsilon: float, known: dict[str, int]) -> int:
        return self.n_actions * self._n_samples(epsilon) * (1 + self._calls_for_v(epsilon / self._root_gamma, known))

    def _calls_for_v(self, epsilon: float, known: dict[str, int]) -> int:
        # Many paths lead to one accuracy, up to rounding. Counting each anew would itself take exponential time.
        key = f"{epsilon:.13g}"
        if epsilon >= self.max_value:
            return 0
        if key not in known:
            if epsilon >= self.kappa:
                known[key] = self._calls_for_q(epsilon, known)
            else:
                tangent = self._calls_for_q(math.sqrt(self.kappa * epsilon), known)
                known[key] = tangent + 1 + self._calls_for_v(epsilon / self._root_gamma, known)
        return known[key]
