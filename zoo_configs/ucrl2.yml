# sb3-explore zoo train --algo ucrl2 --env Explore/RiverSwim-v0 -conf zoo_configs/ucrl2.yml

default:
  policy: TabularPolicy
  n_timesteps: 100000
