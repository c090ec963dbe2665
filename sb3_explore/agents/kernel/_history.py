"""Raw transitions, from which a model can be built again."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sb3_explore.agents.kernel._model import grown

_ACTION, _REWARD, _TERMINATED, _STAGE, _EPISODE, _POINTS = range(6)


class History:
    """One row for each transition, oldest first."""

    def __init__(self, n_coordinates: int) -> None:
        self._rows = np.zeros((0, _POINTS + 2 * n_coordinates))
        self._n = 0
        self._point, self._next_point = slice(_POINTS, -n_coordinates), slice(-n_coordinates, None)

    def __len__(self) -> int:
        return self._n

    @property
    def rows(self) -> np.ndarray:
        return self._rows[: self._n]

    @rows.setter
    def rows(self, rows: np.ndarray) -> None:
        self._rows, self._n = rows, len(rows)

    @property
    def points(self) -> np.ndarray:
        return self.rows[:, self._point].copy()

    @property
    def next_points(self) -> np.ndarray:
        return self.rows[:, self._next_point].copy()

    @property
    def episodes(self) -> np.ndarray:
        return self.rows[:, _EPISODE]

    def append(
        self,
        point: np.ndarray,
        action: int,
        reward: float,
        next_point: np.ndarray,
        terminated: bool,
        stage: int,
        episode: int,
    ) -> None:
        if self._n == len(self._rows):
            self._rows = grown(self._rows, 0, 2 * self._n + 64)
        self._rows[self._n] = [action, reward, terminated, stage, episode, *point.tolist(), *next_point.tolist()]
        self._n += 1

    def transitions(self, stop: int | None = None) -> Iterator[tuple[Any, ...]]:
        """The oldest ``stop`` transitions, as :meth:`append` took them."""
        rows = self.rows[:stop]
        actions, terminated, stages, episodes = rows[:, [_ACTION, _TERMINATED, _STAGE, _EPISODE]].T.astype(int).tolist()
        points, rewards, next_points = rows[:, self._point], rows[:, _REWARD].tolist(), rows[:, self._next_point]
        return zip(points, actions, rewards, next_points, terminated, stages, episodes, strict=True)
