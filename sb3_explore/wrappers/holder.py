"""What the single-env and the vectorised bonus wrapper share."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.save_util import load_from_pkl, open_path
from stable_baselines3.common.utils import get_device

from sb3_explore import _checks
from sb3_explore.bonuses.base import Bonus, Transitions
from sb3_explore.bonuses.reward import IntrinsicReward

_LOG_EVERY = 128


class BonusHolder:
    """The bonus of a wrapper, with its switch and its file."""

    observation_space: spaces.Space
    action_space: spaces.Space

    def _hold(self, reward: IntrinsicReward, training: bool, device: str) -> None:
        if reward.weighting.follows_progress and reward.last_step is None:
            raise ValueError(
                "A wrapper cannot see how long training is. To fade or schedule it, give `total_timesteps`."
            )
        self._reward, self._bonus_device = reward, get_device(device)
        self._unlogged = 0
        self.set_training(training)
        self._seed_bonus(None)

    @property
    def bonus(self) -> Bonus:
        """The bonus itself."""
        return self._reward.bonus

    def set_training(self, training: bool) -> None:
        """While this is off, the bonus is paid but learns nothing, as an evaluation env needs."""
        self._learning = _checks.flag("training", training)

    def save(self, path: str | Path) -> None:
        """Write the bonus's state to a file. A path without a suffix gets ``.pkl``."""
        # Pickled first, so that a failure cannot destroy an earlier file.
        data = pickle.dumps(self._reward.state_dict())
        with open_path(path, "w", suffix="pkl") as file:
            file.write(data)

    def load(self, path: str | Path) -> Any:
        """Take up a saved state, and return this wrapper. The file is a pickle: load only what you trust."""
        try:
            state = load_from_pkl(path)
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(f"{path} is cut short, or was not written by a bonus wrapper's save().") from error
        self._reward.load_state_dict(state)
        return self

    def _seed_bonus(self, seed: int | None) -> None:
        """Build the bonus from this seed, unless it has learnt something: a seeded reset must not wipe it."""
        self._reward.attach(self.observation_space, self.action_space, seed=seed, device=self._bonus_device)

    def _pay(self, batch: Transitions, task_rewards: np.ndarray, infos: list[dict[str, Any]]) -> list[float]:
        """The bonus of one step of each env. Both parts of the reward go into ``infos``."""
        bonuses = self._reward.collect(batch, task_rewards, self._learning).rewards.tolist()
        for info, task_reward, bonus in zip(infos, task_rewards.tolist(), bonuses, strict=True):
            info.setdefault("extrinsic_reward", task_reward)
            info["intrinsic_reward"] = bonus
        self._unlogged += len(bonuses)
        if self._unlogged >= _LOG_EVERY or np.count_nonzero(batch.terminated | batch.truncated):
            self._unlogged = 0
            infos[0].update(self._reward.logs())
        return bonuses
