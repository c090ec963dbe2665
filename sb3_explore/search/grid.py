"""One cell for each observation, such that the steps out of a cell are much alike."""

from dataclasses import replace

import numpy as np
from gymnasium import spaces

from sb3_explore.observations.batches import Observations
from sb3_explore.observations.cells import CELLS_PER_RANGE, EXACT, IGNORED, LEVELS, TILED, judge_coordinates
from sb3_explore.observations.coordinates import Coordinates
from sb3_explore.observations.delays import Delays
from sb3_explore.observations.encoding import action_features
from sb3_explore.observations.hashing import hash_rows
from sb3_explore.observations.memory import Reservoir
from sb3_explore.observations.transitions import Transitions
from sb3_explore.state.snapshots import Stateful

# The grid is first laid after this many steps, and judged again whenever the run has grown by this factor.
_FIRST_FIT, _GROWTH = 1024, 4
_SAMPLE_SIZES, _SAMPLE_BYTES = (512, 2048), 2**21
# Continuous coordinates share about this many cells over the ranges seen, and each has between these many.
_CELLS, _LEVELS = 4096, (2, 24)
_BETWEEN_LEVELS = 0.05


class Grid(Stateful):
    """Discrete coordinates count by their value, continuous ones by a coarse grid, and clocks and noise not at all."""

    saved = ("_fitted_at", "_kinds", "_origins", "_widths", "delays")

    def __init__(self, space: spaces.Space, action_space: spaces.Space, rng: np.random.Generator) -> None:
        self._coordinates, self._action_space = (coordinates := Coordinates(space, fine=True)), action_space
        capacity = int(np.clip(_SAMPLE_BYTES // (2 * coordinates.size * coordinates.dtype.itemsize), *_SAMPLE_SIZES))
        points = spaces.Box(-np.inf, np.inf, (coordinates.size,), coordinates.dtype.type)
        self._sample, self._fitted_at = Reservoir(points, action_space, capacity, rng), 0
        self.delays = Delays(coordinates.size)
        self._kinds = np.full(coordinates.size, EXACT)
        self._origins, self._widths = np.zeros(coordinates.size), np.ones(coordinates.size)

    def __call__(self, observations: Observations) -> np.ndarray:
        """A non-zero hash of each observation's cell."""
        return self._cells(self._coordinates(observations))

    @property
    def is_exact(self) -> bool:
        """Whether no continuous coordinate is cut into cells."""
        return TILED not in self._kinds

    @property
    def speed(self) -> float:
        """By how many deviations a step typically changes a continuous coordinate; 0 if that is unknown."""
        if self.is_exact or len(self._sample) < _SAMPLE_SIZES[0]:
            return 0.0
        steps, tiled = self._sample.subset(len(self._sample)), self._kinds == TILED
        # The median leaves out jumps, as at a wall. Over the coordinates, the quick ones are to count most.
        changes = np.median(np.abs(steps.next_observations - steps.observations), axis=0)[tiled]
        return float(np.mean((changes / np.maximum(steps.observations.std(axis=0)[tiled], 1e-30)) ** 2) ** 0.5)

    def observe(self, batch: Transitions, is_search: np.ndarray | bool) -> tuple[np.ndarray, np.ndarray]:
        """Take in new steps, and give the cells before and after each.

        :param is_search: Whether they range widely. On a trained policy's one path, a position looks like a clock.
        """
        before, after = self._coordinates(batch.observations), self._coordinates(batch.next_observations)
        self.delays.add(before, action_features(self._action_space, batch.actions), after)
        if (kept := np.full(len(batch), not self._fitted_at) | is_search).any():
            steps = replace(batch, observations=before, next_observations=after)
            self._sample.add(steps if kept.all() else steps[kept])
        return self._cells(before), self._cells(after)

    def refit(self) -> bool:
        """Lay the grid anew if that is due and calls for clearly different cells, and tell whether it did."""
        if self._sample.seen < max(_FIRST_FIT, _GROWTH * self._fitted_at):
            return False
        self._fitted_at, steps = self._sample.seen, self._sample.subset(len(self._sample))
        points, actions = steps.next_observations, action_features(self._action_space, steps.actions)
        kinds, origins, widths, roles, _ = judge_coordinates(
            steps.observations, actions, points, self._coordinates.discrete, self.delays.follows
        )
        # What differs between episodes, such as the goal's place, is nothing to explore, but decides what steps do.
        for column in np.flatnonzero(roles.context) if roles else ():
            is_few = len(np.unique(points[:, column])) <= _LEVELS[1] or self._coordinates.discrete[column]
            kinds[column], widths[column] = EXACT if is_few else TILED, np.ptp(points[:, column]) / CELLS_PER_RANGE
        # A coordinate that often rests against a wall looks like levels with noise, but takes the values between too.
        levels = (points - origins) / np.where(kinds == LEVELS, widths, np.inf)
        between = (np.abs(levels - np.rint(levels)) > 0.25).mean(axis=0) > _BETWEEN_LEVELS
        kinds[between], widths[between] = TILED, np.ptp(points[:, between], axis=0) / CELLS_PER_RANGE
        tiled = kinds == TILED
        widths[tiled] *= CELLS_PER_RANGE / np.clip(_CELLS ** (1 / max(1, tiled.sum())), *_LEVELS)
        if (kinds == self._kinds).all() and (widths < _GROWTH * self._widths)[tiled].all():
            return False
        self._kinds, self._origins, self._widths = kinds, origins, widths
        return True

    def _cells(self, points: np.ndarray) -> np.ndarray:
        if len(columns := np.flatnonzero(self._kinds != EXACT)):
            is_read, points = self._kinds[columns] != IGNORED, points.copy()
            widths = np.where(self._kinds[columns] >= LEVELS, self._widths[columns], 1)
            points[:, columns] = is_read * np.rint((points[:, columns] - self._origins[columns]) / widths)
        return hash_rows(points)
