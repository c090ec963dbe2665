# sb3-explore zoo train --algo kernelucbvi --env Explore/TwinRooms-v0
# The cost of a step grows with the square of the steps so far: use rskernelucbvi for longer runs.
default:
  policy: KernelPolicy
  n_timesteps: 5000
