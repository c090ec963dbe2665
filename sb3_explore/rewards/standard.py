"""The task's reward in units that suit a network, however it was written down."""

import numpy as np

from sb3_explore.state.moments import RecentMoments
from sb3_explore.state.snapshots import Stateful

# Steps in a block. The usual reward is taken from the first one, and the size from the last few in which any stood out.
_BLOCK, _BLOCKS = 2048, 8
# A reward sets the size once it has come this often in those blocks, so that an accident does not.
_REPEATS = 4
# The size of values is judged by about so many steps. Fewer would have too few rare rewards.
_WINDOW = 2**17
# The mean value is kept under the first size. Rare rewards are magnified, but to no more than the second.
_MEAN_VALUE, _LARGEST_REWARD = 2.0, 10.0
# Differences under this share of the usual reward are rounding errors in single precision.
_ROUNDING = 1e-6


class StandardForm(Stateful):
    """Subtracts the usual reward c from every step, and c gamma / (1 - gamma) more at a termination, then rescales.

    That is shaping by a constant potential (Ng et al. 1999), so it keeps the best policy, whatever c is.
    """

    saved = ("usual", "_first", "_first_ends", "_extremes", "_shifted", "_endings", "_steps_in_block")

    def __init__(self) -> None:
        #: The median of the first rewards, or a part of it if episodes terminate.
        self.usual = 0.0
        #: The length at which episodes are cut off, once that has happened.
        self.time_limit = np.inf
        self._first, self._first_ends = np.zeros(0), 0
        # For each block, the rewards furthest from the usual one: of steps that go on, and of terminations.
        self._extremes: list[list[np.ndarray]] = [[np.zeros(0), np.zeros(0)]]
        self._steps_in_block = 0
        self._shifted, self._endings = RecentMoments(_WINDOW), RecentMoments(_BLOCK * _BLOCKS)

    def update(self, rewards: np.ndarray, terminated: np.ndarray, gamma: float) -> None:
        """Take in new steps."""
        if (known := len(self._first)) < _BLOCK:
            self._first = np.concatenate([self._first, rewards])[:_BLOCK]
            self._first_ends += int(terminated[: len(self._first) - known].sum())
            # Values are then about 0 where episodes last as long as these did.
            weight = 1 + self._first_ends / len(self._first) * gamma / max(1 - gamma, 1e-9)
            self.usual = float(np.quantile(self._first, 0.5, method="lower")) / weight
        if self._steps_in_block >= _BLOCK:
            # A block in which nothing stood out says nothing about the size.
            earlier = self._extremes if len(self._sizes(self._extremes[-1:], gamma)) else self._extremes[:-1]
            self._extremes, self._steps_in_block = [*earlier[-_BLOCKS:], [np.zeros(0), np.zeros(0)]], 0
        self._steps_in_block += len(rewards)
        self._endings.update(terminated.astype(np.float64))
        for ends, kept in enumerate(block := self._extremes[-1]):
            ordered = np.sort(np.concatenate([kept, rewards[terminated == ends]]))
            block[ends] = np.delete(ordered, slice(_REPEATS, max(_REPEATS, len(ordered) - _REPEATS)))
        if (largest := self._largest(gamma)) < self._root_mean_square / 2:
            self._shifted = RecentMoments(_WINDOW)  # it is of rewards that have stopped coming
        self._shifted.update(self.shifted(rewards, terminated, gamma).clip(-largest, largest))

    def size(self, gamma: float) -> float:
        """What the rewards are divided by. It is 0 while they have said nothing."""
        if not (largest := self._largest(gamma)):
            return 0.0
        # A critic's own noise drowns values that are far under 1, as those of rare rewards would be.
        spread = self._root_mean_square * self._horizon(gamma**2) ** 0.5
        # Frequent rewards add up, and a critic with large values takes the gradient from the policy.
        # As in VecNormalize, they add up over one episode at most. Otherwise a short one's would become too faint.
        mean_value = abs(self._shifted.mean) * min(self._horizon(gamma), self.time_limit)
        return float(max(np.clip(spread, largest / _LARGEST_REWARD, largest), mean_value / _MEAN_VALUE))

    def __call__(self, rewards: np.ndarray, terminated: np.ndarray, gamma: float) -> np.ndarray:
        return self.shifted(rewards, terminated, gamma) / (self.size(gamma) or abs(self.usual) or 1.0)

    def shifted(self, rewards: np.ndarray, terminated: np.ndarray | bool, gamma: float) -> np.ndarray:
        """The rewards before they are rescaled."""
        # Without a discount no constant potential takes a step's reward out.
        return rewards - self.usual * (1 + terminated * gamma / (1 - gamma)) if gamma < 1 else rewards

    @property
    def _root_mean_square(self) -> float:
        return float(np.hypot(self._shifted.mean, self._shifted.std))

    def _horizon(self, gamma: float) -> float:
        return 1 / max(1 - gamma * (1 - self._endings.mean), 1 / _BLOCK)

    def _largest(self, gamma: float) -> float:
        largest = np.sort(self._sizes(self._extremes, gamma))[-_REPEATS:]
        return float(largest[0]) if len(largest) else 0.0

    def _sizes(self, blocks: list[list[np.ndarray]], gamma: float) -> np.ndarray:
        going_on, ending = (np.concatenate(each) for each in zip(*blocks, strict=True))
        sizes = np.abs(np.concatenate([self.shifted(going_on, False, gamma), self.shifted(ending, True, gamma)]))
        return sizes[sizes > _ROUNDING * abs(self.usual)]
