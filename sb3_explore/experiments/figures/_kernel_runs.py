"""The runs behind Figures 4.2 to 4.4 of Domingues (2022), with the constants of section 4.7."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_explore.agents.base import EpisodicAgent
from sb3_explore.agents.kernel import AdaptiveQL, RSKernelUCBVI
from sb3_explore.agents.tabular import UCBVI, OptQL
from sb3_explore.envs.twin_rooms import room_invariant
from sb3_explore.experiments.runner import Record

_BONUS: dict[str, Any] = {"bonus": "simplified", "bonus_scale": 1.0, "reward_range": (0, 1)}
PAPER_SETTINGS: dict[str, Any] = _BONUS | {
    "bandwidth": 0.025,
    "radius": 0.05,
    "regularization": 0.01,
    "max_representatives": 500,
    "min_weight": 1e-8,
}
KERNEL, REAL_TIME, INVARIANT = "RS-Kernel-UCBVI", "RS-Kernel-UCBVI + RTDP", "RS-Kernel-UCBVI, invariant metric"
_KERNEL_VARIANTS: dict[str, dict[str, Any]] = {
    KERNEL: {},
    REAL_TIME: {"real_time": True},
    INVARIANT: {"feature_map": room_invariant, "scale": (2, 1)},
}
_TABULAR = {"UCBVI": UCBVI, "OptQL": OptQL}
METHODS = (*_KERNEL_VARIANTS, *_TABULAR, "AdaptiveQL")
_BINS = 20
_CHECKPOINTS = 100


def _two_rooms_agent(method: str, seed: int) -> EpisodicAgent:
    env = gym.make("Explore/TwinRooms-v0")
    if method in _TABULAR:
        return _TABULAR[method]("TabularPolicy", gym.wrappers.DiscretizeObservation(env, _BINS), seed=seed, **_BONUS)
    if method in _KERNEL_VARIANTS:
        return RSKernelUCBVI("KernelPolicy", env, seed=seed, **PAPER_SETTINGS, **_KERNEL_VARIANTS[method])
    return AdaptiveQL("KernelPolicy", env, seed=seed, **_BONUS)


def two_rooms_jobs(seeds: range, episodes: int) -> list[dict[str, Any]]:
    return [{"method": method, "episodes": episodes, "seed": seed} for seed in seeds for method in METHODS]


def run_two_rooms(method: str, episodes: int, seed: int) -> dict[str, np.ndarray]:
    _two_rooms_agent(method, seed).learn(60)  # so that compiling is not timed
    return learning_curves(_two_rooms_agent(method, seed), episodes)


def learning_curves(agent: EpisodicAgent, episodes: int) -> dict[str, np.ndarray]:
    """The CPU seconds, reward and regret so far, at evenly spaced episodes."""
    checkpoints = np.unique(np.linspace(0, episodes, _CHECKPOINTS + 1).astype(int))
    seconds = [time.process_time()]
    for block in np.diff(checkpoints):
        agent.learn(block * agent.horizon, reset_num_timesteps=False)
        seconds.append(time.process_time())
    returns = agent.env.env_method("get_episode_rewards")[0]
    regret = agent.env.env_method("regret", returns)[0]
    return {
        "episodes": checkpoints,
        "seconds": np.array(seconds) - seconds[0],
        "reward": np.append(0, np.cumsum(returns))[checkpoints],
        "regret": np.append(0, regret)[checkpoints],
    }


def by_method(records: list[Record], key: str) -> dict[str, np.ndarray]:
    """Each method's curves, with a row for each seed."""
    curves: dict[str, list[list[float]]] = {}
    for record in records:
        curves.setdefault(record["settings"]["method"], []).append(record["result"][key])
    return {method: np.array(rows) for method, rows in curves.items()}
