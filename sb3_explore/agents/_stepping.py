"""Stepping an agent's envs. ``DummyVecEnv`` costs more than a whole tabular step, so its envs are stepped directly."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

#: (successor, reward, terminated, done, info, the observation to act on next), in the env's own format.
Outcome = tuple[Any, float, bool, bool, dict[str, Any], Any]


def split(space: spaces.Space, batch: Any) -> list[Any]:
    """A ``VecEnv``'s batch of observations, one by one."""
    return list(batch if isinstance(batch, np.ndarray) else iterate(batch_space(space), batch))


def stack(space: spaces.Space, observations: Any) -> Any:
    """The inverse of :func:`split`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        batch: Any = create_empty_array(space, len(observations))
        return concatenate(space, observations, batch)
    return np.array(observations, dtype=space.dtype)


class Stepper:
    """Steps any ``VecEnv``, whose envs must end their episodes by the horizon unless it is a bare ``SubprocVecEnv``."""

    def __init__(self, env: VecEnv, horizon: int, action_table: np.ndarray) -> None:
        self.env = env
        self.horizon = horizon
        self.action_table = action_table

    def step(self, actions: list[int], stages: list[int]) -> list[Outcome]:
        batch, rewards, dones, infos = self.env.step(self.action_table[actions])
        outcomes = []
        for index, observation in enumerate(split(self.env.observation_space, batch)):
            done, info = bool(dones[index]), infos[index]
            if stages[index] + 1 == self.horizon and not done:
                info = {**info, "TimeLimit.truncated": True, "terminal_observation": observation}
                observation, done = self._reset(index), True
            terminated = done and not info.get("TimeLimit.truncated", False)
            successor = info["terminal_observation"] if done else observation
            outcomes.append((successor, float(rewards[index]), terminated, done, info, observation))
        return outcomes

    def _reset(self, index: int) -> Any:
        if type(self.env) is not SubprocVecEnv:  # a wrapper would miss the reset, and not transform its observation
            raise ValueError(
                f"An episode outlasted horizon={self.horizon}, and {type(self.env).__name__} cannot cut it short. "
                f"Make its envs with `max_episode_steps={self.horizon}`, or raise `horizon`."
            )
        [(observation, _)] = self.env.env_method("reset", indices=index)
        return observation


class DirectStepper(Stepper):
    """Does what ``DummyVecEnv.step`` does, without its copies, and truncates episodes at the horizon."""

    env: DummyVecEnv

    def __init__(self, env: DummyVecEnv, horizon: int, action_table: np.ndarray) -> None:
        super().__init__(env, horizon, action_table)
        # Envs are quicker with an int than with NumPy's. An array is copied, since an env may write to it.
        is_discrete = isinstance(env.action_space, spaces.Discrete)
        #: From the agent's action to the env's.
        self.own = action_table.tolist().__getitem__ if is_discrete else lambda action: action_table[action].copy()

    def step(self, actions: list[int], stages: list[int]) -> list[Outcome]:
        return [self.outcome(i, stages[i], *env.step(self.own(actions[i]))) for i, env in enumerate(self.env.envs)]

    def outcome(
        self, index: int, stage: int, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any
    ) -> Outcome:
        """What an env's ``step`` returned at that stage. If the episode is over, the env is reset."""
        if not (terminated or truncated or stage + 1 == self.horizon):
            return observation, float(reward), False, False, info, observation
        successor = deepcopy(observation)  # the reset may overwrite the env's array
        info = {**info, "TimeLimit.truncated": not terminated, "terminal_observation": successor}
        observation, self.env.reset_infos[index] = self.env.envs[index].reset()
        return successor, float(reward), bool(terminated), True, info, observation


def make_stepper(env: VecEnv, horizon: int, action_table: np.ndarray) -> Stepper:
    # A subclass of DummyVecEnv may have changed `step`.
    return (DirectStepper if type(env) is DummyVecEnv else Stepper)(env, horizon, action_table)  # type: ignore[arg-type]
