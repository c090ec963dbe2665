"""Self-imitation and cloning, and the episodes that they learn from."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from sb3_explore import BonusCallback
from sb3_explore.integration.inputs import PolicyInputs
from sb3_explore.search.imitation import Lessons, clone, imitate
from sb3_explore.search.records import Shelf, Steps, without_loops
from tests.search.tasks import learner
from tests.toys import Counter, RandomEnv, logged, small_ppo


def episode(states, actions, rewards):
    states = np.float32(states).reshape(len(rewards), -1)
    return Steps(states, np.array(actions), None, np.array(rewards, float), np.arange(len(states)) == len(states) - 1)


def lessons(model, *episodes):
    return Lessons(episodes, PolicyInputs(model), lambda rewards, _: rewards, 0.5, np.random.default_rng(0))


def test_returns_are_discounted_within_each_episode():
    both = lessons(small_ppo(Counter()), episode([0, 1], [0, 0], [0, 4]), episode([0, 1], [0, 0], [1, 2]))
    assert both.returns.tolist() == [2, 4, 2, 2]


@pytest.mark.parametrize("reward", [1, -1])
def test_only_steps_that_did_better_than_expected_are_imitated(reward):
    model = small_ppo(Counter(), learning_rate=0.01)
    imitate(model, model.policy, lessons(model, episode([0], [1], [reward])), 1, None)
    chance = model.policy.get_distribution(th.zeros(1, 1, device=model.device)).distribution.probs[0, 1].item()
    assert chance > 0.504 if reward > 0 else chance == 0.5


def test_imitation_moves_the_mean_of_continuous_actions_and_not_their_noise():
    model = small_ppo(RandomEnv(spaces.Box(0, 1, (1,)), spaces.Box(-9, 9, (1,))), learning_rate=0.01)
    imitate(model, model.policy, lessons(model, episode([0], [[3.0]], [1])), 1, None)
    assert model.policy.action_net.bias.item() > 0
    assert model.policy.log_std.item() == 0


@pytest.mark.parametrize("limit", [None, 0.01])
def test_imitation_keeps_within_the_target_kl(limit):
    model = small_ppo(Counter(), learning_rate=0.01, target_kl=limit)
    own = lessons(model, episode([0, 0], [0, 1], [0, 0]))
    logged_kl = imitate(model, model.policy, lessons(model, episode([0], [1], [9])), 40, own)
    after = model.policy.get_distribution(th.zeros(1, 1, device=model.device)).distribution.probs[0].numpy(force=True)
    divergence = np.sum(0.5 * np.log(0.5 / after))
    assert 0 < logged_kl == pytest.approx(divergence, rel=0.01) and divergence <= limit if limit else divergence > 0.1


@pytest.mark.parametrize("actions", [spaces.Discrete(3), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(3)])
def test_a_clone_repeats_the_episode(actions):
    actions.seed(0)
    model, taught = small_ppo(RandomEnv(spaces.Box(0, 1, (4,)), actions)), [actions.sample() for _ in range(4)]
    clone(model.policy, lessons(model, episode(np.eye(4), taught, [0, 0, 0, 1])))
    np.testing.assert_array_equal(model.predict(np.eye(4), deterministic=True)[0], taught)


def test_a_recurrent_clone_learns_in_training_mode_what_only_memory_tells_apart():
    model, modes = learner(lambda: RandomEnv(spaces.Box(0, 1, (1,))), RecurrentPPO), set()
    model.policy.set_training_mode(False)
    hook = model.policy.lstm_actor.register_forward_hook(lambda module, *_: modes.add(module.training))
    clone(model.policy, lessons(model, episode([1, 0], [0, 1], [0, 1]), episode([-1, 0], [0, 2], [0, 1])))
    hook.remove()
    assert (modes, model.policy.training) == ({True}, False)
    for cue, wanted in ((1, 1), (-1, 2)):
        state = model.predict(np.float32([cue]), deterministic=True)[1]
        assert model.predict(np.float32([0]), state, deterministic=True)[0] == wanted


@pytest.mark.parametrize("seed", range(5))
def test_the_shortcut_is_the_walk_with_each_loop_erased_as_it_closes(seed):
    states, kept = np.random.default_rng(seed).integers(-2, 3, 200).cumsum(), []
    for step, state in enumerate(states):
        if state in states[kept]:
            del kept[states[kept].tolist().index(state) :]
        kept.append(step)
    assert without_loops(episode(states, np.arange(200), -np.ones(200))).actions.tolist() == kept


def test_a_loop_that_adds_to_the_return_stays():
    walk = episode([7, 8, 7, 9, 7, 5, 7], np.arange(7), np.arange(7) == 3)
    assert without_loops(walk).actions.tolist() == [2, 3, 6]


def test_a_shelf_holds_16_mib():
    shelf = Shelf(64)
    for number in range(10):
        shelf.add(episode(np.zeros(10**6), [number], [0]))
    assert [each.actions[0] for each in shelf] == [6, 7, 8, 9]


class Errand(gym.Env):
    """Whatever the actions, the agent walks 0, 1, 2, 1, 0, 3, with a key from 2 on. Every 20th episode is rewarded."""

    observation_space, action_space = spaces.Box(0, 3, (2,)), spaces.Discrete(2)
    episodes = 0

    def __init__(self, has_key):
        self.walk = np.float32([[0, 1, 2, 1, 0, 3, 3], has_key * (np.arange(7) >= 2)]).T

    def reset(self, *, seed=None, options=None):
        self.time, self.episodes = 0, self.episodes + 1
        return self.walk[0], {}

    def step(self, action):
        self.time += 1
        return self.walk[self.time], float(self.time == 6 and self.episodes % 20 == 0), self.time == 6, False, {}


@pytest.mark.parametrize(
    ("has_key", "normalised", "options", "length"),
    [
        (False, False, {}, 2),
        (False, True, {}, 2),
        (True, False, {}, 6),
        (False, False, {"feature_fn": lambda batch: batch[:, :1]}, 2),
        (True, False, {"feature_fn": lambda batch: batch[:, :1]}, 6),
    ],
)
def test_a_loop_is_one_in_all_that_the_env_shows(has_key, normalised, options, length):
    env = make_vec_env(lambda: Errand(has_key), 1)
    model = small_ppo(VecNormalize(env) if normalised else env, n_steps=64)
    model.learn(128, callback := BonusCallback(**options))
    (record,) = callback._feed._coach.records
    assert record.rewards.tolist() == [0] * (length - 1) + [1]


@pytest.mark.parametrize("stacked", [False, True])
def test_records_are_kept_raw_and_normalised_as_of_now(stacked):
    env = VecNormalize(make_vec_env(lambda: Errand(True), 1), norm_reward=False)
    model = small_ppo(VecFrameStack(env, 2) if stacked else env, n_steps=64)
    model.learn(128, callback := BonusCallback())
    (record,), walk = callback._feed._coach.records, Errand(True).walk[:6]
    np.testing.assert_allclose(record.inputs[:, -2:], walk, atol=1e-5)
    env.obs_rms.mean += 3
    np.testing.assert_allclose(
        PolicyInputs(model).normalised(record.inputs)[:, -2:], env.normalize_obs(walk), atol=1e-5
    )


def test_with_a_stated_weight_the_users_policy_imitates_its_records():
    logs = logged(
        model := small_ppo(make_vec_env(lambda: Errand(True), 1), n_steps=512, batch_size=512, target_kl=0.01)
    )
    model.learn(1536, BonusCallback(weight=0.01, rehearse=True))
    assert 0 < logs["explore/imitation_kl"] <= 0.01
