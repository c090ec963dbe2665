# sb3-explore zoo train --algo rfexpress --env Explore/RiverSwim-v0 -conf zoo_configs/rfexpress.yml

default:
  policy: TabularPolicy
  n_timesteps: 100000
