"""The automatic recipe on the real learners: what it makes of a task's rewards, and each of its parts."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward
from sb3_contrib import QRDQN
from stable_baselines3 import DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.type_aliases import ReplayBufferSamples

from sb3_explore import BonusCallback, BonusWrapper
from sb3_explore.integration.value_guard import guard
from sb3_explore.observations import recorder
from sb3_explore.rewards.critic import BonusCritic
from sb3_explore.rewards.lasting_choice import LastingChoice
from tests.callbacks.test_bonus import ON_POLICY, make_model
from tests.toys import Counter, RandomEnv, Recording, logged, replay_samples, same_weights, small_off_policy, small_ppo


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
def test_the_recipe_solves_a_task_with_a_step_cost_that_plain_ppo_does_not():
    def successes(callback):
        env = make_vec_env(lambda: rewritten(Corridor(), 1000, 1), 8)
        model = small_ppo(env, n_steps=64, batch_size=256, n_epochs=4, learning_rate=5e-3, policy_kwargs={})
        return np.mean(model.learn(10_000, callback).ep_success_buffer)

    assert successes(BonusCallback()) > 0.9
    assert successes(None) == 0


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


@pytest.mark.parametrize("make", [small_ppo, small_off_policy])
@pytest.mark.parametrize("attach", ["callback", "wrapper"])
def test_the_scale_of_the_rewards_changes_nothing(make, attach):
    def trained(scale):
        env = rewritten(Corridor(2), scale, scale / 8)
        if attach == "wrapper":
            return make(BonusWrapper(env)).learn(160)
        return make(env).learn(160, BonusCallback())

    plain, large = trained(1.0), trained(1024.0)
    for pair in zip(plain.policy.parameters(), large.policy.parameters(), strict=True):
        assert th.allclose(*pair, atol=1e-5)
    assert [1024 * episode["r"] for episode in plain.ep_info_buffer] == [
        episode["r"] for episode in large.ep_info_buffer
    ]


@pytest.mark.parametrize("algorithm", [DQN, SAC])
def test_a_step_cost_does_not_reach_an_off_policy_learner(algorithm):
    def sampled(cost):
        env = Counter(reward=-cost)
        env.action_space = spaces.Discrete(2) if algorithm is DQN else spaces.Box(-1, 1, (1,))
        samples = replay_samples(model := small_off_policy(env, algorithm))
        model.learn(64, BonusCallback())
        return th.cat([sample.rewards for sample in samples]).numpy()

    np.testing.assert_allclose(sampled(7.0), sampled(0.0), atol=1e-6)


@pytest.mark.parametrize(("algorithm", "ends", "size"), [(TD3, True, 10), (SAC, True, 100), (SAC, False, 10)])
def test_a_final_goal_is_worth_more_to_a_learner_whose_values_include_entropy(algorithm, ends, size):
    class Endless(Corridor):
        def step(self, action):
            return 0, 0.25 * action, False, False, {}

    env = rewritten(Corridor(1), 0.25) if ends else Endless()
    env = gym.wrappers.TransformAction(env, lambda action: int(action[0] > 0), spaces.Box(-1, 1, (1,)))
    samples = replay_samples(model := small_off_policy(env, algorithm))
    model.learn(256, BonusCallback())
    assert samples[-1].rewards.max().item() == pytest.approx(size, abs=0.5)


def test_her_learns_from_rewards_of_one_size_whatever_their_scale():
    class Scaled(BitFlippingEnv):
        def compute_reward(self, *args):
            return self.scale * super().compute_reward(*args)

    def sampled(scale):
        (env := Scaled(4, max_steps=4)).scale = scale
        model = small_off_policy(env, policy="MultiInputPolicy", replay_buffer_class=HerReplayBuffer)
        env.reset(seed=0)
        samples = replay_samples(model)
        model.learn(64, BonusCallback())
        return th.cat([sample.rewards for sample in samples]).numpy()

    small = sampled(0.01)
    assert np.ptp(small) > 1
    np.testing.assert_allclose(sampled(100.0), small, rtol=1e-4, atol=1e-5)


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


def test_the_critic_learns_the_discounted_sum_of_a_centred_bonus():
    """A chain that flips between two states, paying +1 and -1, has the values +-1 / (1 + gamma)."""
    critic, states = BonusCritic(spaces.Discrete(2), np.random.default_rng(0), th.device("cpu")), np.arange(1024) % 2
    for _ in range(40):
        critic.advantages(np.eye(2, dtype=np.float32)[np.append(states, 0)], 5.0 - 2 * states[:, None])
    first, second = critic._network(th.eye(2)).detach().numpy().ravel()
    assert first - second == pytest.approx(0.1 * 2 / 1.99, rel=0.1)


def test_the_critic_tells_close_places_apart_in_a_few_coordinates():
    """A walk around 32 places in a row, which pay +1, +1, -1, -1, has the values +-(1 + gamma) / (1 + gamma^2)."""
    critic, places = (
        BonusCritic(spaces.Box(0, 1, (1,)), np.random.default_rng(0), th.device("cpu")),
        np.arange(1025) % 32,
    )
    for _ in range(60):
        critic.advantages(np.float32(places[:, None] / 32), 5.0 - 2 * (places[:-1, None] // 2 % 2))
    values = critic._network(critic._prepared(np.float32(places[:32, None] / 32))).detach().numpy().reshape(8, 4)
    np.testing.assert_allclose(values[:, 0] - values[:, 2], 0.1 * 2 * 1.99 / (1 + 0.99**2), rtol=0.25)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lambda: small_off_policy(Counter()), {"critic": True}),
        (lambda: small_off_policy(Counter()), {"rehearse": True}),
        (lambda: small_off_policy(Counter()), {"guard_values": True, "weight": 1}),
        (lambda: small_ppo(Counter()), {"guard_values": True}),
        (lambda: small_ppo(Counter()), {"lasting_actions": True, "weight": 1}),
        (lambda: small_off_policy(Counter()), {"scout": True}),
        (lambda: small_off_policy(Counter()), {"archive": True}),
        (lambda: small_ppo(RandomEnv(spaces.Discrete(2), spaces.Box(-1, 1, (1,)))), {"rare_actions": True}),
        (lambda: small_ppo(Counter()), {"rare_actions": True, "critic": False}),
    ],
)
def test_a_part_that_cannot_act_is_refused(model, options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}=True` needs"):
        model().learn(8, BonusCallback(**options))


def test_lasting_episodes_get_the_share_that_their_finds_earn():
    def share(plain, lasting, paid=False):
        choice, kinds = LastingChoice(), np.arange(100) % 2 == 1
        choice.update(kinds, np.where(kinds, lasting, plain), np.ones(100, bool), np.full(100, paid))
        return choice.share

    assert share(2.0, 1.0) < 0.1 < 0.7 < share(1.0, 2.0)
    assert share(1.0, 2.0, paid=True) == 0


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


def test_the_guard_gives_the_target_of_clipped_advantage_learning():
    model = small_off_policy(Counter())
    model.q_net_target = lambda observations: th.cat([observations, 2 * observations], dim=1)
    now, then, actions = th.tensor([[1.0], [3.0], [3.0]]), th.tensor([[4.0], [1.0], [9.0]]), th.tensor([[0], [1], [0]])
    added = guard(model, ReplayBufferSamples(now, actions, then, None, None), np.array([[0.9], [0.9], [0.0]]), 5.0)
    targets = added.ravel() + th.tensor([0.9 * 8, 0.9 * 2, 0])
    assert targets.tolist() == pytest.approx([0.9 * 5 - 0.5 * (2 - 1), 0.9 * 2, -0.5 * (6 - 3)])


@pytest.mark.parametrize(
    ("make", "part"),
    [
        (small_off_policy, "lasting_actions"),
        (small_off_policy, "guard_values"),
        (lambda env: small_off_policy(env, QRDQN), "guard_values"),
    ],
)
def test_each_part_can_be_switched_off(make, part):
    def trained(**options):
        # The guard waits for a reward, and lasting actions end with one.
        env = make_vec_env(lambda: Counter(terminates=True, reward=part == "guard_values"), 8)
        return make(env).learn(384, BonusCallback(**options))

    default = trained()
    assert same_weights(default, trained(**{part: True}))
    assert not same_weights(default, trained(**{part: False}))


@pytest.mark.parametrize("part", ["critic", "rare_actions", "rehearse", "lasting_actions", "scout", "archive"])
def test_each_part_of_the_search_can_be_switched_off(part):
    def trained(**options):
        env = make_vec_env(
            lambda: TransformObservation(Corridor(9), lambda x: np.float32([x]), spaces.Box(0, 9, (1,))), 8
        )
        return small_ppo(env, n_steps=64, batch_size=512).learn(6144, BonusCallback(**options))

    others = {"archive": False} if part == "rehearse" else {}
    assert not same_weights(trained(**{part: True}, **others), trained(**{part: False}, **others))


def test_the_bonus_adds_under_10_mb_to_an_image_models_zip(tmp_path):
    env = make_vec_env(lambda: RandomEnv(spaces.Box(0, 255, (84, 84, 4), np.uint8)), 8)
    model = small_ppo(env, "CnnPolicy", n_steps=128)
    model.save(tmp_path / "plain")
    model.n_epochs, model.batch_size = 1, 1024
    model.policy.features_extractor.forward = lambda frames: th.zeros(len(frames), 512)
    model.learn(3072, BonusCallback()).save(tmp_path / "explorer")
    assert (tmp_path / "explorer.zip").stat().st_size - (tmp_path / "plain.zip").stat().st_size < 10e6
