"""Which endings count as a goal when all that they earn is the end of a step cost."""

import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN

from sb3_explore import BonusCallback, BonusWrapper, Transitions, diagnose
from sb3_explore.rewards.task_model import TaskModel
from tests.toys import small_ppo

TWO = spaces.Discrete(2)


def play(task, length, terminated=True, last_reward=-1.0):
    """One episode that costs 1 a step. Returns whether it was paid."""
    nothing, last = np.zeros(length, int), np.arange(length) == length - 1
    batch = Transitions(nothing, nothing, nothing, last & terminated, last & (not terminated))
    return bool(task.update(batch, np.where(last, last_reward, -1.0), 0.99)[-1])


def test_a_time_limit_that_is_reported_as_a_termination_is_no_goal():
    task = TaskModel(TWO)
    assert not any(play(task, 100) for _ in range(100))
    assert not task.reward.has_paid
    assert play(task, 99)


def test_a_reward_at_the_time_limit_counts():
    task = TaskModel(TWO)
    assert [play(task, 100, last_reward=reward) for reward in (-1, -1, 0, -1)] == [False, False, True, False]


def test_an_ending_that_an_untrained_policy_seldom_finds_counts_at_once():
    task = TaskModel(TWO)
    for episode in range(25):
        play(task, *((150, True) if episode in (3, 9) else (200, False)))
    assert play(task, 150)


@pytest.mark.parametrize(
    ("cells", "first_paid"),
    [
        (lambda steps: min(steps, 25_000), 50_000),
        (lambda steps: 10**6 + steps // 100, 30_000),
        (lambda steps: 10, 2000),
        (lambda steps: steps, 200_000),
        (lambda steps: 0, 30_000),
    ],
    ids=["until nothing is new", "a trickle is not new", "a small world", "at the latest", "without counts"],
)
def test_easy_endings_count_once_the_search_is_over(cells, first_paid):
    task, steps = TaskModel(TWO), 100
    play(task, 100, terminated=False)
    task.escapes.note_cells(cells(steps))
    while not play(task, 50):
        task.escapes.note_cells(cells(steps := steps + 50))
    assert steps == pytest.approx(first_paid, rel=0.03)


def test_an_ending_that_earns_nothing_is_a_trap_once_another_has_earned_more():
    task = TaskModel(TWO)
    play(task, 5000, terminated=False)
    assert [play(task, 10, last_reward=reward) for reward in (-1, 100, -1)] == [True, True, False]


def test_a_search_in_vain_ends_the_bonus_until_new_states_turn_up():
    task = TaskModel(TWO)
    for length in (100, 10, 10, 10):
        play(task, length)
    task.escapes.note_cells(25)
    play(task, 4800, terminated=False)
    assert (task.strength > 0.99, task.has_paid) == (True, False)
    play(task, 100, terminated=False)
    assert (task.strength, task.has_paid) == (0, True)
    task.escapes.note_cells(26)
    assert task.strength > 0.99


def test_traps_that_are_fined_start_no_search_and_end_none():
    task = TaskModel(TWO)
    for length in [100] + 800 * [50]:
        play(task, length, last_reward=-10)
        assert task.strength > 0.99
    assert play(task, 50)


def test_a_saved_task_resumes_and_one_saved_without_escapes_counts_them_all():
    task, twin, older = (TaskModel(TWO) for _ in range(3))
    play(task, 5000)
    twin.load_state_dict(state := task.state_dict())
    older.load_state_dict({key: value for key, value in state.items() if key != "escapes"})
    assert [play(twin, 10), play(twin, 5000), play(older, 5000)] == [True, False, True]


class Deadline(gym.Env):
    observation_space, action_space = spaces.Discrete(21), TWO

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, -1.0, self.time == 20, False, {}


def test_the_callback_keeps_its_weight_under_such_a_time_limit():
    DQN("MlpPolicy", Deadline(), learning_starts=10**6).learn(400, callback := BonusCallback())
    assert callback._reward.logs()["explore/paid_share"] == 0


def test_a_wrapper_keeps_its_weight_under_such_a_time_limit():
    small_ppo(env := BonusWrapper(Deadline(), "count")).learn(400)
    assert env._reward.logs()["explore/paid_share"] == 0


def test_such_a_time_limit_is_not_reported_as_a_reward():
    assert "no_reward" in [finding.kind for finding in diagnose(Deadline(), steps=2000, seed=0).findings]
    small_ppo(Deadline()).learn(400, callback := BonusCallback())
    assert re.search(r"First reward\W+never", str(callback.report()))
