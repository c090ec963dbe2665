"""BonusCallback on the real SB3 and sb3-contrib."""

import csv

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, EvalCallback, EveryNTimesteps
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from sb3_explore import Bonus, BonusCallback, VecBonusWrapper
from tests.toys import (
    RAW,
    Constant,
    Counter,
    RandomEnv,
    Recording,
    frozen,
    logged,
    replay_samples,
    same_weights,
    small_off_policy,
    small_ppo,
    small_settings,
)

ON_POLICY = [PPO, A2C, TRPO, MaskablePPO, RecurrentPPO]
OFF_POLICY = [DQN, QRDQN, SAC, TD3, DDPG, TQC, CrossQ]


def make_model(algorithm, n_envs=2, wrap=lambda env: env):
    env_id = "Pendulum-v1" if algorithm in OFF_POLICY[2:] else "MountainCar-v0"
    if algorithm is MaskablePPO:
        env = make_vec_env(lambda: RandomEnv(spaces.Box(0, 1, (2,))), n_envs)
    else:
        env = make_vec_env(lambda: gym.make(env_id, max_episode_steps=11), n_envs)
    if algorithm in OFF_POLICY:
        return small_off_policy(wrap(env), algorithm)
    settings = {"n_steps": 16, "seed": 0, "policy_kwargs": {"net_arch": [8]}}
    settings |= {} if algorithm is A2C else {"batch_size": 16}
    settings |= {} if algorithm in (A2C, TRPO) else {"n_epochs": 1}
    if algorithm is RecurrentPPO:
        settings["policy_kwargs"]["lstm_hidden_size"] = 8
    return algorithm("MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy", wrap(env), **settings)


class Rollouts(BaseCallback):
    """Keeps the rollout buffer's arrays as the callbacks before it left them."""

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        for name in ("rewards", "advantages", "returns", "values"):
            setattr(self, name, getattr(self.model.rollout_buffer, name).copy())


@pytest.mark.parametrize("algorithm", ON_POLICY + OFF_POLICY)
def test_weight_zero_changes_no_bit_and_the_default_weight_does(algorithm):
    plain = make_model(algorithm).learn(96)
    assert same_weights(plain, make_model(algorithm).learn(96, BonusCallback("ngu", 0, small_settings("ngu"))))
    # On a task without rewards, nothing differs until the scout plays.
    steps = 1024 if algorithm in (MaskablePPO, *OFF_POLICY) else 96
    assert not same_weights(make_model(algorithm).learn(steps), make_model(algorithm).learn(steps, BonusCallback()))


@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN, SAC, TD3])
@pytest.mark.parametrize("n_envs", [1, 4])
def test_one_line_enables_rnd(algorithm, n_envs):
    callback, untrained = BonusCallback("rnd"), BonusCallback("rnd")
    make_model(algorithm, n_envs).learn(0, untrained)
    logs = logged(model := make_model(algorithm, n_envs))
    model.learn(288, callback)
    assert all(th.isfinite(parameter).all() for parameter in model.policy.parameters())
    assert logs["explore/intrinsic_reward_std"] > 0
    before, after = (next(each.bonus._networks["predictor"].parameters()) for each in (untrained, callback))
    assert 0 < (before - after).abs().max() < 0.01


@pytest.mark.parametrize("algorithm", ON_POLICY)
def test_advantages_equal_those_of_the_same_bonus_paid_by_the_env(algorithm):
    ours, reference = Rollouts(), Rollouts()
    make_model(algorithm).learn(1, [BonusCallback(Recording(), **RAW), ours])
    make_model(algorithm, wrap=lambda env: VecBonusWrapper(env, Recording(), **RAW)).learn(1, reference)
    for name in ("rewards", "advantages", "returns"):
        np.testing.assert_allclose(getattr(ours, name), getattr(reference, name), atol=1e-5)


def test_credit_flows_back_to_the_episode_start_and_no_further():
    class SixthStep(Bonus):
        def score(self, batch):
            return np.arange(len(batch)) == 5

    for length, credited in [(9, 6), (3, 3)]:
        rollouts = Rollouts()
        model = small_ppo(Counter(length, terminates=True), n_steps=8, batch_size=8, gamma=0.9, gae_lambda=0.95)
        model.learning_rate = 0
        model._setup_lr_schedule()
        model.learn(8, [BonusCallback(SixthStep, **RAW), rollouts])
        values = [
            *rollouts.values[:, 0],
            model.policy.predict_values(model.policy.obs_to_tensor(model._last_obs)[0]).item(),
        ]
        task, credit = np.zeros(9), np.zeros(8)
        for step in reversed(range(8)):
            goes_on = (step + 1) % length > 0
            task[step] = 1 + goes_on * 0.9 * (values[step + 1] + 0.95 * task[step + 1]) - values[step]
        credit[6 - credited : 6] = (0.9 * 0.95) ** np.arange(credited)[::-1]
        np.testing.assert_allclose(rollouts.advantages[:, 0], task[:8] + credit, atol=1e-5)
        np.testing.assert_allclose(rollouts.returns, rollouts.advantages + rollouts.values, atol=1e-5)


@pytest.mark.parametrize("make", [small_ppo, small_off_policy])
@pytest.mark.parametrize("terminates", [False, True])
def test_the_last_step_scores_the_last_state(make, terminates):
    bonus = Recording()
    make(Counter(terminates=terminates)).learn(16, BonusCallback(bonus, **RAW))
    assert bonus.seen.observations[:7, 0].tolist() == [0, 1, 2, 3, 4, 0, 1]
    assert bonus.seen.next_observations[:7, 0].tolist() == [1, 2, 3, 4, 5, 1, 2]
    assert np.flatnonzero(bonus.seen.terminated if terminates else bonus.seen.truncated).tolist() == [4, 9, 14]
    assert not (bonus.seen.terminated & bonus.seen.truncated).any()


def test_the_timeout_bootstrap_is_added_once():
    plain, ours = Rollouts(), Rollouts()
    small_ppo(Counter()).learn(16, plain)
    small_ppo(Counter()).learn(16, [BonusCallback(Recording(), **RAW), ours])
    assert plain.rewards[4] != 1
    np.testing.assert_allclose((ours.rewards - plain.rewards)[:, 0], np.arange(16) % 5 + 1, atol=1e-6)


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Discrete(5), spaces.MultiDiscrete([2, 3])),
        (spaces.MultiDiscrete([3, 4]), spaces.MultiBinary(3)),
        (spaces.MultiBinary(4), spaces.Box(0.25, 0.5, (2, 2))),
        (spaces.Dict(view=spaces.Box(0, 255, (36, 38, 3), np.uint8), room=spaces.Discrete(3)), spaces.Discrete(2)),
    ],
)
def test_a_bonus_sees_raw_env_values(observations, actions):
    class Checking(Constant):
        def score(self, batch):
            for step in map(batch.__getitem__, range(len(batch))):
                assert step.observations in observations
                assert step.next_observations in observations
                assert step.actions in actions
            return super().score(batch)

    policy = "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
    env, callback = make_vec_env(lambda: RandomEnv(observations, actions), 2), BonusCallback(Checking)
    small_ppo(env, policy).learn(32, callback)
    assert callback.bonus.observation_space == observations
    if isinstance(actions, spaces.Discrete):
        model = small_off_policy(env, policy=policy)
        samples = replay_samples(model)
        model.learn(48, BonusCallback(Checking, **RAW))
        assert (samples[-1].rewards == 5).all()


@pytest.mark.parametrize("shape", [(84, 84, 1), (1, 84, 84)])
def test_stacked_frames_need_no_transposing(shape):
    env = VecFrameStack(make_vec_env(lambda: RandomEnv(spaces.Box(0, 255, shape, np.uint8))), 4)
    callback = BonusCallback("rnd", bonus_kwargs=small_settings("rnd"))
    logs = logged(model := small_ppo(env, "CnnPolicy"))
    model.learn(32, callback)
    assert 0 < logs["explore/loss"] < np.inf
    assert np.isfinite(callback.bonus.novelty(env.reset())).all()


@pytest.mark.parametrize("stacked", [False, True])
def test_under_vec_normalize_the_bonus_sees_exact_raw_observations(stacked):
    bonus, inner = Recording(), make_vec_env(Counter, 2)
    env = VecNormalize(inner, clip_obs=0.5)
    evaluation = EvalCallback(VecNormalize(make_vec_env(Counter)), eval_freq=8, verbose=0)
    callbacks = [BonusCallback(bonus)] + ([] if stacked else [evaluation])
    logs = logged(model := small_ppo(VecFrameStack(env, 2) if stacked else env))
    model.learn(32, callbacks)
    assert bonus.seen.next_observations[::2, 0].tolist() == (np.arange(16) % 5 + 1).tolist()
    assert logs["explore/extrinsic_reward"] == 1
    assert "step_wait" not in vars(inner)


def test_keys_and_a_feature_function_narrow_what_the_bonus_sees():
    env = RandomEnv(spaces.Dict(place=spaces.MultiDiscrete([2, 50]), noise=spaces.Box(0, 1, (2,))))
    callback = BonusCallback("count", observation_keys=["place"], feature_fn=lambda batch: batch["place"][:, 0])
    small_ppo(env, "MultiInputPolicy").learn(320, callback)
    counts = callback.bonus.novelty({"place": [[0, 7], [1, 9]], "noise": np.zeros((2, 2))}) ** -2 - 1
    assert counts.sum() == pytest.approx(320)
    with pytest.raises(ValueError, match="Did you mean 'place'"):
        small_ppo(env, "MultiInputPolicy").learn(16, BonusCallback(observation_keys=["plaec"]))


def test_logs_and_a_read_only_query(tmp_path):
    model, callback = small_ppo(Counter(), n_steps=256, batch_size=256), BonusCallback("rnd")
    model.set_logger(configure(str(tmp_path), ["csv"]))
    evaluation = EvalCallback(Monitor(Counter()), eval_freq=512, verbose=0)
    model.learn(2048, [callback, evaluation])
    *_, last = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    for key in ("intrinsic_reward", "intrinsic_reward_std", "intrinsic_return", "score", "loss", "weight"):
        assert np.isfinite(float(last[f"explore/{key}"]))
    assert float(last["explore/extrinsic_reward"]) == 1
    assert float(last["rollout/ep_rew_mean"]) == evaluation.last_mean_reward == 5
    before = frozen(callback.bonus)
    visited, unvisited = callback.bonus.novelty([[2], [9]])
    assert visited < unvisited
    assert frozen(callback.bonus) == before


def test_ngu_multiplier_varies_over_a_run():
    callback = BonusCallback("ngu", 0.003, fade=True)
    model = small_ppo(gym.make("MountainCar-v0"), n_steps=500, batch_size=500).learn(2000, callback)
    errors = callback.bonus.novelty(model.rollout_buffer.observations.reshape(-1, 2))
    multipliers = callback.bonus._multipliers(np.append(errors, callback.bonus.novelty([[0.5, 0.07]])))
    assert multipliers.min() == 1
    assert multipliers.max() == 5


def test_a_run_that_was_stopped_mid_rollout_goes_on():
    class Stop(BaseCallback):
        def _on_step(self):
            return self.n_calls < 3

    bonus, model, rollouts = Recording(), small_ppo(Counter(terminates=True)), Rollouts()
    callback = BonusCallback(bonus, **RAW)
    model.learn(16, [callback, Stop()]).learn(16, [callback, rollouts])
    assert len(bonus.seen) == 19
    assert rollouts.rewards[:, 0].tolist() == (np.arange(16) % 5 + 2).tolist()


def test_learning_in_many_short_calls_warns_when_the_bonus_has_faded():
    model, callback = small_ppo(Counter()), BonusCallback("count", fade=True)
    model.learn(160, callback)
    with pytest.warns(UserWarning, match="total_timesteps"):
        model.learn(16, callback, reset_num_timesteps=False)


@pytest.mark.parametrize(
    ("callbacks", "message"),
    [
        (lambda: [BonusCallback(), CallbackList([BonusCallback("rnd")])], "two bonus callbacks"),
        (lambda: EveryNTimesteps(4, BonusCallback()), "Inside EveryNTimesteps"),
    ],
)
def test_arrangements_that_cannot_work_are_refused(callbacks, message):
    model = small_ppo(Counter())
    with pytest.raises(ValueError, match=message):
        model.learn(16, callbacks())
    assert model.num_timesteps == 0


def test_an_algorithm_without_a_buffer_is_refused():
    with pytest.raises(TypeError, match="cannot reach ARS"):
        ARS("LinearPolicy", "Pendulum-v1").learn(10, BonusCallback())


def test_a_non_finite_observation_is_named():
    env = gym.wrappers.TransformObservation(Counter(), lambda state: np.where(state == 3, np.nan, state), None)
    with pytest.raises(ValueError, match="not finite"):
        small_ppo(env).learn(16, BonusCallback())
