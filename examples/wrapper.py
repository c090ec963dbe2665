"""A bonus as a Gymnasium wrapper, which works with any training loop."""

import gymnasium as gym
from stable_baselines3 import PPO

from sb3_explore import AKBXWrapper, BonusInfoCallback

env = AKBXWrapper(gym.make("Explore/NineRooms-v0"), total_timesteps=500_000)
model = PPO("MlpPolicy", env, batch_size=256, n_epochs=5, ent_coef=0.01, verbose=1)
model.learn(500_000, callback=BonusInfoCallback())  # the callback only logs
env.save("akbx_nine_rooms.pkl")
print("Novelty of the start and of the far corner:", env.bonus.novelty([32, 218]))
