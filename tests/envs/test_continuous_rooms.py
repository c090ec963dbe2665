import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from sb3_explore.envs.shifting_rewards import ShiftingRewards
from sb3_explore.envs.twin_rooms import TwinRooms, room_invariant

RIGHT, LEFT, UP, DOWN = range(4)


def play(env, actions, **reset):
    env.reset(**reset)
    steps = [env.step(action) for action in actions]
    return steps[-1][0], [step[1] for step in steps]


@pytest.mark.parametrize("name, width", [("TwinRooms", 400), ("ShiftingRewards", 200)])
def test_checkers_time_limit_and_picture(name, width):
    env = gym.make(f"Explore/{name}-v0", render_mode="rgb_array")
    check_env(env.unwrapped, skip_render_check=True)
    sb3_check_env(env)
    env.reset(seed=0)
    before = env.render()
    assert [env.step(UP)[3] for _ in range(20)] == [False] * 19 + [True]
    assert before.shape == (200, width, 3)
    assert (before != env.render()).any()
    with pytest.raises(ValueError, match="action"):
        env.step(-1)


def test_the_wall_holds_and_both_rooms_pay_before_the_move():
    env, ends = TwinRooms(noise=0), set()
    for seed in range(8):
        ends |= {round(float(play(env, [action] * 12, seed=seed)[0][0]), 3) for action in (LEFT, RIGHT)}
        position, rewards = play(env, [RIGHT, UP] * 7 + [UP], seed=seed)
        np.testing.assert_allclose(room_invariant(position), (0.8, 0.9), atol=1e-6)
        np.testing.assert_allclose(rewards, [0] * 14 + [1], atol=1e-9)
    assert ends == {0, 0.95, 1.05, 2}


def test_starts_and_noise():
    env = TwinRooms()
    positions = np.array([play(env, [UP], seed=None if i else 0)[0] for i in range(2000)])
    assert np.mean(positions[:, 0] > 1) == pytest.approx(0.5, abs=0.04)
    assert positions[:, 1].std() == pytest.approx(0.01, rel=0.06)


def test_optimal_values():
    assert TwinRooms().optimal_value() == pytest.approx(2.925, abs=0.002)
    # Eight steps to the corner's bump, then off and on it: the nearest rewards are 1 and exp(-1/2).
    env = ShiftingRewards(phase_length=1, noise=0, horizon=11)
    best = sum(play(env, [LEFT, UP] * 4 + [DOWN, UP, DOWN], options={"episode": 3})[1])
    assert env.optimal_value(3) == pytest.approx(best, abs=1e-4)
    np.testing.assert_allclose(env.regret([0, 0, 0, best]), np.cumsum([0.1, 0.2, 0.5, 0]) * best, atol=1e-3)


def test_table_4_2():
    env = ShiftingRewards(phase_length=2, noise=0)
    corners = [(RIGHT, UP), (RIGHT, DOWN), (LEFT, DOWN), (LEFT, UP)]
    for episode, n_bumps in [(0, 1), (1, 1), (2, 2), (5, 3), (6, 4), (99, 4)]:
        peaks = [play(env, [*corner] * 4 + [UP], options={"episode": episode})[1][-1] for corner in corners]
        np.testing.assert_allclose(peaks, [0.1, 0.2, 0.5, 1][:n_bumps] + [0] * (4 - n_bumps), atol=1e-9)
    assert [env.variation(n) for n in (1, 2, 99)] == pytest.approx([0, 20 * 0.2, 20 * 1.7])


def test_only_episodes_with_a_step_count_and_a_seed_starts_again():
    env = ShiftingRewards(phase_length=1)
    play(env, [UP], seed=0)
    assert [env.reset()[1]["phase"] for _ in range(3)] == [1, 1, 1]
    env.step(UP)
    assert env.reset()[1]["phase"] == 2
    assert env.reset(seed=0)[1]["phase"] == 0
