import gymnasium as gym
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_explore import KBRL


def random_batch(n=60):
    rng = np.random.default_rng(0)
    return rng.random((n, 2)), rng.integers(3, size=n), rng.normal(size=n), rng.random((n, 2)), rng.random(n) < 0.2


def test_it_solves_the_kernel_bellman_equation():
    states, actions, rewards, next_states, ended = batch = random_batch()

    def q_values(points, targets):
        weights = np.exp(-cdist(points, states, "sqeuclidean") / (2 * 0.2**2))
        return np.column_stack([weights @ (targets * (actions == a)) / (weights @ (actions == a)) for a in range(3)])

    targets = rewards
    for _ in range(300):
        targets = rewards + 0.9 * ~ended * q_values(next_states, targets).max(axis=1)
    planner = KBRL(*batch, gamma=0.9, bandwidth=0.2, scale=1)
    np.testing.assert_allclose(planner.q_values(states), q_values(states, targets), atol=2e-6)


def test_a_far_state_takes_the_nearest_sample_and_an_unseen_action_is_never_chosen():
    planner = KBRL([0, 1, 0, 1], [0, 0, 2, 2], [-1, -2, -4, -1], [0, 1, 0, 1], [True] * 4, bandwidth=0.01)
    np.testing.assert_array_equal(planner.q_values([-50, 50]), [[-1, -np.inf, -4], [-2, -np.inf, -1]])
    assert planner.predict(0.9)[0] == 2


def test_the_defaults_climb_the_mountain_from_uniform_samples():
    env, rng, rows = gym.make("MountainCar-v0").unwrapped, np.random.default_rng(0), []
    for state in rng.uniform(env.low, env.high, (1000, 2)):
        for action in range(3):
            env.state = state
            following, reward, ended, *_ = env.step(action)
            rows.append((state, action, reward, following, ended))
    evaluation = Monitor(gym.make("MountainCar-v0"))
    evaluation.reset(seed=0)
    assert evaluate_policy(KBRL(*zip(*rows, strict=True)), evaluation, 5)[0] > -170


@pytest.mark.parametrize(
    "change, error, message",
    [
        ({"gamma": 1}, ValueError, "below 1"),
        ({"bandwidth": 0}, ValueError, "`bandwidth`"),
        ({"actions": np.full(60, 0.5)}, ValueError, "DiscretizeAction"),
        ({"rewards": np.zeros(3)}, ValueError, "`rewards`"),
        ({"observations": np.full((60, 2), np.nan)}, ValueError, "finite"),
        ({"max_memory_mb": 0.001}, MemoryError, "max_memory_mb"),
    ],
)
def test_bad_input(change, error, message):
    names = "observations", "actions", "rewards", "next_observations", "terminated"
    with pytest.raises(error, match=message):
        KBRL(**dict(zip(names, random_batch(), strict=True)) | change)
