"""The default on-policy search as a user meets it: what it finds, and what it leaves alone."""

import copy
import io
import pickle
from collections import Counter as Tally

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, CheckpointCallback
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy

from sb3_explore import BonusCallback
from sb3_explore.search.players import Turn
from tests.search.tasks import ON_POLICY, Decoy, learner, succeeds
from tests.toys import Counter, RandomEnv, logged, same_weights

STEPS = 12_288


class Hooks(BaseCallback):
    """Notes its hooks in order, and calls a function at each step."""

    def __init__(self, at_step=lambda callback: True):
        super().__init__()
        self.at_step, self.order = at_step, ""

    def _on_rollout_start(self):
        self.order += "("

    def _on_step(self):
        self.order += "."
        return self.at_step(self) is not False

    def _on_rollout_end(self):
        self.order += ")"


def searched(model, steps=STEPS, *others, **options):
    """The last logs of a run."""
    logs = logged(model)
    model.learn(steps, [BonusCallback(**options), *others])
    return {key.removeprefix("explore/"): value for key, value in logs.items()}


@pytest.mark.learning
@pytest.mark.parametrize("algorithm", ON_POLICY)
def test_every_learner_gets_past_a_coin_within_its_budget(algorithm):
    logs = searched(model := learner(algorithm=algorithm))
    assert succeeds(model)
    assert sum(model.env.get_attr("steps")) == model.num_timesteps == STEPS
    assert logs["handovers"] >= 1
    assert logs["best_return"] == logs["archive_return"] == 1
    assert sum(logs[f"{player}_share"] for player in ("learner", "scout", "archive", "check")) == pytest.approx(1)


@pytest.mark.learning
@pytest.mark.parametrize(
    ("n_envs", "options"), [(1, {}), (8, {"scout": False}), (8, {"bonus": "rnd"}), (8, {"weight": 2.0, "scout": True})]
)
def test_other_forms_of_the_search_get_past_it_too(n_envs, options):
    assert succeeds(learner(n_envs=n_envs).learn(STEPS, BonusCallback(**options)))


def test_without_searchers_the_learner_settles_for_the_coin():
    assert not succeeds(learner().learn(STEPS, BonusCallback(scout=False, archive=False)))


@pytest.mark.learning
def test_the_scout_alone_finds_a_goal_while_the_learner_follows_it():
    logs = searched(model := learner(lambda: Decoy(8, coin=0)), 2 * STEPS, archive=False)
    assert succeeds(model, Decoy(8))
    assert logs["archive_share"] == 0 < logs["scout_share"]


@pytest.mark.learning
@pytest.mark.parametrize("change", ["scale", "curriculum", "normalised"])
def test_the_goal_is_found_however_the_rewards_are_written(change):
    class Cheaper(Decoy):
        def step(self, action):
            self.cost = 0.01 * 0.5 ** (self.steps // 200)
            return super().step(action)

    envs = {
        "scale": lambda: Decoy(scale=1000, cost=1),
        "curriculum": Cheaper,
        "normalised": lambda: gym.wrappers.NormalizeReward(Decoy(cost=0.01)),
    }
    assert succeeds(learner(envs[change]).learn(STEPS, BonusCallback()))


def test_the_learner_trains_only_on_its_own_draws_and_the_tasks_reward():
    model, rollouts = learner(lambda: Decoy(coin=0.5)), []

    def train():
        buffer = model.rollout_buffer
        observations, actions = (buffer.to_torch(each.reshape(-1)) for each in (buffer.observations, buffer.actions))
        log_probs = model.policy.evaluate_actions(observations, actions)[1].numpy(force=True)
        np.testing.assert_allclose(buffer.log_probs.ravel(), log_probs, atol=1e-5)
        np.testing.assert_allclose(buffer.advantages, buffer.returns - buffer.values, atol=1e-5)
        goes_on = buffer.episode_starts[1:] == 0
        assert not buffer.rewards[:-1][goes_on].any()
        rollouts.append(model.num_timesteps)
        PPO.train(model)

    model.train = train
    logs = searched(model)
    assert min(logs["scout_share"], logs["archive_share"]) > 0
    assert 512 * len(rollouts) == round(logs["learner_share"] * STEPS)


def test_other_callbacks_keep_their_pace_and_see_the_learner(tmp_path):
    model = learner()
    policy, times = model.policy, []

    def look(callback):
        times.append(callback.num_timesteps)
        return callback.model is callback.locals["self"] is model and model.policy is policy

    company = CallbackList([before := Hooks(look), CallbackList([BonusCallback()]), after := Hooks()])
    model.learn(6144, [company, CheckpointCallback(256, str(tmp_path))])
    assert before.order == after.order == f"({'.' * 64})" * 12
    assert times == list(range(8, 6145, 8))
    assert len(list(tmp_path.iterdir())) == 3
    assert len(company.callbacks) == 3


def test_the_logged_return_is_of_the_learners_own_episodes():
    episodes = []

    def note(callback):
        episodes.extend(info for info in callback.locals["infos"] if "episode" in info)

    searched(model := learner(stats_window_size=10**6), 6144, Hooks(note))
    assert Tally(info["explore_player"] for info in episodes).keys() >= {"learner", "scout", "archive", "mixed"}
    own = [info for info in episodes if info["explore_player"] == "learner"]
    assert list(model.ep_info_buffer) == [info["episode"] for info in own]
    assert list(model.ep_success_buffer) == [info["is_success"] for info in own]


def test_a_callback_can_stop_training_in_a_searchers_turn():
    def until_the_archive(callback):
        return all(info.get("explore_player") != "archive" for info in callback.locals["infos"])

    model = learner().learn(STEPS, [callback := BonusCallback(), Hooks(until_the_archive)])
    stopped_at = model.num_timesteps
    assert stopped_at < STEPS
    assert stopped_at % 512
    assert model._last_obs.tolist() == model.env.get_attr("place")
    model.learn(1024, callback, reset_num_timesteps=False)
    assert sum(model.env.get_attr("steps")) == model.num_timesteps == stopped_at + 1024


@pytest.mark.learning
@pytest.mark.parametrize(("piece", "anew"), [(512, False), (1024, True), (2048, False)])
def test_training_in_pieces_searches_as_one_call_does(piece, anew):
    model, callback = learner(), BonusCallback()
    for _ in range(STEPS // piece):
        model.learn(piece, BonusCallback() if anew else callback, reset_num_timesteps=False)
    assert succeeds(model)
    assert STEPS <= sum(model.env.get_attr("steps")) == model.num_timesteps < STEPS + 512


def test_calls_of_two_rollouts_that_reset_the_envs_search_too():
    model, callback = learner(), BonusCallback()
    logs = logged(model)
    for _ in range(10):
        assert model.learn(1024, callback).num_timesteps == 1024
    assert min(logs["explore/archive_share"], logs["explore/scout_share"]) > 0


def test_a_learner_that_follows_keeps_what_its_user_does_to_it():
    class Counting(PPO):
        updates = 0

        def train(self):
            self.updates += 1
            super().train()

    def meddle(callback):
        if callback.num_timesteps == 1600:
            callback.model.policy.action_net.bias.data[0] = 5
            callback.model.policy.action_net.bias.requires_grad = False

    logs = searched(model := learner(lambda: Counter(reward=0), Counting), 4096, Hooks(meddle), archive=False)
    assert logs["scout_share"] > 0.5
    assert (model.policy.action_net.bias[0], model.updates, model._n_updates) == (5, 8, 16)


def test_the_scout_is_bootstrapped_with_its_own_critic():
    residuals = []

    class Checking(PPO):
        def train(self):
            buffer = self.rollout_buffer
            values = self.policy.predict_values(buffer.to_torch(self._last_obs))
            expected = buffer.rewards[-1] + self.gamma * ~self._last_episode_starts * values.numpy(force=True).ravel()
            residuals.append(np.abs(buffer.returns[-1] - expected).max())
            super().train()

    assert searched(learner(algorithm=Checking), 6144)["scout_share"] > 0
    assert max(residuals) < 1e-5


def test_advantages_that_a_callback_changes_are_warned_of(recwarn):
    class Meddle(Hooks):
        def _on_rollout_end(self):
            self.model.rollout_buffer.advantages += 1

    learner(lambda: Counter(reward=1e6), device="cpu").learn(1024, BonusCallback())
    assert not recwarn
    with pytest.warns(UserWarning, match="changed the rollout buffer's advantages"):
        learner().learn(512, [BonusCallback(), Meddle()])


def test_actions_without_real_bounds_are_left_to_the_scout():
    largest = np.finfo(np.float32).max
    logs = searched(learner(lambda: RandomEnv(spaces.Discrete(3), spaces.Box(-largest, largest, (1,)))), 2048)
    assert logs["archive_share"] == 0 < logs["scout_share"]


def test_a_task_that_never_ends_is_searched_and_learnt():
    class Endless(Decoy):
        def step(self, action):
            return 0, float(action == 2), False, False, {}

    logs = searched(model := learner(Endless, n_envs=4), 16_384)
    assert model.predict(np.array(0), deterministic=True)[0] == 2
    assert logs["learner_return"] > 512
    assert logs["learner_share"] > 0.5


@pytest.mark.parametrize("is_known_as_trained", [True, False])
def test_a_policy_that_never_fails_is_not_taken_for_one_with_nothing_to_lose(is_known_as_trained):
    class Survive(Decoy):
        def step(self, action):
            self.time += 1
            return int(action), 1.0, action != 1, self.time == 20, {"is_success": self.time == 20}

    model = learner(Survive, learning_rate=0.03)
    model.policy.action_net.bias.data[1], model._n_updates = 8, is_known_as_trained
    assert searched(model, 8192)["scout_share"] > 0
    assert np.mean(model.ep_success_buffer) > 0.95


def test_the_share_of_the_searchers_shrinks_where_they_find_nothing():
    model, callback, taken = learner(lambda: Decoy(2, coin=2.0), n_epochs=1), BonusCallback(), []
    for steps in (STEPS, 2 * STEPS, 4 * STEPS):
        logs = logged(model)
        model.learn(steps, callback, reset_num_timesteps=False)
        taken.append((logs["explore/scout_share"] + logs["explore/archive_share"]) * model.num_timesteps)
    # In the first call the learner is still improving, which keeps the share down.
    earlier, later = np.diff(taken) / (2 * STEPS, 4 * STEPS)
    assert 0 < later < 0.8 * earlier < 0.2


@pytest.mark.parametrize(
    ("returns", "is_over"),
    [([0] * 8, True), ([9] * 8, True), ([0] * 5 + [9] * 3, False), ([0] * 20 + [9] * 4, True)],
    ids=["worse", "better", "unclear", "unclear for long"],
)
def test_a_proof_goes_on_while_it_is_unclear(returns, is_over):
    learner().learn(512, callback := BonusCallback())
    turn = Turn("scout", is_proof=True, steps=512, episodes=len(returns), returns=np.array(returns, float))
    assert callback._feed._is_over(turn) == is_over


@pytest.mark.parametrize("when", ["step", "end"])
@pytest.mark.parametrize("score", [1.0, -1.0])
def test_rewards_that_a_callback_writes_are_the_tasks(when, score):
    class Judge(BaseCallback):
        def _on_step(self):
            buffer = self.model.rollout_buffer
            if when == "step" and buffer.pos:
                buffer.rewards[buffer.pos - 1] = score * (buffer.actions[buffer.pos - 1, :, 0] == 1)
            return True

        def _on_rollout_end(self):
            if when == "end":
                buffer = self.model.rollout_buffer
                buffer.rewards[:] += score * (buffer.actions[..., 0] == 1)
                buffer.compute_returns_and_advantage(self.locals["values"], self.locals["dones"])

    model = learner(lambda: Counter(reward=0), learning_rate=0.01).learn(8192, [BonusCallback(), Judge()])
    states = th.arange(5.0, device=model.device)[:, None]
    share = model.policy.get_distribution(states).distribution.probs[:, 1].mean().item()
    assert (share if score > 0 else 1 - share) > 0.9


@pytest.mark.learning
@pytest.mark.parametrize("outlier", [-10_000, 10_000])
def test_one_outsized_reward_does_not_stop_learning(outlier):
    class Once(gym.RewardWrapper):
        steps = 0

        def reward(self, reward):
            self.steps += 1
            return outlier if self.steps == 1000 else reward

    model = learner(lambda: Once(gym.make("CartPole-v1")), n_envs=1, n_epochs=8, policy_kwargs={}, learning_rate=1e-3)
    model.learn(STEPS, BonusCallback())
    assert np.mean([episode["l"] for episode in model.ep_info_buffer][-10:]) > 120


def test_the_policy_can_be_used_at_any_moment():
    def use(callback):
        if callback.n_calls % 48 == 1:
            policy, observations = callback.model.policy, th.zeros(64, device=callback.model.device)
            assert not any(map(callable, (vars(policy).get("forward"), vars(callback.model).get("save"))))
            with th.no_grad():
                assert len(policy(observations, deterministic=True)[0].unique()) == 1
            th.save(policy, io.BytesIO())
            assert pickle.loads(pickle.dumps(policy)).state_dict().keys() == copy.deepcopy(policy).state_dict().keys()

    assert searched(learner(), 6144, Hooks(use))["scout_share"] > 0


@pytest.mark.learning
def test_a_compiled_policy_trains():
    model = learner()
    model.policy = th.compile(model.policy, backend="eager")
    assert succeeds(model.learn(STEPS, BonusCallback()))


@pytest.mark.parametrize("player", ["learner", "scout", "archive"])
def test_after_ctrl_c_the_model_is_as_plain(player, tmp_path):
    def interrupt(callback):
        if any(info.get("explore_player") == player for info in callback.locals["infos"]):
            raise KeyboardInterrupt

    model, plain, callback = learner(), learner(), BonusCallback()
    with pytest.raises(KeyboardInterrupt):
        model.learn(STEPS, [callback, Hooks(interrupt)])
    plain.learn(512)
    assert vars(model).keys() - vars(plain).keys() == {"explore_state"}
    assert vars(model.rollout_buffer).keys() == vars(plain.rollout_buffer).keys()
    (twin := copy.copy(model)).gamma = 0.5
    twin.save(tmp_path / "twin")
    assert PPO.load(tmp_path / "twin").gamma == 0.5
    assert model.learn(512).rollout_buffer.rewards.max() == pytest.approx(0.1)
    assert model.learn(2048, callback).num_timesteps == 2048


@pytest.mark.parametrize("actions", [spaces.Discrete(6), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(3)])
def test_the_env_gets_no_masked_action(actions):
    class Strict(RandomEnv):
        def action_masks(self):
            self.mask = np.tile([True, False], 3) ^ (self.np_random.random() < 0.5)
            return self.mask

        def step(self, action):
            offsets = [0, 2, 4][: np.size(action)]
            assert self.mask[np.int64(offsets + np.ravel(action))].all()
            observation, _, *others = super().step(action)
            return observation, float(np.sum(action)), *others

    logs = searched(learner(lambda: Strict(spaces.Discrete(3), actions), MaskablePPO), 8192)
    assert min(logs["archive_share"], logs["scout_share"], logs["check_share"]) > 0


def test_a_policy_that_forbids_actions_is_not_overruled():
    class NeverTheCoin(ActorCriticPolicy):
        def _get_action_dist_from_latent(self, latent):
            return self.action_dist.proba_distribution(self.action_net(latent) - latent.new_tensor([1e8, 0, 0]))

    class Strict(Decoy):
        def step(self, action):
            assert action != 0
            return super().step(action)

    assert searched(learner(Strict, policy=NeverTheCoin), 4096)["archive_share"] == 0
    with pytest.raises(ValueError, match="`archive=True` needs"):
        learner(Strict, policy=NeverTheCoin).learn(512, BonusCallback(archive=True))


@pytest.mark.parametrize(
    "settings", [{}, {"use_sde": True}, {"use_sde": True, "policy_kwargs": {"squash_output": True}}]
)
def test_continuous_actions_stay_within_their_bounds(settings):
    class Bounded(RandomEnv):
        def step(self, action):
            assert action in self.action_space
            observation, _, *others = super().step(action)
            return observation, float(action.sum()), *others

    model = learner(lambda: Bounded(spaces.Box(0, 1, (2,)), spaces.Box(2, 3, (2,))), **settings)
    assert searched(model, 6144)["archive_share"] > 0


def test_a_policy_that_is_not_torchs_is_refused_at_the_start():
    class Foreign(BasePolicy):
        """Like SBX's policies, it has no `evaluate_actions`."""

        def _predict(self, observation, deterministic=False):
            return observation

    model = learner()
    model.policy = Foreign(model.observation_space, model.action_space)
    with pytest.raises(TypeError, match="State a weight"):
        model.learn(512, BonusCallback())
    assert model.num_timesteps == 0


def test_a_seed_repeats_a_run():
    first, second = (learner().learn(6144, BonusCallback()) for _ in range(2))
    assert same_weights(first, second)


def test_a_frozen_actor_stays_as_it_is_among_records():
    model = learner(lambda: Decoy(3))
    for part in (model.policy.action_net, model.policy.mlp_extractor.policy_net):
        part.requires_grad_(False)
    before = model.policy.action_net.weight.clone()
    model.learn(6144, callback := BonusCallback())
    assert callback._feed._coach.records and th.equal(model.policy.action_net.weight, before)
