# sb3-explore zoo train --algo flsvi --env MountainCar-v0
# The function class follows from the env: its own features, a table, or random Fourier features.
default:
  policy: LSVIPolicy
  n_timesteps: 20000

Explore/RiverSwim-v0:
  policy: LSVIPolicy
  n_timesteps: 60000
  reward_range: [0, 1]

Explore/LinearMDP-v0:
  policy: LSVIPolicy
  n_timesteps: 8000
  exploration: sampling
  subsampling: online

MountainCar-v0:
  policy: LSVIPolicy
  n_timesteps: 10000
  function_class: fourier
  function_class_kwargs:
    n_features: 128
