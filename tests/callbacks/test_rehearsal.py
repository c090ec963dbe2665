"""The imitation of rare successes, and the cutting of their loops."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_explore import BonusCallback
from sb3_explore.integration.rehearsal import Rehearsal
from sb3_explore.integration.shortcuts import without_loops
from tests.toys import Counter, RandomEnv, small_ppo


@pytest.mark.parametrize("paid", [True, False])
def test_a_rare_success_is_rehearsed(paid):
    model = small_ppo(Counter(), n_steps=512, batch_size=512, learning_rate=0.01)
    rehearsal, rewards = Rehearsal(model, np.random.default_rng(0)), np.zeros((512, 1))
    rewards[-1] = model.rollout_buffer.actions[-4:] = 1
    rehearsal.record(rewards, np.arange(512)[:, None] % 4 == 3, (rewards > 0) & paid)
    rehearsal.train()
    chance = model.policy.get_distribution(th.zeros(1, 1)).distribution.probs[0, 1].item()
    assert chance > 0.504 if paid else chance == 0.5


def test_rehearsal_moves_the_mean_of_continuous_actions_and_not_their_noise():
    env = RandomEnv(spaces.Box(0, 1, (1,)), spaces.Box(-9, 9, (1,)))
    model = small_ppo(env, n_steps=512, batch_size=512, learning_rate=0.01)
    rehearsal, rewards = Rehearsal(model, np.random.default_rng(0)), np.zeros((512, 1))
    rewards[-1], model.rollout_buffer.actions[-4:] = 1, 3
    rehearsal.record(rewards, np.arange(512)[:, None] % 4 == 3, rewards > 0)
    rehearsal.train()
    assert model.policy.action_net.bias.item() > 0
    assert model.policy.log_std.item() == 0


def test_rehearsal_takes_the_share_of_its_steps_that_it_is_given():
    model = small_ppo(Counter(), n_steps=512, batch_size=512)
    rehearsal, rewards = Rehearsal(model, np.random.default_rng(0)), np.zeros((512, 1))
    rewards[-1] = 1
    for _ in range(8):
        rehearsal.record(rewards, np.arange(512)[:, None] % 4 == 3, rewards > 0)
        rehearsal.train(0.25)
    assert model.policy.optimizer.state[model.policy.action_net.bias]["step"] == 2


@pytest.mark.parametrize("seed", range(5))
def test_the_shortcut_is_the_walk_with_each_loop_erased_as_it_closes(seed):
    states, kept = np.random.default_rng(seed).integers(-2, 3, 200).cumsum(), []
    for step, state in enumerate(states):
        if state in states[kept]:
            del kept[states[kept].tolist().index(state) :]
        kept.append(step)
    assert without_loops(states, np.zeros(200, bool)).tolist() == kept


def test_a_loop_that_is_rewarded_stays():
    states, pays = np.array([7, 8, 7, 9, 7, 5, 7]), np.arange(7) == 3
    assert without_loops(states, pays).tolist() == [2, 3, 6]


class Errand(gym.Env):
    """Whatever the actions, the agent walks 0, 1, 2, 1, 0, 3, with a key from 2 on. Every 20th episode is rewarded."""

    observation_space, action_space = spaces.Box(0, 3, (2,)), spaces.Discrete(2)
    episodes = 0

    def __init__(self, has_key):
        self.walk = np.float32([[0, 1, 2, 1, 0, 3, 3], has_key * (np.arange(7) >= 2)]).T

    def reset(self, *, seed=None, options=None):
        self.time, self.episodes = 0, self.episodes + 1
        return self.walk[0], {}

    def step(self, action):
        self.time += 1
        return self.walk[self.time], float(self.time == 6 and self.episodes % 20 == 0), self.time == 6, False, {}


@pytest.mark.parametrize(
    ("has_key", "normalised", "options", "length"),
    [
        (False, False, {}, 2),
        (False, True, {}, 2),
        (True, False, {}, 6),
        (False, False, {"feature_fn": lambda batch: batch[:, :1]}, 2),
        (True, False, {"feature_fn": lambda batch: batch[:, :1]}, 6),
    ],
)
def test_a_loop_is_one_in_all_that_the_env_shows(has_key, normalised, options, length):
    env = make_vec_env(lambda: Errand(has_key), 1)
    model = small_ppo(VecNormalize(env) if normalised else env, n_steps=64)
    model.learn(128, callback := BonusCallback(**options))
    (episode,) = callback._feed.rehearsal._kept
    np.testing.assert_allclose(episode[-1], model.gamma ** np.arange(length)[::-1])
