"""What the continuous grid worlds of Domingues (2022), section 4.7, share: motion, pictures and the optimum."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from sb3_explore import _checks

_STEP = 0.1
_MOVES = ((_STEP, 0.0), (-_STEP, 0.0), (0.0, _STEP), (0.0, -_STEP))
_MESH = 0.0025
_PIXELS_PER_UNIT = 200


def mesh(width: float) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of a fine mesh on a room of height 1, as a column and a row."""
    return np.linspace(0, width, round(width / _MESH) + 1)[:, None], np.linspace(0, 1, round(1 / _MESH) + 1)[None, :]


def mesh_backups(rewards: np.ndarray, noise: float, horizon: int) -> Iterator[list[np.ndarray]]:
    """Backward induction in one room: for each stage from the last, the value that follows each action, on the mesh.

    :param rewards: The reward at each point of the room's :func:`mesh`.
    """
    from scipy.ndimage import gaussian_filter  # here, so that making the env does not load SciPy

    step = round(_STEP / _MESH)
    inside, ahead, behind = slice(step, -step), slice(2 * step, None), slice(None, -2 * step)
    values = np.zeros_like(rewards)
    for _ in range(horizon):
        # A position past a wall is clipped, so it has the wall's value.
        landing = gaussian_filter(np.pad(values, step, mode="edge"), noise / _MESH, mode="nearest")
        moves = [landing[ahead, inside], landing[behind, inside], landing[inside, ahead], landing[inside, behind]]
        values = rewards + np.maximum.reduce(moves)
        yield moves


def mesh_optimum(rewards: np.ndarray, start: tuple[float, float], noise: float, horizon: int) -> float:
    """The optimal value of ``start`` in one room."""
    [moves] = deque(mesh_backups(rewards, noise, horizon), maxlen=1)
    cell = round(start[0] / _MESH), round(start[1] / _MESH)
    return float(rewards[cell] + max(move[cell] for move in moves))


class MovingPoint(gym.Env, ABC):
    """A point in a room of height 1. Actions 0 to 3 move it by 0.1 along +x, -x, +y and -y, with Gaussian noise."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, width: float, noise: float, horizon: int, render_mode: str | None) -> None:
        self.noise = _checks.number("noise", noise, at_least=0, at_most=1)
        self.horizon = _checks.integer("horizon", horizon, at_least=1)
        self.render_mode = _checks.choice("render_mode", render_mode, [None, *self.metadata["render_modes"]])
        self.observation_space = spaces.Box(np.zeros(2, np.float32), np.array([width, 1], np.float32))
        self.action_space = spaces.Discrete(len(_MOVES))
        self._width = width
        self._left, self._right = 0.0, width
        self._x = self._y = 0.0
        self._phase = self._stage = 0
        #: For each room and phase, the backups of each stage; None until ``report_gaps`` is called.
        self._backups: dict[tuple[float, int], list[list[np.ndarray]]] | None = None

    @abstractmethod
    def optimal_value(self, episode: int = 0) -> float:
        """The best expected return of an episode of ``horizon`` steps, on a mesh of 0.0025.

        :param episode: The episode's number, from 0.
        """

    def regret(self, returns: ArrayLike) -> np.ndarray:
        """The cumulative dynamic regret (section 4.4.1), which is the usual regret where the world stays the same.

        Each return stands for the value of the policy that earned it, so the estimate is unbiased.

        :param returns: The return of each episode, from the first.
        """
        returns = np.asarray(returns, dtype=float)
        if returns.ndim != 1:
            raise ValueError(f"`returns` must hold one number for each episode; got shape {returns.shape}.")
        return np.cumsum([self.optimal_value(episode) for episode in range(len(returns))] - returns)

    def report_gaps(self) -> None:
        """From now on, each step's info has ``action_gap``: V* - Q* of the action taken, on a mesh of 0.0025.

        An episode's gaps add up to an unbiased estimate of its regret, without the noise of its rewards.
        """
        self._backups = self._backups or {}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._stage = 0
        return super().reset(seed=seed)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(_MOVES):
            raise ValueError(f"The action must be 0, 1, 2 or 3; got {action!r}.")
        reward = float(self._reward(self._x, self._y))
        info = {} if self._backups is None else {"action_gap": self._gap(self._backups, action)}
        self._stage += 1
        move_x, move_y = _MOVES[action]
        noise_x, noise_y = self.np_random.standard_normal(2).tolist()
        x, y = self._x + move_x + self.noise * noise_x, self._y + move_y + self.noise * noise_y
        self._x = self._left if x < self._left else self._right if x > self._right else x  # quicker than min and max
        self._y = 0.0 if y < 0.0 else 1.0 if y > 1.0 else y
        return self._observe(), reward, False, False, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        x = np.linspace(0, self._width, round(self._width * _PIXELS_PER_UNIT))
        x, y = np.meshgrid(x, np.linspace(1, 0, _PIXELS_PER_UNIT))
        shade = np.sqrt(np.vectorize(self._reward)(x, y))[..., None]
        picture = (1 - shade) * (240, 240, 240) + shade * (40, 170, 90)
        picture[self._is_wall(x)] = (60, 60, 70)
        picture[np.hypot(x - self._x, y - self._y) < 0.025] = (220, 70, 50)
        return picture.astype(np.uint8)

    @abstractmethod
    def _reward(self, x: float, y: float) -> float:
        """The reward of a step taken from this position."""

    def _gap(self, backups: dict[tuple[float, int], list[list[np.ndarray]]], action: int) -> float:
        if self._stage >= self.horizon:
            return 0.0
        room = self._left, self._phase
        if room not in backups:
            for past in [key for key in backups if key[1] != self._phase]:
                del backups[past]
            x, y = mesh(self._right - self._left)
            rewards = np.vectorize(self._reward, otypes=[np.float32])(self._left + x, y)
            backups[room] = list(mesh_backups(rewards, self.noise, self.horizon))[::-1]
        cell = round((self._x - self._left) / _MESH), round(self._y / _MESH)
        onward = [move.item(cell) for move in backups[room][self._stage]]
        return max(onward) - onward[action]

    def _is_wall(self, x: np.ndarray) -> np.ndarray:
        return np.zeros(x.shape, dtype=bool)

    def _observe(self) -> np.ndarray:
        return np.array((self._x, self._y), np.float32)
