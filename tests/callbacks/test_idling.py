"""The cost of steps that change nothing, on which a deterministic policy would get stuck."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_explore import BonusCallback
from sb3_explore.integration.idling import idle_steps, idling_advantages
from tests.callbacks.test_bonus import Rollouts
from tests.toys import small_ppo


class Door(gym.Env):
    """Action 1 goes a step on, and the second such step pays. Action 0 waits. Either fails with ``slip``."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def __init__(self, slip=0.0):
        self.slip = slip

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += int(action) ^ (self.np_random.random() < self.slip)
        return self.place, float(self.place == 2), self.place == 2, False, {}


def column(values, dtype):
    return np.array(values, dtype)[:, None]


def idle(states, actions, pays=(), ends=()):
    marks = (np.isin(np.arange(len(states)), steps)[:, None] for steps in (pays, ends))
    return np.flatnonzero(idle_steps(column(states, np.uint64), column(actions, float), *marks)).tolist()


def test_a_step_is_idle_if_its_action_never_leaves_its_state():
    assert idle([1, 1, 2, 2, 2, 3], [0, 1, 0, 0, 1, 0]) == [0, 2, 3]


def test_a_wait_that_ends_by_itself_is_not_idle():
    assert idle([1, 1, 1, 1, 2], [0, 0, 0, 0, 0]) == []


@pytest.mark.parametrize("ends", [[], [2]])
def test_a_wait_that_is_paid_now_and_then_is_not_idle(ends):
    assert idle([1, 1, 1, 1, 1], [0, 0, 0, 0, 0], pays=[2], ends=ends) == []


def test_a_reset_is_neither_a_stay_nor_a_move():
    assert idle([1, 1, 2], [0, 1, 0], ends=[0]) == []
    assert idle([2, 2, 1], [0, 0, 0], ends=[1]) == [0]


@pytest.mark.parametrize(("value", "reward", "cost"), [(0.5, 0, 0.5), (0.5, -1, 0.5), (0.5, 1, 0), (-0.5, 0, 0)])
def test_an_idle_step_forfeits_its_states_value_unless_staying_may_be_best(value, reward, cost):
    buffer = SimpleNamespace(
        actions=column([1, 1, 0, 1, 1], float), values=np.full((5, 1), value), advantages=np.arange(5.0)
    )
    states, ends = column([7, 1, 2, 2, 3], np.uint64), column([1, 0, 0, 0, 0], bool)
    losses = cost * np.array([0, 0.8, 1, 0, 0])
    gains = idling_advantages(buffer, states, np.full((5, 1), reward), ends)
    np.testing.assert_allclose(gains.ravel(), losses.mean() - losses)
    buffer.advantages /= 100
    assert idling_advantages(buffer, states, np.full((5, 1), reward), ends).std() == pytest.approx(
        2 * buffer.advantages.std() * bool(cost)
    )


def first_rollout(env, policy="MlpPolicy", **options):
    model = small_ppo(env, policy, n_steps=256)
    model.policy.value_net.bias.data[0] = 3
    model.learn(256, [BonusCallback(**options), rollouts := Rollouts()])
    return rollouts.advantages.ravel(), model.rollout_buffer.actions.ravel()


def as_numbers():
    return TransformObservation(Door(), lambda place: np.float32([place]), spaces.Box(0, 2, (1,)))


def as_dict():
    return TransformObservation(Door(), lambda place: {"place": place}, spaces.Dict(place=spaces.Discrete(3)))


@pytest.mark.parametrize(
    ("make", "policy"),
    [(Door, "MlpPolicy"), (as_dict, "MultiInputPolicy"), (lambda: VecNormalize(make_vec_env(as_numbers)), "MlpPolicy")],
)
def test_waiting_loses_to_going_on_once_every_episode_is_paid(make, policy):
    (changed, actions), (plain, _) = first_rollout(make(), policy), first_rollout(make(), policy, avoid_idling=False)
    gains = (changed - plain)[:-1]
    assert gains[actions[:-1] == 0].max() < gains[actions[:-1] == 1].mean()


def test_nothing_changes_where_chance_decides_whether_a_step_moves():
    np.testing.assert_array_equal(first_rollout(Door(0.3))[0], first_rollout(Door(0.3), avoid_idling=False)[0])


def test_it_is_refused_for_a_recurrent_policy_short_rollouts_and_a_stated_weight():
    recurrent = RecurrentPPO("MlpLstmPolicy", Door(), n_steps=256, device="cpu")
    for model, weight in ((recurrent, None), (small_ppo(Door()), None), (small_ppo(Door(), n_steps=256), 0.1)):
        with pytest.raises(ValueError, match="`avoid_idling=True` needs"):
            model.learn(8, BonusCallback(weight=weight, avoid_idling=True))
