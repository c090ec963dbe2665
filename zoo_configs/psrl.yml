# sb3-explore zoo train --algo psrl --env Explore/RiverSwim-v0 -conf zoo_configs/psrl.yml

default:
  policy: TabularPolicy
  n_timesteps: 100000
