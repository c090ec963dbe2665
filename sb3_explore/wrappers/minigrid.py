"""MiniGrid's view in a form that a policy can learn from."""

from typing import Any

import gymnasium as gym
import numba
import numpy as np
from gymnasium import spaces

from sb3_explore import _checks

_OBJECTS, _COLOURS, _DOOR_STATES = 11, 6, 3
_AGENT, _FACING_UP = 10, 3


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
        self._sizes = np.array([_OBJECTS, _COLOURS * _checks.flag("colours", colours), _DOOR_STATES])
        self.observation_space = spaces.Box(0, 1, (view.shape[0] * view.shape[1] * int(self._sizes.sum()),), np.float32)

    def observation(self, observation: Any) -> np.ndarray:
        view = observation["image"] if isinstance(observation, dict) else observation
        return _one_hot(view.reshape(-1, 3), self._sizes)


@numba.njit(cache=True)
def _one_hot(codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    vector, start = np.zeros(len(codes) * sizes.sum(), np.float32), 0
    for cell, channel in np.ndindex(codes.shape):
        # In a view of the whole grid, the agent's state is its direction. The fourth is told by no bit being set.
        faces_up = channel == 2 and codes[cell, 0] == _AGENT and codes[cell, 2] == _FACING_UP
        if faces_up:
            start += sizes[channel]
        elif sizes[channel]:
            if not 0 <= codes[cell, channel] < sizes[channel]:
                raise ValueError("The view does not hold MiniGrid's codes. Remove any wrapper that renders it.")
            vector[start + codes[cell, channel]] = 1
            start += sizes[channel]
    return vector
