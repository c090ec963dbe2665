# sb3-explore zoo train --algo optql --env Explore/RiverSwim-v0 -conf zoo_configs/optql.yml

default:
  policy: TabularPolicy
  n_timesteps: 100000
