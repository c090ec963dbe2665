"""At their defaults the optimistic agents return to an action that began badly."""

import gymnasium as gym
import numpy as np
import pytest
from tabular_lock_in import FIXED, Gaps, LuredRoom, bandit, regrets

from sb3_explore import FiniteMDP


class BadStart(gym.Wrapper):
    """Withholds the first two prizes, which makes the bad luck that locks an agent in certain."""

    withheld = 0

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        if reward == 1 and self.withheld < 2:
            self.withheld, reward = self.withheld + 1, 0.0
        return observation, reward, *rest


def lured_mdp(seed):
    """Action 0 stays and pays a sure lure. Action 1 moves at random, and pays 1 with a chance well above the lure."""
    rng = np.random.default_rng(seed)
    n_states, horizon = rng.integers(1, 4, 2).tolist()
    lure, chances = rng.uniform(0.05, 0.2), rng.uniform(0.5, 0.7, n_states)
    successors = np.stack([np.arange(n_states)[:, None].repeat(2, 1), rng.integers(n_states, size=(n_states, 2))], 1)
    probabilities = [[(1, 0), (chance, 1 - chance)] for chance in chances]
    mdp = FiniteMDP.from_outcomes(successors, probabilities, [[(lure, 0), (1, 0)]] * n_states)
    return Gaps(BadStart(mdp.as_env(horizon))), mdp.optimal_value(horizon) - horizon * lure


@pytest.mark.parametrize("reward_range", [None, (0, 1)])
@pytest.mark.parametrize("name", FIXED)
def test_no_lure_holds_an_agent_on_random_mdps_and_bandits(name, reward_range):
    for seed in range(4):
        env, lures_loss = lured_mdp(seed)
        assert regrets(name, env, 300, seed, reward_range=reward_range)[-100:].mean() < lures_loss / 2


@pytest.mark.parametrize("name", ["UCBVI", "RSKernelUCBVI", "AdaptiveQL"])
def test_the_same_bad_start_locks_in_a_bonus_that_does_not_grow(name):
    fixed, anytime = (
        regrets(name, Gaps(BadStart(bandit(0.2, 0.6))), 300, 0, reward_range=(0, 1), **settings)[-100:].mean()
        for settings in (FIXED[name], {})
    )
    assert fixed == pytest.approx(0.4) and anytime < 0.1


def test_a_lure_by_the_start_does_not_hide_the_far_corner():
    assert regrets("RSKernelUCBVI", LuredRoom(), 250, 0)[-20:].mean() < 3
