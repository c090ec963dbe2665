"""What the agents with a stopping rule share."""

import math
import warnings
from abc import abstractmethod
from typing import Any, ClassVar, Self

from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_explore import _checks
from sb3_explore.agents.tabular.base import TabularAgent
from sb3_explore.mdp import FiniteMDP
from sb3_explore.mdp._episodes import EpisodeSampler, Step
from sb3_explore.state.snapshots import Names

_REPLAN_GROWTH = 0.001
# Counts pass through float64, which is exact up to 2^53.
_MAX_STEPS = 2**53


class StoppingAgent(TabularAgent):
    """An agent that ends ``learn`` once it can vouch for an error of at most ``epsilon``.

    :param epsilon: The error to stop at. Without it the agent runs for all the steps it is given.
    :param delta: The probability with which the guarantee may fail.
    :param bonus_scale: Multiplies the confidence terms. Below 1 the agent stops sooner, without the guarantee.
    :param replan_growth: Plan, and test the rule, only when the steps have grown by this share: by default 0.001 with
        ``epsilon`` and 0 without. The bounds hold however the data was gathered, so the guarantee stands.
    """

    saved: ClassVar[Names] = ("error_bound", "_first_states", "_planned_at")

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        epsilon: float | None = None,
        delta: float = 0.1,
        bonus_scale: float = 1.0,
        replan_growth: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.epsilon = None if epsilon is None else _checks.number("epsilon", epsilon, above=0)
        self.delta = _checks.number("delta", delta, above=0, at_most=1)
        self.bonus_scale = _checks.number("bonus_scale", bonus_scale, above=0)
        if replan_growth is None:
            replan_growth = _REPLAN_GROWTH if self.epsilon else 0.0
        self.replan_growth = _checks.number("replan_growth", replan_growth, at_least=0)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def simulate(self, total_episodes: int) -> Self:
        """As ``learn``, but on the env's exact model, where all the episodes between two plans are drawn at once.

        The time grows with the logarithm of the episodes, so the papers' constants are within reach. The env must be
        one that ``FiniteMDP.from_env`` reads. It is not stepped, so its ``Monitor`` records nothing.
        """
        left = _checks.integer("total_episodes", total_episodes, at_least=0, at_most=_MAX_STEPS // self.horizon)
        sampler = EpisodeSampler(self._true_model())
        self._setup_learn(0, reset_num_timesteps=False, tb_log_name=type(self).__name__)
        self._last_obs = None  # `learn` then starts a new episode
        self._first_states += [state for state in sampler.first_states if state not in self._first_states]
        logged = 0
        while True:
            self._replan()
            if self.stopped or not left or self._episode_num > 2 * logged:
                logged = self._episode_num
                self.dump_logs()
            if self.stopped or not left:
                break
            n_episodes = min(max(int(self.replan_growth * self._n_updates / self.horizon), 1), left)
            self._take_in(list(sampler.play(self.policy_table(deterministic=False), n_episodes, self._rng)))
            self._end_episode(n_episodes)
            self._episode_num += n_episodes
            left -= n_episodes
        self._budget_ended()
        return self

    def dump_logs(self) -> None:
        if self.epsilon and math.isfinite(self.error_bound):
            self.logger.record("explore/error_bound", self.error_bound)
            self.logger.record("explore/stopping_progress", min(self.epsilon / max(self.error_bound, 1e-300), 1.0))
        super().dump_logs()

    @abstractmethod
    def _backup(self) -> float:
        """Plan, and return the error bound; without ``epsilon``, infinity."""

    def _build(self) -> None:
        super()._build()
        #: What the stopping rule compared with ``epsilon`` at the latest plan; infinite without ``epsilon``.
        self.error_bound = math.inf
        self._first_states: list[int] = []
        self._planned_at = 0

    def _plan(self) -> None:
        is_due = self._n_updates >= self._planned_at * (1 + self.replan_growth)
        # The papers fix the first state. Here the bound must hold at each one that has come up.
        for state, stage in zip(self._observations, self._stages, strict=True):
            if stage == 0 and state not in self._first_states:
                self._first_states.append(state)
                is_due = True
        self._replan(is_due)

    def _replan(self, is_due: bool = True) -> None:
        if is_due:
            self._planned_at = self._n_updates
            self.error_bound = float(self._backup())
        self.stopped = self.epsilon is not None and self.error_bound <= self.epsilon

    def _true_model(self) -> FiniteMDP:
        if not isinstance(self.env, DummyVecEnv):
            raise ValueError("`simulate` reads the model of an env in this process. Pass a plain env to `set_env`.")
        mdp = FiniteMDP.from_env(self.env.envs[0])
        if (mdp.n_states, mdp.n_actions) != (self.n_states, self.n_actions) or self.horizon > (mdp.horizon or math.inf):
            raise ValueError(
                f"The env's model does not match the agent's {self.n_states} states, {self.n_actions} actions and "
                f"horizon={self.horizon}. Remove the wrappers that change them, or use `learn`."
            )
        return mdp

    def _take_in(self, steps: list[Step]) -> None:
        rewards = self._rewards
        for _, _, reward, _, terminated, _, _ in steps:
            if not rewards.low <= reward <= rewards.high:
                rewards.admit(reward)
            rewards.has_terminated |= terminated
        for step in steps:
            self._observe(*step)
            self._n_updates += step[-1]
            self.num_timesteps += step[-1]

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
        super()._observe(observation, action, reward, next_observation, terminated, stage)
        self._counts.pending[-1] = times

    def _end_episode(self, times: int = 1) -> None:
        """Runs after so many episodes of one policy."""

    def _budget_ended(self) -> None:
        if self.epsilon and not self.stopped:
            warnings.warn(
                f"{type(self).__name__} used up its budget before its stopping rule fired: the error bound is "
                f"{self.error_bound:.3g}, above epsilon={self.epsilon:g}, so the policy has no guarantee yet. The "
                "papers' constants often need millions of episodes, which `simulate` plays in seconds on an env with a "
                "known model. Otherwise call `learn` again, raise `epsilon`, or lower `bonus_scale`, which gives up "
                "the guarantee.",
                stacklevel=3,
            )
