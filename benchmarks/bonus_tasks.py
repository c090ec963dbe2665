"""The tasks on which bonuses are measured, each with the learner's settings. Every method gets the same ones."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from shortcuts import CompiledView, LeanVecEnv, trace_policy
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env

import sb3_explore

ROOMS_PPO = {"n_steps": 256, "batch_size": 256, "n_epochs": 5, "ent_coef": 0.01}
MINIGRID_PPO = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "ent_coef": 0.005, "learning_rate": 7e-4}
SMALL_SAC = {"learning_starts": 1000, "batch_size": 128, "learning_rate": 1e-3, "net_arch": [64, 64]}
DEEP_SEA_DQN = {
    "learning_rate": 1e-3,
    "batch_size": 128,
    "target_update_interval": 200,
    "exploration_final_eps": 0.01,
    "exploration_fraction": 0.02,
}


class GaussianNoise(gym.ObservationWrapper):
    def __init__(self, env: gym.Env, deviation: float) -> None:
        super().__init__(env)
        self.deviation = deviation
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, env.observation_space.shape, np.float32)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation + self.deviation * self.np_random.standard_normal(observation.shape, np.float32)


@dataclass(frozen=True)
class Task:
    env_id: str
    algorithm: type[BaseAlgorithm]
    n_envs: int
    steps: int
    settings: dict[str, Any]
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    #: The number of last episodes over which the outcome is taken.
    last: int = 100
    noise: float = 0.0
    colours: bool = False

    def make_env(self, quick: bool = True) -> gym.Env:
        env = gym.make(self.env_id, disable_env_checker=quick, **self.env_kwargs)
        if self.env_id.startswith("minigrid:"):
            if quick:
                CompiledView(env.unwrapped)
            env = sb3_explore.MiniGridOneHotWrapper(env, self.colours)
        return GaussianNoise(env, self.noise) if self.noise else env

    def make_model(self, seed: int, wrapper: Any = None, quick: bool = True) -> Any:
        """The learner. ``quick`` saves time without changing the method: the shortcuts, and torch's fused Adam."""
        vec_env = LeanVecEnv if quick else None
        env = make_vec_env(partial(self.make_env, quick), self.n_envs, seed, wrapper_class=wrapper, vec_env_cls=vec_env)
        settings = dict(self.settings)
        policy = {"net_arch": settings.pop("net_arch", None)}
        if quick:
            policy["optimizer_kwargs"] = {"fused": True, "eps": 1e-5 if self.algorithm is PPO else 1e-8}
        model = self.algorithm("MlpPolicy", env, seed=seed, device="cpu", policy_kwargs=policy, **settings)
        if quick:
            trace_policy(model.policy)
        return model


COORDINATES = "Explore/NineRoomsNoisyCoordinates-v0"
MULTI_ROOM = "minigrid:MiniGrid-MultiRoom-N4-S5-v0"
TASKS = {
    "rooms": Task("Explore/NineRooms-v0", PPO, 8, 400_000, ROOMS_PPO),
    "rooms_one_env": Task("Explore/NineRooms-v0", PPO, 1, 400_000, {**ROOMS_PPO, "n_steps": 2048}),
    "noisy_coordinates": Task(COORDINATES, PPO, 8, 800_000, ROOMS_PPO),
    "noisy_coordinates_high_rate": Task(COORDINATES, PPO, 8, 800_000, {**ROOMS_PPO, "learning_rate": 2e-3}),
    "noisy_tv": Task("Explore/NineRoomsNoisyTV-v0", PPO, 8, 400_000, ROOMS_PPO),
    "multi_room": Task(MULTI_ROOM, PPO, 16, 400_000, MINIGRID_PPO),
    "noisy_multi_room": Task(MULTI_ROOM, PPO, 16, 800_000, MINIGRID_PPO, noise=0.01),
    "key_corridor": Task("minigrid:MiniGrid-KeyCorridorS3R3-v0", PPO, 16, 800_000, MINIGRID_PPO),
    "obstructed_maze": Task(
        "minigrid:MiniGrid-ObstructedMaze-1Dlhb-v0", PPO, 16, 3_000_000, MINIGRID_PPO, colours=True
    ),
    "deep_sea": Task("Explore/DeepSea-v0", DQN, 1, 42_000, DEEP_SEA_DQN, {"size": 14}, last=300),
    "mountain_car": Task(
        "MountainCarContinuous-v0", SAC, 1, 50_000, {**SMALL_SAC, "gamma": 0.999, "train_freq": 4}, last=20
    ),
    "cart_pole": Task("CartPole-v1", PPO, 8, 100_000, {"n_steps": 128, "batch_size": 256}),
    "pendulum": Task("Pendulum-v1", SAC, 1, 12_000, {**SMALL_SAC, "train_freq": 2}, last=20),
}
