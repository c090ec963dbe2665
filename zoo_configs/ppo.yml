# sb3-explore zoo train --algo ppo --env Explore/NineRooms-v0 -conf zoo_configs/ppo.yml
# These use the callback, because the zoo puts wrappers on its evaluation env too and does not save them.

Explore/NineRooms-v0: &rooms
  policy: MlpPolicy
  n_timesteps: 400000
  n_envs: 8
  n_steps: 256
  batch_size: 256
  n_epochs: 5
  ent_coef: 0.01
  callback: sb3_explore.BonusCallback

Explore/NineRoomsNoisyCoordinates-v0:
  <<: *rooms
  n_timesteps: 800000

MiniGrid-MultiRoom-N4-S5-v0: &minigrid  # add: --gym-packages minigrid
  policy: MlpPolicy
  n_timesteps: 400000
  n_envs: 16
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  ent_coef: 0.005
  learning_rate: 0.0007
  env_wrapper: sb3_explore.MiniGridOneHotWrapper
  callback: sb3_explore.BonusCallback

MiniGrid-KeyCorridorS3R3-v0:
  <<: *minigrid
  n_timesteps: 800000

MountainCar-v0:
  policy: MlpPolicy
  n_timesteps: 300000
  n_envs: 16
  n_steps: 16
  n_epochs: 4
  gae_lambda: 0.98
  normalize: true
  callback:
    - sb3_explore.BonusCallback:
        bonus: rnd
        bonus_kwargs:
          learning_rate: 1e-3

# A starting point for a GPU. No score has been measured with it.
MontezumaRevengeNoFrameskip-v4:
  policy: CnnPolicy
  n_timesteps: 10000000
  n_envs: 8
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  clip_range: 0.1
  ent_coef: 0.001
  learning_rate: 0.0001
  frame_stack: 4
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper:
        terminal_on_life_loss: false
  callback:
    - sb3_explore.BonusCallback:
        bonus: rnd
        weight: 1
        scaling: return
        bonus_kwargs:
          net_arch: [512]
          embedding_dim: 512
          learning_rate: 1e-4
          recent_share: 1
