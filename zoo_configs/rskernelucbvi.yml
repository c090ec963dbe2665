# sb3-explore zoo train --algo rskernelucbvi --env MountainCar-v0
# The metric, the radius and the bandwidth follow the space and the data.
default:
  policy: KernelPolicy
  n_timesteps: 100000

Explore/TwinRooms-v0:
  policy: KernelPolicy
  n_timesteps: 60000

Pendulum-v1:
  policy: KernelPolicy
  n_timesteps: 100000
  env_wrapper:
    - gymnasium.wrappers.DiscretizeAction:
        bins: 3
