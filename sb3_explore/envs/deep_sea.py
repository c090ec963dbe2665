"""DeepSea (Osband et al. 2020): one path in 2^N leads to the treasure, and every step along it costs."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_explore import _checks

_CELL_PIXELS = 12


class DeepSea(gym.Env):
    """An N x N grid. The agent starts at the top left and sinks one row per step, moving left or right, for N steps.

    Which action means right is a fixed coin flip per cell. Going right costs 0.01 / N, and pays 1 in the last column,
    so the best return is 0.99. The last step's ``info`` has ``is_success`` (the treasure was taken), ``bad_episode``
    (the agent went left on the diagonal) and ``solved``, which is bsuite's criterion: the share of bad episodes
    so far is below 0.9.

    :param size: N, from 2 to 200.
    :param stochastic: Going right fails with probability 1 / N, and the bottom corners add N(0, 1) to the reward.
    :param one_hot: Observe a one-hot vector, all zero at the end, instead of ``row * N + column`` (N^2 at the end).
    :param layout_seed: Fixes the coin flips, so that training and evaluation envs are the same problem.
    :param render_mode: ``"rgb_array"``.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        size: int = 10,
        stochastic: bool = False,
        one_hot: bool = False,
        layout_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        self.size = self.horizon = size = _checks.integer("size", size, at_least=2, at_most=200)
        self.stochastic = _checks.flag("stochastic", stochastic)
        self.one_hot = _checks.flag("one_hot", one_hot)
        self.render_mode = _checks.choice("render_mode", render_mode, [None, *self.metadata["render_modes"]])
        layout = np.random.default_rng(_checks.integer("layout_seed", layout_seed, at_least=0))
        self._right_action = layout.integers(2, size=(size, size)).tolist()
        self._failure = 1 / size if stochastic else 0.0
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Box(0, 1, (size**2,), np.float32) if one_hot else spaces.Discrete(size**2 + 1)
        #: The state at each cell.
        self.grid = np.arange(size**2).reshape(size, size)
        self.state = 0
        self._bad = False
        self._episodes = self._bad_episodes = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._episodes = self._bad_episodes = 0
        self.state, self._bad = 0, False
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < 2:
            raise ValueError(f"The action must be 0 or 1; got {action!r}.")
        row, column = divmod(self.state, self.size)
        right = bool(action == self._right_action[row][column])
        fails = self.stochastic and self.np_random.random() < self._failure
        self.state, reward = self._outcome(row, column, right, fails)
        self._bad |= row == column and not right
        if row < self.size - 1:
            return self._observe(), reward, False, False, {}

        if self.stochastic and column in (0, self.size - 1):
            reward += self.np_random.standard_normal()
        self._episodes += 1
        self._bad_episodes += self._bad
        info = {
            "is_success": right and column == self.size - 1,
            "bad_episode": self._bad,
            "solved": self._bad_episodes < 0.9 * self._episodes,
        }
        return self._observe(), reward, True, False, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        picture = np.full((self.size**2, 3), (20, 60, 120), dtype=np.uint8)
        picture[-1] = (240, 200, 40)
        picture[self.state : self.state + 1] = 255
        return picture.reshape(self.size, self.size, 3).repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)

    def state_of(self, observations: np.ndarray) -> np.ndarray:
        """The state behind each observation of a batch."""
        if not self.one_hot:
            return observations
        return np.where(observations.any(axis=1), observations.argmax(axis=1), self.size**2)

    @property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """The exact model with mean rewards, as Gymnasium's toy-text envs give it."""
        end = self.size**2
        odds = {False: 1 - self._failure, True: self._failure} if self.stochastic else {False: 1.0}
        table: dict[int, dict[int, list[tuple[float, int, float, bool]]]] = {state: {} for state in range(end + 1)}
        for state, action in np.ndindex(end, 2):
            row, column = divmod(state, self.size)
            right = action == self._right_action[row][column]
            table[state][action] = [
                (p, *self._outcome(row, column, right, fails), row == self.size - 1) for fails, p in odds.items()
            ]
        table[end] = {action: [(1.0, end, 0.0, True)] for action in range(2)}
        return table

    @property
    def initial_state_distrib(self) -> np.ndarray:
        """The start distribution, under its toy-text name."""
        return np.eye(1, self.size**2 + 1)[0]

    def _outcome(self, row: int, column: int, right: bool, fails: bool) -> tuple[int, float]:
        last = self.size - 1
        reward = (column == last) - 0.01 / self.size if right else 0.0
        column = min(column + (not fails), last) if right else max(column - 1, 0)
        return min((row + 1) * self.size + column, self.size**2), reward

    def _observe(self) -> Any:
        return np.eye(1, self.size**2, self.state, dtype=np.float32)[0] if self.one_hot else self.state
