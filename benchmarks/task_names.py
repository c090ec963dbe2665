"""What the manual calls the tasks of `bonus_tasks.py`, and those of the diagnosis."""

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
    "pixels": "Walled grid as a picture",
    "key_room": "Picture of a room with a key",
    "checkpoint": "Checkpoint that pays each time",
    "pit": "Pit under a step cost",
    "one_way_progress": "Progress that is never taken back",
    "hover": "Wage for hovering near the goal",
    "crash": "Crash under a step cost",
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
    "unreported": "no `is_success`",
    "dqn": "DQN",
    "sac": "SAC",
    "her": "HER",
}


def task_name(task: str) -> str:
    if task in _BASES:
        return _BASES[task]
    suffix = next((suffix for suffix in _VARIANTS if task.endswith(f"_{suffix}")), None)
    return f"{task_name(task.removesuffix(f'_{suffix}'))}, {_VARIANTS[suffix]}" if suffix else f"`{task}`"
