# sb3-explore zoo train --algo adaptiveql --env Explore/TwinRooms-v0
# Model-free: cheap steps, but many of them.
default:
  policy: KernelPolicy
  n_timesteps: 1000000
