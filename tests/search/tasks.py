"""Small tasks and learners on which a whole search fits into a few thousand steps."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from sb3_contrib import TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.env_util import make_vec_env

ON_POLICY = [PPO, A2C, TRPO, MaskablePPO, RecurrentPPO]


class Decoy(gym.Env):
    """Action 0 takes a coin and ends the episode. The goal is at the end of a corridor, by actions 1 and 2 in turn."""

    action_space = spaces.Discrete(3)

    def __init__(self, length=10, coin=0.1, scale=1.0, cost=0.0):
        self.length, self.coin, self.scale, self.cost = length, coin, scale, cost
        self.observation_space, self.steps = spaces.Discrete(length + 1), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return 0, {}

    def step(self, action):
        self.time, self.steps = self.time + 1, self.steps + 1
        self.place = self.place + 1 if action == 1 + self.place % 2 else 0
        goal, ends = self.place == self.length, self.place == self.length or action == 0
        reward = self.scale * (goal + self.coin * (action == 0)) - self.cost
        return self.place, reward, ends, not ends and self.time == 3 * self.length, {"is_success": goal}

    def action_masks(self):
        return np.ones(3, bool)


def learner(env=Decoy, algorithm=PPO, n_envs=8, policy=None, **settings):
    """Its rollouts have 512 steps, which is one turn."""
    own = {"n_steps": 512 // n_envs, "batch_size": 256, "n_epochs": 2, "learning_rate": 3e-3}
    own = {A2C: {"n_steps": 16}, TRPO: {"n_steps": 64, "batch_size": 512, "n_critic_updates": 2}}.get(algorithm, own)
    sizes = {"net_arch": [16]} | ({"lstm_hidden_size": 16} if algorithm is RecurrentPPO else {})
    policy = policy or ("MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy")
    env = make_vec_env(env, n_envs) if callable(env) else env
    return algorithm(policy, env, **own | {"seed": 0, "policy_kwargs": sizes} | settings)


def succeeds(model, env=None):
    """Whether a deterministic episode reaches the goal."""
    env, state, ended = env or Decoy(), None, False
    observation = env.reset(seed=0)[0]
    while not ended:
        action, state = model.predict(np.array(observation), state, deterministic=True)
        observation, _, terminated, truncated, info = env.step(action)
        ended = terminated or truncated
    return info["is_success"]
