# sb3-explore zoo train --algo rskerns --env Explore/ShiftingRewards-v0 --env-kwargs phase_length:2500
# For a change every n episodes, try a forgetting of 1 - 2.5 / n.
default:
  policy: KernelPolicy
  n_timesteps: 200000
  forgetting: 0.999
