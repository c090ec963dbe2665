import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import entropy
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

from sb3_explore import UCBVI, CoverageCallback
from tests.diagnosis.planted import Room, images_in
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


def idle_ppo(env):
    model = small_ppo(make_vec_env(env, 16, seed=0), n_steps=64)
    model.train = lambda: None
    return model


@pytest.mark.parametrize(
    "options", [{"slip": 0.1}, {"extra": lambda env: env.time}, {"extra": lambda env: env.np_random.random()}]
)
def test_observations_that_never_repeat_are_counted_by_the_ground_covered(options):
    coverage = CoverageCallback()
    idle_ppo(lambda: Room(**options)).learn(2048, coverage)
    # The room has 225 cells, and the steps have well over a thousand different observations.
    assert 100 < coverage.states_visited <= 225
    assert np.log(50) < coverage.visit_entropy < np.log(coverage.states_visited)


@pytest.mark.parametrize(("coordinates", "axes"), [(None, ("obs[0]", "obs[1]")), ((2, 0), ("obs[2]", "obs[0]"))])
def test_a_map_of_the_visits_goes_to_tensorboard_and_into_the_report(coordinates, axes, tmp_path):
    coverage, model = CoverageCallback(coordinates=coordinates), idle_ppo(lambda: Room(lambda env: env.time))
    model.set_logger(configure(str(tmp_path), ["tensorboard"]))
    model.learn(2048, coverage)
    picture = coverage.report().pictures[0]
    assert (picture.x.name, picture.y.name, np.nansum(picture.values)) == (*axes, 2048)
    assert np.array_equal(images_in(tmp_path)["explore/coverage"], picture.pixels())


def test_the_map_of_an_env_with_a_grid_is_that_grid():
    small_ppo(gym.make("Explore/NineRooms-v0")).learn(32, coverage := CoverageCallback())
    assert np.array_equal(coverage.report().pictures[0].values > 0, coverage.visit_map() > 0)
