# sb3-explore zoo train --algo sac --env MountainCarContinuous-v0 -conf zoo_configs/sac.yml

MountainCarContinuous-v0:
  policy: MlpPolicy
  n_timesteps: 50000
  learning_starts: 1000
  learning_rate: 0.001
  batch_size: 128
  train_freq: 4
  gamma: 0.999
  policy_kwargs: dict(net_arch=[64, 64])
  callback: sb3_explore.BonusCallback
