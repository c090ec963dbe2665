"""How much of the state space a learner has seen."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import entr
from stable_baselines3.common.callbacks import BaseCallback

from sb3_explore import _checks
from sb3_explore.diagnosis.maps import PictureLog, chosen_columns, draw
from sb3_explore.diagnosis.pictures import Axis, Curves, Frames, HeatMap
from sb3_explore.diagnosis.report import Report
from sb3_explore.diagnosis.visits import Visits
from sb3_explore.integration.steps import RawSteps
from sb3_explore.observations.batches import Observations, batch_size, concatenate, describe, take
from sb3_explore.observations.hashing import CountTable, hash_rows
from sb3_explore.observations.view import View

_MAX_STATES = 2**22


class CoverageCallback(BaseCallback):
    """Logs ``explore/states_visited`` and ``explore/visit_entropy`` (in nats), for SB3's learners and this package's.

    Where observations repeat, equal ones are one state, and up to about a million are counted exactly. Elsewhere a
    state is a cell of similar observations, without clocks and noise. TensorBoard also gets a map of the visits.

    :param state_fn: Maps a batch of observations to their states, such as bins that are the same in every run.
        By default the env's ``state_of`` method, if it has one. A dotted path works too.
    :param grid: For ``visit_map``: the number of the state at each cell, negative at walls. By default the env's own.
    :param interval: The most steps between two entries of ``history``.
    :param verbose: As in SB3.
    :param coordinates: The two coordinates of the map, by number or by name. By default the map shows the grid, or
        else the two coordinates that change most slowly.
    """

    def __init__(
        self,
        state_fn: Callable[[Any], Any] | str | None = None,
        grid: Any = None,
        interval: int = 1000,
        verbose: int = 0,
        *,
        coordinates: Sequence[int | str] | None = None,
    ) -> None:
        super().__init__(verbose)
        self._state_fn = _checks.imported("state_fn", state_fn)
        self._grid = None if grid is None else np.asarray(grid, dtype=np.int64)
        self._interval = _checks.integer("interval", interval, at_least=1)
        self._table = CountTable(_MAX_STATES)
        self._coordinates = coordinates
        self._columns: list[int] | None = None
        self._visits: Visits | None = None
        self._pictures = PictureLog()
        self._steps: RawSteps | None = None
        self._recorded_at = 0
        #: Entries of (timesteps, states visited, visit entropy).
        self.history: list[tuple[int, int, float]] = []

    @property
    def states_visited(self) -> int:
        """The number of different states seen."""
        self._count()
        return self._visits.states if self._visits and self._state_fn is None else len(self._table)

    @property
    def visit_entropy(self) -> float:
        """The entropy of the distribution of visits (Domingues 2022, section 5.4.3)."""
        self._count()
        if self._visits and self._state_fn is None:
            return self._visits.entropy
        counts = self._table.counts()
        return float(entr(counts / counts.sum()).sum())

    def visit_map(self) -> np.ndarray:
        """The number of visits to each cell of the grid, NaN at walls."""
        if self._grid is None:
            raise ValueError("There is no grid: learn first, on an env that has one, or give CoverageCallback `grid`.")
        self._count()
        return np.where(self._grid < 0, np.nan, self._table[hash_rows(self._grid.ravel())].reshape(self._grid.shape))

    def report(self) -> Report:
        """The figures so far, with a map of the visits and the curves. Print it, or ``save`` it as a page."""
        facts = {
            "States visited": f"{self.states_visited:,}",
            "Entropy of the visits": f"{self.visit_entropy:.3g} nats",
        }
        steps, states, entropies = np.array(self.history, float).reshape(-1, 3).T
        curves = [
            Curves("Coverage", "A flat line means that nothing new is being found.", steps, {"states": states}),
            Curves("Entropy of the visits", "It is highest when visits are spread evenly.", steps, {"nats": entropies}),
        ]
        return Report("Coverage", facts, [], "", pictures=[*self._drawn().values(), *curves])

    def _on_training_start(self) -> None:
        self._count()
        self._steps = RawSteps(self.model)
        env = self.training_env
        # An env's own states are defined on its own observations, which a wrapper may have changed.
        if (
            env.has_attr("state_of")
            and env.get_attr("unwrapped", 0)[0].observation_space == self._steps.observation_space
        ):
            self._state_fn = self._state_fn or env.get_attr("state_of", 0)[0]
            if self._grid is None and env.has_attr("grid"):
                self._grid = env.get_attr("grid", 0)[0]
        view = View(self._steps.observation_space)
        visits, actions = self._visits, self._steps.action_space
        if visits is None or (describe(visits.space), visits.action_space) != (describe(view.space), actions):
            visits = self._visits = Visits(view.space, actions, _MAX_STATES)
        self._columns = chosen_columns(visits.coordinates, self._coordinates)
        visits.count(first := self._steps.start(view))
        self._add(first)
        self._recorded_at = self.model.num_timesteps

    def _on_step(self) -> bool:
        assert self._steps is not None
        self._steps.record(self.locals)
        self._record_after(self._interval)
        return True

    def _on_rollout_end(self) -> None:
        self._record_after(self.num_timesteps / 10)
        if self._pictures.due(self.logger, self.num_timesteps):
            self._count()
            self._pictures.record(self.logger, self.num_timesteps, {"coverage": self._drawn().get("visits")})

    def _on_training_end(self) -> None:
        assert self._steps is not None
        self._steps.stop()
        self._record_after(0)

    def _record_after(self, steps: float) -> None:
        if self.num_timesteps - self._recorded_at >= max(steps, 1):
            self._recorded_at = self.num_timesteps
            self.history.append((self.num_timesteps, self.states_visited, self.visit_entropy))
            self.logger.record("explore/states_visited", self.history[-1][1])
            self.logger.record("explore/visit_entropy", self.history[-1][2])

    def _drawn(self) -> dict[str, HeatMap | Frames]:
        if self._visits is None:
            return {}
        pictures = draw(self._visits, self._columns)
        if self._columns is None and self._grid is not None and self._grid.ndim == 2:
            counts, (height, width) = self.visit_map(), self._grid.shape
            caption = "Visits to each cell. Bright is often, and grey is a wall or never."
            axes = Axis("column", -0.5, width - 0.5), Axis("row", height - 0.5, -0.5)
            pictures["visits"] = HeatMap("Where the agent went", caption, np.where(counts > 0, counts, np.nan), *axes)
        return pictures

    def _count(self) -> None:
        if self._steps is not None and self._visits is not None and len(recorder := self._steps.recorder):
            batch, n_envs = recorder.take(), batch_size(recorder.observations)
            # What followed each step, which after an episode's end is the next one's start.
            followers = concatenate([take(batch.observations, slice(n_envs, None)), recorder.observations])
            starts = take(followers, batch.terminated | batch.truncated)
            self._visits.add(batch)
            self._visits.count(starts)
            self._add(concatenate([batch.next_observations, starts]))

    def _add(self, observations: Observations) -> None:
        if self._state_fn is None and self._grid is None:
            return
        states = observations if self._state_fn is None else np.asarray(self._state_fn(observations))
        if isinstance(states, np.ndarray) and states.ndim == 1 and states.dtype.kind in "iu":
            states = states.astype(np.int64)
        self._table.add(hash_rows(states))
