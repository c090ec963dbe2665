"""One added line: exploration as a callback. It is saved with the model, and resumes with it."""

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import BonusCallback

env = make_vec_env("Explore/NineRooms-v0", n_envs=8)
model = PPO("MlpPolicy", env, n_steps=256, batch_size=256, n_epochs=5, ent_coef=0.01, verbose=1)
model.learn(200_000, callback=BonusCallback())
model.save("ppo_nine_rooms")

model, callback = PPO.load("ppo_nine_rooms", env), BonusCallback()
model.learn(200_000, callback=callback, reset_num_timesteps=False)
print("Novelty of the start and of the far corner:", callback.bonus.novelty([32, 218]))
