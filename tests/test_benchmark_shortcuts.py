import gymnasium as gym
import numpy as np
import pytest
import torch as th
from shortcuts import CompiledView, LeanVecEnv, trace_policy
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env


@pytest.mark.parametrize("name", ["KeyCorridorS3R3", "ObstructedMaze-1Dlhb", "MultiRoom-N4-S5"])
def test_the_compiled_view_is_minigrids_own(name):
    plain, quick = (gym.make(f"minigrid:MiniGrid-{name}-v0") for _ in range(2))
    CompiledView(quick.unwrapped)
    for seed in range(5):
        assert np.array_equal(plain.reset(seed=seed)[0]["image"], quick.reset(seed=seed)[0]["image"])
        for action in np.random.default_rng(seed).integers(7, size=200):
            assert np.array_equal(plain.step(action)[0]["image"], quick.step(action)[0]["image"])


@pytest.mark.parametrize(
    ("algorithm", "env_id", "settings"),
    [
        (PPO, "CartPole-v1", {"n_steps": 32, "n_epochs": 2}),
        (DQN, "CartPole-v1", {"target_update_interval": 16, "learning_starts": 16}),
        (SAC, "Pendulum-v1", {"train_freq": 8, "learning_starts": 16, "batch_size": 16}),
    ],
)
def test_a_traced_policy_on_a_lean_env_learns_the_same_weights(algorithm, env_id, settings):
    def weights(quick):
        env = make_vec_env(
            env_id, 2, 0, env_kwargs={"max_episode_steps": 20}, vec_env_cls=LeanVecEnv if quick else None
        )
        model = algorithm("MlpPolicy", env, seed=0, device="cpu", **settings)
        if quick:
            trace_policy(model.policy)
        return th.nn.utils.parameters_to_vector(model.learn(128).policy.parameters())

    assert th.equal(weights(quick=True), weights(quick=False))
