"""What turns the public suites' envs into ones that a plain ``MlpPolicy`` can read."""

from abc import abstractmethod
from typing import Any

import gymnasium as gym
import numba
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

_VIEW_CELLS, _CELL_CODES = 49, 15
_MEMORY_BYTES = 128


class BsuiteDeepSea(gym.Env):
    """bsuite's ``deep_sea``, flattened. An episode is a success unless bsuite counts it as a bad one."""

    def __init__(self, size: int, stochastic: bool = False) -> None:
        self.observation_space, self.action_space = spaces.Box(0, 1, (size * size,)), spaces.Discrete(2)
        self._size, self._stochastic = size, stochastic
        self._sea = self._seeded(None)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._sea = self._seeded(seed)
        self._bad_before = self._sea.bsuite_info()["total_bad_episodes"]
        return self._sea.reset().observation.ravel(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        step = self._sea.step(action)
        info = {"is_success": self._sea.bsuite_info()["total_bad_episodes"] == self._bad_before} if step.last() else {}
        return step.observation.ravel(), float(step.reward), step.last(), False, info

    def _seeded(self, seed: int | None) -> Any:
        from bsuite.environments.deep_sea import DeepSea

        return DeepSea(self._size, not self._stochastic, seed=seed, mapping_seed=42)  # the mapping of bsuite's sweep


def minatar(game: str) -> gym.Env:
    """A MinAtar game with its minimal actions, and its screen flattened."""
    from minatar.gym import BaseEnv

    env = BaseEnv(game, use_minimal_action_set=True)
    space = spaces.Box(0, 1, (spaces.flatdim(env.observation_space),))
    return gym.wrappers.TransformObservation(env, lambda screen: screen.ravel().astype(np.float32), space)


gym.register("Suites/DeepSea-v0", f"{__name__}:BsuiteDeepSea", disable_env_checker=True)
# A player that does nothing never ends a game of Seaquest.
gym.register("Suites/MinAtar-v0", f"{__name__}:minatar", max_episode_steps=5000, disable_env_checker=True)


class _View(VecEnvWrapper):
    """Shows each observation of an EnvPool task as one vector, the last one of an episode too."""

    def __init__(self, venv: VecEnv, low: float, high: float, size: int) -> None:
        super().__init__(venv, spaces.Box(low, high, (size,), np.float32))

    def reset(self) -> np.ndarray:
        return self._vectors(self.venv.reset())

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        for env in dones.nonzero()[0]:
            last = {key: value[None] for key, value in infos[env]["terminal_observation"].items()}
            infos[env]["terminal_observation"] = self._vectors(last)[0]
        return self._vectors(observations), rewards, dones, infos

    @abstractmethod
    def _vectors(self, observations: Any) -> np.ndarray:
        """A row for each of a batch of ``Dict`` observations."""


class FlatView(_View):
    """All the parts of an observation, side by side."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv, -np.inf, np.inf, spaces.flatdim(venv.observation_space))

    def _vectors(self, observations: Any) -> np.ndarray:
        return np.column_stack(list(observations.values())).astype(np.float32)


class MiniGridView(_View):
    """MiniGrid's view, one-hot."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv, 0, 1, _VIEW_CELLS * _CELL_CODES)

    def _vectors(self, observations: Any) -> np.ndarray:
        return _one_hot_cells(observations["image"].reshape(-1, _VIEW_CELLS, 3))


@numba.njit(cache=True)
def _one_hot_cells(cells: np.ndarray) -> np.ndarray:
    """For each cell in view: eight kinds of object, two states of a door, and five colours beside red."""
    code = np.zeros((len(cells), _VIEW_CELLS, _CELL_CODES), np.float32)
    for row, cell in np.ndindex(len(cells), _VIEW_CELLS):
        kind, colour, state = cells[row, cell]
        if kind:
            code[row, cell, kind - 1 if kind < 3 else kind - 2] = 1
        if kind > 2 and state:
            code[row, cell, 7 + state] = 1
        if kind > 2 and colour:
            code[row, cell, 9 + colour] = 1
    return code.reshape(len(cells), -1)


class MemoryView(VecEnvWrapper):
    """An Atari game seen as its 128 bytes of memory, each over 255. An episode's first observation is blank."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv, spaces.Box(0, 1, (_MEMORY_BYTES,), np.float32))

    def reset(self) -> np.ndarray:
        self.venv.reset()
        return np.zeros((self.num_envs, _MEMORY_BYTES), np.float32)

    def step_wait(self) -> Any:
        _, rewards, dones, infos = self.venv.step_wait()
        memory = np.array([info["ram"] for info in infos], np.float32) / 255
        for env in dones.nonzero()[0]:
            infos[env]["terminal_observation"], memory[env] = memory[env].copy(), 0
        return memory, rewards, dones, infos
