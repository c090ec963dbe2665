"""Finite MDPs: exact models to solve, to evaluate policies on, and to sample from."""

from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np

from sb3_explore import _checks
from sb3_explore.mdp import _dynamic_programming as dp
from sb3_explore.mdp import _outcomes, _toy_text
from sb3_explore.mdp.env import FiniteMDPEnv
from sb3_explore.mdp.regularizers import Maximum, hard_maximum, regularized_maximum


class Solution(NamedTuple):
    """An optimum. With a horizon, each array has a first axis for the stage.

    :param value: The optimal value, averaged over the start distribution.
    :param values: V, of shape (S,).
    :param q_values: Q, of shape (S, A).
    :param policy: Actions, of shape (S,); with a regulariser, probabilities of shape (S, A).
    """

    value: float
    values: np.ndarray
    q_values: np.ndarray
    policy: np.ndarray


class FiniteMDP:
    """A finite MDP, stored sparsely. Stages, states and actions count from 0. Termination is worth zero afterwards.

    Methods that take ``horizon`` and ``gamma`` sum ``horizon`` rewards, discounted if ``gamma`` is given too; with
    ``gamma`` alone the sum is endless. A stage-dependent MDP has its own horizon as the default.

    :param transitions: Probabilities of shape (S, A, S) or (H, S, A, S), or a SciPy sparse matrix of shape (S * A, S).
    :param rewards: Shape (S,), (S, A), (H, S, A) or (S, A, S). Where S = A, three axes mean (H, S, A).
    :param start: The first state, or its distribution.
    """

    def __init__(self, transitions: Any, rewards: Any, start: Any = 0) -> None:
        self._set(_paying(_outcomes.from_transitions(transitions), rewards), start)

    @classmethod
    def from_outcomes(
        cls, successors: Any, probabilities: Any, rewards: Any, start: Any = 0, terminated: Any = False
    ) -> Self:
        """From K outcomes an action: arrays that broadcast to (S, A, K) or (H, S, A, K). Pad with probability 0.

        :param rewards: May also lack the last axis.
        """
        return cls._from(_outcomes.from_padded(successors, probabilities, rewards, terminated), start)

    @classmethod
    def from_env(cls, env: gym.Env | str, start: Any = None) -> Self:
        """The model of one of our envs, or of any with a toy-text ``P`` table. ``RewardWrapper``s are applied to it.

        :param env: An env or its id.
        :param start: The first state or its distribution. By default the env's ``initial_state_distrib``, or else the
            state that ``reset`` always gives.
        """
        env = gym.make(env) if isinstance(env, str) else env
        if not isinstance(env, gym.Env):
            raise TypeError(f"Expected a Gymnasium env or its id; got {env!r}. Of a DummyVecEnv, pass `envs[0]`.")
        own = getattr(env.unwrapped, "mdp", None)
        outcomes = own._outcomes if isinstance(own, FiniteMDP) else _toy_text.read_table(env.unwrapped)
        start = _toy_text.read_start(env.unwrapped, outcomes.shape[1]) if start is None else start
        return cls._from(_outcomes.through_wrappers(outcomes, env), start)

    @classmethod
    def _from(cls, outcomes: _outcomes.Outcomes, start: Any) -> Self:
        mdp = cls.__new__(cls)
        mdp._set(outcomes, start)
        return mdp

    def _set(self, outcomes: _outcomes.Outcomes, start: Any) -> None:
        self._outcomes = outcomes = _outcomes.checked(outcomes)
        n_stages, self.n_states, self.n_actions = outcomes.shape
        #: The number of stages of a stage-dependent MDP, and None for a stationary one.
        self.horizon = n_stages if n_stages > 1 else None
        #: The distribution of the first state.
        self.start = _start_distribution(start, self.n_states)
        self._model = dp.Model(
            np.bincount(outcomes.rows, outcomes.probabilities * outcomes.rewards).reshape(outcomes.shape),
            np.r_[0, np.bincount(outcomes.rows).cumsum()],
            outcomes.successors,
            outcomes.probabilities * ~outcomes.terminated,
        )

    @property
    def rewards(self) -> np.ndarray:
        """A copy of the mean rewards, of shape (S, A) or (H, S, A)."""
        return np.array(self._model.rewards if self.horizon else self._model.rewards[0])

    def with_rewards(self, rewards: Any) -> Self:
        """The same transitions with other rewards, of shape (S,), (S, A), (H, S, A) or (S, A, S).

        With shape (S,), a state that is reached only by terminating pays once, on arrival.
        """
        return self._from(_paying(self._outcomes, rewards), self.start)

    def solve(
        self,
        horizon: int | None = None,
        gamma: float | None = None,
        regularizer: str | None = None,
        temperature: float = 1.0,
    ) -> Solution:
        """Optimal values and an optimal policy, which among equal values prefers the earlier reward.

        :param regularizer: ``"entropy"`` or ``"sqrt"``, for the operator (2.2) of Domingues (2022).
        :param temperature: The regulariser's weight, lambda.
        """
        horizon, gamma = self._criterion(horizon, gamma)
        maximum = _maximum(regularizer, temperature)
        if horizon is None:
            q, values = dp.policy_iteration(self._model, gamma, maximum)
            return Solution(float(self.start @ values), values, q, maximum(q)[1] if regularizer else q.argmax(axis=1))
        q, values = dp.backward_induction(self._model, horizon, gamma, lambda _, q: maximum(q)[0])
        policy = maximum(q)[1] if regularizer else dp.earliest_policy(self._model, q, values)
        return Solution(float(self.start @ values[0]), values, q, policy)

    def optimal_value(self, horizon: int | None = None, gamma: float | None = None) -> float:
        """The optimal value, averaged over the start distribution."""
        return self.solve(horizon, gamma).value

    def optimal_policy(self, horizon: int | None = None, gamma: float | None = None) -> np.ndarray:
        """Optimal actions, of shape (H, S), or (S,) with ``gamma`` alone."""
        return self.solve(horizon, gamma).policy

    def bellman(
        self, values: Any, gamma: float = 1.0, regularizer: str | None = None, temperature: float = 1.0, stage: int = 0
    ) -> np.ndarray:
        """The optimality operator (2.2) applied once to ``values``, of shape (S,)."""
        values = np.array(values, dtype=float)
        if values.shape != (self.n_states,):
            raise ValueError(f"`values` must have shape ({self.n_states},); got {values.shape}.")
        gamma = _checks.number("gamma", gamma, at_least=0, at_most=1)
        return _maximum(regularizer, temperature)(dp.q_values(self._model, self._stage(stage), values, gamma))[0]

    def policy_values(self, policy: Any, horizon: int | None = None, gamma: float | None = None) -> np.ndarray:
        """A policy's exact values, of shape (H, S), or (S,) with ``gamma`` alone.

        :param policy: Integer actions of shape (S,) or (H, S), or float probabilities of shape (S, A) or (H, S, A).
        """
        policy, n_stages = self._checked_policy(policy)
        horizon, gamma = self._criterion(n_stages if horizon is None else horizon, gamma)
        is_random = policy.dtype == float
        if horizon is None:
            return dp.discounted_values(self._model, policy if is_random else np.eye(self.n_actions)[policy], gamma)
        if n_stages not in (None, horizon):
            raise ValueError(f"The policy has {n_stages} stages, but horizon={horizon}. Leave `horizon` out.")
        plan = policy if n_stages else np.broadcast_to(policy, (horizon, *policy.shape))
        if is_random:
            return dp.backward_induction(self._model, horizon, gamma, lambda stage, q: np.vecdot(plan[stage], q))[1]
        return dp.follow(self._model, np.array(plan, dtype=np.int64, order="C"), gamma)

    def evaluate(self, policy: Any, horizon: int | None = None, gamma: float | None = None) -> float:
        """A policy's exact value, averaged over the start distribution. See :meth:`policy_values`."""
        return float(self.start @ np.atleast_2d(self.policy_values(policy, horizon, gamma))[0])

    def sample(
        self, states: Any, actions: Any, rng: np.random.Generator, stage: int = 0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The generative model: rewards, successors and termination flags, one draw for each state and action."""
        outcomes = self._outcomes
        try:
            rows = np.ravel_multi_index((self._stage(stage), states, actions), outcomes.shape)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"States must be integers below {self.n_states} and actions integers below {self.n_actions}: {error}"
            ) from error
        entries = dp.draw(self._model.offsets, outcomes.probabilities, np.ravel(rows), rng.random(np.size(rows)))
        entries = entries.reshape(np.shape(rows))
        return outcomes.rewards[entries], outcomes.successors[entries], outcomes.terminated[entries]

    def as_env(self, horizon: int | None = None, observe_stage: bool = False) -> gym.Env:
        """This MDP as a Gymnasium env whose episodes last ``horizon`` steps. See :class:`FiniteMDPEnv`."""
        env = FiniteMDPEnv(self, horizon, observe_stage)
        return gym.wrappers.TimeLimit(env, env.horizon)

    def _with_stage_in_state(self, horizon: int) -> "FiniteMDP":
        start = np.kron(self.start, np.eye(1, horizon + 1)[0])
        return FiniteMDP._from(_outcomes.with_stage_in_state(self._outcomes, horizon), start)

    def _stage(self, stage: int) -> int:
        stage = _checks.integer("stage", stage, at_least=0, at_most=(self.horizon or np.inf) - 1)
        return stage if self.horizon else 0

    def _criterion(self, horizon: int | None, gamma: float | None) -> tuple[int | None, float]:
        gamma = 1.0 if gamma is None else _checks.number("gamma", gamma, at_least=0, at_most=1)
        horizon = self.horizon if horizon is None else horizon
        if horizon is None:
            if gamma == 1:
                raise ValueError("Pass `horizon=...` for a finite sum, or `gamma` below 1 for an endless one.")
            return None, gamma
        horizon = _checks.integer("horizon", horizon, at_least=1, at_most=self.horizon or np.inf)
        _outcomes.check_entries("The action values", horizon, self.n_states, self.n_actions)
        return horizon, gamma

    def _checked_policy(self, policy: Any) -> tuple[np.ndarray, int | None]:
        """The policy as an array, and its number of stages if it has any."""
        policy = np.asarray(policy)
        if policy.dtype.kind in "iu":
            shape: tuple[int, ...] = (self.n_states,)
            is_valid = policy.size and policy.min() >= 0 and policy.max() < self.n_actions
        else:
            policy, shape = policy.astype(float), (self.n_states, self.n_actions)
            is_valid = policy.ndim and np.all(policy >= 0) and np.allclose(policy.sum(axis=-1), 1, rtol=0, atol=1e-5)
        if shape not in (policy.shape, policy.shape[1:]) or not is_valid:
            raise ValueError(
                f"A policy is integer actions below {self.n_actions} of shape ([H,] {self.n_states}), or float "
                f"probabilities that sum to one, of shape ([H,] {self.n_states}, {self.n_actions}); "
                f"got {policy.dtype} of shape {policy.shape}."
            )
        if policy.dtype == float:
            policy /= policy.sum(axis=-1, keepdims=True)
        return policy, None if policy.shape == shape else len(policy)


def _maximum(regularizer: str | None, temperature: float) -> Maximum:
    return hard_maximum if regularizer is None else regularized_maximum(regularizer, temperature)[0]


def _paying(outcomes: _outcomes.Outcomes, rewards: Any) -> _outcomes.Outcomes:
    """``outcomes`` with rewards of shape (S,), (S, A), (H, S, A) or (S, A, S)."""
    rewards = np.asarray(rewards, dtype=float)
    n_stages, n_states, n_actions = outcomes.shape
    by_stage = n_states == n_actions and n_stages in (1, n_states)
    if rewards.shape == (n_states, n_actions, n_states) and not by_stage:
        pairs = outcomes.rows % (n_states * n_actions)
        return outcomes._replace(rewards=rewards.reshape(-1, n_states)[pairs, outcomes.successors])
    if n_stages == 1 and rewards.shape[1:] == (n_states, n_actions):
        outcomes = _outcomes.repeated(outcomes, len(rewards))
    if rewards.shape not in (outcomes.shape, (n_states, n_actions), (n_states,)):
        raise ValueError(
            f"`rewards` must have shape (S,), (S, A), (H, S, A) or (S, A, S), with S={n_states} and A={n_actions}; "
            f"got {rewards.shape}."
        )
    on_arrival = 0.0
    if rewards.ndim == 1:
        is_terminal = ~np.isin(outcomes.successors, outcomes.successors[np.logical_not(outcomes.terminated)])
        on_arrival = rewards[outcomes.successors] * is_terminal
    rewards = np.broadcast_to(rewards[:, None] if rewards.ndim == 1 else rewards, outcomes.shape)
    return outcomes._replace(rewards=rewards.ravel()[outcomes.rows] + on_arrival)


def _start_distribution(start: Any, n_states: int) -> np.ndarray:
    if np.ndim(start) == 0:
        return np.eye(1, n_states, _checks.integer("start", start, at_least=0, at_most=n_states - 1))[0]
    start = np.array(start, dtype=float)
    if start.shape != (n_states,) or not np.all(start >= 0) or abs(start.sum() - 1) > 1e-6:
        raise ValueError(f"`start` must be a state, or {n_states} probabilities that sum to one.")
    return start / start.sum()
