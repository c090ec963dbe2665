from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import (
    FakeImageEnv,
    IdentityEnvBox,
    IdentityEnvMultiBinary,
    IdentityEnvMultiDiscrete,
    SimpleMultiObsEnv,
)
from stable_baselines3.common.vec_env import VecNormalize

from sb3_explore import AWR, Bonus, BonusCallback
from sb3_explore.agents.awr.equations import advantage_weights, lambda_returns
from sb3_explore.agents.awr.trajectories import Trajectories

FIXTURE = Path(__file__).parents[1] / "fixtures" / "awr" / "cartpole_v1.zip"
QUICK = {"update_interval": 32, "buffer_size": 48, "critic_steps": 2, "actor_steps": 2, "batch_size": 8, "seed": 0}


class Fork(gym.Env):
    """One choice, which leads to state 1 or state 2 and pays nothing."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return int(action) + 1, 0.0, True, False, {}


class Favourite(Bonus):
    state = 1

    def score(self, batch):
        return (batch.next_observations == self.state).astype(float)


def weights_of(model):
    return th.nn.utils.parameters_to_vector(model.policy.parameters()).detach().clone()


def test_lambda_returns_are_the_weighted_mean_of_the_n_step_returns():
    rng, gamma, td_lambda = np.random.default_rng(0), 0.9, 0.7
    rewards, next_values = rng.normal(size=(2, 30, 3)).astype(np.float32)
    terminated, truncated = rng.random((2, 30, 3)) < 0.12
    returns = lambda_returns(rewards, next_values, terminated, truncated, gamma, td_lambda)
    for start, env in np.ndindex(30, 3):
        total, n_step = 0, []
        for step in range(start, 30):
            total += gamma ** (step - start) * rewards[step, env]
            n_step.append(total + gamma ** (step - start + 1) * next_values[step, env] * (not terminated[step, env]))
            if terminated[step, env] or truncated[step, env]:
                break
        shares = (1 - td_lambda) * td_lambda ** np.arange(len(n_step))
        shares[-1] = td_lambda ** (len(n_step) - 1)
        assert returns[start, env] == pytest.approx(shares @ n_step, abs=1e-5)


def test_weights_are_standardised_and_capped():
    assert advantage_weights(np.array([10.0, 30.0]), 0.5, 5.0) == pytest.approx([np.exp(-2), 5])
    assert advantage_weights(np.zeros(3), 1e-9, 40.0).tolist() == [1, 1, 1]


@pytest.fixture
def wrapped_buffer():
    """Two envs, seven steps, room for five. The first env terminates at step 3; the second is truncated at step 4."""
    buffer = ReplayBuffer(10, spaces.Discrete(20), spaces.Discrete(2), n_envs=2)
    for step in range(7):
        states, dones = np.array([step, 10 + step]), np.array([step == 3, step == 4])
        buffer.add(states, states % 2, np.zeros(2), np.zeros(2), dones, [{}, {"TimeLimit.truncated": step == 4}])
    return Trajectories(buffer)


def test_a_buffer_that_has_wrapped_is_read_in_order(wrapped_buffer):
    data = wrapped_buffer
    assert data.observations(data.rows).T.tolist() == [[2, 3, 4, 5, 6], [12, 13, 14, 15, 16]]
    assert data.observations(data.terminated).tolist() == [3]
    assert data.observations(data.truncated).tolist() == [14]
    episodes = {tuple(data.observations(rows)) for rows in data.minibatches(200, batch_size=None)}
    assert episodes == {(2, 3), (4, 5, 6), (12, 13, 14), (15, 16)}


def test_repeated_rows_are_evaluated_once(wrapped_buffer):
    data, sizes = wrapped_buffer, []

    def function(rows):
        sizes.append(len(rows))
        return data.next_observations(rows) + 2 * data.terminated[rows]

    assert (data.evaluate(function, data.next_observations, data.terminated.take) == function(np.arange(10))).all()
    assert sizes == [3, 10]


@pytest.mark.learning
def test_it_learns_cartpole():
    model = AWR("MlpPolicy", make_vec_env("CartPole-v1", 8), seed=0, stats_window_size=16).learn(14_000)
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 100  # a random policy returns 22


def test_old_transitions_earn_the_bonus_of_today():
    bonus, options = Favourite(), QUICK | {"update_interval": 200, "buffer_size": 1000, "actor_steps": 60}
    model = AWR("MlpPolicy", Fork(), **options | {"batch_size": 64, "learning_rate": 1e-2, "max_weight": 1e3})
    callback = BonusCallback(bonus, weight=1.0, scaling=None)
    model.learn(200, callback)
    assert model.predict(0, deterministic=True)[0] == 0
    bonus.state = 2
    model.update_interval = 1  # what it does next can only come from the old transitions
    model.train_freq = model.train_freq._replace(frequency=1)
    model.learn(2, callback, reset_num_timesteps=False)
    assert model.predict(0, deterministic=True)[0] == 1
    assert not model.replay_buffer.rewards.any()


@pytest.mark.parametrize(
    ("policy", "make_env"),
    [
        ("MlpPolicy", lambda: IdentityEnvBox()),
        ("MlpPolicy", lambda: IdentityEnvMultiDiscrete(3)),
        ("MlpPolicy", lambda: IdentityEnvMultiBinary(3)),
        ("MlpPolicy", lambda: make_vec_env("FrozenLake-v1", 3)),
        ("MlpPolicy", lambda: VecNormalize(make_vec_env("Pendulum-v1", 2))),
        ("CnnPolicy", lambda: FakeImageEnv(screen_height=36, screen_width=36)),
        ("MultiInputPolicy", lambda: SimpleMultiObsEnv()),
    ],
)
def test_every_space_trains_and_a_bonus_counts_only_with_weight(policy, make_env):
    def trained(callback):
        env = make_env()
        np.random.seed(0)
        return weights_of(AWR(policy, env, **QUICK).learn(64, callback))

    with_bonus = trained(BonusCallback("rnd", weight=1.0))
    assert with_bonus.isfinite().all()
    assert not th.equal(with_bonus, trained(None))


def test_weight_zero_changes_nothing():
    plain = weights_of(AWR("MlpPolicy", "CartPole-v1", **QUICK).learn(96))
    assert th.equal(plain, weights_of(AWR("MlpPolicy", "CartPole-v1", **QUICK).learn(96, BonusCallback("rnd", 0.0))))


def test_the_env_gets_clipped_actions_and_the_buffer_unclipped_ones():
    played = []
    env = gym.wrappers.TransformAction(gym.make("Pendulum-v1"), lambda action: played.append(action) or action, None)
    model = AWR("MlpPolicy", env, policy_kwargs={"log_std_init": 1}, **QUICK).learn(32)
    stored = model.replay_buffer.actions[:32, 0]
    assert np.abs(stored).max() > 2
    assert np.array_equal(played, stored.clip(-2, 2))


def test_returns_do_not_cross_the_reset_between_two_calls_of_learn():
    model = AWR("MlpPolicy", "MountainCar-v0", **QUICK | {"buffer_size": 100}).learn(32).learn(32)
    data = Trajectories(model.replay_buffer)
    assert np.flatnonzero(data.truncated).tolist() == [31]
    assert not data.terminated.any()


def test_a_saved_model_keeps_its_networks_and_optimiser(tmp_path):
    model = AWR("MlpPolicy", "CartPole-v1", **QUICK | {"batch_size": None}).learn(64)
    model.save(tmp_path / "model")
    loaded = AWR.load(tmp_path / "model", make_vec_env("CartPole-v1", 4))
    assert th.equal(weights_of(loaded), weights_of(model))
    loaded.learn(32)
    assert loaded.num_timesteps == 32
    assert {int(state["step"]) for state in loaded.policy.optimizer.state.values()} == {6}


def test_the_stored_sample_loads_and_a_newer_format_is_refused():
    model = AWR.load(FIXTURE, gym.make("CartPole-v1"))
    assert model.predict(np.array([[0, 0, -0.1, -1], [0, 0, 0.1, 1]]), deterministic=True)[0].tolist() == [0, 1]
    model.learn(1)
    with pytest.raises(ValueError, match="Upgrade"):
        AWR.load(FIXTURE, custom_objects={"format_version": 2})


@pytest.mark.parametrize(
    "bad",
    [
        {"temperature": 0},
        {"td_lambda": 1.5},
        {"buffer_size": 100},
        {"learning_rate": "fast"},
        {"actor_steps": 0.5},
        {"policy_kwargs": {"share_features_extractor": True}},
    ],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad.get("policy_kwargs", bad)))):
        AWR("MlpPolicy", "CartPole-v1", **bad)
