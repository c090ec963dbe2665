# sb3-explore zoo train --algo dqn --env Explore/DeepSea-v0 -conf zoo_configs/dqn.yml --env-kwargs size:14
# Give the size as a flag: env_kwargs in this file would not reach the evaluation env.

Explore/DeepSea-v0:
  policy: MlpPolicy
  n_timesteps: 42000
  learning_rate: 0.001
  batch_size: 128
  target_update_interval: 200
  exploration_fraction: 0.02
  exploration_final_eps: 0.01
  callback: sb3_explore.BonusCallback
