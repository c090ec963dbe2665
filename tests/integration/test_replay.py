"""Bonuses in replay samples."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN, SAC, HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.save_util import load_from_pkl
from stable_baselines3.common.vec_env import VecNormalize

from sb3_explore import Bonus, BonusCallback, VecBonusWrapper
from tests.toys import RAW, Constant, Counter, RandomEnv, Recording, replay_samples, same_weights, small_off_policy


def sampled(model, callback, steps=64):
    samples = replay_samples(model)
    model.learn(steps, callback)
    return samples


@pytest.mark.parametrize("n_steps", [1, 3])
def test_samples_carry_the_current_count_and_change_nothing(n_steps):
    model = small_off_policy(Counter(), n_steps=n_steps, gamma=0.5, batch_size=64, train_freq=50)
    callback = BonusCallback("count", **RAW)
    last = sampled(model, callback, 2000)[-1]
    np.testing.assert_allclose(callback.bonus.novelty([[1], [5]]), 401**-0.5)
    lengths = (last.next_observations - last.observations).numpy(force=True)
    assert set(lengths.ravel()) == set(range(1, n_steps + 1))
    np.testing.assert_allclose(last.rewards.cpu(), (1 + 401**-0.5) * (2 - 2 * 0.5**lengths), rtol=1e-5)
    assert (model.replay_buffer.rewards == 1).all()


@pytest.mark.parametrize("replay", ["rescore", "stored"])
@pytest.mark.parametrize("n_steps", [1, 4])
def test_samples_equal_those_of_the_same_bonus_paid_by_the_env(replay, n_steps):
    settings = {"n_steps": n_steps, "buffer_size": 46, "train_freq": 3, "batch_size": 64}
    ours = sampled(
        small_off_policy(make_vec_env(Counter, 2), **settings), BonusCallback(Recording, replay=replay, **RAW), 90
    )
    reference = sampled(
        small_off_policy(VecBonusWrapper(make_vec_env(Counter, 2), Recording, **RAW), **settings), None, 90
    )
    th.testing.assert_close([sample.rewards for sample in ours], [sample.rewards for sample in reference])


def test_episodic_terms_keep_their_value_while_the_lifelong_part_moves():
    parts = {"lifelong": Constant(1), "episodic": "episodic_count"}
    callback = BonusCallback("product", bonus_kwargs=parts, feature_fn=np.zeros_like, **RAW)
    model = small_off_policy(Counter(reward=0))
    samples = sampled(model, callback)
    callback.bonus.lifelong.value = 7
    model.learn(8, callback, reset_num_timesteps=False)
    th.testing.assert_close(samples[-1].rewards, 7 / (1 + samples[-1].next_observations).sqrt())


def test_stored_bonuses_keep_their_score_but_fade_with_the_weight():
    bonus, model = Constant(2), small_off_policy(Counter(reward=0))
    callback = BonusCallback(bonus, 1, scaling=None, replay="stored", total_timesteps=100)
    samples = sampled(model, callback, 72)
    bonus.value = 100
    model.learn(8, callback, reset_num_timesteps=False)
    assert samples[-1].rewards.min().item() == pytest.approx(2 * 0.25)


def test_continuous_actions_are_replayed_in_env_units():
    class Action(Bonus):
        def score(self, batch):
            return batch.actions[:, 0]

    model = small_off_policy(RandomEnv(spaces.Box(0, 1, (1,)), spaces.Box(10, 20, (1,))), SAC)
    last = sampled(model, BonusCallback(Action, **RAW))[-1]
    th.testing.assert_close(last.rewards, 15 + 5 * last.actions)


@pytest.mark.parametrize("norm_reward", [False, True])
def test_the_bonus_is_added_after_normalisation_and_ends_stay_exact(norm_reward):
    env = VecNormalize(make_vec_env(Counter), norm_reward=norm_reward, clip_obs=0.5)
    model = small_off_policy(env, batch_size=128)
    last = sampled(model, BonusCallback(Recording, **RAW))[-1]
    bonuses = last.rewards.numpy(force=True) - env.normalize_reward(np.float32(1))
    assert set(bonuses.round(3).ravel()) == {1, 2, 3, 4, 5}


def test_memory_optimisation_does_not_score_the_reset_observation():
    settings = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
    last = sampled(small_off_policy(Counter(reward=0), batch_size=128, **settings), BonusCallback(Recording, **RAW))[-1]
    th.testing.assert_close(last.rewards, last.observations + 1)


def her(normalised=False):
    env = make_vec_env(lambda: BitFlippingEnv(4, max_steps=4), 2)
    env = VecNormalize(env, norm_obs=False) if normalised else env
    return small_off_policy(env, policy="MultiInputPolicy", replay_buffer_class=HerReplayBuffer, batch_size=64)


def test_her_keeps_the_bonus_on_relabelled_samples():
    class Bits(Bonus):
        def score(self, batch):
            assert set(batch.observations) == {"observation", "achieved_goal"}
            return 10 * batch.next_observations["observation"].sum(axis=1)

    plain, ours = sampled(her(), None)[-1], sampled(her(), BonusCallback(Bits, **RAW))[-1]
    th.testing.assert_close(
        ours.rewards, plain.rewards + 10 * plain.next_observations["observation"].sum(1, keepdim=True)
    )
    assert same_weights(her(True).learn(64), her(True).learn(64, BonusCallback(weight=0)))


def test_an_exception_in_training_leaves_a_buffer_that_saves_and_trains(tmp_path):
    model = small_off_policy(Counter())
    model.train = lambda **kwargs: 1 / 0
    with pytest.raises(ZeroDivisionError):
        model.learn(64, BonusCallback("e3b", 1))
    model.save_replay_buffer(tmp_path / "buffer")
    assert b"sb3_explore" not in (tmp_path / "buffer.pkl").read_bytes()
    assert load_from_pkl(tmp_path / "buffer").explore_terms["episodic"][:24].all()
    assert (sampled(model, None)[0].rewards == 1).all()
    assert type(model.replay_buffer) is ReplayBuffer


def test_a_buffer_whose_draws_cannot_be_seen_is_refused():
    class Opaque(ReplayBuffer):
        def _get_samples(self, batch_inds, env=None):
            self.actions = self.actions.array
            return super()._get_samples(batch_inds, env)

    with pytest.raises(TypeError, match="VecBonusWrapper"):
        small_off_policy(Counter(), DQN, replay_buffer_class=Opaque).learn(32, BonusCallback(weight=1))


def test_what_a_learner_sets_on_its_buffer_reaches_the_buffer():
    class Prioritised(ReplayBuffer):
        beta = 0.4

        def sample(self, *args, **kwargs):
            betas.add(self.beta)
            return super().sample(*args, **kwargs)

    class Annealing(DQN):
        def train(self, *args, **kwargs):
            self.replay_buffer.beta = 0.9
            super().train(*args, **kwargs)

    betas = set()
    small_off_policy(Counter(), Annealing, replay_buffer_class=Prioritised).learn(64, BonusCallback(weight=1))
    assert betas == {0.9}
