import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import entropy
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_explore import UCBVI, CoverageCallback
from tests.toys import Counter, logged, small_off_policy, small_ppo


class Visits(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.counts = np.zeros(233)

    def reset(self, **kwargs):
        return self.counted(self.env.reset(**kwargs))

    def step(self, action):
        return self.counted(self.env.step(action))

    def counted(self, result):
        self.counts[self.unwrapped.state] += 1
        return result


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("NineRooms", small_ppo),
        ("NineRooms", lambda env: UCBVI("TabularPolicy", env, seed=0)),
        ("NineRoomsNoisyTV", small_off_policy),
        ("NineRoomsNoisyCoordinates", small_ppo),
    ],
)
def test_coverage_equals_the_envs_own_tally(name, make):
    env, coverage = Visits(gym.make(f"Explore/{name}-v0")), CoverageCallback(interval=100)
    make(env).learn(320, coverage)
    assert coverage.history[-1] == (320, np.count_nonzero(env.counts), pytest.approx(entropy(env.counts)))
    visits = coverage.visit_map()
    assert np.array_equal(np.isnan(visits), env.unwrapped.grid < 0)
    assert np.array_equal(visits[~np.isnan(visits)], env.counts)


def test_any_env_is_counted_by_its_raw_observations():
    coverage = CoverageCallback()
    logs = logged(model := small_ppo(VecNormalize(make_vec_env(Counter, 2))))
    model.learn(64, coverage)
    assert logs["explore/states_visited"] == 6
    with pytest.raises(ValueError, match="`grid`"):
        coverage.visit_map()


def test_a_state_function_and_a_grid_of_ones_own():
    coverage = CoverageCallback(lambda batch: (batch[:, 0] > 3).astype(np.int8), grid=[[0, -1, 1]])
    small_ppo(Counter(), n_steps=10, batch_size=10).learn(10, coverage)
    np.testing.assert_array_equal(coverage.visit_map(), [[9, np.nan, 4]])
