"""Loops are trained out of the final policy where every episode has new observations."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from sb3_explore import BonusCallback
from sb3_explore.integration.rollout import Rollout
from sb3_explore.search import closing
from sb3_explore.search.drill import Drill
from sb3_explore.search.scoring import Scorer
from tests.search.tasks import ON_POLICY, learner, succeeds
from tests.toys import same_weights

pytestmark = pytest.mark.filterwarnings("ignore:The policy earns")
STEPS = 20_480


class Hall(gym.Env):
    """Action 1 goes on, and action 0 bumps into a wall, whose paint is new in every episode."""

    observation_space, action_space = spaces.Box(0, 1, (2,)), spaces.Discrete(2)

    def __init__(self, paint=0.01, pays_for_bumps=False):
        self.most_paint, self.pays_for_bumps = paint, pays_for_bumps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time, self.paint = 0, 0, self.np_random.uniform(0, self.most_paint)
        return np.float32([0, self.paint]), {}

    def step(self, action):
        self.place, self.time = self.place + int(action), self.time + 1
        goal = self.place == 3
        reward = goal * (self.time / 40 if self.pays_for_bumps else self.np_random.uniform(0.5, 1))
        return np.float32([self.place / 3, self.paint]), reward, goal, self.time == 40, {"is_success": goal}

    def action_masks(self):
        return np.ones(2, bool)


class Stuck(BaseCallback):
    """Keeps the learner at weights that mostly bump."""

    def _on_rollout_start(self):
        self.model.policy.action_net.weight.data[:] = 0
        self.model.policy.action_net.bias.data[:] = self.model.policy.action_net.bias.new_tensor([1.5, 0])

    def _on_step(self):
        return True


@pytest.fixture(autouse=True)
def long_drills_and_no_teaching(monkeypatch):
    monkeypatch.setattr("sb3_explore.search.drill.SHARE", 0.5)
    monkeypatch.setattr("sb3_explore.search.turns._GATHERED_SHARE", 100)
    monkeypatch.setattr(closing, "clone", lambda *args: None)


def trained(env=Hall, algorithm=PPO, steps=STEPS):
    model, callback = learner(env, algorithm, learning_rate=0.02), BonusCallback(scout=False, archive=False)
    return model.learn(steps, [callback, Stuck()]), callback._feed._closing


def test_only_a_step_back_with_nothing_gained_has_a_cost():
    states = [0, 1, 1, 2, 1, 2, 0, 1, 0, 1]
    reward = [0, 0, 0, 1, 0, 0, 0, 0, 0, 0]
    is_end = [0, 0, 0, 0, 0, 1, 0, 0, 0, 0]
    scorer, drill, costs = Scorer(np.ones(1, bool)), Drill(1, 10), []
    for part in (slice(0, 8), slice(8, 10)):
        inputs, rewards, ends = (np.array(each[part])[:, None] for each in (states, reward, is_end))
        assert not drill.is_over
        for dones in ends:
            scorer.note_step(dones.astype(bool))
        costs += drill.costs(Rollout(inputs, None, None, rewards, ends, None), scorer.score(rewards * 1.0)).tolist()
    assert np.flatnonzero(costs).tolist() == [1, 8]
    assert drill.is_over
    assert drill.pace == 0


def test_a_drill_ends_a_loop_that_nothing_else_does(monkeypatch):
    assert succeeds(trained()[0], Hall())
    monkeypatch.setattr(closing.Closing, "needs_drill", False)
    assert not succeeds(trained()[0], Hall())


def test_a_world_that_recurs_is_not_drilled():
    assert trained(lambda: Hall(paint=0))[1].drilled_steps == 0


def test_a_drill_that_lowers_the_sampled_return_is_dropped():
    model, ending = trained(lambda: Hall(pays_for_bumps=True))
    assert ending.drilled_steps > 0
    assert not succeeds(model, Hall())


@pytest.mark.parametrize("algorithm", ON_POLICY)
def test_every_algorithm_is_drilled_within_its_budget(algorithm):
    model, ending = trained(algorithm=algorithm, steps=10_240)
    assert 0 < ending.drilled_steps < 6144
    assert model.num_timesteps == 10_240


def test_the_next_piece_goes_on_from_the_learners_own_weights_and_rate(tmp_path):
    model, _ = trained()
    model.save(tmp_path / "model")
    resumed = PPO.load(tmp_path / "model", model.env)
    assert same_weights(resumed, model)
    assert succeeds(resumed, Hall())

    class Look(BaseCallback):
        def _on_step(self):
            assert not succeeds(self.model, Hall())
            return False

    resumed.learn(512, [callback := BonusCallback(), look := Look()], reset_num_timesteps=False)
    assert look.n_calls == 1
    assert model.lr_schedule(1) == 0.02
    assert callback._feed._closing.drilled_steps > 0
