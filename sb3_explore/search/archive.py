"""The archive: first return, then explore (Ecoffet et al. 2021), by planning on the graph of all steps so far."""

from collections import Counter
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.integration.rare_actions import choices
from sb3_explore.observations.batches import Observations
from sb3_explore.observations.hashing import CountTable, hash_rows
from sb3_explore.observations.transitions import Transitions
from sb3_explore.search.graph import END, Graph
from sb3_explore.search.grid import Grid
from sb3_explore.state.snapshots import Stateful

_COUNTED_CELLS = 2**17
# Routes to different cells that are planned at a time, and the discount by which they prefer a near one.
_ROUTES, _NEARNESS = 8, 0.99
# A random action is held for n steps with a probability in proportion to n^-1.7 (Dabney et al. 2021), up to a limit.
_HOLD_EXPONENT, _LONGEST_HOLD = 1.7, 50
# It is held this many times as long where cells are coarse, and so take several steps to cross.
_STEPS_PER_CELL = 3
# An exact state in which every action has been tried is this much less worth going to.
_ALL_TRIED = 0.01
# After each such action, the chance to leave a known cell by a new route.
_MOVING_ON = 0.25
# A route is given up after this many steps in one cell. It may lead over an edge that was a fluke.
_PATIENCE = 12
_UNBOUNDED = 1e9
_BEST, _RANDOM = -1, -2


def can_draw_from(action_space: spaces.Space) -> bool:
    """Bounds that wide stand for none, and a random action between them would mean nothing."""
    return (
        not isinstance(action_space, spaces.Box)
        or float(np.abs([action_space.low, action_space.high]).max()) < _UNBOUNDED
    )


class Archive(Stateful):
    """Learns where each action leads from every player's steps. In its own turn it has no network and trains nothing.

    An episode of its turn either *searches*, by going to cells where few random actions were tried and trying more, or
    *shows* the way to the highest return that the graph knows.

    :param holds: Whether a random action lasts for several steps.
    """

    saved = ("_grid", "_graph", "_seen", "_tries", "_rng")

    def __init__(self, space: spaces.Space, action_space: Any, rng: np.random.Generator, holds: bool = True) -> None:
        self._action_space, self._rng, self._holds = action_space, rng, holds
        self._choices = None if isinstance(action_space, spaces.Box) else choices(action_space)
        if self._choices is None:
            self._bounds = np.array([action_space.low.ravel(), action_space.high.ravel()], np.float64)
        self._grid, self._graph = Grid(space, action_space, rng), Graph(int(np.prod(action_space.shape)))
        self._tried: list[int] = []
        self._forget()
        self.start_episodes(1)

    @property
    def n_cells(self) -> int:
        """The number of cells that any player has seen."""
        return len(self._seen)

    @property
    def speed(self) -> float:
        """See ``Grid.speed``."""
        return self._grid.speed

    def start_episodes(self, n_envs: int) -> None:
        """Begin to search in every env, from wherever it is."""
        self._waiting: list[tuple[np.ndarray, ...]] = []
        self._grid.delays.start_episodes(n_envs)
        #: Whether each env's episode is one that shows.
        self.shows = np.zeros(n_envs, bool)
        self._states = np.zeros(n_envs, np.uint64)
        self._visits: list[Counter[int]] = [Counter() for _ in range(n_envs)]
        self._route = self._rng.integers(_ROUTES, size=n_envs)
        self._held, self._steps_left = np.zeros((n_envs, int(np.prod(self._action_space.shape)))), np.zeros(n_envs, int)

    def note_batch(self, batch: Transitions, is_own: np.ndarray | bool) -> None:
        """Take in any player's steps, whose rewards are still to come."""
        self._waiting.append(
            (*self._grid.observe(batch, is_own), batch.terminated, batch.actions.reshape(len(batch), -1))
        )

    def learn(self, rewards: np.ndarray) -> np.ndarray:
        """Take in the rewards of those steps. Returns whether each has reached a new cell."""
        (cells, successors, terminated, actions), self._waiting = (
            map(np.concatenate, zip(*self._waiting, strict=True)),
            [],
        )
        found = self._add(cells, successors, terminated, actions, rewards)
        self._tries.add(np.array(self._tried, np.uint64))
        self._tried = []
        if self._grid.refit():
            self._forget()
        return found

    def recall(self, batch: Transitions, rewards: np.ndarray) -> None:
        """Take in steps from a replay buffer: someone else's, or those dropped when the grid was laid anew."""
        cells = self._grid(batch.observations), self._grid(batch.next_observations)
        self._add(*cells, batch.terminated, batch.actions.reshape(len(batch), -1), rewards)

    def plan(self, gamma: float) -> None:
        """Choose the routes for the next steps."""
        self._model = model = self._graph.model()
        self._known: dict[int, set[int]] = {}
        # The largest of these prizes lies in each cell with a probability in proportion to its rarity.
        rarities = (1 + self._tries[model.cells]) ** -2.0 / (1 + self._seen[model.cells])
        if isinstance(self._action_space, spaces.Discrete) and self._grid.is_exact:
            rarities[np.diff(model.first_move) >= self._action_space.n] *= _ALL_TRIED
        prizes = rarities / self._rng.exponential(size=(_ROUTES, len(rarities)))
        self._routes = np.vstack([model.moves_towards(prizes, _NEARNESS), model.best_moves(gamma)])

    def act(
        self, observations: Observations, starts: np.ndarray, masks: Any, showing: float, envs: Any = None
    ) -> np.ndarray:
        """An action for each env, flattened and in the env's units.

        :param starts: Whether each env begins an episode.
        :param masks: The actions that each env allows, or None.
        :param showing: The chance that a new episode shows.
        :param envs: The envs that it plays, if not all. The others' actions mean nothing.
        """
        cells, states = self._grid(observations), hash_rows(observations)
        # What mostly works in a coarse cell may be blocked where the env is now, and would then stay so.
        is_stuck, self._states = (states == self._states) & (not self._grid.is_exact), states
        places = list(zip(cells.tolist(), self._model.find(cells).tolist(), strict=True))
        for env in range(len(cells)) if envs is None else envs:
            (cell, index), mask = places[env], None if masks is None else np.ravel(masks[env]) > 0
            if starts[env]:
                self.shows[env], self._steps_left[env] = self._rng.random() < showing, 0
                self._take_route(env)
            elif self._route[env] == _RANDOM and self._steps_left[env] <= 0 and self._rng.random() < _MOVING_ON:
                self._take_route(env)
            self._steps_left[env] *= not is_stuck[env]
            if is_stuck[env] or not self._follow_route(env, index, mask):
                self._try_something(env, cell, index, mask)
        return self._held.copy()

    def _add(self, cells: Any, successors: Any, terminated: Any, actions: Any, rewards: Any) -> np.ndarray:
        self._graph.add(cells, self._moves(actions), np.where(terminated, END, successors), actions, rewards)
        return self._seen.add(successors) == 0

    def _take_route(self, env: int) -> None:
        self._route[env] = _BEST if self.shows[env] else self._rng.integers(_ROUTES)
        self._visits[env].clear()

    def _follow_route(self, env: int, index: int, mask: np.ndarray | None) -> bool:
        """Hold the route's next action, unless the route ends here."""
        move = -1 if self._route[env] == _RANDOM else self._routes[self._route[env], index]
        self._visits[env][index] += self._route[env] >= 0
        if move >= 0 and self._visits[env][index] <= _PATIENCE and self._allows(mask, self._model.actions[move]):
            self._held[env], self._steps_left[env] = self._model.actions[move], 0
            return True
        self._route[env] = _BEST if self.shows[env] else _RANDOM
        return False

    def _try_something(self, env: int, cell: int, index: int, mask: np.ndarray | None) -> None:
        """Hold a random action. In a cell that is one exact state, an action that was tried there is not held on to."""
        known = self._known_actions(cell, index)
        is_stale = self._grid.is_exact and self._held[env, 0] in known
        if self._steps_left[env] <= 0 or is_stale or not self._allows(mask, self._held[env]):
            self._held[env] = self._draw(known, mask)
            hold = self._rng.zipf(_HOLD_EXPONENT) * (1 if self._grid.is_exact else _STEPS_PER_CELL)
            self._steps_left[env] = min(hold, _LONGEST_HOLD) if self._holds else 1
            self._steps_left[env] *= not (self._grid.is_exact and self._held[env, 0] in known)
        self._steps_left[env] -= 1
        known.add(int(self._held[env, 0]))
        self._tried.append(cell)

    def _known_actions(self, cell: int, index: int) -> set[int]:
        """The actions that were tried in a cell, if the space is a single set of them."""
        if not isinstance(self._action_space, spaces.Discrete):
            return set()
        if cell not in self._known:
            self._known[cell] = set(self._model.actions[slice(*self._model.first_move[index : index + 2]), 0].tolist())
        return self._known[cell]

    def _forget(self) -> None:
        self._graph.clear()
        self._seen, self._tries = CountTable(_COUNTED_CELLS), CountTable(_COUNTED_CELLS)

    def _moves(self, actions: np.ndarray) -> np.ndarray:
        """Continuous actions are alike if each coordinate is in the same third of its range."""
        if self._choices is None:
            low, high = self._bounds
            actions = (3 * (actions - low) / np.maximum(high - low, 1e-8)).clip(0, 2)
        return hash_rows(actions.astype(np.int64))

    def _allows(self, mask: np.ndarray | None, action: np.ndarray) -> bool:
        if mask is None or self._choices is None:
            return True
        return bool(mask[self._choices.cumsum() - self._choices + action.astype(int)].all())

    def _draw(self, known: set[int], mask: np.ndarray | None) -> np.ndarray:
        """A random action that is allowed. One that is not among the known ones goes first."""
        if self._choices is None:
            low, high = self._bounds
            # Half of the draws are at the ends of the range, where most control tasks have their best actions.
            return low + (high - low) * self._rng.uniform(-0.5, 1.5, len(low)).clip(0, 1)
        ranks = self._rng.random(self._choices.sum()) + (0 if mask is None else 2 * mask)
        ranks[list(map(int, known))] -= 1
        return np.array([part.argmax() for part in np.split(ranks, self._choices.cumsum()[:-1])])
