# sb3-explore zoo train --algo ucbvi --env Explore/RiverSwim-v0 -conf zoo_configs/ucbvi.yml

default:
  policy: TabularPolicy
  n_timesteps: 100000

Explore/NineRooms-v0:
  policy: TabularPolicy
  n_timesteps: 200000
  reward_range: [0, 1]
  callback: sb3_explore.RegretCallback

Explore/HardMDP-v0:  # the setting of the regret theorem
  policy: TabularPolicy
  n_timesteps: 1200000
  bonus: hoeffding
  reward_range: [0, 1]
  callback: sb3_explore.RegretCallback
