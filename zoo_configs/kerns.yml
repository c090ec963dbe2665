# sb3-explore zoo train --algo kerns --env Explore/ShiftingRewards-v0
# The window bounds the cost of a step.
default:
  policy: KernelPolicy
  n_timesteps: 10000
  window: 100
