"""The searcher for continuous control."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from sb3_explore import BonusCallback
from sb3_explore.integration.checkpoint import carried_state
from sb3_explore.integration.inputs import PolicyInputs
from sb3_explore.search.action_values import ActionValues, Holds, _middle_and_spread, _values
from sb3_explore.search.imitation import Lessons, clone_rule
from sb3_explore.search.pilot import Pilot
from sb3_explore.search.records import Steps
from tests.search.tasks import learner
from tests.toys import logged


class Perch(gym.Env):
    """A ball on a hill earns 1 for each step on its narrow top. It takes many steps to gain or lose speed."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.speed, self.time = self.np_random.uniform(-1, -0.9), 0.0, 0
        return np.array([self.place, self.speed], np.float32), {}

    def step(self, action):
        self.speed += 0.05 * (float(action[0]) + self.place)
        self.place, self.time = self.place + 0.05 * self.speed, self.time + 1
        if abs(self.place) > 1:
            self.place, self.speed = np.sign(self.place), 0.0
        return (
            np.array([self.place, self.speed], np.float32),
            float(abs(self.place) < 0.05),
            False,
            self.time == 128,
            {},
        )


def with_a_discrete_part():
    space = spaces.Dict(ball=Perch.observation_space, lamp=spaces.Discrete(2))
    return gym.wrappers.TransformObservation(Perch(), lambda ball: {"ball": ball, "lamp": int(ball[1] > 0)}, space)


def test_an_episode_is_cut_into_whole_holds():
    pilot = Pilot(learner(Perch).policy, np.random.default_rng(0))
    pilot.hold = 2
    # Another player's action, two holds of one level, a hold that was broken off, and one that a termination cut short.
    actions, rewards = np.array([[0.3], [2], [2], [2], [2], [0], [-2]]), np.arange(1.0, 8)
    states = np.repeat(np.arange(7, dtype=np.float32), 2).reshape(7, 2)
    holds = pilot._holds(Steps(states, actions, None, rewards, np.arange(7) == 6), rewards, 0.5)
    np.testing.assert_equal(
        (holds.states[:, 0], holds.levels[:, 0], holds.rewards, holds.discounts, holds.successors[:2, 0]),
        ([1, 3, 6], [2, 2, 0], [2 + 3 / 2, 4 + 5 / 2, 7], [0.25, 0.25, 0], [3, 5]),
    )
    timed_out = pilot._holds(Steps(states[:5], actions[:5], None, rewards[:5], np.zeros(5, bool)), rewards[:5], 0.5)
    assert timed_out.states[:, 0].tolist() == [1]


@pytest.mark.parametrize(("discount", "first_level"), [(0.9, 2), (0.2, 0)])
def test_a_later_reward_is_chosen_if_it_is_the_larger_one_after_the_discount(discount, first_level):
    # In state 0, level 0 takes 0.5 and level 2 leads on to state 1, where level 1 takes 1. All else ends with nothing.
    states, levels = np.repeat([[0.0], [1.0]], 3, axis=0), np.tile(np.arange(3), 2)[:, None]
    rewards, discounts = np.array([0.5, 0, 0, 0, 1, 0]), np.array([0, 0, discount, 0, 0, 0])
    values = ActionValues(1, 1, np.random.default_rng(0))
    for _ in range(100):
        values.add(Holds(states, levels, rewards, discounts, 1 - states))
    values.fit(200)
    assert values.best_levels(np.array([[0], [1]], np.float32)).tolist() == [[first_level], [1]]


@pytest.mark.parametrize("contrast", [1, 3])
def test_the_contrast_multiplies_what_a_level_lacks_and_leaves_the_best_value(contrast):
    # State 0 leads to state 1 whatever is done, and that ends the episode. The largest reward is scaled to 0.2.
    states, levels = np.repeat([[0.0], [1.0]], 3, axis=0), np.tile(np.arange(3), 2)[:, None]
    rewards, discounts = np.array([0.25, 0, 0, 1, 0.5, 0]), np.repeat([0.5, 0], 3)
    values = ActionValues(1, 1, np.random.default_rng(0))
    for _ in range(100):
        values.add(Holds(states, levels, rewards, discounts, 1 - states))
    values.fit(700, contrast)
    learnt = _values(values._network, values._whitened(np.array([[0], [1]], np.float32)))[:, 0].detach()
    best, lacks = np.array([[0.25 + 0.5], [1]]), np.array([[0, 0.25, 0.25], [0, 0.5, 1]])
    np.testing.assert_allclose(learnt, 0.2 * (best - contrast * lacks), atol=0.01)


def test_a_few_far_states_do_not_set_the_scale_and_a_resting_coordinate_still_has_one():
    is_far = (rng := np.random.default_rng(0)).random(20_000) < 0.02
    states = np.column_stack([np.where(is_far, 40, rng.normal(3, 2, 20_000)), is_far])
    middle, spread = _middle_and_spread(states)
    np.testing.assert_allclose(middle, [3, 0], atol=0.15)
    np.testing.assert_allclose(spread, [2, (0.02 * 0.98) ** 0.5 / 4], rtol=0.1)


@pytest.mark.learning
def test_the_pilot_learns_to_balance_and_a_clone_of_it_does_too():
    model, rng = learner(Perch, policy_kwargs={}), np.random.default_rng(0)
    pilot, envs = Pilot(model.policy, rng), model.env
    pilot.start_episodes(8)
    pilot.hold, observations = 4, envs.reset()
    for _ in range(60):
        steps = []
        for step in range(128):
            actions = pilot.act(observations, np.full(8, step == 0), all_show=False)
            successors, rewards, *_ = envs.step(actions)
            steps.append((observations, actions, rewards))
            observations = successors
        for inputs, actions, rewards in zip(
            *(np.stack(each, axis=1) for each in zip(*steps, strict=True)), strict=True
        ):
            pilot.add(Steps(inputs, actions, None, rewards, np.zeros(128, bool)), rewards, 0.99)
        pilot.learn()
    lessons = Lessons(pilot.corrected_episodes(), PolicyInputs(model), lambda each, _: each / 50, 0.99, rng)
    clone_rule(model.policy, lessons)
    # The top can be reached after about 30 of the 128 steps. Rolling through it earns under 10 each time.
    assert evaluate_policy(model, make_vec_env(Perch, seed=1), 4)[0] > 70


def test_the_clone_of_long_episodes_is_shown_each_step_eight_times_on_average():
    class Counted(Lessons):
        shown = 0

        def evaluate(self, policy, batch):
            self.shown += len(batch[0])
            return super().evaluate(policy, batch)

    model, states = learner(Perch), (rng := np.random.default_rng(0)).normal(size=(1000, 2)).astype(np.float32)
    episodes = 32 * [Steps(states, np.sign(states[:, :1]), None, np.zeros(1000), np.zeros(1000, bool))]
    clone_rule(model.policy, lessons := Counted(episodes, PolicyInputs(model), lambda each, _: each, 0.99, rng))
    assert lessons.shown == 8 * 32_000
    assert np.mean(np.sign(model.predict(states, deterministic=True)[0]) == episodes[0].actions) > 0.98


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (lambda: make_vec_env(Perch, 4), {"algorithm": A2C}),
        (lambda: make_vec_env(Perch, 4), {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        (
            lambda: VecNormalize(make_vec_env(with_a_discrete_part, 4), norm_obs_keys=["ball"]),
            {"policy": "MultiInputPolicy"},
        ),
    ],
)
def test_its_steps_become_holds_in_the_envs_units_however_the_policy_reads_and_acts(env, settings):
    model, callback = learner(env(), n_envs=4, **settings), BonusCallback()
    logs, generator = logged(model), th.get_rng_state()
    Pilot(model.policy, np.random.default_rng(0))
    assert th.equal(th.get_rng_state(), generator)
    model.learn(12_288, callback)
    pilot = callback._feed._pilot
    states, levels, _, _, successors = pilot.state_dict()["_values"]["_memory"]
    assert logs["explore/pilot_share"] > 0 and len(levels) > 0.3 * callback._feed._shares.steps["pilot"] / pilot.hold
    (ball := Perch()).reset()
    for state, level, successor in zip(states, levels, successors, strict=True):
        ball.place, ball.speed = state[:2]
        for _ in range(pilot.hold):
            reached = ball.step(2 * level - 2)[0]
        np.testing.assert_allclose(successor[:2], reached, atol=1e-4)


def test_it_does_not_play_without_the_archive():
    logs = logged(model := learner(Perch))
    model.learn(12_288, BonusCallback(archive=False))
    assert "explore/pilot_share" not in logs and logs["explore/scout_share"] > 0


def test_it_is_saved_with_the_model_and_plays_on(tmp_path, monkeypatch):
    monkeypatch.setattr("sb3_explore.search.pilot._FIRST_HOLDS", 16)
    learner(Perch).learn(20_480, callback := BonusCallback()).save(tmp_path / "model")
    loaded, before = PPO.load(tmp_path / "model", make_vec_env(Perch, 3)), callback._feed._pilot.state_dict()
    loaded.learn(0, BonusCallback(), reset_num_timesteps=False)
    assert before["_values"]["updates"] > 0
    np.testing.assert_equal(carried_state(loaded)["search"]["_pilot"]["_values"], before["_values"])
    loaded.learn(12_288, BonusCallback(), reset_num_timesteps=False)
    assert carried_state(loaded)["search"]["_pilot"]["_values"]["seen"] > before["_values"]["seen"]


def test_random_play_is_not_taken_for_the_pilots_own():
    logs = logged(model := learner(Perch))
    model.learn(8192, callback := BonusCallback())
    assert logs["explore/pilot_share"] > 0 and callback._feed._pilot._values.updates == 0
    assert "explore/pilot_return" not in logs


@pytest.mark.parametrize("player", ["archive", "pilot"])
def test_a_run_that_was_saved_in_its_turn_can_go_on_without_it(player, tmp_path):
    class Saving(BaseCallback):
        def _on_step(self):
            if is_its_turn := search._feed._turn.player == player:
                self.model.save(tmp_path / "model")
            return not is_its_turn

    learner(Perch).learn(12_288, [search := BonusCallback(), Saving()])
    loaded, taken = PPO.load(tmp_path / "model", make_vec_env(Perch, 8)), []
    for steps in (0, 2048):
        loaded.learn(steps, BonusCallback(archive=False), reset_num_timesteps=False)
        taken.append(carried_state(loaded)["search"]["_shares"]["steps"][player])
    assert taken[0] == taken[1]
