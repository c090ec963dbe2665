"""What the manual calls the tasks of `bonus_tasks.py`."""

_BASES = {
    "coin": "Maze with a near coin",
    "wage": "Maze with a small wage",
    "ice": "Slippery maze with a near coin",
    "cup": "Maze with shaping into a wall",
    "far": "Maze with a cost for distance",
    "traps": "Maze with traps",
    "jitter": "Maze with a noisy cost",
    "exit": "Maze with only a near exit",
    "stages": "Six halls with rewards on the way",
    "scheduling": "Scheduling",
    "yard": "Walled grid",
    "rooms": "Nine rooms",
    "bay": "Continuous room with a wall",
    "key_corridor": "MiniGrid-KeyCorridorS3R3",
    "blocked_unlock": "MiniGrid-BlockedUnlockPickup",
    "obstructed_maze": "MiniGrid-ObstructedMaze-1Dlhb",
    "car": "MountainCar-v0",
    "car_continuous": "MountainCarContinuous-v0",
    "point_maze": "PointMaze_Medium",
    "u_maze": "PointMaze_UMaze",
    "taxi": "Taxi-v3",
    "cart_pole": "CartPole-v1",
    "cart_pole_gym": "CartPole-v1",
    "frozen_lake": "FrozenLake-v1",
    "pendulum": "Pendulum-v1",
    "acrobot": "Acrobot-v1",
    "hopper": "Hopper-v4",
    "deep_sea_30": "DeepSea of size 30",
    "bit_flipping": "BitFlippingEnv(15)",
}
_VARIANTS = {
    "step_cost": "large rewards and a step cost",
    "small_reward": "small rewards",
    "random_starts": "random starts",
    "one_env": "one env",
    "traps": "traps",
    "lava": "lava",
    "deadline": "a deadline",
    "clock": "a clock",
    "drifts": "drifting coordinates",
    "noisy_cost": "a noisy cost",
    "short_sighted": "gamma 0.95",
    "dqn": "DQN",
    "sac": "SAC",
    "her": "HER",
}


def task_name(task: str) -> str:
    if task in _BASES:
        return _BASES[task]
    suffix = next(suffix for suffix in _VARIANTS if task.endswith(f"_{suffix}"))
    return f"{task_name(task.removesuffix(f'_{suffix}'))}, {_VARIANTS[suffix]}"
