"""The search beside the real off-policy learners."""

import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import QRDQN, TQC, CrossQ
from stable_baselines3 import DDPG, DQN, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

from sb3_explore import AWR, BonusCallback, RewardFreeWrapper
from sb3_explore.diagnosis import ExplorationWarning
from tests.search.tasks import Decoy, succeeds
from tests.toys import Counter, logged, replay_samples, same_weights, small_off_policy, small_ppo


class Watching(BaseCallback):
    """Calls a function at every hook, and keeps the player of each episode."""

    def __init__(self, look=lambda model: None):
        super().__init__()
        self.look, self.episodes = look, []

    def _on_rollout_start(self):
        self.look(self.model)

    _on_rollout_end = _on_training_end = _on_rollout_start

    def _on_step(self):
        self.episodes += [
            (info.get("explore_player"), info["episode"]["r"]) for info in self.locals["infos"] if "episode" in info
        ]
        return self.look(self.model) is not False


def steered(length=6):
    """The decoy with a continuous action, whose thirds are its three."""
    return gym.wrappers.TransformAction(
        Decoy(length), lambda action: min(int(action[0]) - 4, 2), spaces.Box(4, 7, (1,))
    )


def dqn(env=Decoy, n_envs=4, **settings):
    env = make_vec_env(env, n_envs) if callable(env) else env
    return small_off_policy(env, **{"buffer_size": 20_000, "policy_kwargs": {"net_arch": [16]}} | settings)


LEARNERS = {
    "dqn": lambda: dqn(lambda: Decoy(6)),
    "qrdqn": lambda: dqn(lambda: Decoy(6), algorithm=QRDQN, policy_kwargs={"net_arch": [16], "n_quantiles": 5}),
    "n_steps": lambda: dqn(lambda: Decoy(6), n_steps=3),
    "sac": lambda: dqn(steered, algorithm=SAC),
    "sde": lambda: dqn(steered, algorithm=SAC, use_sde=True, sde_sample_freq=4),
    "td3": lambda: dqn(steered, algorithm=TD3, action_noise=NormalActionNoise(np.zeros(1), np.full(1, 0.3))),
    "ddpg": lambda: dqn(steered, 1, algorithm=DDPG, train_freq=(8, "episode"), gradient_steps=1),
    "tqc": lambda: dqn(steered, algorithm=TQC),
    "crossq": lambda: dqn(steered, algorithm=CrossQ),
    "awr": lambda: AWR(
        "MlpPolicy", make_vec_env(lambda: Decoy(6), 4), update_interval=512, critic_steps=2, actor_steps=2, seed=0
    ),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_ends_past_the_decoy(name):
    model, watching = LEARNERS[name](), Watching()
    model.learn(8192, [BonusCallback(), watching])
    assert {player for player, _ in watching.episodes} == {"learner", "scout", "archive", "check"}
    assert succeeds(model, steered() if isinstance(model.action_space, spaces.Box) else Decoy(6))
    assert model.replay_buffer.size() * model.n_envs == model.num_timesteps < 8192 + 200
    own = [total for player, total in watching.episodes if player == "learner"]
    assert [episode["r"] for episode in model.ep_info_buffer] == own[-100:]


@pytest.mark.parametrize("normalised", [False, True])
def test_the_learners_samples_hold_the_tasks_rewards_and_the_scouts_the_bonus(normalised):
    drawn = {True: [], False: []}

    class Sampling(DQN):
        def train(self, gradient_steps, batch_size):
            samples = self.replay_buffer.sample(batch_size, self._vec_normalize_env)
            drawn[self is model].append(samples.rewards / (env.normalize_reward(np.float32(-7)) if normalised else -7))
            assert self is not model or type(self.replay_buffer) is ReplayBuffer

    env = make_vec_env(lambda: Counter(reward=-7), 4)
    env = VecNormalize(env) if normalised else env
    (model := dqn(env, algorithm=Sampling)).learn(2048, BonusCallback())
    np.testing.assert_allclose(th.cat(drawn[True]).cpu(), 1, rtol=1e-6)
    assert th.cat(drawn[False]).max() <= 0 > th.cat(drawn[False]).mean()


def test_without_searchers_or_a_return_to_check_training_is_plain():
    plain = dqn(Counter).learn(1024)
    assert same_weights(plain, dqn(Counter).learn(1024, BonusCallback(scout=False, archive=False)))


def test_the_scout_learns_in_networks_of_its_own():
    model = dqn(steered, algorithm=SAC)
    model.train, before = lambda **_: None, copy.deepcopy(model.policy)
    model.learn(1024, callback := BonusCallback(archive=False))
    assert model.log_ent_coef == 0 != callback._feed._scout._model.log_ent_coef
    assert all(map(th.equal, before.parameters(), model.policy.parameters()))


def test_her_gets_the_rewards_that_the_env_computes():
    env = make_vec_env(lambda: BitFlippingEnv(6, max_steps=6), 2)
    model = dqn(env, policy="MultiInputPolicy", replay_buffer_class=HerReplayBuffer, learning_starts=64)
    samples = replay_samples(model)
    model.learn(2048, BonusCallback())
    for each in samples:
        misses = (each.next_observations["achieved_goal"] != each.observations["desired_goal"]).any(dim=1)
        assert th.equal(each.rewards.ravel(), -misses.float())


def test_demonstrations_in_the_buffer_are_shown_by_the_archive():
    model, env = dqn(lambda: Decoy(26), 1), Decoy(26)
    for _ in range(20):
        place = env.reset()[0]
        for _ in range(26):
            after, reward, ends, _, info = env.step(action := 1 + place % 2)
            model.replay_buffer.add(*(np.array([each]) for each in (place, after, action, reward, ends)), [info])
            place = after
    model.learn(768, [BonusCallback(), watching := Watching()])
    assert ("archive", 1) in watching.episodes
    assert succeeds(model.learn(8000, BonusCallback(), reset_num_timesteps=False), Decoy(26))


class Copying(gym.Env):
    """Pays 1 for the action that equals the observation. One step may pay something outsized."""

    observation_space = action_space = spaces.Discrete(4)

    def __init__(self, outsized=None):
        self.outsized, self.steps = outsized, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(4))
        return self.shown, {}

    def step(self, action):
        self.steps += 1
        reward = self.outsized if self.outsized and self.steps == 500 else float(action == self.shown)
        return self.reset()[0], reward, False, self.steps % 20 == 0, {}


class Changing(gym.Wrapper):
    """After so many steps, the task is to give the action that is one more, for half the pay."""

    def __init__(self, after=0):
        super().__init__(Copying())
        self.after = after

    def step(self, action):
        if self.env.steps < self.after:
            return self.env.step(action)
        observation, reward, *rest = self.env.step((action - 1) % 4)
        return observation, reward / 2, *rest


@pytest.mark.parametrize("reload", [False, True])
def test_a_run_does_not_end_with_weights_that_were_best_at_an_earlier_task(reload, tmp_path):
    model = dqn(lambda: Changing(16_000), 1, learning_rate=1e-2, gamma=0.5, target_update_interval=100, buffer_size=500)
    model.learn(16_000 if reload else 22_000, BonusCallback())
    if reload:
        model.save(tmp_path / "model")
        model = DQN.load(tmp_path / "model", Changing()).learn(6000, BonusCallback(), reset_num_timesteps=False)
    assert evaluate_policy(model, make_vec_env(Changing), 5)[0] == 10


@pytest.mark.parametrize("make", [small_ppo, small_off_policy])
def test_an_episode_that_is_joined_midway_is_no_record(make):
    model, callback = make(gym.make("MountainCar-v0")).learn(160), BonusCallback()
    model.learn(512, callback, reset_num_timesteps=False)
    assert callback.report().best_episode.total == callback._feed.logs()["best_return"] == -200


def test_the_report_of_a_used_callback_is_of_its_latest_model():
    callback = BonusCallback()
    for make in (Copying, Changing):
        dqn(make, 1).learn(400, callback)
    assert callback.report().facts["Steps"].startswith("400,")


def test_a_good_return_without_a_success_is_not_called_healthy():
    class Failing(Copying):
        def step(self, action):
            return *super().step(action)[:4], {"is_success": False}

    model = dqn(Failing, 1, learning_rate=1e-2, gamma=0.5, target_update_interval=100, exploration_final_eps=0.2)
    with pytest.warns(ExplorationWarning, match="no_success"):
        model.learn(6000, BonusCallback())


@pytest.mark.parametrize("outsized", [None, -10_000, 10_000])
def test_an_easy_task_is_solved_without_a_warning_whatever_one_step_pays(outsized):
    model = dqn(lambda: Copying(outsized), 1, learning_rate=1e-2, gamma=0.5, target_update_interval=100)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ExplorationWarning)
        model.learn(6000, BonusCallback())
    assert evaluate_policy(model, make_vec_env(Copying), 5)[0] == 20


@pytest.mark.parametrize("how", ["class", "instance"])
def test_a_learner_that_forbids_actions_is_not_overruled(how):
    class NeverZero(DQN):
        def _sample_action(self, *args, **kwargs):
            return tuple(np.maximum(actions, 1) for actions in DQN._sample_action(self, *args, **kwargs))

    model = dqn(algorithm=NeverZero if how == "class" else DQN)
    if how == "instance":
        model._sample_action = own = NeverZero._sample_action.__get__(model)
    model.learn(4096, BonusCallback())
    assert model.replay_buffer.actions[:1024].all()
    assert how == "class" or model._sample_action is own


def test_a_buffer_with_priorities_gets_only_the_learners():
    class Prioritised(ReplayBuffer):
        beta = 0.4

        def update_priorities(self, owner):
            owners.add((owner, self.beta))

    class Annealing(DQN):
        def train(self, *args, **kwargs):
            self.replay_buffer.beta = 0.9
            super().train(*args, **kwargs)
            self.replay_buffer.update_priorities(self)

    owners, model = set(), dqn(lambda: Decoy(6), algorithm=Annealing, replay_buffer_class=Prioritised)
    assert succeeds(model.learn(6000, BonusCallback()), Decoy(6))
    assert owners == {(model, 0.9)}


def test_a_buffer_whose_draws_cannot_be_seen_goes_without_the_scout():
    class Opaque(ReplayBuffer):
        def _get_samples(self, batch_inds, env=None):
            self.actions = getattr(self.actions, "array", self.actions)
            return super()._get_samples(batch_inds, env)

    assert succeeds(dqn(lambda: Decoy(6), replay_buffer_class=Opaque).learn(6000, BonusCallback()), Decoy(6))


def test_other_callbacks_see_a_plain_model_at_their_own_pace():
    def look(seen):
        assert seen is model
        assert type(seen.replay_buffer) is ReplayBuffer
        assert not vars(seen).keys() & {"_sample_action", "_update_info_buffer", "_excluded_save_params"}

    (model := dqn()).learn(2048, [Watching(look), BonusCallback(), last := Watching(look)])
    assert last.n_calls == 512
    pickle.dumps(model.policy)


@pytest.mark.parametrize("where", ["_store_transition", "_on_step", "train"])
def test_after_an_interrupt_the_model_saves_and_learns_as_a_plain_one(where, tmp_path):
    class Interrupted(DQN):
        pass

    def interrupt(self, *args, **kwargs):
        if self is model and self.num_timesteps > 700:
            raise KeyboardInterrupt
        return getattr(DQN, where)(self, *args, **kwargs)

    setattr(Interrupted, where, interrupt)
    with pytest.raises(KeyboardInterrupt):
        (model := dqn(algorithm=Interrupted)).learn(2048, callback := BonusCallback())
    delattr(Interrupted, where)
    copy.copy(model).save(tmp_path / "model")
    assert "_sample_action" not in vars(DQN.load(tmp_path / "model"))
    callback._feed._owners = None  # any further step of the search would fail
    model.learn(64)
    assert not vars(model).keys() & {"_sample_action", "_update_info_buffer", "_excluded_save_params"}


@pytest.mark.parametrize("reload", [False, True])
def test_training_in_pieces_searches_as_one_call_does(reload, tmp_path):
    model = dqn(lambda: Decoy(6))
    for _ in range(4):
        logs = logged(model)
        model.learn(2048, BonusCallback(), reset_num_timesteps=False)
        if reload:
            model.save(tmp_path / "model")
            model = DQN.load(tmp_path / "model", make_vec_env(lambda: Decoy(6), 4))
    assert logs["explore/best_return"] == 1
    assert succeeds(model, Decoy(6))


def test_a_used_callback_takes_up_the_state_of_the_model_that_it_is_given(tmp_path):
    dqn().learn(1024, BonusCallback()).save(tmp_path / "second")
    first = dqn().learn(256, callback := BonusCallback())
    DQN.load(tmp_path / "second", make_vec_env(Decoy, 4)).learn(128, callback, reset_num_timesteps=False)
    assert (callback._reward.tariff.steps, callback._feed._shares.total) == (1152, 1152)
    assert first.explore_state["steps"] == 256


def test_where_the_task_is_hidden_the_learner_gets_the_bonus():
    samples = replay_samples(model := dqn(lambda: RewardFreeWrapper(Counter())))
    model.learn(512, BonusCallback())
    assert samples[-1].rewards.min() > 0


@pytest.mark.parametrize("make", [small_ppo, small_off_policy])
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_callback_that_borrows_the_env_is_warned_of(make, by_hand):
    def evaluate(model):
        if model.num_timesteps == 33:
            evaluate_policy(model, model.get_env(), 1)

    model = make(Counter())
    borrower = Watching(evaluate) if by_hand else EvalCallback(model.get_env(), verbose=0)
    with pytest.warns(UserWarning, match="evaluates on the training env"):
        model.learn(64, [BonusCallback(), borrower])
