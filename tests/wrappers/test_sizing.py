"""A wrapper's automatic weight, and what lies outside the wrapper."""

import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeReward, TransformReward
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecMonitor

from sb3_explore import BonusWrapper, VecBonusWrapper
from tests.release_runs import play
from tests.toys import Constant, Counter, frozen, small_ppo


def played(task, steps=6000, choose=None):
    """The task's rewards, what they are divided by and the weights, under random actions or the given ones."""
    env, rng, rows, weight = BonusWrapper(task, seed=0), np.random.default_rng(0), [], np.nan
    env.reset(seed=0)
    for step in range(steps):
        action = rng.integers(env.action_space.n) if choose is None else choose(step)
        *_, terminated, truncated, info = env.step(action)
        weight = info.get("explore/weight", weight)
        rows.append((info["extrinsic_reward"], env._stepwise._sizing.divisor, weight))
        if terminated or truncated:
            env.reset()
    return np.array(rows).T


def rooms(rewrite):
    rng = np.random.default_rng(1)
    return TransformReward(gym.make("Explore/NineRooms-v0"), lambda reward: rewrite(reward, rng))


@pytest.mark.parametrize(
    "task",
    [
        lambda: rooms(lambda reward, rng: reward - rng.normal(0.01, 0.001)),
        lambda: rooms(lambda reward, rng: reward + 1e-6),
        lambda: rooms(lambda reward, rng: 1000 * reward - rng.normal(1, 1)),
        lambda: NormalizeReward(gym.make("MountainCar-v0")),
    ],
)
def test_the_bonus_stays_on_under_rewards_that_say_nothing(task):
    own, divisors, weights = played(task())
    assert np.ptp(divisors[1100:]) == 0
    assert weights[-1] >= 0.04 * np.abs(own[-1000:]).mean() / divisors[-1] > 0


@pytest.mark.parametrize(("cost", "paid"), [(0.5, -0.5), (1000, -0.6)])
def test_large_rewards_are_scaled_down_to_returns_of_3(cost, paid):
    env = BonusWrapper(Counter(reward=-cost), Constant(0))
    assert play(env, 100)[50:] == pytest.approx([paid] * 50)


class Choice(gym.Env):
    """Action 0 takes 1 and ends the episode. Action 1 walks on, at a cost, to a prize of 3 that is three steps away."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += int(action)
        return (
            self.place,
            3.0 if self.place == 3 else 1.0 if action == 0 else -0.25,
            action == 0 or self.place == 3,
            False,
            {},
        )


def test_the_weight_falls_once_returns_have_moved_and_no_cell_is_new():
    weights = played(Choice(), choose=lambda step: step > 200)[2]
    assert weights[150] > 0.01
    assert weights[-1] < 1e-4


@pytest.mark.learning
@pytest.mark.parametrize(("gamma", "best"), [(0.5, 0), (0.99, 1)])
def test_the_best_policy_stays_the_best_for_any_discount(gamma, best):
    settings = {"learning_rate": 3e-3, "target_update_interval": 100, "exploration_final_eps": 0.5, "seed": 0}
    model = DQN("MlpPolicy", BonusWrapper(Choice()), gamma=gamma, policy_kwargs={"net_arch": []}, **settings).learn(
        8000
    )
    assert model.predict(0, deterministic=True)[0] == best


@pytest.mark.parametrize("wrap", [lambda: BonusWrapper(Counter()), lambda: VecBonusWrapper(make_vec_env(Counter, 2))])
def test_evaluating_on_the_training_env_trains_nothing(wrap):
    model = small_ppo(env := wrap()).learn(64)
    before = frozen(env._stepwise)
    assert evaluate_policy(model, model.get_env(), 20) == (5, 0)
    assert frozen(env._stepwise) == before
    model.learn(64, reset_num_timesteps=False)
    assert env._reward.tariff.steps == 128


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_vec_env(lambda: BonusWrapper(Counter())),
        lambda: Monitor(BonusWrapper(Counter())),
        lambda: VecMonitor(VecBonusWrapper(make_vec_env(Counter))),
    ],
)
@pytest.mark.filterwarnings("ignore:The environment is already wrapped")
def test_a_monitor_outside_is_named(make):
    with pytest.warns(UserWarning, match="returns that it logs include the bonus"):
        small_ppo(make()).learn(16)


def test_a_monitor_inside_is_not():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        small_ppo(make_vec_env(Counter, wrapper_class=BonusWrapper), device="cpu").learn(16)


def test_one_outsized_reward_in_a_long_first_episode_does_not_shrink_the_others():
    def divisor(outsized):
        rewards = iter([-0.1] * 99 + [outsized] + [-0.1] * 2000)
        task = TransformReward(gym.make("MountainCar-v0", max_episode_steps=999), lambda _: next(rewards))
        env = BonusWrapper(task)
        play(env, 1100)
        return env._stepwise._sizing.divisor

    assert divisor(-10_000) == pytest.approx(divisor(-0.1)) == 99.9 / 3


def test_a_users_own_function_may_be_called_evaluate_policy():
    def evaluate_policy():
        small_ppo(env := BonusWrapper(Counter())).learn(64)
        return env._reward.tariff.steps

    assert evaluate_policy() == 64
