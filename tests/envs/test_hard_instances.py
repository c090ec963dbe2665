import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker

from sb3_explore import FiniteMDP
from sb3_explore.envs.hard_mdp import ROOT, HardMDP

IDS = ["Explore/HardMDP-v0", "Explore/RiverSwim-v0", "Explore/DoubleChain-v0"]


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("observe_stage", [False, True])
def test_both_checkers_pass(env_id, observe_stage):
    env = gym.make(env_id, observe_stage=observe_stage)
    check_env(env.unwrapped)
    env_checker.check_env(env)


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize("observe_stage", [False, True])
def test_episodes_earn_the_model_s_optimum(env_id, observe_stage):
    env = gym.make(env_id, observe_stage=observe_stage)
    horizon, solution = env.unwrapped.horizon, FiniteMDP.from_env(env_id).solve(env.unwrapped.horizon)
    assert FiniteMDP.from_env(env).optimal_value(horizon) == pytest.approx(solution.value)
    returns = np.zeros(400)
    for episode in range(400):
        observation, _ = env.reset(seed=episode)
        for stage in range(horizon):
            observation, reward, terminated, truncated, _ = env.step(solution.policy[stage, np.ravel(observation)[0]])
            returns[episode] += reward
            assert (terminated or truncated) == (stage == horizon - 1)
        assert terminated == observe_stage
    assert returns.mean() == pytest.approx(solution.value, abs=4 * returns.std() / 20)


@pytest.mark.parametrize("n_actions", [2, 3, 5])
def test_closed_forms_hold_for_every_size(n_actions):
    for n_states, stationary in itertools.product(range(4, 45), [False, True]):
        env = HardMDP(n_states, n_actions, 18, gap=0.2, stationary=stationary, layout_seed=n_states)
        waits = 0 if stationary else 6
        assert env.mdp.optimal_value(18) == pytest.approx((18 - waits - env.depth) * 0.7) == env.optimal_value
        assert (n_states - 3) / 8 <= len(env.leaves) and max(env.leaves) < n_states
        if not stationary:  # one arm in n_arms is better, so the others leave the reference value
            reference = HardMDP(n_states, n_actions, 18, gap=0).mdp
            worst = -reference.with_rewards(-reference.rewards).optimal_value()
            assert worst == pytest.approx(reference.optimal_value()) == (12 - env.depth) / 2


def test_only_the_target_has_the_gap():
    env = HardMDP(target=(4, 2, 1))
    solution = env.mdp.solve()
    assert (env.depth, env.leaves, env.n_arms, solution.value) == (3, [6, 7, 8, 9], 32, pytest.approx(3.0))
    assert np.argwhere(solution.q_values[:, env.leaves] > 2.5 + 1e-9).tolist() == [[4, 2, 1]]
    assert HardMDP(n_states=4).leaves == [ROOT]
    assert HardMDP(stationary=True).optimal_value == pytest.approx(5.4)
    assert env.worst_case_gap(400) == pytest.approx(31 / 320)
    assert env.regret_lower_bound(400) == pytest.approx(5 * 400 * 31 / 320 * 31 / 64)


def test_the_chains_tables():
    assert gym.make("Explore/DoubleChain-v0").unwrapped.P[30][1] == [(0.95, 30, 1, False), (0.05, 29, 0, False)]
    assert FiniteMDP.from_env(gym.make("Explore/DoubleChain-v0", slip=0)).optimal_value(20) == 5
    env = gym.make("Explore/RiverSwim-v0", max_episode_steps=30)
    env.reset()
    assert [env.step(0)[3] for _ in range(30)].index(True) == 29


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"n_states": 3}, "at least 4"),
        ({"n_actions": 1}, "at least 2"),
        ({"horizon": 4}, "Raise `horizon`"),
        ({"n_states": 10**9}, "smaller sizes"),
        ({"gap": 0.6}, "at most 0.5"),
        ({"target": (2, 0, 0)}, "stage.*at least 3 and at most 6"),
        ({"target": (3, 0, 0), "stationary": True}, r"\(leaf, action\)"),
        ({"wait_horizon": 2, "stationary": True}, "no waiting state"),
    ],
)
def test_impossible_hard_mdps(kwargs, message):
    with pytest.raises(ValueError, match=message):
        gym.make("Explore/HardMDP-v0", **kwargs)
