import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from sklearn.tree import DecisionTreeRegressor

from sb3_explore import FLSVI
from sb3_explore.agents.lsvi import (
    LinearClass,
    NetworkClass,
    RegressorClass,
    TabularClass,
    confidence_radius,
    covering_number,
    eluder_bound,
    eluder_dimension,
    log_covering_number,
    regret_bound,
    width_sum_bound,
)

TABLE = TabularClass(Discrete(4), Discrete(3))


def sphere(dimension, ridge=0.01):
    points = np.random.default_rng(0).standard_normal((400, 1, dimension))
    return LinearClass(Discrete(400), Discrete(1), points / np.linalg.norm(points, axis=2, keepdims=True), ridge)


def test_the_eluder_estimate_of_a_table_is_its_size():
    assert eluder_dimension(TABLE, np.arange(4), epsilon=0.1) == eluder_bound(TABLE, 5, 0.1) == 12
    assert eluder_dimension(RegressorClass(Discrete(2), Discrete(1), DecisionTreeRegressor()), [0, 1]) == 2
    with pytest.raises(ValueError, match="max_length"):
        eluder_dimension(TABLE, np.arange(4), max_length=11)


@pytest.mark.parametrize("dimension", [2, 4, 8, 16, 32])
def test_the_eluder_estimate_of_a_linear_class_grows_like_d(dimension):
    estimate = eluder_dimension(sphere(dimension), np.arange(400))
    # Each independent pair doubles the determinant, so 2^n <= (1 + 100 n / d)^d, which gives n < 10 d.
    assert dimension <= estimate < 10 * dimension
    # The ridge 0.01 is (epsilon / 2W)^2 at this epsilon, for H = 1.
    assert estimate <= eluder_bound(sphere(dimension), 1, 0.4 * math.sqrt(dimension))


def test_the_linear_eluder_bound_solves_its_equation():
    length = eluder_bound(sphere(4), horizon=5, epsilon=0.4)  # W = 20, so the ridge is 1e-4
    assert length * math.log(1.5) == pytest.approx(4 * math.log(1 + length / 4e-4))


def test_a_greedy_cover_lies_between_the_true_covering_numbers():
    grid = np.array(list(itertools.product(np.arange(9), repeat=2)))
    shuffled = np.random.default_rng(0).permutation(grid)
    assert 3**2 <= covering_number(shuffled, 1) <= 5**2  # the best cover, and the largest packing
    assert (covering_number(grid, 0.5), covering_number(grid, 8)) == (81, 1)


def test_covering_numbers_and_bounds_follow_their_formulas():
    assert log_covering_number(TABLE, horizon=5, epsilon=0.5) == pytest.approx(12 * math.log(6))
    assert log_covering_number(sphere(4), horizon=5, epsilon=0.5) == pytest.approx(4 * math.log(81))
    cover = 12 * math.log(6 / (2 * 0.1 / 100**2))
    logs = math.log(1000) ** 2 * (cover + math.log(10)) * math.log(12 * 1000)
    assert confidence_radius(TABLE, 5, 100, delta=0.1) == pytest.approx(25 * 12 * logs)
    assert regret_bound(TABLE, 5, 100, delta=0.1, constant=2) == pytest.approx(math.sqrt(2 * logs * 12**2 * 25 * 100))
    assert width_sum_bound(4, 3, 25, 9) == 1 + 144 + 30


def test_a_network_has_no_theoretical_radius():
    with pytest.raises(ValueError, match="no closed form"):
        FLSVI("LSVIPolicy", "FrozenLake-v1", function_class=NetworkClass, radius="theory")


def test_the_sum_of_widths_is_that_of_the_counts_and_obeys_its_lemma():
    env, visits = gym.make("Explore/RiverSwim-v0", max_episode_steps=3), []
    env = gym.wrappers.TransformAction(env, lambda a: visits.append((env.unwrapped.state, a)) or a, env.action_space)
    agent = FLSVI("LSVIPolicy", env, seed=0, radius=1, reward_range=(0, 1)).learn(900)
    counts = [visits[: step - step % 3].count(pair) for step, pair in enumerate(visits)]
    assert agent.width_sum == pytest.approx(sum(2 / math.sqrt(n) if n else 4 for n in counts))
    assert agent.width_sum < width_sum_bound(len(set(visits)), 3, 900, 1, constant=16)
