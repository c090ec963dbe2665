"""What the single-env and the vectorised bonus wrapper share."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.save_util import load_from_pkl
from stable_baselines3.common.utils import get_device

from sb3_explore import _checks
from sb3_explore._files import replacing
from sb3_explore.bonuses import format_1, make_bonus
from sb3_explore.bonuses.base import Bonus
from sb3_explore.observations.transitions import Transitions
from sb3_explore.rewards import formats
from sb3_explore.rewards.stepwise import StepwiseReward

_LOG_EVERY = 128


class _OnClassOrInstance:
    """A method that gets the class in place of ``self`` when it is called on the class."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, instance: Any, owner: type) -> Callable[..., Any]:
        return MethodType(self._method, owner if instance is None else instance)


class BonusHolder:
    """The bonus of a wrapper, with its switch and its file."""

    observation_space: spaces.Space
    action_space: spaces.Space
    _task_is_hidden = False

    def _hold(self, n_envs: int, training: bool, device: str, **arguments: Any) -> None:
        self._arguments = arguments
        reward = StepwiseReward(single_env=n_envs == 1, **arguments)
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

    def ignore_task_reward(self) -> None:
        """Pay as if the task paid nothing. A reward-free wrapper outside this one calls it."""
        self._task_is_hidden = True

    def save(self, path: str | Path) -> None:
        """Write the bonus's state and this wrapper's arguments to a file. A path without a suffix gets ``.pkl``."""
        arguments = None if isinstance(self._arguments["bonus"], Bonus) else cloudpickle.dumps(self._arguments)
        with replacing(path, ".pkl") as file:
            pickle.dump({**self._reward.state_dict(), "arguments": arguments}, file)

    @_OnClassOrInstance
    def load(self: Any, path: str | Path, env: Any = None) -> Any:
        """``wrapper.load(path)`` takes up a saved state; ``Wrapper.load(path, env)`` makes a new wrapper with it.

        The file is a pickle: load only what you trust.
        """
        if isinstance(self, type) == (env is None):
            raise TypeError("Call load as wrapper.load(path), or on the class with an env: Wrapper.load(path, env).")
        try:
            state = load_from_pkl(path)
        except (
            pickle.UnpicklingError,
            EOFError,
            ValueError,
            LookupError,
            ImportError,
            MemoryError,
            OverflowError,
        ) as error:
            raise ValueError(f"{path} is cut short, or was not written by a bonus wrapper's save().") from error
        formats.checked(state)
        if env is None:
            return self._reward.load_state_dict(state)
        if state.get("arguments") is None:
            raise ValueError("The saved bonus was an instance. Build the wrapper with a like one, and call its load.")
        read = partial(format_1.arguments, make_bonus=make_bonus) if state["format_version"] == 1 else pickle.loads
        wrapper = self._from_arguments(env, read(state["arguments"]))
        wrapper._reward.load_state_dict(state)
        return wrapper

    @classmethod
    def _from_arguments(cls: Any, env: Any, arguments: dict[str, Any]) -> Any:
        return cls(env, **arguments)

    def _seed_bonus(self, seed: int | None) -> None:
        """Build the bonus from this seed, unless it has learnt something: a seeded reset must not wipe it."""
        self._reward.attach(self.observation_space, self.action_space, seed=seed, device=self._bonus_device)

    def _pay(self, batch: Transitions, rewards: list[float], infos: list[dict[str, Any]]) -> list[float]:
        """What this wrapper adds to one step of each env. Both parts of the reward go into ``infos``."""
        # Another of these wrappers, beneath this one, has already split the reward.
        task_rewards = [
            info.setdefault("extrinsic_reward", reward) for info, reward in zip(infos, rewards, strict=True)
        ]
        offered = np.zeros(len(rewards)) if self._task_is_hidden else np.array(rewards)
        bonuses = self._reward.additions(batch, np.array(task_rewards), self._learning, offered).tolist()
        self._reward.note_episodes(infos, batch.terminated | batch.truncated)
        for info, bonus in zip(infos, bonuses, strict=True):
            info["intrinsic_reward"] = info.get("intrinsic_reward", 0.0) + bonus
        self._unlogged += len(bonuses)
        if self._unlogged >= _LOG_EVERY or np.count_nonzero(batch.terminated | batch.truncated):
            self._unlogged = 0
            infos[0].update(self._reward.logs())
        return bonuses
