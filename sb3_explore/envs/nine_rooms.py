"""Nine rooms joined as a snake, with one reward at the far end (Domingues 2022, Figure 5.1).

The thesis does not print its map. This one has its 233 states; S is the start and G the goal::

    .....#.....#.....
    .....#.....#.....
    ..S..............
    .....#.....#.....
    .....#.....#.....
    ##############.##
    .....#.....#.....
    .....#.....#.....
    .................
    .....#.....#.....
    .....#.....#.....
    ##.##############
    .....#.....#.....
    .....#.....#.....
    .................
    .....#.....#.....
    .....#.....#....G
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_explore import _checks

_MOVES = np.array([(0, -1), (0, 1), (1, 0), (-1, 0)])
_SUCCESS = 0.95
_CELL_PIXELS = 12


def _open_cells(room_size: int) -> np.ndarray:
    """The map as a boolean array of side ``3 * room_size + 2``."""
    walls = np.array([room_size, 2 * room_size + 1])
    centres = room_size // 2 + (room_size + 1) * np.arange(3)
    is_open = np.ones((3 * room_size + 2,) * 2, dtype=bool)
    is_open[walls, :] = is_open[:, walls] = False
    is_open[np.ix_(centres, walls)] = True
    is_open[walls[0], centres[2]] = is_open[walls[1], centres[0]] = True
    return is_open


class NineRooms(gym.Env):
    """States are the open cells, row by row. Actions: 0 left, 1 right, 2 down, 3 up.

    A move into a wall stays put. Any other succeeds with probability 0.95, and otherwise slips to another open
    neighbour. Each step taken from the goal pays 1. Episodes are truncated after ``20 * room_size`` steps.

    :param room_size: Side of a room, in cells, from 2 to 100.
    :param one_hot: Observe a one-hot vector instead of the state's number.
    :param random_start: Start at the centre of a random room instead of the first one.
    :param render_mode: ``"rgb_array"`` or ``"ansi"``.
    """

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 20}  # noqa: RUF012

    def __init__(
        self, room_size: int = 5, one_hot: bool = False, random_start: bool = False, render_mode: str | None = None
    ) -> None:
        room_size = _checks.integer("room_size", room_size, at_least=2, at_most=100)
        self.one_hot = _checks.flag("one_hot", one_hot)
        self.render_mode = _checks.choice("render_mode", render_mode, [None, *self.metadata["render_modes"]])
        self.horizon = 20 * room_size

        is_open = _open_cells(room_size)
        self.cells = np.argwhere(is_open)
        n_states = len(self.cells)
        #: The state at each cell, and -1 at the walls.
        self.grid = np.full(is_open.shape, -1)
        self.grid[is_open] = np.arange(n_states)
        targets = self.cells[:, None] + _MOVES + 1
        self._neighbours = np.pad(self.grid, 1, constant_values=-1)[targets[..., 0], targets[..., 1]].tolist()

        centres = room_size // 2 + (room_size + 1) * np.arange(3 if _checks.flag("random_start", random_start) else 1)
        self._starts = self.grid[np.ix_(centres, centres)].ravel().tolist()
        self.goal = n_states - 1
        self.state: int = self._starts[0]
        self.action_space = spaces.Discrete(4)
        self.observation_space = spaces.Box(0, 1, (n_states,), np.float32) if one_hot else spaces.Discrete(n_states)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._starts[int(self.np_random.random() * len(self._starts))]
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < 4:
            raise ValueError(f"The action must be 0, 1, 2 or 3; got {action!r}.")
        reward = float(self.state == self.goal)
        target = self._neighbours[self.state][action]
        if target >= 0:
            if self.np_random.random() >= _SUCCESS:
                slips = self._slips(self.state, target)
                target = slips[int(self.np_random.random() * len(slips))]
            self.state = target
        return self._observe(), reward, False, False, {}

    def render(self) -> Any:
        picture = np.where(self.grid < 0, 0, 1)
        picture[tuple(self.cells[self.goal])] = 2
        picture[tuple(self.cells[self.state])] = 3
        if self.render_mode == "ansi":
            return "\n".join("".join("#.GA"[cell] for cell in row) for row in picture)
        if self.render_mode == "rgb_array":
            colours = np.array([(60, 60, 70), (240, 240, 240), (40, 170, 90), (220, 70, 50)], dtype=np.uint8)
            return colours[picture].repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)
        return None

    def state_of(self, observations: np.ndarray) -> np.ndarray:
        """The state behind each observation of a batch."""
        return observations[:, : len(self.cells)].argmax(axis=1) if self.one_hot else observations

    @property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """The exact model, as Gymnasium's toy-text envs give it: (probability, successor, reward, terminated)."""
        return {
            state: {
                action: [(p, end, float(state == self.goal), False) for p, end in self._outcomes(state, target)]
                for action, target in enumerate(targets)
            }
            for state, targets in enumerate(self._neighbours)
        }

    @property
    def initial_state_distrib(self) -> np.ndarray:
        """The start distribution, under its toy-text name."""
        return np.bincount(self._starts, minlength=len(self.cells)) / len(self._starts)

    def _slips(self, state: int, target: int) -> list[int]:
        return [other for other in self._neighbours[state] if other >= 0 and other != target]

    def _outcomes(self, state: int, target: int) -> list[tuple[float, int]]:
        if target < 0:
            return [(1.0, state)]
        slips = self._slips(state, target)
        return [(_SUCCESS, target), *(((1 - _SUCCESS) / len(slips), other) for other in slips)]

    def _observe(self) -> Any:
        if not self.one_hot:
            return self.state
        vector = np.zeros(len(self.cells), dtype=np.float32)
        vector[self.state] = 1
        return vector
