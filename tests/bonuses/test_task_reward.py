"""The canonical form of a task's reward, and what counts as being rewarded."""

import numpy as np
import pytest
from gymnasium import spaces

from sb3_explore import Transitions
from sb3_explore.rewards.task import TaskReward
from sb3_explore.rewards.task_model import TaskModel
from sb3_explore.rewards.yielding import Yielding

TWO, STEPS = spaces.Discrete(2), 1000


def steps(actions, terminated):
    return Transitions(np.zeros(len(actions)), actions, np.zeros(len(actions)), terminated, terminated & False)


def fitted(rewards, terminated, actions=None, space=TWO):
    batch = steps(np.arange(len(rewards)) % 2 if actions is None else actions, terminated)
    (task := TaskReward(space)).update(batch, rewards)
    return task, batch


def action_values(rewards, transitions, discounts):
    values = np.zeros(rewards.shape)
    for _ in range(400):
        values = rewards + discounts * (transitions @ values.max(axis=1))
    return values


@pytest.mark.parametrize("seed", range(10))
def test_the_canonical_form_keeps_the_best_policy(seed):
    rng = np.random.default_rng(seed)
    rewards = rng.normal() * 5 + 20 * rng.normal(size=(8, 3)) * (rng.random((8, 3)) < 0.3)
    ends, transitions = rng.random((8, 3)) < 0.2, rng.dirichlet(np.ones(8), (8, 3))
    task, _ = fitted(rewards.ravel(), ends.ravel())
    before = action_values(rewards, transitions, 0.9 * ~ends)
    after = action_values(task.canonical(rewards, 0.9 * ~ends, 0.9), transitions, 0.9 * ~ends)
    np.testing.assert_allclose(after * task.size(0.9), before - task.usual / 0.1, atol=1e-8)
    assert after.max() <= task.best_value(0.9) + 1e-12


@pytest.mark.parametrize(("scale", "cost"), [(1, 0), (0.01, 0), (100, 1), (1000, 1), (1e-6, 1e-7)])
def test_a_goal_is_worth_1_and_other_steps_nothing(scale, cost):
    goals = np.arange(STEPS) % 200 == 199
    task, batch = fitted(rewards := scale * goals - cost * 1.0, goals)
    np.testing.assert_allclose(task.canonical(rewards, 0.99 * ~goals, 0.99), goals, atol=1e-9)
    assert np.array_equal(task.pays(batch, rewards), goals)


def test_a_sum_over_several_steps_is_the_sum_of_its_canonical_steps():
    ends = np.arange(STEPS) == STEPS - 1
    task, _ = fitted(rewards := 50.0 * ends - 2, ends)
    each = task.canonical(rewards[-3:], 0.9 * ~ends[-3:], 0.9) @ 0.9 ** np.arange(3)
    assert task.canonical(rewards[-3:] @ 0.9 ** np.arange(3), np.array(0.0), 0.9) == pytest.approx(each)


def test_sparing_a_cost_is_no_reward():
    rng, goals = np.random.default_rng(0), np.arange(STEPS) == 500
    actions = rng.uniform(-1, 1, (STEPS, 2))
    for costs in (0.1 * (actions**2).sum(axis=1), 1 + np.abs(actions[:, 0]), 0.01 * (rng.random(STEPS) < 0.6)):
        task, batch = fitted(100 * goals - costs, goals, actions, spaces.Box(-1, 1, (2,)))
        assert np.array_equal(task.pays(batch, 100 * goals - costs), goals)


@pytest.mark.parametrize("cost", [0, 0.01, 1])
@pytest.mark.parametrize("blocked", [0.3, 0.55, 0.7])
def test_missing_a_wall_is_no_reward_whatever_a_step_costs(cost, blocked):
    rng, goals = np.random.default_rng(0), np.arange(STEPS) == 500
    rewards = np.where(goals, 10, -cost - 0.5 * (rng.random(STEPS) < blocked))
    task, batch = fitted(rewards, goals)
    assert task.usual == -cost
    assert np.array_equal(task.pays(batch, rewards), goals)


@pytest.mark.parametrize("fined", [[5], [4, 5], [1, 2, 3, 4, 5]])
def test_an_action_that_is_usually_fined_earns_nothing_by_being_allowed(fined):
    actions, never = np.arange(STEPS) % 6, np.zeros(STEPS, bool)
    rewards = np.where(np.isin(actions, fined), -10.0, -1.0)
    rewards[[5, 11]] = -1, 20
    task, batch = fitted(rewards, never, actions, spaces.Discrete(6))
    assert np.flatnonzero(task.pays(batch, rewards)).tolist() == [11]


def test_a_trap_is_no_reward_but_escaping_a_cost_and_staying_alive_are():
    ends = np.arange(STEPS) % 100 == 99
    for rewards, expected in [(-1.0 * ends, ends & False), (-np.ones(STEPS), ends), (np.ones(STEPS), ends | True)]:
        task, batch = fitted(rewards, ends)
        assert np.array_equal(task.pays(batch, rewards), expected)


def test_the_bonus_yields_with_the_share_of_rewarded_episodes_and_comes_back():
    yielding, ends = Yielding(), np.ones(64, bool)
    for share in (0, 0.5, 1, 0):
        yielding.update(np.arange(64) < 64 * share, ends, has_signal=False)
        assert yielding.strength == (1 - share) ** 4


def play(yielding, episodes, every):
    """One episode in every so many is rewarded, the last among them."""
    yielding.update(np.arange(episodes) % every == every - 1, np.ones(episodes, bool), has_signal=False)


def test_the_bonus_yields_to_many_successes_however_low_their_share():
    play(yielding := Yielding(), 32 * 1000, every=32)
    assert yielding.strength == (31 / 32) ** 4
    play(yielding, 3 * 32 * 1000, every=32)
    assert yielding.strength == pytest.approx((31 / 32) ** 4 / 16)


@pytest.mark.parametrize(("every", "chance", "loss"), [(1, 63, 64), (100, 900, 1100)])
def test_successes_stop_counting_after_a_gap_that_chance_does_not_explain(every, chance, loss):
    play(yielding := Yielding(), 2000 * every, every)
    play(yielding, chance, every=10**6)
    assert yielding.need == pytest.approx(0.25)
    play(yielding, loss - chance, every=10**6)
    assert yielding.strength == 1


def test_a_free_step_after_a_few_costly_ones_is_no_reward():
    task, rewards = TaskModel(TWO), np.where(np.random.default_rng(0).random(200) < 0.5, -0.01, 0)
    rewards[:4] = -0.01
    for reward in rewards:
        task.update(steps(np.zeros(1, int), np.zeros(1, bool)), np.array([reward]), 0.99)
    assert (task.reward.has_paid, task.yielding.strength > 0.99) == (False, True)
    task.update(steps(np.zeros(1, int), np.zeros(1, bool)), np.ones(1), 0.99)
    assert (task.reward.has_paid, task.yielding.strength) == (True, 0)
