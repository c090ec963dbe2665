"""The pull on actions that the policy has nearly dropped."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import BonusCallback
from sb3_explore.integration.rare_actions import UnsolvedStates, rarity_advantages
from tests.callbacks.test_bonus import Rollouts
from tests.toys import RandomEnv, small_ppo

FOUR_ACTIONS = [spaces.Discrete(4), spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(2)]


@pytest.mark.parametrize("space", FOUR_ACTIONS)
def test_the_policy_gradient_is_that_of_the_mean_log_probability(space):
    counts = np.array([1, 4, 15, 80])
    logits = th.tensor(np.log(counts), requires_grad=True)
    log_probs = logits.log_softmax(0)[np.repeat(np.arange(4), counts)]
    advantages = th.tensor(rarity_advantages(space, log_probs.detach().numpy()))
    (gradient,) = th.autograd.grad((advantages * log_probs).mean(), logits)
    np.testing.assert_allclose(gradient, 0.04 * (1 / 4 - counts / 100), atol=1e-9)


def test_one_very_rare_draw_cannot_rule_an_update():
    advantages = rarity_advantages(spaces.Discrete(2), np.float32([-1000, -10, np.log(0.5)]))
    assert advantages[0] == advantages[1] == pytest.approx(advantages[2] + 0.04 * 29)


@pytest.mark.parametrize("space", FOUR_ACTIONS)
def test_the_rarer_an_action_the_more_its_advantage_gains(space):
    def first_rollout(**options):
        model = small_ppo(RandomEnv(spaces.Discrete(3), space), n_steps=64)
        model.policy.action_net.bias.data[0] = 1.5
        model.learn(64, [BonusCallback(**options), rollouts := Rollouts()])
        return rollouts.advantages.ravel(), model.rollout_buffer.log_probs.ravel()

    (pulled, log_probs), (plain, _) = first_rollout(), first_rollout(rare_actions=False)
    assert np.corrcoef(pulled - plain, np.exp(-log_probs))[0, 1] > 0.999


def test_a_state_is_unsolved_if_it_is_worth_far_less_than_an_average_start():
    values, starts = np.array([[0.9, 0.1], [0.2, -0.3], [0.0, 1.0]]), np.arange(6).reshape(3, 2) < 2
    states = UnsolvedStates()
    np.testing.assert_allclose(states.stakes(values + 0.01, starts), [[0, 0], [0, 0.51], [0.51, 0]])
    np.testing.assert_allclose(states.stakes(np.array([0.0, 0.4]), np.zeros(2, bool)), [0.51, 0])
    assert not UnsolvedStates().stakes(values - 1, starts).any()


class Doors(gym.Env):
    """An episode is one choice. Door 0 pays in three rooms of four, and in the last room no door does."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = int(self.np_random.integers(4))
        return self.room, {}

    def step(self, action):
        return self.room, float(action == 0 and self.room < 3) - 0.05 * (action == 2), True, False, {}


def test_a_fined_action_outlasts_many_successes_only_where_the_policy_is_stuck():
    def chances(**options):
        model = PPO("MlpPolicy", make_vec_env(Doors, 8, seed=0), 3e-3, n_steps=64, batch_size=256, seed=0)
        model.learn(20_000, BonusCallback(**options))
        return model.policy.get_distribution(th.arange(4)).distribution.probs[:, 2].detach().numpy()

    pulled, plain = chances(), chances(rare_actions=False)
    assert pulled[3] > 0.03 > 10 * max(*pulled[:3], plain[3])
