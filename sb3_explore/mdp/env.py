"""A finite MDP as a Gymnasium env."""

from bisect import bisect
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_explore import _checks

_CELL_PIXELS = 16
_CELLS_IN_ROW = 32


class FiniteMDPEnv(gym.Env):
    """Samples from a :class:`FiniteMDP`. ``FiniteMDP.from_env`` gives the model back.

    As is Gymnasium's custom, a stationary env leaves truncation to ``TimeLimit``, which ``FiniteMDP.as_env`` and
    ``gym.make`` add. One that has stages ends at ``horizon`` itself.

    :param mdp: The model.
    :param horizon: The episode's length; by default a stage-dependent model's own.
    :param observe_stage: Observe (state, stage), as ``MultiDiscrete``, and end with termination instead of truncation.
        A policy that has no memory, such as PPO's or DQN's, can then be optimal.
    :param render_mode: ``"rgb_array"`` or ``"ansi"``.
    """

    metadata = {"render_modes": ["rgb_array", "ansi"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self, mdp: Any, horizon: int | None = None, observe_stage: bool = False, render_mode: str | None = None
    ) -> None:
        horizon = mdp.horizon if horizon is None else horizon
        self.horizon = _checks.integer("horizon", horizon, at_least=1, at_most=mdp.horizon or np.inf)
        self.observe_stage = _checks.flag("observe_stage", observe_stage)
        self.render_mode = render_mode
        #: Whether the observations' transitions or rewards depend on the stage. The tabular agents' default follows it.
        self.stage_dependent = mdp.horizon is not None and not observe_stage
        self._last_stage = self.horizon if mdp.horizon or observe_stage else None
        self._base = mdp
        self._starts = mdp.start.cumsum()[: np.flatnonzero(mdp.start)[-1]].tolist()
        self._rows: dict[int, tuple[list[float], list[tuple[int, float, bool]]]] = {}
        self.action_space = spaces.Discrete(mdp.n_actions)
        sizes = [mdp.n_states, self.horizon + 1]
        self.observation_space = spaces.MultiDiscrete(sizes) if observe_stage else spaces.Discrete(mdp.n_states)
        self.state, self.stage = int(mdp.start.argmax()), 0

    @cached_property
    def mdp(self) -> Any:
        """The exact model of the observations. With ``observe_stage`` a state is ``state * (horizon + 1) + stage``."""
        return self._base._with_stage_in_state(self.horizon) if self.observe_stage else self._base

    @property
    def initial_state_distrib(self) -> np.ndarray:
        """The start distribution, under its toy-text name."""
        return self.mdp.start

    @property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """The model as Gymnasium's toy-text envs give it: (probability, successor, reward, terminated)."""
        if self.mdp.horizon:
            raise AttributeError("A toy-text table cannot depend on the stage. Use `mdp`, or `observe_stage=True`.")
        (_, n_states, n_actions), *columns = self.mdp._outcomes
        table: dict[int, dict[int, list[Any]]] = {s: {a: [] for a in range(n_actions)} for s in range(n_states)}
        for row, successor, probability, reward, terminated in zip(*map(np.ndarray.tolist, columns), strict=True):
            table[row // n_actions][row % n_actions].append((probability, successor, reward, terminated))
        return table

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.stage = bisect(self._starts, self.np_random.random()), 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        mdp = self._base
        if not 0 <= action < mdp.n_actions:
            raise ValueError(f"The action must be from 0 to {mdp.n_actions - 1}; got {action!r}.")
        if self.stage == self._last_stage:
            raise gym.error.ResetNeeded(f"The episode ended at horizon={self.horizon}. Call `reset`.")
        row = ((self.stage if mdp.horizon else 0) * mdp.n_states + self.state) * mdp.n_actions + int(action)
        thresholds, outcomes = self._rows.get(row) or self._read_row(row)
        self.state, reward, terminated = outcomes[bisect(thresholds, self.np_random.random())]
        self.stage += 1
        ends = self.stage == self._last_stage
        return self._observe(), reward, terminated or (ends and self.observe_stage), ends and not self.observe_stage, {}

    def render(self) -> Any:
        n_states = self._base.n_states
        if self.render_mode == "ansi":
            return "." * self.state + "A" + "." * (n_states - self.state - 1)
        if self.render_mode != "rgb_array":
            return None
        width = min(n_states, _CELLS_IN_ROW)
        cells = np.full((n_states + -n_states % width, 3), 240, dtype=np.uint8)
        cells[self.state], cells[n_states:] = (220, 70, 50), (60, 60, 70)
        tile = np.pad(np.ones((_CELL_PIXELS - 2, _CELL_PIXELS - 2, 1), np.uint8), [(1, 1), (1, 1), (0, 0)])
        return np.kron(cells.reshape(-1, width, 3), tile)

    def _read_row(self, row: int) -> tuple[list[float], list[tuple[int, float, bool]]]:
        """Keep a row as lists, from which one draw costs a tenth of what it does from arrays."""
        entries = slice(*self._base._model.offsets[row : row + 2])
        _, _, successors, probabilities, rewards, terminated = self._base._outcomes
        outcomes = list(zip(*(column[entries].tolist() for column in (successors, rewards, terminated)), strict=True))
        self._rows[row] = probabilities[entries].cumsum()[:-1].tolist(), outcomes
        return self._rows[row]

    def _observe(self) -> Any:
        return np.array([self.state, self.stage]) if self.observe_stage else self.state
