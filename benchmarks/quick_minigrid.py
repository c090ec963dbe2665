"""The real MiniGrid with its view compiled, which is where most of its time goes."""

from typing import Any

import gymnasium as gym
import numba
import numpy as np

_EMPTY, _WALL, _DOOR = (1, 0, 0), (2, 5, 0), 4


class CompiledView(gym.Wrapper):
    """Gives the same observations, for tasks in which only the cell ahead of the agent can change."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        vars(env.unwrapped)["gen_obs"] = self._observe

    def _observe(self) -> dict[str, Any]:
        task: Any = self.unwrapped
        (x, y), (dx, dy) = map(int, task.agent_pos), task.dir_vec.tolist()
        if task.step_count == 0:
            self._codes = task.grid.encode()
        else:
            self._codes[x + dx, y + dy] = _code(task.grid.get(x + dx, y + dy))
        image = _view(self._codes, x, y, dx, dy, task.agent_view_size)
        image[task.agent_view_size // 2, -1] = _code(task.carrying)
        return {"image": image, "direction": task.agent_dir, "mission": task.mission}


def _code(thing: Any) -> tuple[int, int, int]:
    return _EMPTY if thing is None else thing.encode()


@numba.njit(cache=True)
def _view(codes: np.ndarray, x: int, y: int, dx: int, dy: int, size: int) -> np.ndarray:
    """The cells ahead of an agent at (x, y) that faces (dx, dy), with zeros behind walls and closed doors."""
    image, lit = np.empty((size, size, 3), np.uint8), np.zeros((size, size), np.bool_)
    for column, row in np.ndindex(size, size):
        ahead, right = size - 1 - row, column - size // 2
        i, j = x + ahead * dx - right * dy, y + ahead * dy + right * dx
        for channel in range(3):
            inside = 0 <= i < codes.shape[0] and 0 <= j < codes.shape[1]
            image[column, row, channel] = codes[i, j, channel] if inside else _WALL[channel]
    opaque = (image[:, :, 0] == _WALL[0]) | ((image[:, :, 0] == _DOOR) & (image[:, :, 2] != 0))
    lit[size // 2, size - 1] = True
    for row in range(size - 1, -1, -1):
        for first, last, step in ((0, size - 1, 1), (size - 1, 0, -1)):
            for column in range(first, last, step):
                if lit[column, row] and not opaque[column, row]:
                    lit[column + step, row] = True
                    if row:
                        lit[column, row - 1] = lit[column + step, row - 1] = True
    for column, row in np.ndindex(size, size):
        image[column, row] *= lit[column, row]
    return image
