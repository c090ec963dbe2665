"""The envs and wrappers from which the learning suite builds its tasks."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from quick_minigrid import CompiledView
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from sb3_explore import MiniGridOneHotWrapper


class Yard(gym.Env):
    """A 12 x 12 grid with a wall, and a goal behind it that pays 1. A goal or a trap ends the episode.

    :param fine: What a trap costs.
    """

    observation_space = spaces.Box(0, 1, (2,))
    action_space = spaces.Discrete(4)
    TRAPS = ((2, 3), (4, 6), (1, 8))

    def __init__(self, traps: bool = False, fine: float = 1.0) -> None:
        self.traps, self.fine = self.TRAPS if traps else (), fine

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.place = (0, 0)
        return np.zeros(2, np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        dx, dy = ((1, 0), (0, 1), (-1, 0), (0, -1))[action]
        x, y = min(max(self.place[0] + dx, 0), 11), min(max(self.place[1] + dy, 0), 11)
        if x != 6 or y >= 10:
            self.place = (x, y)
        goal, trap = self.place[0] >= 10 and self.place[1] <= 3, self.place in self.traps
        return np.float32(self.place) / 12, goal - self.fine * trap, goal or trap, False, {"is_success": goal}


class NearExit(Yard):
    """Every step costs 1, and an exit eight steps from the start ends the episode. There is nothing else to find."""

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        return super().step(action)[0], -1.0, self.place == (4, 4), False, {}


class Deadline(gym.wrappers.TimeLimit):
    """A time limit that is reported as a termination, as in many envs written before Gymnasium."""

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, terminated or truncated, False, info


class YardPicture(gym.ObservationWrapper):
    """The yard as a grey picture of 36 x 36 pixels."""

    observation_space = spaces.Box(0, 255, (36, 36, 1), np.uint8)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        picture = np.zeros((12, 12, 1), np.uint8)
        picture[6, :10] = 100
        picture[self.unwrapped.place] = 255
        return picture.repeat(3, axis=0).repeat(3, axis=1)


def multi_room() -> gym.Env:
    return MiniGridOneHotWrapper(
        CompiledView(gym.make("minigrid:MiniGrid-MultiRoom-N4-S5-v0", disable_env_checker=True))
    )


def noisy_cost_rooms() -> gym.Env:
    """Nine rooms, with a noisy cost of 0.01 a step, which takes 1 from a return."""
    env = gym.make("Explore/NineRooms-v0")
    return gym.wrappers.TransformReward(env, lambda reward: reward - env.np_random.normal(0.01, 0.01))


gym.register("NoisyCostRooms-v0", noisy_cost_rooms)
gym.register("BitFlipping-v0", lambda: BitFlippingEnv(15, max_steps=15))
gym.register("Yard-v0", Yard, max_episode_steps=100)
gym.register("YardDeadline-v0", lambda: Deadline(Yard(), 100))
gym.register("NearExit-v0", NearExit, max_episode_steps=100)
gym.register("YardPicture-v0", lambda: YardPicture(Yard()), max_episode_steps=100)
gym.register("MultiRoom-v0", multi_room)


class RewrittenRewards(VecEnvWrapper):
    """Pays ``scale`` times the reward, less ``cost`` a step. The monitor beneath keeps the task's own returns."""

    def __init__(self, venv: VecEnv, scale: float, cost: float) -> None:
        super().__init__(venv)
        self.scale, self.cost = scale, cost

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, (self.scale * rewards - self.cost).astype(np.float32), dones, infos


class PointGoals(VecEnvWrapper):
    """Gives EnvPool's PointMaze the ``compute_reward`` that HER needs."""

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        return self.venv.step_wait()

    def env_method(self, name: str, achieved: np.ndarray, desired: np.ndarray, *_: Any, **__: Any) -> list[Any]:
        return [np.linalg.norm(achieved - desired, axis=-1) <= 0.45]


class VectorView(VecEnvWrapper):
    """Observations as one float vector, with what a user's own env might add to it.

    :param noise: The deviation of Gaussian noise on every coordinate.
    :param drifts: The number of added coordinates that wander by themselves.
    :param clock: The time limit, if the share of it that is left is to be added.
    """

    def __init__(
        self,
        venv: VecEnv,
        seed: int,
        noise: float = 0.0,
        drifts: int = 0,
        clock: int = 0,
    ) -> None:
        self.noise, self.clock = noise, clock
        self.rng = np.random.default_rng([seed, 1])
        self.time, self.walks = np.zeros(venv.num_envs), np.zeros((venv.num_envs, drifts))
        size = self._view(venv.reset(), slice(None)).shape[1]
        super().__init__(venv, spaces.Box(-np.inf, np.inf, (size,), np.float32))

    def reset(self) -> np.ndarray:
        self.time[:] = 0
        return self._view(self.venv.reset(), slice(None))

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.time += 1
        if self.walks.size:
            self.walks += 0.05 * self.rng.standard_normal(self.walks.shape) - 0.01 * self.walks
        for env in dones.nonzero()[0]:
            last = infos[env]["terminal_observation"]
            last = {key: value[None] for key, value in last.items()} if isinstance(last, dict) else last[None]
            infos[env]["terminal_observation"] = self._view(last, [env])[0]
        self.time[dones] = 0
        return self._view(observations, slice(None)), rewards, dones, infos

    def _view(self, observations: Any, envs: Any) -> np.ndarray:
        parts = list(observations.values()) if isinstance(observations, dict) else [observations]
        parts += [self.walks[envs]] * bool(self.walks.size)
        parts += [1 - self.time[envs] / self.clock] if self.clock else []
        vectors = parts[0].astype(np.float32, copy=False) if len(parts) == 1 else np.column_stack(parts).astype("f4")
        return vectors + self.noise * self.rng.standard_normal(vectors.shape, np.float32) if self.noise else vectors
