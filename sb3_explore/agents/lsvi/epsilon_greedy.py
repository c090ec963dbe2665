"""Least-squares value iteration that only dithers: the control against which exploration is measured."""

from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents.lsvi._noise import uniforms
from sb3_explore.agents.lsvi._planning import Bonus
from sb3_explore.agents.lsvi.base import LSVIAgent


class EpsilonGreedyLSVI(LSVIAgent):
    """Plays a uniform action with probability ``epsilon``, and otherwise the greedy one, with no bonus.

    The coins are tossed once per episode, stage and state, so each episode has a deterministic policy to evaluate.
    """

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        epsilon: float = 0.1,
        **kwargs: Any,
    ) -> None:
        self.epsilon = _checks.number("epsilon", epsilon, at_least=0, at_most=1)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def _bonus(self) -> Bonus:
        return lambda stage, function, batch: np.zeros(1)

    def _act(self, observation: Any, stage: int) -> int:
        return self._predict(np.array([observation]), np.array([stage]), deterministic=False).item()

    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        actions = super()._predict(observations, stages, deterministic)
        if deterministic:
            return actions
        batch, rows = self._locate(observations)
        hashes = batch.hashes[rows] + stages.astype(np.uint64)
        coins, picks = uniforms(hashes, self._key + self._episode_num, 2).T
        return np.where(coins < self.epsilon, (picks * self.n_actions).astype(np.int64), actions)
