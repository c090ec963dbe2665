"""Ways to get a learning run's numbers sooner. The tests check that none of them changes a single bit."""

import warnings
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
import torch as th
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv

EMPTY, WALL, DOOR, GREY, SIDE = 1, 2, 4, 5, 7


class LeanVecEnv(DummyVecEnv):
    """DummyVecEnv for array observations, without its deep copies."""

    def step_wait(self) -> Any:
        steps = []
        actions = self.actions.tolist() if self.actions.ndim == 1 else self.actions
        for env, action in zip(self.envs, actions, strict=True):
            observation, reward, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                info = {
                    **info,
                    "TimeLimit.truncated": truncated and not terminated,
                    "terminal_observation": observation,
                }
                observation = env.reset()[0]
            steps.append((observation, reward, terminated or truncated, info))
        observations, rewards, dones, infos = zip(*steps, strict=True)
        return np.array(observations, self.observation_space.dtype), np.float32(rewards), np.array(dones), list(infos)


def trace_policy(policy: Any) -> None:
    """Replay the policy's own torch operations without the Python between them."""
    policy.set_training_mode(False)
    policy.set_training_mode = lambda mode: None  # these networks have no dropout or batch norm
    observations = policy.obs_to_tensor(np.stack([policy.observation_space.sample()] * 2))[0]
    th._C._set_graph_executor_optimize(False)
    with warnings.catch_warnings(action="ignore"), th.random.fork_rng():
        if isinstance(policy, ActorCriticPolicy):
            inputs = {"forward": (observations,), "evaluate_actions": (observations, policy(observations)[0])}
            networks = [(policy, inputs)]
        elif hasattr(policy, "q_net"):
            networks = [(network, {"forward": (observations,)}) for network in (policy.q_net, policy.q_net_target)]
        else:
            pair = {"forward": (observations, policy.actor(observations).detach())}
            networks = [(policy.critic, pair), (policy.critic_target, pair)]
        for network, inputs in networks:
            traced = th.jit.trace_module(network, inputs, check_trace=False)
            for method in inputs:
                setattr(network, method, getattr(traced, method))


class CompiledView:
    """Takes the place of a MiniGrid env's ``gen_obs``, which is most of its cost. Its dynamics stay its own."""

    def __init__(self, world: Any) -> None:
        self.world, self.grid = world, None
        world.gen_obs = self
        world.actions = SimpleNamespace(**{action.name: action.value for action in world.actions})

    def __call__(self) -> dict[str, Any]:
        world = self.world
        if world.grid is not self.grid:
            self.grid = world.grid
            codes = np.array([_code(cell) for cell in world.grid.grid], np.uint8)
            self.codes = codes.reshape(world.height, world.width, 3)
        (x, y), (dx, dy) = map(int, world.agent_pos), ((1, 0), (0, 1), (-1, 0), (0, -1))[world.agent_dir]
        self.codes[y + dy, x + dx] = _code(world.grid.get(x + dx, y + dy))  # an action changes only the cell ahead
        image = _look(self.codes, x, y, dx, dy, *_code(world.carrying))
        return {"image": image, "direction": world.agent_dir, "mission": world.mission}


def _code(cell: Any) -> tuple[int, int, int]:
    return (EMPTY, 0, 0) if cell is None else cell.encode()


@numba.njit(cache=True)
def _look(codes: np.ndarray, x: int, y: int, dx: int, dy: int, kind: int, colour: int, state: int) -> np.ndarray:
    image = np.zeros((SIDE, SIDE, 3), np.uint8)
    for across, along in np.ndindex(SIDE, SIDE):
        ahead, right = SIDE - 1 - along, across - SIDE // 2
        row, column = y + dy * ahead + dx * right, x + dx * ahead - dy * right
        if 0 <= row < codes.shape[0] and 0 <= column < codes.shape[1]:
            image[across, along] = codes[row, column]
        else:
            image[across, along] = WALL, GREY, 0
    clear = (image[:, :, 0] != WALL) & ((image[:, :, 0] != DOOR) | (image[:, :, 2] == 0))
    lit = np.zeros((SIDE, SIDE), np.bool_)
    lit[SIDE // 2, SIDE - 1] = True
    for along in range(SIDE - 1, -1, -1):
        for first, last, step in ((0, SIDE - 1, 1), (SIDE - 1, 0, -1)):
            for across in range(first, last, step):
                if lit[across, along] and clear[across, along]:
                    lit[across + step, along] = True
                    if along:
                        lit[across + step, along - 1] = lit[across, along - 1] = True
    image[SIDE // 2, SIDE - 1] = kind, colour, state
    return image * lit.reshape(SIDE, SIDE, 1)
