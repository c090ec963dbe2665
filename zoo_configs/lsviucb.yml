default:
  policy: LSVIPolicy
  n_timesteps: 20000
