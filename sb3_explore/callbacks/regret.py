"""Exact regret and PAC-MDP mistakes, from the true model (Domingues 2022, Definitions 3.1 and 3.3)."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from sb3_explore import _checks
from sb3_explore.mdp import FiniteMDP
from sb3_explore.mdp._outcomes import check_entries
from sb3_explore.mdp._states import StateIndex, is_finite


class RegretCallback(BaseCallback):
    """Records V*(s) - V^pi(s) for each episode, where s is its first state and pi the policy as the episode begins.

    It works with this package's agents, and with those of SB3 that have discrete actions and no memory: their
    randomness is integrated out, not sampled. It logs ``explore/regret``, the running total. On the continuous rooms it
    adds up V* - Q* along each episode, on a fine mesh: an unbiased estimate that suits any learner.

    :param mdp: The true model; by default the training env's. For dynamic regret, a function from the episode's
        number, counted from 0, to its model.
    :param observations: A batch with one observation for each of the model's states; an episode starts in the state
        whose observation is nearest. By default they are those of a finite space, or one-hot vectors.
    :param horizon: By default the agent's, or else the env's time limit.
    :param epsilon: Also log ``explore/mistakes``, the number of episodes whose regret is above this.
    """

    def __init__(
        self,
        mdp: FiniteMDP | Callable[[int], FiniteMDP] | None = None,
        observations: Any = None,
        horizon: int | None = None,
        epsilon: float | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(verbose)
        self._mdp = _checks.imported("mdp", mdp)
        if not (self._mdp is None or isinstance(self._mdp, FiniteMDP) or callable(self._mdp)):
            raise TypeError(f"`mdp` must be a FiniteMDP, or a function from the episode's number to one; got {mdp!r}.")
        self._points = None if observations is None else np.array(observations)
        self._horizon = None if horizon is None else _checks.integer("horizon", horizon, at_least=1)
        self.epsilon = None if epsilon is None else _checks.number("epsilon", epsilon, at_least=0)
        #: The regret of each finished episode.
        self.regrets: list[float] = []
        #: Their sum.
        self.total_regret = 0.0
        self._mistakes = 0
        self._running: dict[int, float] = {}

    @property
    def cumulative_regret(self) -> np.ndarray:
        """The regret after each episode."""
        return np.cumsum(self.regrets)

    def mistakes(self, epsilon: float) -> int:
        """The number of episodes played with a policy that was not ``epsilon``-optimal."""
        return int(np.sum(np.array(self.regrets) > _checks.number("epsilon", epsilon, at_least=0)))

    def _prepare(self) -> None:
        """Read the model, or raise if this learner's regret on this env cannot be measured."""
        model, env = self.model, self.training_env
        self._truth: Any = None
        if self._mdp is None and env.has_attr("report_gaps"):
            _ask_for_gaps(env, self._horizon or getattr(model, "horizon", None))
            return
        if not (self._is_episodic() or _has_known_policy(model)):
            raise ValueError(
                f"The policy of this {type(model).__name__} cannot be written as a table of probabilities. "
                "RegretCallback needs Discrete actions from 0 and a policy without memory or masks, as PPO's or DQN's."
            )
        self._truth = self._mdp or _true_model(env)
        limit = env.get_attr("_max_episode_steps", 0)[0] if env.has_attr("_max_episode_steps") else None
        self._stages = self._horizon or getattr(model, "horizon", limit)
        if self._stages is None:
            raise ValueError("The env has no time limit. Pass `horizon=...` to RegretCallback.")
        self._solved: FiniteMDP | None = None
        self._gaps: np.ndarray | None = None
        self._list_states(self._current_mdp())

    def _on_training_start(self) -> None:
        self._prepare()
        model = self.model
        if self.locals.get("reset_num_timesteps", True) or model.num_timesteps == 0:
            self._running.clear()
        self._beginning = np.flatnonzero(model._last_episode_starts).tolist()  # type: ignore[arg-type]
        if hasattr(model, "replay_buffer"):  # off-policy algorithms never update `_last_episode_starts`
            self._beginning = [index for index in self._beginning if index not in self._running]

    def _on_rollout_start(self) -> None:
        self._gaps = None  # the policy has been trained, or planned anew
        self._begin_episodes()

    def _on_step(self) -> bool:
        self._begin_episodes()
        for index, done in enumerate(self.locals["dones"]):
            if self._truth is None and index in self._running:
                self._running[index] += self.locals["infos"][index]["action_gap"]
            if done:
                self._beginning.append(index)
                if index in self._running:
                    self._record(self._running.pop(index))
        return True

    def _begin_episodes(self) -> None:
        if not self._beginning:
            return
        if self._truth is None:
            self._running.update(dict.fromkeys(self._beginning, 0.0))
            self._beginning = []
            return
        mdp = self._current_mdp()
        if mdp is not self._solved:
            self._solved, self._optimum, self._gaps = mdp, mdp.solve(self._stages).values[0], None
        if self._gaps is None or hasattr(self.model, "exploration_rate"):
            self._gaps = np.maximum(self._optimum - mdp.policy_values(self._policy(), self._stages)[0], 0)
        normalizer = self.model.get_vec_normalize_env()
        starts = self._states_of(self.model._last_original_obs if normalizer else self.model._last_obs)
        self._running.update({index: float(self._gaps[starts[index]]) for index in self._beginning})
        self._beginning = []

    def _record(self, regret: float) -> None:
        self.regrets.append(regret)
        self.total_regret += regret
        self.logger.record("explore/regret", self.total_regret)
        if self.epsilon is not None:
            self._mistakes += regret > self.epsilon
            self.logger.record("explore/mistakes", self._mistakes)

    def _is_episodic(self) -> bool:
        return hasattr(self.model, "policy_table")

    def _current_mdp(self) -> FiniteMDP:
        return self._truth if isinstance(self._truth, FiniteMDP) else self._truth(len(self.regrets))

    def _list_states(self, mdp: FiniteMDP) -> None:
        space = self.model.observation_space
        self._index, self._observations = None, self._points
        # A last state may have no coordinate of its own, if episodes only end there.
        is_one_hot = isinstance(space, spaces.Box) and space.shape in [(mdp.n_states,), (mdp.n_states - 1,)]
        index = StateIndex(space) if is_finite(space) else None
        if self._points is not None:
            count = len(self._points)
        elif index and index.n_states == mdp.n_states:
            self._index, count = index, index.n_states
        elif is_one_hot:
            check_entries("The one-hot observations", mdp.n_states, mdp.n_states)
            self._observations, count = np.eye(mdp.n_states, *space.shape, dtype=space.dtype), mdp.n_states  # type: ignore
        else:
            count = 0
        if count != mdp.n_states or mdp.n_actions != self.model.action_space.n:  # type: ignore[attr-defined]
            raise ValueError(
                f"The model has {mdp.n_states} states and {mdp.n_actions} actions, which {space} and "
                f"{self.model.action_space} do not match. Pass `observations`, one for each state, or another `mdp`."
            )
        if self._index and not self._is_episodic():
            self._observations = self._index.observations()

    def _states_of(self, observations: Any) -> Any:
        if self._index:
            return self._index.batch(observations)[0]
        points = np.reshape(self._observations, (len(self._observations), -1))  # type: ignore[arg-type]
        distances = np.array([np.square(points - np.ravel(each).astype(float)).sum(axis=1) for each in observations])
        if self._points is None and distances.min(axis=1).any():
            raise ValueError("The observations are not one-hot. Pass `observations`, one for each state.")
        return distances.argmin(axis=1)

    def _policy(self, deterministic: bool = False) -> np.ndarray:
        model: Any = self.model
        if self._is_episodic():
            return model.policy_table(self._observations, deterministic=deterministic)
        normalizer = model.get_vec_normalize_env()
        observations = normalizer.normalize_obs(self._observations) if normalizer else self._observations
        was_training = model.policy.training
        model.policy.set_training_mode(False)
        if deterministic:
            policy, _ = model.policy.predict(observations, deterministic=True)
        else:
            policy = _action_probabilities(model, observations)
        model.policy.set_training_mode(was_training)
        return policy


def _ask_for_gaps(env: VecEnv, horizon: int | None) -> None:
    own = env.get_attr("horizon", 0)[0]
    if {horizon or own, *(env.get_attr("_max_episode_steps") if env.has_attr("_max_episode_steps") else ())} != {own}:
        raise ValueError(
            f"The env's optimum is for episodes of {own} steps. Make it with `horizon=...` to change that."
        )
    if env.env_is_wrapped(gym.RewardWrapper, 0)[0]:
        raise ValueError(
            "A wrapper changes this env's rewards, so its optimum is unknown. Remove it, or pass `mdp=...`."
        )
    env.env_method("report_gaps")


def _true_model(env: VecEnv) -> FiniteMDP:
    """The model of the first env. Its start is left at 0, since each episode's own first state is used."""
    if isinstance(env.unwrapped, DummyVecEnv):
        return FiniteMDP.from_env(env.unwrapped.envs[0], start=0)
    if any(env.env_is_wrapped(wrapper, 0)[0] for wrapper in (gym.RewardWrapper, gym.ActionWrapper)):
        raise ValueError(
            "A wrapper in another process changes the env's rewards or actions, so its model cannot be read. "
            "Pass `mdp=...` to RegretCallback, such as `FiniteMDP.from_env` of an env with the same wrappers."
        )
    return FiniteMDP.from_env(env.get_attr("unwrapped", 0)[0], start=0)


def _has_known_policy(model: Any) -> bool:
    """Whether the action depends on the observation alone. Recurrent and maskable policies take more arguments."""
    if not isinstance(model.action_space, spaces.Discrete) or model.action_space.start:  # SB3 ignores `start`
        return False
    distribution = getattr(model.policy, "get_distribution", None)
    return hasattr(model, "exploration_rate") or (
        distribution is not None and len(signature(distribution).parameters) == 1
    )


def _action_probabilities(model: Any, observations: Any) -> np.ndarray:
    """What an SB3 algorithm plays at each observation while it collects experience, of shape (S, A)."""
    if hasattr(model, "exploration_rate"):
        n_actions = model.action_space.n
        epsilon = 1.0 if model.num_timesteps < model.learning_starts else model.exploration_rate
        greedy, _ = model.policy.predict(observations, deterministic=True)
        return epsilon / n_actions + (1 - epsilon) * np.eye(n_actions)[greedy]
    with th.no_grad():
        tensor, _ = model.policy.obs_to_tensor(observations)
        return model.policy.get_distribution(tensor).distribution.probs.cpu().numpy()
