"""All that relies on the internals of SB3 and EnvPool: steps, rollouts, replay and the model's zip."""
