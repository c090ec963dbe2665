"""Reward-free exploration: RF-UCRL (Kaufmann et al. 2021) and RF-Express (Menard et al. 2021).

They follow section 5.1 of Domingues (2022).
"""

import math
import warnings
from abc import abstractmethod
from typing import Any

import numpy as np
from numba import njit
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents.tabular._counts import Arrays, expected
from sb3_explore.agents.tabular._stopping import StoppingAgent
from sb3_explore.mdp._dynamic_programming import Model


def rf_ucrl_bonus(n: np.ndarray, horizon: int, n_states: int, n_actions: int, delta: float) -> np.ndarray:
    """sqrt(2 H^2 beta / n), with the threshold beta of Theorem 5.1."""
    threshold = math.log(2 * horizon * n_states * n_actions / delta)
    return np.sqrt(2 * horizon**2 * (threshold + (n_states - 1) * (1 + np.log1p(n / max(n_states - 1, 1)))) / n)


def rf_express_bonus(n: np.ndarray, horizon: int, n_states: int, n_actions: int, delta: float) -> np.ndarray:
    """15 H^2 beta / n, with the threshold beta of Theorem 5.2. Its 3 is Menard et al.'s; the thesis prints 2."""
    threshold = math.log(3 * horizon * n_states * n_actions / delta)
    return 15 * horizon**2 * (threshold + n_states * np.log(8 * math.e * (n + 1))) / n


@njit(cache=True)
def error_backup(
    arrays: Arrays, bonuses: np.ndarray, growth: float, clip: bool, uniform: bool, errors: np.ndarray
) -> None:
    """Eq. 5.1 (``growth`` = 1) or RF-Express's W (``growth`` = 1 + 1 / H), into ``errors`` of shape (H, S, A).

    An untried action is worth H if ``clip``. Otherwise it has one visit's bonus, and leads to the least known state,
    or if ``uniform`` to any state with equal odds.
    """
    horizon, n_states, n_actions = errors.shape
    visits, cap = arrays[0], float(horizon) if clip else np.inf
    later, now = np.zeros(n_states + 1), np.zeros(n_states + 1)
    for stage in range(horizon - 1, -1, -1):
        row = np.uint64(stage * n_states * n_actions % len(visits))
        unknown, table = cap if clip else later.sum() / n_states if uniform else later.max(), errors[stage]
        for state in range(n_states):
            best = 0.0
            for action in range(n_actions):
                value = min(cap, bonuses[row] + growth * (expected(arrays, row, later) if visits[row] else unknown))
                table[state, action], best = value, max(best, value)
                row += np.uint64(1)
            now[state] = best
        later, now = now, later


class RewardFreeAgent(StoppingAgent):
    """Explores so as to estimate the transitions well enough to plan for any reward. Rewards do not steer it.

    Until :meth:`plan` is given other rewards, it recommends a policy for those that the env happened to pay.

    :param clip: Act on the errors clipped at H, as the theorems do. They then tie for a long time, and the agent walks
        at random. The stopping rule uses the clipped errors either way.
    :param untried: Where an untried action is taken to lead, without ``clip``: to the least known state
        (``"optimistic"``), or to any with equal odds (``"uniform"``), as in the papers. The first covers far sooner.
    :param kwargs: ``epsilon``, the error to stop at, for rewards in [0, 1]; ``delta``, the probability with which the
        guarantee may fail (0.1); ``bonus_scale``, below 1 to stop sooner without it; ``replan_growth``, the share by
        which the steps must grow between two plans; and the other tabular agents'.
    """

    saved = ("_task", "_on_arrival", "_endings")
    _task: np.ndarray | None
    #: The part of the task that depends on the successor: shape (S,) or (S, A, S).
    _on_arrival: np.ndarray | None

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        clip: bool = False,
        untried: str = "optimistic",
        **kwargs: Any,
    ) -> None:
        self.clip = _checks.flag("clip", clip)
        self.untried = _checks.choice("untried", untried, ["optimistic", "uniform"])
        super().__init__(policy, env, horizon, seed, **kwargs)

    def plan(self, rewards: Any) -> np.ndarray:
        """The best policy for ``rewards`` in the estimated model, of shape (H, S). ``predict`` then recommends it.

        :param rewards: Shape (S,), (S, A), (H, S, A) or (S, A, S); None goes back to the env's own. With shape (S,), a
            state in which episodes terminate pays once, on arrival. Where H = S = A, three axes mean (H, S, A).
        """
        if callable(rewards):
            raise TypeError("`rewards` must be a table. Write the function's values as an array of shape (S, A).")
        on_arrival = None
        if rewards is not None:
            pairs = (self.n_states, self.n_actions)
            shapes = [pairs[:1], pairs, (self.horizon, *pairs), (*pairs, self.n_states)]
            rewards = np.array(rewards, dtype=float)
            if rewards.shape not in shapes or not np.isfinite(rewards).all():
                raise ValueError(f"`rewards` must be finite, with a shape among {shapes}; got {rewards.shape}.")
            if rewards.shape not in shapes[1:3]:
                on_arrival = rewards
                self._warn_of_unknown_endings()
            if rewards.shape not in shapes[:3]:
                rewards = np.zeros(pairs)
            rewards = rewards if rewards.ndim == 3 else rewards.reshape(1, self.n_states, -1)
        self._task, self._on_arrival, self._recommended = rewards, on_arrival, None
        return self.policy_table()

    @abstractmethod
    def _bonus(self, visits: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _growth(self) -> float: ...

    @abstractmethod
    def _error_of_values(self, first_error: float) -> float:
        """A bound on the error of any policy's estimated value, from the recursion at the first state."""

    def _build(self) -> None:
        super()._build()
        self._task = self._on_arrival = None
        #: How often each (row, state) ended an episode. The counts merge all such states into one.
        self._endings: dict[tuple[int, int], int] = {}

    def _observe(
        self,
        observation: int,
        action: int,
        reward: float,
        next_observation: int,
        terminated: bool,
        stage: int,
        times: int = 1,
    ) -> None:
        super()._observe(observation, action, reward, next_observation, terminated, stage, times)
        if terminated:
            ending = int(self._counts.pending[-4]), next_observation
            self._endings[ending] = self._endings.get(ending, 0) + times

    def _warn_of_unknown_endings(self) -> None:
        _, successors, counts = self._counts.transitions()
        if counts[successors == self.n_states].sum() > sum(self._endings.values()):
            warnings.warn(
                "This agent's file does not record the states in which its episodes terminated, so those arrivals "
                "pay nothing. Train a new agent to plan for a terminal goal.",
                stacklevel=3,
            )

    def _task_rewards(self, task: np.ndarray) -> np.ndarray:
        """The task's mean rewards under the estimated transitions, of shape (stages, S, A)."""
        if self._on_arrival is None:
            return task
        ended = np.array([(*key, count) for key, count in self._endings.items()], np.int64).reshape(-1, 3).T
        visits = self._counts.visits
        if self._on_arrival.ndim == 1:
            rows, states, counts = ended
            paid = counts * self._on_arrival[states] * ~self._seen[:, states].any(axis=0)
        else:
            moves = np.array(self._counts.transitions(), np.int64)
            rows, states, counts = np.hstack([moves[:, moves[1] < self.n_states], ended])
            paid = counts * self._on_arrival.reshape(-1, self.n_states)[rows % visits[0].size, states]
        return task + np.bincount(rows, paid, visits.size).reshape(visits.shape) / np.maximum(visits, 1)

    def _backup(self) -> float:
        self._draw_salt()
        arrays, bound = self._counts.arrays, math.inf
        visits = arrays[0]
        bonuses = np.full(len(visits), self.bonus_scale * self._bonus(np.ones(1)))
        bonuses[visits > 1] = self.bonus_scale * self._bonus(visits[visits > 1])
        if self.clip or self.epsilon:
            error_backup(arrays, bonuses, self._growth(), True, False, self._q)
        if self.epsilon:
            first_error = self._q[0, self._first_states].max()
            # Both the best policy's value and the recommended one's may be off.
            bound = 2 * self._error_of_values(first_error)
        if not self.clip:
            error_backup(arrays, bonuses, self._growth(), False, self.untried == "uniform", self._q)
        return bound

    def _reward_scale(self) -> tuple[float, float]:
        if self._task is None:
            return super()._reward_scale()
        rewards = self._task_rewards(self._task)
        low = min(rewards.min(), 0.0 if self._rewards.has_terminated else np.inf)
        return low, rewards.max() - low or 1.0

    def _estimated_model(self) -> Model:
        if self._task is None:
            return super()._estimated_model()
        low, width = self._reward_scale()
        return self._counts.model((self._task_rewards(self._task) - low) / width, -low / width)


class RFUCRL(RewardFreeAgent):
    """RF-UCRL (Algorithm 5.1), with bonuses in 1 / sqrt(n). See :class:`RewardFreeAgent` for the arguments."""

    def _bonus(self, visits: np.ndarray) -> np.ndarray:
        return rf_ucrl_bonus(visits, self.horizon, self.n_states, self.n_actions, self.delta)

    def _growth(self) -> float:
        return 1.0

    def _error_of_values(self, first_error: float) -> float:
        return first_error


class RFExpress(RewardFreeAgent):
    """RF-Express (Theorem 5.2), with bonuses in 1 / n. See :class:`RewardFreeAgent` for the arguments."""

    def _bonus(self, visits: np.ndarray) -> np.ndarray:
        return rf_express_bonus(visits, self.horizon, self.n_states, self.n_actions, self.delta)

    def _growth(self) -> float:
        return 1 + 1 / self.horizon

    def _error_of_values(self, first_error: float) -> float:
        return 3 * math.e * math.sqrt(first_error) + first_error
