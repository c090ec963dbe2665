"""A continuous room in which better rewards appear, one corner after another (Domingues 2022, section 4.7.2)."""

import math
from functools import partial
from typing import Any

import numpy as np

from sb3_explore import _checks
from sb3_explore.envs._moving_point import MovingPoint, mesh, mesh_optimum
from sb3_explore.kernels.bounds import variation

# Table 4.2, as (x, y, height): phase k has the first k + 1 bumps.
_BUMPS = ((0.9, 0.9, 0.1), (0.9, 0.1, 0.2), (0.1, 0.1, 0.5), (0.1, 0.9, 1.0))
_BUMP_WIDTH = 0.1
_START = (0.5, 0.5)


def _phase_reward(phase: int, x: float, y: float) -> float:
    total = 0.0
    for centre_x, centre_y, height in _BUMPS[: phase + 1]:
        total += height * math.exp(-((x - centre_x) ** 2 + (y - centre_y) ** 2) / (2 * _BUMP_WIDTH**2))
    # The tails of the other bumps would lift the last peak past 1, by 1e-14.
    return min(total, 1.0)


def _mesh_rewards(phase: int) -> np.ndarray:
    return np.vectorize(partial(_phase_reward, phase))(*mesh(1.0))


class ShiftingRewards(MovingPoint):
    """The observation is the position in the unit square. Episodes start at its centre.

    Actions 0 to 3 move by 0.1 along +x, -x, +y and -y. Rewards are Gaussian bumps of width 0.1. The first phase has
    one of height 0.1 at (0.9, 0.9); the next three add 0.2 at (0.9, 0.1), 0.5 at (0.1, 0.1) and 1 at (0.1, 0.9).
    The fourth phase lasts for ever.

    The env counts its own episodes, those with at least one step. A reset with a seed starts again from the first,
    and ``options={"episode": n}`` jumps to another. The info of ``reset`` holds the ``phase``, from 0.

    :param phase_length: Episodes between two changes.
    :param noise: Deviation of the Gaussian noise on each coordinate of a move.
    :param horizon: Steps after which an episode is truncated.
    :param render_mode: ``"rgb_array"``.
    """

    def __init__(
        self, phase_length: int = 25_000, noise: float = 0.01, horizon: int = 20, render_mode: str | None = None
    ) -> None:
        super().__init__(1.0, noise, horizon, render_mode)
        self.phase_length = _checks.integer("phase_length", phase_length, at_least=1)
        self._episode = self._phase = 0
        self._stepped = False
        self._optima: dict[int, float] = {}

    @property
    def next_episode(self) -> int:
        """The number of the episode that an unseeded reset begins. A saved agent goes on from there."""
        return self._episode + self._stepped

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        episode = self.next_episode if seed is None else 0
        if options and "episode" in options:
            episode = _checks.integer("episode", options["episode"], at_least=0)
        super().reset(seed=seed)
        self._episode, self._phase, self._stepped = episode, self._phase_of(episode), False
        self._x, self._y = _START
        return self._observe(), {"phase": self._phase}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        result = super().step(action)
        self._stepped = True
        return result

    def optimal_value(self, episode: int = 0) -> float:
        phase = self._phase_of(episode)
        if phase not in self._optima:
            self._optima[phase] = mesh_optimum(_mesh_rewards(phase), _START, self.noise, self.horizon)
        return self._optima[phase]

    def variation(self, n_episodes: int) -> float:
        """The variation Delta of Definition 4.11 over ``n_episodes``, a change after the last included."""
        last_phase = self._phase_of(_checks.integer("n_episodes", n_episodes, at_least=1))
        rewards = np.array([_mesh_rewards(phase) for phase in range(last_phase + 1)])
        return self.horizon * variation(rewards[:, None])

    def _phase_of(self, episode: int) -> int:
        if episode < 0:
            raise ValueError(f"Episodes are numbered from 0; got {episode!r}.")
        return min(episode // self.phase_length, len(_BUMPS) - 1)

    def _reward(self, x: float, y: float) -> float:
        return _phase_reward(self._phase, x, y)
