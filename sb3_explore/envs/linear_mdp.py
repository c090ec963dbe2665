"""A linear MDP (Jin et al. 2020): its transitions and rewards are linear in features of a fixed dimension."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from sb3_explore import _checks

_MAX_ENTRIES = 20_000_000
_LEVEL_PIXELS = 24


class LinearMDP(gym.Env):
    """``P(. | s, a) = features[s, a] @ measures`` and ``r(s, a) = features[s, a] @ reward_weights``, exactly.

    The states lie on a ladder of d levels, state s on level ``s % d``, and episodes start on level 0. A pair's features
    are its odds of landing on each level, and each measure is a distribution over one level's states. In every state
    one action, drawn at random, climbs a level with a probability between 0.7 and 0.95; all other weight falls on the
    levels up to the present one. The top level pays 1, the bottom one 0.1 and the others less, so dithering does not
    find the best policy. More states bring more distinct features, and leave the ladder as it is.

    :param n_states: S, at least ``dimension``.
    :param n_actions: A, at least 2.
    :param dimension: d. S * A * d is at most 20 million, and so is S * S * A if the table ``P`` is read.
    :param horizon: The time limit; ``2 * dimension`` by default.
    :param layout_seed: Fixes the features and measures, so that training and evaluation envs are the same problem.
    :param render_mode: ``"rgb_array"``.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        n_states: int = 100,
        n_actions: int = 4,
        dimension: int = 8,
        horizon: int | None = None,
        layout_seed: int = 0,
        render_mode: str | None = None,
    ) -> None:
        self.dimension = dimension = _checks.integer("dimension", dimension, at_least=1)
        n_states = _checks.integer("n_states", n_states, at_least=dimension)
        n_actions = _checks.integer("n_actions", n_actions, at_least=2)
        if n_states * n_actions * dimension > _MAX_ENTRIES:
            raise ValueError(f"n_states * n_actions * dimension must be at most {_MAX_ENTRIES:,}. Lower one of them.")
        self.horizon = 2 * dimension if horizon is None else _checks.integer("horizon", horizon, at_least=1)
        self.render_mode = _checks.choice("render_mode", render_mode, [None, *self.metadata["render_modes"]])
        layout = np.random.default_rng(_checks.integer("layout_seed", layout_seed, at_least=0))

        #: theta, (d,). It is drawn first, so that it does not depend on the number of states.
        self.reward_weights = layout.uniform(0, 0.05, dimension)
        self.reward_weights[0], self.reward_weights[-1] = 0.1, 1.0

        states = np.arange(n_states)
        levels = states % dimension
        #: mu, (d, S).
        self.measures = np.zeros((dimension, n_states))
        self.measures[levels, states] = layout.uniform(0.5, 1.5, n_states)
        self.measures /= self.measures.sum(axis=1, keepdims=True)

        #: phi, (S, A, d). Each is a probability vector, so its norm is at most 1.
        self.features = layout.gamma(0.5, size=(n_states, n_actions, dimension))
        self.features *= np.arange(dimension) <= levels[:, None, None]
        self.features /= self.features.sum(axis=2, keepdims=True)
        climbing, odds = layout.integers(n_actions, size=n_states), layout.uniform(0.7, 0.95, n_states)
        self.features[states, climbing] *= 1 - odds[:, None]
        self.features[states, climbing, np.minimum(levels + 1, dimension - 1)] += odds

        self._rewards = self.features @ self.reward_weights
        self._level_odds = self.features.cumsum(axis=2)
        self._state_odds = [self.measures[level, level::dimension].cumsum() for level in range(dimension)]
        self.observation_space = spaces.Discrete(n_states)
        self.action_space = spaces.Discrete(n_actions)
        self.state = 0

    def feature_map(self, observation: int, action: int) -> np.ndarray:
        """phi(s, a). The LSVI agents take this method as their default features."""
        return self.features[observation, action]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self._state_on(0)
        return self.state, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < self.features.shape[1]:
            raise ValueError(f"The action must be from 0 to {self.features.shape[1] - 1}; got {action!r}.")
        reward = float(self._rewards[self.state, action])
        self.state = self._state_on(self._draw(self._level_odds[self.state, action]))
        return self.state, reward, False, False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        ladder = np.full((self.dimension, 1, 3), 240, dtype=np.uint8)
        ladder[-1] = (40, 170, 90)
        ladder[self.state % self.dimension] = (220, 70, 50)
        return ladder[::-1].repeat(_LEVEL_PIXELS, axis=0).repeat(_LEVEL_PIXELS, axis=1)

    @property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """The exact model, as Gymnasium's toy-text envs give it: (probability, successor, reward, terminated)."""
        n_states, n_actions = self._rewards.shape
        if n_states**2 * n_actions > _MAX_ENTRIES:
            raise ValueError(
                f"The table of {n_states:,} states would pass {_MAX_ENTRIES:,} entries. "
                "Use its factors instead: `features`, `measures` and `reward_weights`."
            )
        return {s: {a: self._outcomes(s, a) for a in range(n_actions)} for s in range(n_states)}

    @property
    def initial_state_distrib(self) -> np.ndarray:
        """The start distribution, under its toy-text name."""
        return self.measures[0].copy()

    def _outcomes(self, state: int, action: int) -> list[tuple[float, int, float, bool]]:
        odds, reward = self.features[state, action] @ self.measures, float(self._rewards[state, action])
        return [(p, successor, reward, False) for successor, p in enumerate(odds.tolist()) if p > 0]

    def _state_on(self, level: int) -> int:
        return level + self.dimension * self._draw(self._state_odds[level])

    def _draw(self, cumulative: np.ndarray) -> int:
        return int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], side="right"))
