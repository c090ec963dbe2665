"""Model-based Q-value iteration (Domingues 2022, Algorithm 2.1)."""

import gymnasium as gym
import numpy as np
from scipy import sparse

from sb3_explore import _checks
from sb3_explore.mdp import bounds
from sb3_explore.planners.base import GenerativeModel, Planner, theorem_or_given


class MBQVI(Planner):
    """Samples each action of each state, then iterates on the estimated model. The model needs ``n_states``.

    See :class:`~sb3_explore.planners.base.Planner` for the other arguments.

    :param epsilon: The accuracy, from which Theorem 2.1 sets ``n_samples`` and ``n_iterations``.
    :param delta: The probability with which that accuracy may be missed.
    :param max_reward: The largest absolute reward, which that accuracy rests on.
    :param n_samples: n, the draws of each action.
    :param n_iterations: k.
    """

    def __init__(
        self,
        model: GenerativeModel | gym.Env | str,
        gamma: float,
        *,
        epsilon: float | None = None,
        delta: float = 0.1,
        max_reward: float = 1.0,
        n_samples: int | None = None,
        n_iterations: int | None = None,
        max_calls: float = 1e8,
        seed: int | None = None,
    ) -> None:
        super().__init__(model, gamma, max_calls, seed)
        if not hasattr(self.model, "n_states"):
            raise TypeError("MBQVI needs a finite model, with `n_states`. For any other use SparseSampling.")
        self.n_states = _checks.integer("the model's n_states", self.model.n_states, at_least=1)
        if theorem_or_given(epsilon, n_samples=n_samples, n_iterations=n_iterations):
            assert epsilon is not None
            n_samples, n_iterations = bounds.mbqvi_parameters(
                self.n_states, self.n_actions, gamma, epsilon, delta, max_reward
            )
            self._reward_range = (-float(max_reward), float(max_reward))
        self.n_samples = _checks.integer("n_samples", n_samples, at_least=1)
        self.n_iterations = _checks.integer("n_iterations", n_iterations, at_least=1)
        self.n_calls = self.n_states * self.n_actions * self.n_samples

    def plan(self) -> np.ndarray:
        """An estimate of the optimal Q, of shape (S, A)."""
        self._check_budget("raise `epsilon`, set `n_samples`")
        shape = (self.n_states * self.n_actions, self.n_states)
        reward_sums, counts = np.zeros(shape[0]), sparse.csr_array(shape)
        for pairs in self._batches(self.n_states, self.n_samples):
            rewards, successors, terminated = self._sample(*np.divmod(pairs, self.n_actions))
            reward_sums += np.bincount(pairs, rewards, minlength=shape[0])
            counts += sparse.csr_array((1.0 - terminated, (pairs, successors)), shape=shape)
        q = np.zeros((self.n_states, self.n_actions))
        for _ in range(self.n_iterations):
            q = (reward_sums + self.gamma * (counts @ q.max(axis=1))).reshape(q.shape) / self.n_samples
        return q
