"""Two variants of nine rooms whose observations do not repeat, which defeats exact counts."""

from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.spatial import KDTree

from sb3_explore import _checks
from sb3_explore.envs.nine_rooms import NineRooms


class NineRoomsNoisyCoordinates(NineRooms):
    """The agent observes its (row, column), in cells from the middle of the map, plus Gaussian noise.

    :param noise: Standard deviation of the noise, in cells.
    :param room_size: As in nine rooms, like the other arguments.
    """

    def __init__(
        self, noise: float = 0.1, room_size: int = 5, random_start: bool = False, render_mode: str | None = None
    ) -> None:
        super().__init__(room_size, random_start=random_start, render_mode=render_mode)
        self.noise = _checks.number("noise", noise, at_least=0)
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self._positions = self.cells - (len(self.grid) - 1) / 2

    def state_of(self, observations: np.ndarray) -> np.ndarray:
        """The state nearest to each observation of a batch."""
        return KDTree(self._positions).query(observations)[1]

    def _observe(self) -> Any:
        return (self._positions[self.state] + self.noise * self.np_random.standard_normal(2)).astype(np.float32)


class NineRoomsNoisyTV(NineRooms):
    """The one-hot state, followed by a screen that shows fresh uniform noise in the second room and is dark elsewhere.

    A bonus that pays for surprise can keep the agent in front of the screen for ever (Burda et al. 2019).

    :param pixels: Size of the screen.
    :param room_size: As in nine rooms, like the other arguments.
    """

    def __init__(
        self, pixels: int = 16, room_size: int = 5, random_start: bool = False, render_mode: str | None = None
    ) -> None:
        super().__init__(room_size, one_hot=True, random_start=random_start, render_mode=render_mode)
        self.pixels = _checks.integer("pixels", pixels, at_least=1, at_most=10_000)
        self.observation_space = spaces.Box(0, 1, (len(self.cells) + self.pixels,), np.float32)
        room, offset = np.divmod(self.cells, (len(self.grid) + 1) // 3)
        self._sees_screen = ((room == (0, 1)) & (offset < len(self.grid) // 3)).all(axis=1)

    def _observe(self) -> Any:
        screen = self.np_random.random(self.pixels, dtype=np.float32) * self._sees_screen[self.state]
        return np.concatenate([super()._observe(), screen])
