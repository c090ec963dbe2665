# sb3-explore zoo train --algo rfucrl --env Explore/RiverSwim-v0 -conf zoo_configs/rfucrl.yml

default:
  policy: TabularPolicy
  n_timesteps: 100000
