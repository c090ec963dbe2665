"""Run every bonus of the installed package under PPO and RecurrentPPO, at its defaults and with other settings."""

from dataclasses import fields

import numpy as np
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO

from sb3_explore import BonusCallback
from sb3_explore.bonuses import bonus_names, make_bonus

OTHER_SETTINGS = {"net_arch": [8], "alpha": 1, "resolution": 0.9, "lifelong": "rnd"}

for algorithm, policy in [(PPO, "MlpPolicy"), (RecurrentPPO, "MlpLstmPolicy")]:
    for name in bonus_names():
        other = {
            field.name: OTHER_SETTINGS[field.name] for field in fields(make_bonus(name)) if field.name in OTHER_SETTINGS
        }
        outcomes = []
        for settings in ({}, other):
            callback = BonusCallback(name, 1, settings, scaling=None)
            model = algorithm(policy, "MountainCar-v0", n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(
                64, callback
            )
            outcomes.append(np.append(model.rollout_buffer.rewards, callback.bonus.novelty(model._last_obs)))
        assert np.isfinite(outcomes).all(), name
        assert not np.array_equal(*outcomes), f"{other} has no effect on {name}"
    print(f"{algorithm.__name__} ran with {len(bonus_names())} bonuses.")
