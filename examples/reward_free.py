"""Explore with no reward at all, and see where the agent went."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import BonusCallback, CoverageCallback, VecRewardFreeWrapper

env = VecRewardFreeWrapper(make_vec_env("Explore/NineRooms-v0", n_envs=8))
coverage = CoverageCallback()
model = PPO("MlpPolicy", env, n_steps=256, batch_size=256, n_epochs=5, ent_coef=0.01)
model.learn(200_000, callback=[BonusCallback(), coverage])
print(f"Visited {coverage.states_visited} of 233 states, with an entropy of {coverage.visit_entropy:.2f} nats.")
