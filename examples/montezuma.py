"""RND on Montezuma's Revenge. It needs the `atari` extra, and a GPU for a run of this length. No score is claimed."""

import ale_py
import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from sb3_explore import BonusCallback

gym.register_envs(ale_py)
frames = make_atari_env("MontezumaRevengeNoFrameskip-v4", n_envs=8, wrapper_kwargs={"terminal_on_life_loss": False})
model = PPO(
    "CnnPolicy",
    VecFrameStack(frames, 4),
    n_steps=128,
    batch_size=256,
    n_epochs=4,
    clip_range=0.1,
    ent_coef=0.001,
    learning_rate=1e-4,
    verbose=1,
)
callback = BonusCallback(
    "rnd",
    weight=1,
    bonus_kwargs={"net_arch": [512], "embedding_dim": 512, "learning_rate": 1e-4, "recent_share": 1},
    scaling="return",
    feature_fn=lambda stacks: stacks[..., -1:],  # the newest frame alone
)
model.learn(10_000_000, callback=callback)
print("RND's loss:", callback.bonus.diagnostics()["loss"])
