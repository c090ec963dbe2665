"""Two continuous rooms with no door and one small rewarded spot each (Domingues 2022, section 4.7.1)."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from sb3_explore.envs._moving_point import MovingPoint, mesh, mesh_optimum

_ROOM_WIDTH = 0.95
_ROOMS = ((0.0, _ROOM_WIDTH), (1.05, 2.0))
_STARTS = ((0.1, 0.1), (1.1, 0.1))
_GOALS = ((0.8, 0.8), (1.8, 0.8))
_GOAL_RADIUS = 0.1


def room_invariant(observation: np.ndarray) -> np.ndarray:
    """The matching position in the left room: a ``feature_map`` that tells a kernel agent that the rooms are alike."""
    x, y = observation.tolist()
    return np.array((x - 1 if x > 1 else x, y))


class TwinRooms(MovingPoint):
    """The observation is the position: x in [0, 0.95] or [1.05, 2], and y in [0, 1].

    Actions 0 to 3 move by 0.1 along +x, -x, +y and -y. An episode starts at (0.1, 0.1) or (1.1, 0.1), with equal
    odds. A step pays max(0, 1 - distance / 0.1), from the position before the move to (0.8, 0.8) or (1.8, 0.8).

    :param noise: Deviation of the Gaussian noise on each coordinate of a move.
    :param horizon: Steps after which an episode is truncated.
    :param render_mode: ``"rgb_array"``.
    """

    def __init__(self, noise: float = 0.01, horizon: int = 20, render_mode: str | None = None) -> None:
        super().__init__(2.0, noise, horizon, render_mode)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        room = int(self.np_random.random() < 0.5)
        self._left, self._right = _ROOMS[room]
        self._x, self._y = _STARTS[room]
        return self._observe(), {}

    def optimal_value(self, episode: int = 0) -> float:
        return self._optimum

    @cached_property
    def _optimum(self) -> float:
        x, y = mesh(_ROOM_WIDTH)
        values = [
            mesh_optimum(np.vectorize(self._reward)(left + x, y), (start_x - left, start_y), self.noise, self.horizon)
            for (left, _), (start_x, start_y) in zip(_ROOMS, _STARTS, strict=True)
        ]
        return float(np.mean(values))

    def _reward(self, x: float, y: float) -> float:
        distance = math.dist((x, y), _GOALS[1 if x > 1 else 0])
        return 1 - distance / _GOAL_RADIUS if distance < _GOAL_RADIUS else 0.0

    def _is_wall(self, x: np.ndarray) -> np.ndarray:
        return (x > _ROOMS[0][1]) & (x < _ROOMS[1][0])
