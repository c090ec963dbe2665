# sb3-explore zoo train --algo bpiucbvi --env Explore/RiverSwim-v0 -conf zoo_configs/bpiucbvi.yml

default:
  policy: TabularPolicy
  n_timesteps: 100000
