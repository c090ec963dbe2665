"""Raw transitions, from which a model can be built again."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sb3_explore.agents.kernel._model import grown
from sb3_explore.state.snapshots import Stateful

_ACTION, _REWARD, _TERMINATED, _STAGE, _EPISODE, _POINTS = range(6)
_MOST_PENDING = 256


class History(Stateful):
    """One row for each transition, oldest first."""

    saved = ("rows",)

    def __init__(self, n_coordinates: int) -> None:
        self._rows = np.zeros((0, _POINTS + 2 * n_coordinates))
        self._n = 0
        #: The latest transitions, which are written together: one write for each step would cost more.
        self._pending: list[tuple[Any, ...]] = []
        self._point, self._next_point = slice(_POINTS, -n_coordinates), slice(-n_coordinates, None)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def rows(self) -> np.ndarray:
        self._write_pending()
        return self._rows[: self._n]

    @rows.setter
    def rows(self, rows: np.ndarray) -> None:
        self._rows, self._n, self._pending = rows, len(rows), []

    @property
    def points(self) -> np.ndarray:
        return self.rows[:, self._point].copy()

    @property
    def next_points(self) -> np.ndarray:
        return self.rows[:, self._next_point].copy()

    @property
    def episodes(self) -> np.ndarray:
        return self.rows[:, _EPISODE]

    @property
    def columns(self) -> tuple[np.ndarray, ...]:
        """The points, actions, rewards, next points and terminations."""
        return self.points, *self.rows[:, [_ACTION, _REWARD]].T, self.next_points, self.rows[:, _TERMINATED]

    def append(self, transition: tuple[Any, ...]) -> None:
        """Take in (point, action, reward, next point, terminated, stage, episode). The points must not change later."""
        self._pending.append(transition)
        if len(self._pending) > _MOST_PENDING:
            self._write_pending()

    def transitions(self, stop: int | None = None) -> Iterator[tuple[Any, ...]]:
        """The oldest ``stop`` transitions, as :meth:`append` took them."""
        rows = self.rows[:stop]
        actions, terminated, stages, episodes = rows[:, [_ACTION, _TERMINATED, _STAGE, _EPISODE]].T.astype(int).tolist()
        points, rewards, next_points = rows[:, self._point], rows[:, _REWARD].tolist(), rows[:, self._next_point]
        return zip(points, actions, rewards, next_points, terminated, stages, episodes, strict=True)

    def _write_pending(self) -> None:
        if self._pending:
            points, actions, rewards, next_points, *marks = zip(*self._pending, strict=True)
            pairs = [np.concatenate(each).reshape(len(each), -1) for each in (points, next_points)]
            new = np.hstack([np.array([actions, rewards, *marks], float).T, *pairs])
            end = self._n + len(new)
            if end > len(self._rows):
                self._rows = grown(self._rows, 0, 2 * end)
            self._rows[self._n : end] = new
            self._n, self._pending = end, []
