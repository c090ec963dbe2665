"""The tasks on which bonuses are measured, each with the learner's settings. Every method gets the same ones."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium as gym
import misleading_envs  # noqa: F401 (registers its envs)
from bonus_envs import PointGoals, RewrittenRewards, VectorView
from sb3_contrib import TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from sb3_explore import make_envpool_env
from sb3_explore.experiments.suites.envs import MiniGridView


@dataclass(frozen=True)
class Learner:
    algorithm: type[BaseAlgorithm]
    n_envs: int
    settings: dict[str, Any]

    def changed(self, n_envs: int | None = None, **settings: Any) -> "Learner":
        return Learner(self.algorithm, n_envs or self.n_envs, self.settings | settings)


GRID = Learner(PPO, 16, {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "ent_coef": 0.005, "learning_rate": 7e-4})
CONTROL = Learner(PPO, 8, {"n_steps": 256, "batch_size": 256})
ROOMS = CONTROL.changed(n_epochs=5, ent_coef=0.01)
SMALL_DQN = Learner(DQN, 8, {"learning_rate": 1e-3, "batch_size": 128, "train_freq": 2, "target_update_interval": 800})
DEEP_SEA_DQN = SMALL_DQN.changed(
    1, train_freq=4, target_update_interval=200, exploration_final_eps=0.01, exploration_fraction=0.02
)
SMALL_SAC = Learner(SAC, 1, {"learning_starts": 1000, "batch_size": 128, "learning_rate": 1e-3, "net_arch": [64, 64]})
SEA_DQN = DEEP_SEA_DQN.changed(8, train_freq=2, buffer_size=50_000)
HER = {"replay_buffer_class": HerReplayBuffer, "buffer_size": 50_000}
HER_DQN = SMALL_DQN.changed(1, gamma=0.9, train_freq=4, target_update_interval=200, net_arch=[256], **HER)
HER_SAC = SMALL_SAC.changed(4, gamma=0.95, learning_starts=2000, **HER)


@dataclass(frozen=True)
class Task:
    #: EnvPool's name for the task, or Gymnasium's after ``gym:``.
    env_id: str
    learner: Learner
    steps: int
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    #: The arguments of ``VectorView``, if the task needs one.
    view: dict[str, Any] | None = None
    #: The learner is paid ``scale`` times the reward, less ``cost`` a step.
    scale: float = 1.0
    cost: float = 0.0
    #: Whether the outcome is the share of episodes that succeed, in place of their return.
    by_success: bool = False

    def make_env(self, seed: int, wrapper: Any = None, n_envs: int | None = None) -> VecEnv:
        n_envs = n_envs or self.learner.n_envs
        if self.env_id.startswith("gym:"):
            make = partial(gym.make, self.env_id[4:], disable_env_checker=True, **self.env_kwargs)
            env = make_vec_env(make, n_envs, seed, wrapper_class=wrapper)
        elif wrapper is None:
            env = make_envpool_env(self.env_id, n_envs, seed, num_threads=1, **self.env_kwargs)
            env = PointGoals(env) if "replay_buffer_class" in self.learner.settings else env
        else:
            raise ValueError("EnvPool's envs are compiled, and take no Gymnasium wrapper.")
        env = MiniGridView(env) if self.env_id.startswith("MiniGrid") else env
        env = env if self.view is None else VectorView(env, seed, **self.view)
        return env if (self.scale, self.cost) == (1, 0) else RewrittenRewards(env, self.scale, self.cost)

    def make_model(self, env: VecEnv, seed: int) -> Any:
        algorithm, settings = self.learner.algorithm, dict(self.learner.settings)
        # Torch's fused Adam is the same method, and quicker on networks this small.
        adam = {"fused": True, "eps": 1e-8 if algorithm in (DQN, SAC) else 1e-5}
        policy = {"net_arch": settings.pop("net_arch", None), "optimizer_kwargs": adam}
        name = "CnnPolicy" if is_image_space(env.observation_space) else "MlpPolicy"
        name = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else name
        if algorithm is A2C:
            del policy["optimizer_kwargs"]
        if algorithm is RecurrentPPO:
            name, policy["lstm_hidden_size"] = "MlpLstmPolicy", 32
        return algorithm(name, env, seed=seed, device="cpu", policy_kwargs=policy, **settings)


def minigrid(name: str, steps: int) -> Task:
    return Task(f"MiniGrid-{name}-v0", GRID, steps)


def maze(steps: int = 200_000, **terms: Any) -> Task:
    return Task("gym:Maze-v0", CONTROL, steps, terms)


MAZES = {
    "coin": maze(coin=0.1),
    "wage": maze(wage=0.003),
    "ice": maze(coin=0.1, slip=0.2),
    "cup": maze(plan="cup", progress=0.05, goal=0.85),
    "far": maze(plan="cup", distance=0.001),
    "traps": maze(trap=1, cost=0.001),
    "jitter": maze(cost=0.002, jitter=0.002),
    "exit": maze(cost=0.02, coin=1e-9, goal=0),
    "stages": maze(400_000, plan="halls", stage=0.1, goal=0.7, max_episode_steps=120),
}
VARIANTS = {
    f"{name}_{variant}": replace(MAZES[name], steps=300_000, by_success=True, **changes)
    for name in ("coin", "cup")
    for variant, changes in {
        "step_cost": {"scale": 1000, "cost": 1},
        "one_env": {"learner": Learner(PPO, 1, {})},
        "random_starts": {"env_kwargs": MAZES[name].env_kwargs | {"random_starts": True}},
    }.items()
}
KEY_CORRIDOR = minigrid("KeyCorridorS3R3", 400_000)
# On the real MiniGrid, because most of EnvPool's layouts for this task have a door that opens onto a wall.
MULTI_ROOM = Task("gym:MultiRoom-v0", GRID, 160_000)
YARD = Task("gym:Yard-v0", GRID, 200_000, by_success=True)
YARDS = {
    "yard": YARD,
    "yard_step_cost": replace(YARD, scale=1000, cost=1),
    "yard_traps": replace(YARD, env_kwargs={"traps": True}),
    "yard_lava": replace(YARD, env_kwargs={"traps": True, "fine": 0.0}, scale=100, cost=1),
    "yard_deadline": replace(YARD, env_id="gym:YardDeadline-v0", scale=100, cost=1),
    "yard_clock": replace(YARD, view={"clock": 100}),
}
CAR = Task("MountainCarContinuous-v0", CONTROL, 200_000)
NINE_ROOMS = Task("gym:Explore/NineRooms-v0", ROOMS, 400_000)
COORDINATES = Task("gym:Explore/NineRoomsNoisyCoordinates-v0", ROOMS, 800_000)
TASKS = {
    **MAZES,
    **VARIANTS,
    "coin_a2c": replace(MAZES["coin"], learner=Learner(A2C, 8, {})),
    "coin_trpo": replace(MAZES["coin"], learner=replace(CONTROL, algorithm=TRPO)),
    "coin_recurrent": replace(MAZES["coin"], steps=100_000, learner=replace(GRID, algorithm=RecurrentPPO)),
    "warehouse": Task("gym:Warehouse-v0", CONTROL, 300_000, by_success=True),
    "bay": Task("gym:Bay-v0", CONTROL, 300_000, by_success=True),
    "scheduling": Task("gym:Scheduling-v0", replace(CONTROL, algorithm=MaskablePPO), 80_000),
    "acrobot": Task("Acrobot-v1", CONTROL, 200_000),
    "key_corridor": KEY_CORRIDOR,
    "key_corridor_small_reward": replace(KEY_CORRIDOR, scale=0.01),
    "key_corridor_step_cost": replace(KEY_CORRIDOR, scale=100, cost=1),
    "key_corridor_5": minigrid("KeyCorridorS5R3", 2_000_000),
    "blocked_unlock": minigrid("BlockedUnlockPickup", 1_500_000),
    **YARDS,
    **{f"{name}_dqn": replace(task, learner=SMALL_DQN) for name, task in YARDS.items()},
    **{f"{name}_dqn": replace(MAZES[name], learner=SMALL_DQN) for name in ("coin", "wage", "cup", "traps")},
    "key_corridor_dqn": replace(KEY_CORRIDOR, learner=SMALL_DQN.changed(buffer_size=100_000)),
    "multi_room_dqn": replace(MULTI_ROOM, learner=SMALL_DQN.changed(buffer_size=100_000)),
    "deep_sea_30": Task("gym:Explore/DeepSea-v0", SEA_DQN, 150_000, {"size": 30}, by_success=True),
    "bit_flipping_her": Task("gym:BitFlipping-v0", HER_DQN, 12_000, by_success=True),
    "bay_sac": Task("gym:Bay-v0", SMALL_SAC.changed(train_freq=4), 50_000, by_success=True),
    "u_maze_her": Task("PointMaze_UMaze-v3", HER_SAC, 30_000),
    "rooms_noisy_cost": replace(NINE_ROOMS, env_id="gym:NoisyCostRooms-v0"),
    "rooms_short_sighted": replace(NINE_ROOMS, learner=ROOMS.changed(gamma=0.95)),
    "rooms_dqn": replace(NINE_ROOMS, learner=SMALL_DQN.changed(gradient_steps=4, learning_rate=3e-4)),
    "cart_pole_dqn": Task("CartPole-v1", SMALL_DQN, 150_000),
    "cart_pole_gym": Task("gym:CartPole-v1", CONTROL, 100_000),
    "pixels": replace(YARD, env_id="gym:YardPicture-v0", steps=100_000, scale=1000, cost=1),
    "car_continuous": CAR,
    "car_continuous_drifts": replace(CAR, steps=400_000, view={"clock": 999, "drifts": 6}),
    "car_continuous_sac": replace(CAR, steps=50_000, learner=SMALL_SAC.changed(gamma=0.999, train_freq=4)),
    "car": Task("MountainCar-v0", CONTROL, 400_000),
    "car_dqn": Task("MountainCar-v0", SMALL_DQN, 400_000),
    "point_maze": Task("PointMaze_Medium-v3", CONTROL, 300_000, {"continuing_task": False}, view={}),
    "rooms": NINE_ROOMS,
    "rooms_step_cost": replace(NINE_ROOMS, scale=1000, cost=1),
    "rooms_one_env": Task("gym:Explore/NineRooms-v0", Learner(PPO, 1, {}), 250_000),
    "noisy_tv": Task("gym:Explore/NineRoomsNoisyTV-v0", ROOMS, 400_000),
    "noisy_coordinates": COORDINATES,
    "noisy_coordinates_high_rate": replace(COORDINATES, learner=ROOMS.changed(learning_rate=2e-3)),
    "multi_room": MULTI_ROOM,
    "noisy_multi_room": replace(MULTI_ROOM, steps=400_000, view={"noise": 0.01}),
    "deep_sea": Task("gym:Explore/DeepSea-v0", DEEP_SEA_DQN, 42_000, {"size": 14}, by_success=True),
    "cart_pole": Task("CartPole-v1", CONTROL, 300_000),
    "frozen_lake": Task("gym:FrozenLake-v1", CONTROL, 300_000),
    "near_exit": Task("gym:NearExit-v0", GRID, 200_000),
    "taxi": Task("Taxi-v3", GRID, 300_000),
    "pendulum": Task("Pendulum-v1", CONTROL, 300_000),
    "pendulum_sac": Task("Pendulum-v1", SMALL_SAC.changed(train_freq=2), 12_000),
    "swing_up": Task("CartpoleSwingupSparse-v1", CONTROL, 300_000, view={}),
    "hopper": Task("Hopper-v4", CONTROL, 300_000),
    "obstructed_maze": minigrid("ObstructedMaze-1Dlhb", 1_000_000),
}
