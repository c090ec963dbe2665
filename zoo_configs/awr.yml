# sb3-explore zoo train --algo awr --env Explore/NineRooms-v0 -conf zoo_configs/awr.yml
default:
  policy: MlpPolicy
  n_timesteps: 100000
  n_envs: 8

Explore/NineRooms-v0:
  policy: MlpPolicy
  n_timesteps: 500000
  n_envs: 16
  callback:
    - sb3_explore.BonusCallback:
        bonus: akbx
    - sb3_explore.CoverageCallback
