"""A bonus of one's own. Scaling, fading, logging, saving and all three attachments come with it."""

import numpy as np
from stable_baselines3 import DQN

from sb3_explore import Bonus, BonusCallback, Transitions, register_bonus


@register_bonus("distance")
class DistanceFromMean(Bonus):
    """Pays for being far from the mean of all states so far."""

    total, count = 0.0, 0

    def score(self, batch: Transitions) -> np.ndarray:
        return np.linalg.norm(batch.next_observations - self.total / max(self.count, 1), axis=1)

    def update(self, batch: Transitions) -> None:
        self.total += batch.next_observations.sum(axis=0)
        self.count += len(batch)


callback = BonusCallback("distance")
DQN("MlpPolicy", "MountainCar-v0").learn(50_000, callback=callback)
print("Novelty of the valley and of the flag:", callback.bonus.novelty([[-0.5, 0], [0.5, 0]]))
