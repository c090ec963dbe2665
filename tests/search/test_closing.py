"""The policy with which a run ends."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from sb3_explore import BonusCallback
from sb3_explore.experiments.training import train
from sb3_explore.search import closing
from sb3_explore.search.imitation import clone
from sb3_explore.search.records import Steps
from sb3_explore.search.standings import Standings
from tests.search.tasks import Decoy, learner, succeeds
from tests.toys import same_weights

ALONE = {"scout": False, "archive": False}


class Wall(gym.Env):
    """Action 1 goes on, and action 0 bumps into a wall at no cost."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = self.time = 0
        return 0, {}

    def step(self, action):
        self.place, self.time = self.place + int(action), self.time + 1
        goal = self.place == 3
        return self.place, goal - 0.01, goal, self.time == 30, {"is_success": goal}


def bumping():
    model = learner(Wall, learning_rate=0.0)
    model.policy.action_net.bias.data[0] = 0.5
    return model


def test_a_policy_whose_likeliest_action_is_a_bump_is_mended():
    assert not succeeds(bumping().learn(8192), Wall())
    assert succeeds(bumping().learn(8192, BonusCallback(**ALONE)), Wall())


@pytest.mark.parametrize("reload", [False, True])
def test_the_next_piece_goes_on_from_the_learners_own_weights(reload, tmp_path):
    model = bumping().learn(8192, BonusCallback(**ALONE))
    if reload:
        model.save(tmp_path / "model")
        model = type(model).load(tmp_path / "model", model.env)

    class Look(BaseCallback):
        def _on_step(self):
            assert same_weights(self.model, bumping())
            return self.n_calls < 2

    model.learn(512, [BonusCallback(), look := Look()], reset_num_timesteps=False)
    assert look.n_calls == 2


def test_weights_that_the_user_has_set_between_pieces_are_kept():
    model = bumping().learn(8192, BonusCallback(**ALONE))
    model.policy.action_net.bias.data[1] = 7
    model.learn(512, BonusCallback(), reset_num_timesteps=False)
    assert model.policy.action_net.bias[1] == 7


class At(BaseCallback):
    def __init__(self, step, act):
        super().__init__()
        self.step, self.act = step, act

    def _on_step(self):
        if self.num_timesteps == self.step:
            self.act(self.model)
        return True


@pytest.mark.parametrize("step", [7168, 11_272])
def test_a_learner_that_collapses_ends_with_what_it_had(step):
    def wreck(model):
        model.policy.action_net.bias.data = th.tensor([50.0, 0, 0], device=model.device)

    model = learner(lambda: Decoy(2), learning_rate=0.01).learn(12_288, [BonusCallback(**ALONE), At(step, wreck)])
    assert succeeds(model, Decoy(2))


def test_an_update_that_wrecks_the_policy_just_before_the_check_is_undone():
    class Wrecking(PPO):
        def train(self):
            super().train()
            if self.num_timesteps == 10_240:
                self.policy.action_net.bias.data = th.tensor([1e4, 0, 0], device=self.device)

    assert succeeds(
        learner(lambda: Decoy(2), Wrecking, learning_rate=0.01).learn(12_288, BonusCallback(**ALONE)), Decoy(2)
    )


class Contexts(gym.Env):
    """An episode is one choice. The action that matches the context pays: 1 in context 0, and 0.75 in context 1."""

    observation_space = action_space = spaces.Discrete(2)
    context = 0

    def reset(self, *, seed=None, options=None):
        return self.context, {}

    def step(self, action):
        return 0, (action == self.context) * (1 - self.context / 4), True, False, {}


def test_weights_that_were_best_on_an_easier_task_are_not_brought_back():
    def make_it_harder(model):
        model.env.env_method("set_wrapper_attr", "context", 1)

    model = learner(Contexts, learning_rate=0.01, ent_coef=0.05)
    model.learn(16_384, [BonusCallback(**ALONE), At(3072, make_it_harder)])
    assert model.predict(np.array(1), deterministic=True)[0] == 1


class RareWall(Wall):
    """A few episodes start in place 4, where action 0 bumps. The others earn a noisy reward with either action."""

    observation_space = spaces.Discrete(5)

    def __init__(self, chance):
        self.chance = chance

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        self.place, self.time = 4 if self.np_random.random() < self.chance else 0, 0
        return self.place, {}

    def step(self, action):
        self.place, self.time = (0 if action else 4) if self.place == 4 else 3, self.time + 1
        goal = self.place == 3
        return self.place, goal * self.np_random.uniform(0.5, 1), goal, self.time == 8, {"is_success": goal}


def test_a_loop_that_is_too_rare_to_lower_the_checks_mean_is_mended():
    def learnt(callback):
        model = learner(lambda: RareWall(0.01), learning_rate=0.0)
        model.policy.action_net.bias.data[0] = 0.5
        return model.learn(8192, callback)

    assert not succeeds(learnt(None), RareWall(1))
    assert succeeds(learnt(BonusCallback(**ALONE)), RareWall(1))


@pytest.mark.parametrize("steps", [8192, 8448, 8576])
def test_a_mend_is_checked_where_a_turn_takes_several_rollouts(steps):
    model = learner(Wall, learning_rate=0.0, n_steps=16, batch_size=128)
    model.policy.action_net.bias.data[0] = 0.5
    assert succeeds(model.learn(steps, BonusCallback(**ALONE)), Wall())


class Bumping(BaseCallback):
    def _on_training_start(self):
        self.model.policy.action_net.bias.data[0] = 0.5

    def _on_step(self):
        return True


gym.register("Tests/Wall-v0", Wall, max_episode_steps=30)


def test_a_study_with_a_budget_in_episodes_ends_with_a_checked_policy():
    settings = {"learning_rate": 0.0, "n_steps": 64, "batch_size": 256, "n_epochs": 1}
    method = {"algo": "ppo", "bonus": "recipe", "callback_kwargs": ALONE, "n_envs": 8, "algo_kwargs": settings}
    result = train({"id": "Tests/Wall-v0", "episodes": 1500}, method | {"callbacks": [f"{__name__}:Bumping"]}, 0)
    assert result["success_rate"] == 1


def test_successes_are_taught_though_the_check_has_earned_as_much():
    ending = closing.Closing(Standings(), None)
    for total in [0.0] + [1.0] * 30:
        ending.episodes.add(Steps(np.zeros(1), np.zeros(1), None, np.array([total]), np.ones(1, bool)))
    assert [episode.rewards.sum() for episode in ending._good_episodes(np.ones(8))] == [1.0] * 30


def test_a_policy_that_fails_outright_is_mended_gently_first(monkeypatch):
    paces = []
    monkeypatch.setattr(closing, "clone", lambda *args: (paces.append(args[-1]), clone(*args)))
    assert succeeds(bumping().learn(8192, BonusCallback(**ALONE)), Wall())
    assert paces[0] < 1


def test_a_mend_is_judged_by_its_own_episodes_alone(monkeypatch):
    class Starts(Wall):
        def reset(self, *, seed=None, options=None):
            gym.Env.reset(self, seed=seed)
            self.place, self.time = int(self.np_random.integers(3)), int(self.np_random.integers(10))
            return self.place, {}

    checks, judge = [], closing.Closing.judge
    monkeypatch.setattr(closing.Closing, "judge", lambda *args: (checks.append(args[2]), judge(*args)))
    model = learner(Starts, learning_rate=0.0)
    model.policy.action_net.bias.data[0] = 0.5
    model.learn(8192, BonusCallback(**ALONE))
    stuck, mended = checks[-2:]
    assert stuck.max() < 0
    assert mended.min() >= 0.97 - 1e-6


def test_a_mended_policy_is_kept_though_it_stays_below_sampled_play():
    class Luck(Wall):
        """A third of the episodes also need a bump, which no deterministic policy that goes on can make."""

        def reset(self, *, seed=None, options=None):
            gym.Env.reset(self, seed=seed)
            self.needs_bump = self.np_random.random() < 1 / 3
            return super().reset()

        def step(self, action):
            self.needs_bump &= bool(action)
            return super().step(0 if self.needs_bump else action)

    model = learner(Luck, learning_rate=0.0)
    model.policy.action_net.bias.data[0] = 0.5
    assert succeeds(model.learn(8192, BonusCallback(**ALONE)), Wall())


def test_a_mend_that_still_fails_does_not_replace_a_policy_whose_sampled_actions_succeed(monkeypatch):
    def spoil(policy, *_):
        policy.action_net.bias.data[0] = 50

    monkeypatch.setattr(closing, "clone", spoil)
    assert same_weights(bumping().learn(8192, BonusCallback(**ALONE)), bumping())
