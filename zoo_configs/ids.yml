# sb3-explore zoo train --algo ids --env Explore/RiverSwim-v0 -conf zoo_configs/ids.yml

default:
  policy: TabularPolicy
  n_timesteps: 100000
