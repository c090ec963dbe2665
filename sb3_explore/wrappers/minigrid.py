"""MiniGrid's view in a form that a policy can learn from."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_explore import _checks

_OBJECTS, _COLOURS, _DOOR_STATES = 11, 6, 3


class MiniGridOneHotWrapper(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Gives the agent's view as one flat vector, with each cell's integer codes one-hot. The mission is dropped.

    :param env: A MiniGrid env.
    :param colours: Encode colours too, besides the kind of object and a door's state. Tasks that match keys to doors
        need them; elsewhere they only make the same situation look new.
    """

    def __init__(self, env: gym.Env, colours: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, colours=colours)
        gym.ObservationWrapper.__init__(self, env)
        space = env.observation_space
        view: Any = space.get("image") if isinstance(space, spaces.Dict) else space
        if not isinstance(view, spaces.Box) or view.shape[2:] != (3,):
            raise ValueError(f"MiniGridOneHotWrapper needs MiniGrid's symbolic view, of shape (n, n, 3); got {space}.")
        sizes = np.array([_OBJECTS, _COLOURS * _checks.flag("colours", colours), _DOOR_STATES])
        self._channels = np.flatnonzero(sizes)
        self._sizes = sizes[self._channels]
        cells = view.shape[0] * view.shape[1]
        self._offsets = sizes.sum() * np.arange(cells)[:, None] + self._sizes.cumsum() - self._sizes
        self._width = int(cells * sizes.sum())
        self.observation_space = spaces.Box(0, 1, (self._width,), np.float32)

    def observation(self, observation: Any) -> np.ndarray:
        codes = (observation["image"] if isinstance(observation, dict) else observation).reshape(-1, 3)[
            :, self._channels
        ]
        if (codes >= self._sizes).any():
            raise ValueError("The view holds values that are not MiniGrid's codes. Remove any wrapper that renders it.")
        vector = np.zeros(self._width, np.float32)
        vector[self._offsets + codes] = 1
        return vector
