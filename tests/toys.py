"""Small envs, bonuses and helpers that the tests of the bonuses and their attachments share."""

import pickle
from dataclasses import fields

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import get_device

from sb3_explore import Bonus, Transitions
from sb3_explore.bonuses import bonus_names, make_bonus
from sb3_explore.observations.batches import as_batch, concatenate

BUILT_IN = bonus_names()
RAW = {"weight": 1, "scaling": None}


class Counter(gym.Env):
    """Observes 0, 1, ..., length and pays ``reward`` a step; then it times out or terminates."""

    action_space = spaces.Discrete(2)

    def __init__(self, length=5, terminates=False, reward=1):
        self.length, self.terminates, self.reward = length, terminates, reward
        self.observation_space = spaces.Box(0, 9, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        end = self.time == self.length
        return np.float32([self.time]), self.reward, end and self.terminates, end and not self.terminates, {}


class RandomEnv(gym.Env):
    """Random observations from any space."""

    def __init__(self, observation_space, action_space=None):
        self.observation_space, self.action_space = observation_space, action_space or spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, self.np_random.random() < 0.1, False, {}

    def action_masks(self):
        return np.ones(self.action_space.n, dtype=bool)


class Constant(Bonus):
    def __init__(self, value=5.0):
        self.value = value

    def score(self, batch):
        return np.full(len(batch), self.value)


class Recording(Bonus):
    """Scores a step by the first number of the state reached, and keeps what it is shown."""

    def __init__(self, update_every=1):
        self.update_every, self.updates = update_every, []

    def score(self, batch):
        return batch.next_observations.reshape(len(batch), -1)[:, 0]

    def update(self, batch):
        self.updates.append(batch)

    @property
    def seen(self):
        return Transitions.concatenate(self.updates)


def small_ppo(env, policy="MlpPolicy", **kwargs):
    settings = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "seed": 0, "policy_kwargs": {"net_arch": [8]}}
    return PPO(policy, env, **settings | kwargs)


def small_off_policy(env, algorithm=DQN, policy="MlpPolicy", **kwargs):
    settings = {"learning_starts": 16, "batch_size": 16, "buffer_size": 500, "train_freq": 8, "seed": 0}
    return algorithm(policy, env, **settings | {"policy_kwargs": {"net_arch": [8]}} | kwargs)


def replay_samples(model):
    """A list that fills with the samples that the model trains on, as its own ``train`` gets them."""
    samples = []

    def train(gradient_steps, batch_size):
        samples.append(model.replay_buffer.sample(batch_size, env=model.get_vec_normalize_env()))

    model.train = train
    return samples


def same_weights(first, second):
    pairs = zip(first.policy.state_dict().values(), second.policy.state_dict().values(), strict=True)
    return all(th.equal(*pair) for pair in pairs)


def frozen(bonus):
    return pickle.dumps(bonus.state_dict())


def path(states, actions=None, ends=()):
    """One env's transitions through ``states``."""
    states = np.asarray(states)
    done = np.isin(np.arange(len(states) - 1), ends)
    actions = np.arange(len(done)) % 2 if actions is None else np.asarray(actions)
    return Transitions(states[:-1], actions, states[1:], done, done & False)


def random_transitions(observation_space, action_space, size, seed=0):
    def draw(space, seed):
        space.seed(seed)
        return concatenate([as_batch(space, space.sample()) for _ in range(size)])

    ends = np.arange(size) % 7 == 6
    first, second = draw(observation_space, seed), draw(observation_space, seed + 1)
    return Transitions(first, draw(action_space, seed), second, ends, ends & False)


def small_settings(name):
    """Settings that keep a built-in bonus quick, and its stored state small."""
    small = {"net_arch": [8], "embedding_dim": 4, "batch_size": 16, "update_every": 16, "gradient_steps": 1}
    small["memory_size"] = 64
    return {field.name: small[field.name] for field in fields(make_bonus(name)) if field.name in small}


def logged(model):
    """A dict that fills with the last value that the model logs under each key."""
    values, logger = {}, Logger(None, [])
    logger.record = lambda key, value, exclude=None: values.update({key: value})
    model.set_logger(logger)
    return values


def attached(name, space=None, action_space=None, **kwargs):
    bonus = make_bonus(name, kwargs)
    bonus.attach(
        spaces.Box(-9, 9, (2,)) if space is None else space, action_space or spaces.Discrete(2), 0, get_device()
    )
    return bonus
