"""The task's reward as an on-policy learner gets it."""

import numpy as np
import pytest
from stable_baselines3.common.callbacks import BaseCallback

from sb3_explore import BonusCallback
from sb3_explore.rewards.critic import discounted_sums
from sb3_explore.rewards.standard import StandardForm
from tests.search.tasks import ON_POLICY, Decoy, learner
from tests.toys import Counter


def optimal_q(rewards, successors, terminated, gamma):
    q = np.zeros(rewards.shape)
    for _ in range(3000):
        q = rewards + gamma * ~terminated * q.max(axis=1)[successors]
    return q


@pytest.mark.parametrize("gamma", [0.0, 0.5, 0.99])
def test_it_keeps_every_actions_advantage_whatever_gamma_it_was_fitted_with(gamma):
    rng = np.random.default_rng(0)
    rewards, successors, terminated = (
        rng.normal(-50, 9, (20, 3)),
        rng.integers(20, size=(20, 3)),
        rng.random((20, 3)) < 0.1,
    )
    (form := StandardForm()).update(rewards.ravel(), terminated.ravel(), 0.9)
    plain, shaped = (
        optimal_q(each, successors, terminated, gamma) for each in (rewards, form(rewards, terminated, gamma))
    )
    np.testing.assert_allclose((shaped - shaped[0, 0]) * form.size(gamma), plain - plain[0, 0], atol=1e-6)


def fed(form, rewards):
    form.update(np.array(rewards, float), np.zeros(len(rewards), bool), 0.99)
    return form.size(0.99)


def test_a_reward_sets_the_size_once_it_recurs_and_for_as_long_as_it_does():
    # The rewards that stand out cancel, so values stay near 0.
    form, usual = StandardForm(), np.tile([1.0, -3.0, *[-1.0] * 14], 128)
    assert fed(form, np.full(2048, -1)) == 0
    assert fed(form, usual) == fed(form, np.append(usual, [-1e4, 1e4])) == 2
    assert form(np.array([9999.0]), np.array([False]), 0.99) == 5000
    assert 1e3 <= fed(form, np.append(usual, [9999] * 3)) <= 1e4
    assert [fed(form, usual) for _ in range(10)][-1] == 2
    assert [fed(form, np.full(2048, -1)) for _ in range(20)][-1] == pytest.approx(0.2)


def values_under(form, rewards, ends):
    """The discounted returns from each step on, in the form's units, once it has seen the steps."""
    for part in np.split(np.arange(len(rewards)), len(rewards) // 2048):
        form.update(rewards[part], ends[part], 0.99)
    return discounted_sums(form(rewards, ends, 0.99), 0.99 * ~ends)


@pytest.mark.parametrize("successes", [0.2, 0.9])
@pytest.mark.parametrize("length", [32, 512])
def test_the_values_of_a_goal_have_a_size_of_about_one_however_rare_it_is(successes, length):
    ends = np.arange(2**18) % length == length - 1
    rewards = 7.0 * ends * (np.random.default_rng(0).random(2**18) < successes)
    assert np.mean(values_under(StandardForm(), rewards, ends) ** 2) ** 0.5 == pytest.approx(1, rel=0.2)


def test_a_goal_that_is_hardly_ever_reached_is_worth_ten():
    rewards, form = 7.0 * (np.arange(2**18) % 2**15 == 0), StandardForm()
    values_under(form, rewards, np.zeros(2**18, bool))
    assert form(np.array([7.0]), np.array([False]), 0.99) == pytest.approx(10)


@pytest.mark.parametrize("share", [0.2, 0.45])
def test_rewards_that_come_in_fewer_than_half_of_the_steps_do_not_add_up_to_large_values(share):
    rewards = 1.0 * (np.arange(2**17) % 200 >= 200 * (1 - share))
    assert values_under(StandardForm(), rewards, np.zeros(2**17, bool)).mean() == pytest.approx(2, rel=0.05)


class Paying(Counter):
    def step(self, action):
        self.reward = int(action)
        return super().step(action)


def test_frequent_rewards_add_up_over_no_more_than_the_time_limit():
    learner(Paying).learn(512, callback := BonusCallback())
    # Half of the steps differ by 1 from the usual reward, so the five of an episode add up to 2.5, which is to be 2.
    assert callback._feed._coach.form.size(0.99) == pytest.approx(1.25, rel=0.1)


def trained_on(model, *callbacks, steps=512):
    """The rewards and advantages of the learner's last update."""
    seen = []
    model.train = lambda: seen.append((model.rollout_buffer.rewards.copy(), model.rollout_buffer.advantages.copy()))
    model.learn(steps, list(callbacks))
    return seen[-1]


@pytest.mark.parametrize("algorithm", ON_POLICY)
def test_the_advantages_are_those_that_sb3_computes_from_rewards_in_the_form(algorithm):
    ours = trained_on(learner(lambda: Decoy(2, coin=1.0), algorithm), callback := BonusCallback(), steps=1)
    size = callback._feed._coach.form.size(0.99)
    plain = trained_on(learner(lambda: Decoy(2, coin=1.0, scale=1 / size), algorithm), steps=1)
    np.testing.assert_allclose(ours, plain, atol=1e-5)


@pytest.mark.parametrize("terminates", [True, False])
def test_huge_rewards_leave_no_rounding_errors(terminates):
    huge, small = (
        trained_on(learner(lambda scale=scale: Counter(terminates=terminates, reward=-scale)), BonusCallback())
        for scale in (3e9, 1.0)
    )
    np.testing.assert_allclose(huge, small, atol=1e-5)


def test_with_a_stated_weight_a_large_reward_at_a_timeout_stays():
    plain, ours = (
        trained_on(learner(lambda: Counter(reward=2000)), *each)
        for each in ([], [BonusCallback(weight=0, rehearse=True)])
    )
    np.testing.assert_array_equal(ours, plain)


def test_the_form_follows_a_gamma_that_a_callback_changes():
    class Raise(BaseCallback):
        def _on_step(self):
            if self.num_timesteps == 520:
                self.model.gamma = self.model.rollout_buffer.gamma = 0.9
            return True

    model = learner(lambda: Counter(terminates=True, reward=-1), gamma=0.5)
    rewards = trained_on(model, callback := BonusCallback(), Raise(), steps=1024)[0]
    form = callback._feed._coach.form
    assert np.ptp(rewards) * form.size(0.9) == pytest.approx(abs(form.usual) * 0.9 / 0.1)
