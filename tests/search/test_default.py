"""The default on the real learners: what it makes of a task's rewards, and each of its parts."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import BonusCallback
from sb3_explore.observations import recorder
from tests.callbacks.test_bonus import ON_POLICY, make_model
from tests.toys import Counter, RandomEnv, Recording, logged, same_weights, small_off_policy, small_ppo


class Corridor(gym.Env):
    """Action 1 goes right, the others left. The far end pays 1 and ends the episode."""

    action_space = spaces.Discrete(3)

    def __init__(self, length=14):
        self.length, self.observation_space = length, spaces.Discrete(length + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.time = 0
        return 0, {}

    def step(self, action):
        self.place, self.time = max(0, self.place + (1 if action == 1 else -1)), self.time + 1
        goal = self.place == self.length
        return self.place, float(goal), goal, self.time == 2 * self.length, {"is_success": goal}


def rewritten(env, scale, cost=0.0):
    return TransformReward(env, lambda reward: scale * reward - cost)


def first_rollout(model, callback):
    """The rollout buffer as the first update would get it."""
    model.train = lambda: None
    return model.learn(1, callback).rollout_buffer


@pytest.mark.learning
def test_the_default_solves_a_task_with_a_step_cost_that_plain_ppo_does_not():
    def successes(callback, **place):
        env = make_vec_env(lambda: rewritten(Corridor(), 1000, 1), 8)
        model = small_ppo(env, n_steps=64, batch_size=256, n_epochs=4, learning_rate=5e-3, policy_kwargs={}, **place)
        return np.mean(model.learn(10_000, callback).ep_success_buffer)

    assert successes(BonusCallback()) > 0.9
    assert successes(None, device="cpu") == 0  # with other random numbers it can be lucky


@pytest.mark.learning
def test_the_policy_ends_as_the_tasks_where_chance_keeps_successes_rare():
    """The goal pays one time in ten. Action 0 ends the episode at once, which renews the bonus for first visits."""

    class Gamble(Corridor):
        def step(self, action):
            place, reward, goal, timeout, info = super().step(action)
            ends = goal or action == 0
            return 4 if ends else place, reward * (self.np_random.random() < 0.1), ends, timeout, info

    env = make_vec_env(lambda: Gamble(4), 8, seed=0)
    model = small_ppo(env, n_steps=64, batch_size=256, n_epochs=4, learning_rate=5e-3, policy_kwargs={})
    assert np.mean(model.learn(20_000, BonusCallback()).ep_success_buffer) > 0.8


@pytest.mark.parametrize("reload", [False, True])
def test_training_in_pieces_keeps_the_bonus_until_the_scout_is_ahead(reload, tmp_path):
    model, callback = small_ppo(env := Counter(reward=0), n_steps=128, batch_size=128), BonusCallback(archive=False)
    for _ in range(3):
        logs = logged(model)
        model.learn(1024, callback, reset_num_timesteps=False)
        assert logs["explore/weight"] == 3
        if reload:
            model.save(tmp_path / "model")
            model, callback = PPO.load(tmp_path / "model", env), BonusCallback()
    env.reward = 1
    logs = logged(model)
    model.learn(1024, callback, reset_num_timesteps=False)
    assert logs["explore/weight"] == pytest.approx(0.1)


@pytest.mark.parametrize("algorithm", ON_POLICY)
def test_the_critic_changes_the_advantages_and_leaves_the_returns_to_the_task(algorithm):
    silent, exploring = (first_rollout(make_model(algorithm), BonusCallback("rnd", w, critic=True)) for w in (0, 3))
    assert np.isfinite(exploring.advantages).all()
    assert not np.allclose(exploring.advantages, silent.advantages)
    assert np.array_equal(exploring.returns, silent.returns)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lambda: small_off_policy(Counter()), {"critic": True}),
        (lambda: small_off_policy(Counter()), {"rehearse": True, "weight": 1}),
        (lambda: small_ppo(Counter()), {"lasting_actions": True, "weight": 1}),
        (lambda: small_off_policy(Counter()), {"lasting_actions": True, "weight": 1}),
        (lambda: small_ppo(RandomEnv(spaces.Discrete(2), spaces.Box(-1, 1, (1,)))), {"rare_actions": True}),
        (lambda: small_ppo(Counter()), {"rare_actions": True, "critic": False}),
    ],
)
def test_a_part_that_cannot_act_is_refused(model, options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}=True` needs"):
        model().learn(8, BonusCallback(**options))


def test_a_rollout_that_is_scored_in_pieces_gives_the_learner_the_same(monkeypatch):
    def scored():
        env = make_vec_env(lambda: TransformReward(Counter(terminates=True), lambda _: next(rewards)), 2)
        rewards, bonus = iter(np.arange(99.0) % 3 // 2 * np.arange(99)), Recording()
        return bonus, first_rollout(small_ppo(env), BonusCallback(bonus, 1, scaling=None, critic=True))

    whole, expected = scored()
    monkeypatch.setattr(recorder, "_WHOLE_BYTES", 100)
    monkeypatch.setattr(recorder, "_PIECE_BYTES", 40)
    pieces, actual = scored()
    assert [len(batch) for batch in whole.updates + pieces.updates] == [32, 10, 10, 10, 2]
    np.testing.assert_array_equal(pieces.seen.next_observations, whole.seen.next_observations)
    np.testing.assert_allclose(actual.advantages, expected.advantages, rtol=1e-5)
    np.testing.assert_allclose(actual.returns, expected.returns, rtol=1e-5)


@pytest.mark.parametrize("part", ["critic", "rare_actions", "rehearse", "lasting_actions", "scout", "archive"])
def test_each_part_of_the_search_can_be_switched_off(part):
    def trained(**options):
        env = make_vec_env(
            lambda: TransformObservation(Corridor(9), lambda x: np.float32([x]), spaces.Box(0, 9, (1,))), 8
        )
        # With a GPU's random numbers, this seed's run ends before some parts have had any effect.
        return small_ppo(env, n_steps=64, batch_size=512, device="cpu").learn(6144, BonusCallback(**options))

    others = {"archive": False} if part == "rehearse" else {}
    assert not same_weights(trained(**{part: True}, **others), trained(**{part: False}, **others))


def test_the_bonus_adds_under_10_mb_to_an_image_models_zip(tmp_path):
    env = make_vec_env(lambda: RandomEnv(spaces.Box(0, 255, (84, 84, 4), np.uint8)), 8)
    model = small_ppo(env, "CnnPolicy", n_steps=128)
    model.save(tmp_path / "plain")
    model.n_epochs, model.batch_size = 1, 1024
    model.policy.features_extractor.forward = lambda frames: frames.new_zeros(len(frames), 512)
    model.learn(3072, BonusCallback()).save(tmp_path / "explorer")
    assert (tmp_path / "explorer.zip").stat().st_size - (tmp_path / "plain.zip").stat().st_size < 10e6


def test_the_scale_of_the_rewards_changes_nothing():
    plain, large = (
        small_ppo(rewritten(Corridor(2), scale, scale / 8)).learn(160, BonusCallback()) for scale in (1, 1024)
    )
    for pair in zip(plain.policy.parameters(), large.policy.parameters(), strict=True):
        assert th.allclose(*pair, atol=1e-5)
    assert [1024 * each["r"] for each in plain.ep_info_buffer] == [each["r"] for each in large.ep_info_buffer]
