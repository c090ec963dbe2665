"""The pilot: a searcher for continuous control, where cells are too coarse to plan on and single steps too short."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.observations.batches import Observations, leaves
from sb3_explore.observations.encoding import flatten, image_shape, width
from sb3_explore.search.action_values import LEVELS, ActionValues, Holds
from sb3_explore.search.archive import can_draw_from
from sb3_explore.search.records import Shelf, Steps
from sb3_explore.state.snapshots import Stateful

# Its memory would hold too few observations with more coordinates.
_WIDEST = 128
# An action is held until the state has moved by about so many deviations, or for so many steps.
_STRIDE, _LONGEST_HOLD = 0.5, 16
# A shorter hold makes less difference than the network's errors do, so its effect is magnified to that of this one.
_TELLING_HOLD = 6
# Actions are random until it has learnt from this many holds.
_FIRST_HOLDS = 1024
# After that, an episode begins a random action with one of these chances. It lasts for up to so many holds.
_CHANCES, _MOST_HOLDS, _EXPONENT = (0, 0, 0.05, 0.15), 5, 1.7
_STEPS_PER_UPDATE, _UPDATES_AT_ONCE = 8, 64
_TAUGHT_EPISODES = 128


def suits_pilot(policy: Any) -> bool:
    """Whether the actions are continuous, and the observations a few numbers."""
    space = policy.observation_space
    has_numbers = not any(map(image_shape, leaves(space))) and sum(map(spaces.flatdim, leaves(space))) <= _WIDEST
    return has_numbers and isinstance(policy.action_space, spaces.Box) and can_draw_from(policy.action_space)


class Pilot(Stateful):
    """Holds each action for several steps, and learns the values of such holds from its own episodes.

    It sees what the policy sees, before normalisation.
    """

    saved = ("hold", "_values", "_updates_due", "_rng")

    def __init__(self, policy: Any, rng: np.random.Generator) -> None:
        self._space, self._rng = policy.observation_space, rng
        # A row for each level, with its actions in the env's units, and as the rollout buffer stores them.
        actions = np.linspace(policy.action_space.low, policy.action_space.high, LEVELS)
        self._actions = actions.reshape(LEVELS, -1)
        self._stored = (policy.scale_action(actions) if policy.squash_output else actions).reshape(LEVELS, -1)
        self._values = ActionValues(width(self._space), self._actions.shape[1], rng)
        #: Its latest episodes.
        self.episodes = Shelf(_TAUGHT_EPISODES)
        #: The steps for which an action is held, or 0 until that is known.
        self.hold, self._updates_due = 0, 0.0
        self.start_episodes(1)

    @property
    def shows(self) -> np.ndarray:
        """Whether each env's episode is one without random actions."""
        return self._chances == 0

    def set_hold(self, speed: float) -> None:
        """Say by how many deviations a step typically changes a coordinate of the state."""
        self.hold = int(np.clip(np.rint(_STRIDE / speed), 1, _LONGEST_HOLD))

    def start_episodes(self, n_envs: int) -> None:
        """Begin to search in every env, from wherever it is."""
        self._chances = self._draw_chances(n_envs)
        self._levels, self._steps_left = np.zeros((n_envs, self._actions.shape[1]), int), np.zeros(n_envs, int)

    def act(self, observations: Observations, starts: np.ndarray, all_show: bool) -> np.ndarray:
        """An action for each env, flattened and in the env's units.

        :param starts: Whether each env begins an episode.
        :param all_show: No new episode has random actions.
        """
        rng = self._rng
        if starts.any():
            self._chances[starts] = 0 if all_show else self._draw_chances(starts.sum())
        if (is_free := starts | (self._steps_left <= 0)).any():
            is_random = is_free & (rng.random(len(starts)) < self._chances)
            self._levels[is_free] = self._values.best_levels(flatten(self._space, observations)[is_free])
            self._levels[is_random] = rng.integers(LEVELS, size=self._levels[is_random].shape)
            self._steps_left[is_free] = self.hold
            self._steps_left[is_random] *= np.minimum(rng.zipf(_EXPONENT, is_random.sum()), _MOST_HOLDS)
        self._steps_left -= 1
        return np.take_along_axis(self._actions, self._levels, axis=0)

    def add(self, episode: Steps, rewards: np.ndarray, gamma: float) -> None:
        """Take in an episode that has ended in its turn, with its rewards less the part that every step has."""
        self.episodes.add(episode)
        self._values.add(self._holds(episode, rewards, gamma))
        self._updates_due += len(rewards) / _STEPS_PER_UPDATE * (self._values.seen >= _FIRST_HOLDS)

    def learn(self) -> None:
        """Take the gradient steps that are due."""
        if self._updates_due >= _UPDATES_AT_ONCE:
            self._values.fit(int(self._updates_due), contrast=max(1, _TELLING_HOLD / self.hold))
            self._updates_due %= 1

    def corrected_episodes(self) -> Iterator[Steps]:
        """Its latest episodes, with the actions that it would choose now (Ross et al. 2011).

        Random actions have led them off the best way, so they also teach how to get back to it.
        """
        for episode in self.episodes:
            levels = self._values.best_levels(flatten(self._space, episode.inputs))
            yield episode._replace(actions=np.take_along_axis(self._stored, levels, axis=0).astype(np.float32))

    def _draw_chances(self, count: int) -> np.ndarray:
        return self._rng.choice(_CHANCES, count) if self._values.updates else np.ones(count)

    def _holds(self, episode: Steps, rewards: np.ndarray, gamma: float) -> Holds:
        """The episode's whole holds. Its first steps may be another player's."""
        steps, states = np.arange(len(rewards)), flatten(self._space, episode.inputs)
        matches = np.isclose(episode.actions.reshape(len(steps), 1, -1), self._stored, atol=1e-6)
        levels = np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
        is_change = np.diff(levels, axis=0, prepend=-1).any(axis=1)
        ages = (steps - np.maximum.accumulate(steps * is_change)) % self.hold
        first = np.flatnonzero(ages == 0)
        after = np.append(first[1:], len(steps))
        terminated = episode.terminated[after - 1]
        # An episode does not have its last observation, which matters only after a timeout.
        is_whole = terminated | ((after - first == self.hold) & (after < len(steps)))
        sums, discounts = np.add.reduceat(gamma**ages * rewards, first), ~terminated * gamma ** (after - first)
        columns = states[first], levels[first], sums, discounts, states[after % len(steps)]
        return Holds(*(column[is_whole & (levels[first] >= 0).all(axis=1)] for column in columns))
