"""Interpolated values, and the trials that decide whether they are recommended."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_explore import RSKernelUCBVI, RSKeRNS
from sb3_explore.agents.kernel._interpolation import Interpolation, weighted_covering
from sb3_explore.agents.kernel._trials import Trials

pytestmark = pytest.mark.filterwarnings("ignore:The cap of")


def test_steps_far_shorter_than_a_cell_have_their_closed_form_values():
    """On a line, steps of 0.02 to the left or right cost 1, until the right end."""
    rng = np.random.default_rng(0)
    points, actions = rng.random((40_000, 1)), rng.integers(2, size=40_000)
    following = (points + 0.04 * actions[:, None] - 0.02).clip(0, None)
    values = Interpolation(np.linspace(0, 1, 40)[:, None], np.ones(1), np.zeros((40, 2)))
    values.fit((points, actions, np.full(40_000, -1.0), following, following[:, 0] > 1), -1, 0)
    for place in (0.3, 0.5, 0.7):
        left, right = values.q_values(np.array([place]))
        steps = (1 - place) / 0.02
        assert right == pytest.approx(-(1 - 0.99**steps) / 0.01, abs=2)
        assert right - left == pytest.approx(2 * 0.99**steps, rel=0.25)


@pytest.mark.parametrize(("earned", "wins"), [(1, True), (0, False), (-1, False)])
def test_interpolated_values_are_recommended_only_if_they_have_earned_more(earned, wins):
    trials, values = Trials(), Interpolation(np.eye(13), np.ones(13), np.zeros((13, 2)))
    trials.begin_round(1000, values)
    assert trials.winner is None
    while not trials.is_round_due(2000):
        trials.begin_episode(1000)
        trials.end_episode(earned * (trials.player.values is values), 1)
    assert (trials.winner is values) == wins


@pytest.mark.parametrize("n_envs", [1, 3])
def test_a_coarse_agent_solves_mountain_car_and_resumes_exactly(n_envs, tmp_path):
    env = make_vec_env("MountainCar-v0", n_envs)
    original = RSKernelUCBVI("KernelPolicy", env, max_representatives=300, seed=0).learn(30_000)
    assert evaluate_policy(original, make_vec_env("MountainCar-v0", 10, seed=1), 10)[0] > -120
    points = original.representatives
    assert np.array_equal(original.q_values(points).argmax(axis=1), original.policy_table(points)[0])
    original.save(tmp_path / "agent")
    loaded, played = RSKernelUCBVI.load(tmp_path / "agent"), []
    for agent in (original, loaded):
        agent.set_env(make_vec_env("MountainCar-v0", n_envs, seed=2))
        played.append(agent.learn(4000).get_env().env_method("get_episode_rewards"))
    assert played[0] == played[1]
    assert np.array_equal(original.q_values(points), loaded.q_values(points))


@pytest.mark.parametrize(("agent_class", "settings"), [(RSKeRNS, {}), (RSKernelUCBVI, {"bonus": "simplified"})])
def test_other_settings_play_only_their_own_plan(agent_class, settings):
    agent = agent_class("KernelPolicy", gym.make("CartPole-v1"), max_representatives=50, seed=0, **settings).learn(2000)
    assert agent._geometry.is_coarse
    assert not agent._trials.has_begun


def test_a_weighted_covering_is_fine_where_the_need_is_great():
    """The spacing goes as need^(-1/2), so a need of 16 gets about four times the centres."""
    points = np.linspace(0, 1, 2001)[:, None]
    centres = points[weighted_covering(points, np.where(points[:, 0] < 0.5, 16.0, 1.0), 80), 0]
    assert len(set(centres)) == 80
    assert (centres < 0.5).sum() / (centres >= 0.5).sum() == pytest.approx(4, rel=0.15)


def test_refined_centres_gather_at_a_jump_in_the_reward_and_fit_it_better():
    points, centres = np.random.default_rng(0).random((4000, 1)), np.linspace(0, 1, 40)[:, None]
    rewards = (points[:, 0] > 0.5).astype(float)
    transitions = points, np.zeros(4000), rewards, points, np.ones(4000)
    even = Interpolation(centres, np.ones(1), np.zeros((40, 1)))
    even.fit(transitions, 0, 1)
    finer = even.refined(transitions, 0, 1)
    errors = [np.abs(np.ravel([*map(each.q_values, points[:500])]) - rewards[:500]).mean() for each in (even, finer)]
    assert len(finer.centres) == 40 and errors[1] < 0.75 * errors[0]


def test_the_default_cap_is_reached_without_a_warning_where_values_are_interpolated():
    with warnings.catch_warnings(action="error"):
        assert RSKernelUCBVI("KernelPolicy", "Acrobot-v1", seed=0).learn(4000)._n_widenings > 0
    with pytest.warns(UserWarning, match="radius widens"):
        RSKeRNS("KernelPolicy", "Acrobot-v1", seed=0).learn(4000)
