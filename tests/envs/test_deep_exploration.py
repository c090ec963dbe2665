"""Nine rooms, its noisy variants and DeepSea; and the registration of every env."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common import env_checker

from sb3_explore import FiniteMDP
from sb3_explore.envs import nine_rooms

IN_A_FRESH_INTERPRETER = """
import sys
from functools import partial
import gymnasium as gym

def every_env(ids):
    for env_id in ids:
        env = gym.make(env_id)
        env.reset()
        env.step(0)
    return env

if __name__ == "__main__":
    ids = [f"sb3_explore:{name}" for name in sys.argv[2:]]
    every_env(ids)
    assert "torch" not in sys.modules
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv
    options = {"start_method": sys.argv[1]}
    envs = make_vec_env(partial(every_env, ids), 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs=options)
    envs.reset()
    print(len(envs.step([0, 0])[1]))
    envs.close()
"""


@pytest.mark.parametrize("start_method", ["spawn", "forkserver"])
def test_every_id_works_with_no_import_in_fresh_workers(start_method, tmp_path):
    (script := tmp_path / "script.py").write_text(IN_A_FRESH_INTERPRETER)
    ids = [name for name in gym.registry if name.startswith("Explore/")]
    assert len(ids) == 10
    assert subprocess.check_output([sys.executable, script, start_method, *ids], text=True).strip() == "2"


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("NineRooms", {}),
        ("NineRooms", {"one_hot": True, "random_start": True, "room_size": 4}),
        ("NineRoomsNoisyTV", {}),
        ("NineRoomsNoisyCoordinates", {}),
        ("DeepSea", {}),
        ("DeepSea", {"stochastic": True, "one_hot": True}),
    ],
)
def test_env_checkers(name, kwargs):
    env = gym.make(f"Explore/{name}-v0", render_mode="rgb_array", **kwargs).unwrapped
    check_env(env)
    env_checker.check_env(env)
    assert env.render().shape[2] == 3


def test_nine_rooms_has_its_map_and_its_known_value():
    env = gym.make("Explore/NineRooms-v0", render_mode="ansi")
    assert env.reset()[0] == 32
    assert env.render().replace("A", "S").split() == nine_rooms.__doc__.split("::")[1].split()
    assert FiniteMDP.from_env(env).optimal_value(horizon=100) == pytest.approx(43.0321830744, abs=1e-9)
    assert [env.step(0)[3] for _ in range(100)] == [False] * 99 + [True]
    assert gym.make("Explore/NineRooms-v0", room_size=16).observation_space.n == 2312


@pytest.mark.parametrize(
    ("name", "kwargs", "state"), [("NineRooms", {}, 32), ("DeepSea", {"size": 4, "stochastic": True}, 5)]
)
def test_steps_follow_the_exact_model(name, kwargs, state):
    env = gym.make(f"Explore/{name}-v0", **kwargs).unwrapped
    env.reset(seed=0)
    for action, outcomes in env.P[state].items():
        expected, seen = np.zeros((2, env.observation_space.n))
        for probability, successor, *_ in outcomes:
            expected[successor] += probability
        for _ in range(4000):
            env.state = state
            seen[env.step(action)[0]] += 1 / 4000
        np.testing.assert_allclose(seen, expected, atol=0.02)


def test_the_screen_is_on_in_the_second_room_alone():
    env = gym.make("Explore/NineRoomsNoisyTV-v0").unwrapped
    lit = []
    for env.state in range(233):
        lit += [env.state] if env._observe()[233:].any() else []
    assert lit == env.grid[:5, 6:11].ravel().tolist()


def test_noisy_coordinates_scatter_by_a_tenth_of_a_cell():
    env = gym.make("Explore/NineRoomsNoisyCoordinates-v0")
    starts = np.array([env.reset(seed=seed)[0] for seed in range(1000)])
    np.testing.assert_allclose(starts.std(axis=0), 0.1, rtol=0.1)
    assert (env.unwrapped.state_of(starts) == 32).all()


def test_deep_sea_has_one_good_path_and_bsuites_criterion():
    env = gym.make("Explore/DeepSea-v0", size=4)
    env.reset(seed=0)
    outcomes = []
    for actions in np.ndindex(2, 2, 2, 2):
        env.reset()
        steps = [env.step(action) for action in actions]
        outcomes.append((sum(step[1] for step in steps), actions, steps[-1][4]))
    best, actions, info = max(outcomes, key=lambda outcome: outcome[0])
    assert (best, info["is_success"], info["bad_episode"]) == (pytest.approx(0.99), True, False)
    assert sum(info["bad_episode"] for *_, info in outcomes) == 15
    assert not outcomes[-1][2]["solved"]
    env.reset()
    assert [env.step(action) for action in actions][-1][4]["solved"]  # 15 bad episodes of 17
