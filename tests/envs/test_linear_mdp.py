import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from sb3_explore import FiniteMDP
from sb3_explore.envs.linear_mdp import LinearMDP


def test_passes_both_checkers():
    env = gym.make("Explore/LinearMDP-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    sb3_check_env(env)


@pytest.mark.parametrize(("n_states", "dimension"), [(1, 1), (7, 3), (60, 3), (50, 16)])
def test_the_model_is_linear_and_has_the_features_rank(n_states, dimension):
    env = LinearMDP(n_states, 3, dimension)
    transitions, rewards = np.zeros((n_states, 3, n_states)), np.zeros((n_states, 3))
    for state, row in env.P.items():
        for action, outcomes in row.items():
            for p, successor, reward, _ in outcomes:
                transitions[state, action, successor] += p
                rewards[state, action] += p * reward
    np.testing.assert_allclose(transitions.sum(axis=2), 1)
    np.testing.assert_allclose(transitions, env.features @ env.measures)
    np.testing.assert_allclose(rewards, env.features @ env.reward_weights)
    assert np.linalg.matrix_rank(transitions.reshape(-1, n_states)) == dimension
    assert np.linalg.norm(env.features, axis=2).max() <= 1 + 1e-12
    assert 0 <= rewards.min() <= rewards.max() <= 1 + 1e-12


def test_steps_and_starts_follow_the_model():
    env = LinearMDP(12, 2, 3)
    env.reset(seed=0)
    starts, successors = np.zeros(12), np.zeros(12)
    for _ in range(5000):
        starts[env.reset()[0]] += 1
        env.state = 4
        successor, reward, *_ = env.step(1)
        successors[successor] += 1
    np.testing.assert_allclose(starts / 5000, env.initial_state_distrib, atol=0.025)
    np.testing.assert_allclose(successors / 5000, env.feature_map(4, 1) @ env.measures, atol=0.025)
    assert reward == pytest.approx(env.feature_map(4, 1) @ env.reward_weights)


def test_more_states_leave_the_problem_as_hard():
    values = [FiniteMDP.from_env(LinearMDP(n)).optimal_value(horizon=16) for n in (40, 200)]
    assert values[0] == pytest.approx(values[1], rel=0.25)
    assert min(values) > 2 * 0.1 * 16  # staying at the bottom pays 0.1 a step


def test_the_time_limit_follows_the_dimension():
    assert gym.make("Explore/LinearMDP-v0", dimension=5).get_wrapper_attr("_max_episode_steps") == 10


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [({"n_states": 3}, "at least 8"), ({"n_states": 10**9}, "at most 20,000,000"), ({"dimension": 0}, "dimension")],
)
def test_impossible_sizes_are_refused(kwargs, message):
    with pytest.raises(ValueError, match=message):
        LinearMDP(**kwargs)


def test_a_huge_table_is_refused():
    with pytest.raises(ValueError, match="Use its factors"):
        LinearMDP(10_000).P  # noqa: B018
