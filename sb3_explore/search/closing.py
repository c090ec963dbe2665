"""The policy with which a run ends: one that works deterministically, and is not below the best that was measured."""

import zlib
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.integration.policies import Weights, copy_of, give_weights, weights_of
from sb3_explore.search.coach import Coach
from sb3_explore.search.imitation import clone
from sb3_explore.search.records import Shelf, without_loops
from sb3_explore.search.returns import FEWEST, gap, tamed
from sb3_explore.search.standings import Standings
from sb3_explore.state.snapshots import Stateful

# The gradient steps of each attempt to mend a policy that does worse deterministically.
_MENDS = (50, 400)
# Checks begin only while earlier ones have taken under the first share of all steps, if one takes under the second.
_SPENT, _AFFORDABLE = 0.03, 0.1
# A check speaks for the policy until the run has grown by this factor.
_VALID = 1.25
_EPISODES = 256


class Closing(Stateful):
    """Keeps the learner's best weights, and checks its deterministic play shortly before ``learn`` ends.

    Sampled actions can hide that the likeliest one walks into a wall. A copy of such a policy is taught the learner's
    own episodes without their loops, and is checked in turn.
    """

    saved = ("best", "best_returns", "_checked_returns", "_checked_at", "_is_mended", "_aside", "_seal")

    def __init__(self, standings: Standings, coach: Coach) -> None:
        self._standings, self._coach = standings, coach
        #: The learner's latest episodes, gathered while a check is near.
        self.episodes = Shelf(_EPISODES)
        #: The policy that is to be checked next, if any.
        self.candidate: Any = None
        self.forget_best()
        self._checked: Weights | None = None
        self._checked_returns, self._checked_at, self._is_mended = np.zeros(0), 0, False
        # The learner's weights before it was given others at the end of a call, and a checksum of those others.
        self._aside: Weights | None = None
        self._seal = 0

    def forget_best(self) -> None:
        """Say that the best weights are no better than the learner's after all."""
        self.best: Weights | None = None
        self.best_returns = np.zeros(0)

    def note_returns(self, policy: Any, returns: np.ndarray) -> None:
        """Take in what the learner's policy has just earned."""
        if len(returns) >= FEWEST and (self.best is None or tamed(returns).mean() > self.best_returns.mean()):
            self.best, self.best_returns = weights_of(policy), tamed(returns)

    def turns_left(self, steps_left: int, turn: int, spent: int, steps: int) -> float:
        """The turns until a check should begin, or infinity if this call of ``learn`` cannot afford one.

        :param turn: The steps of one check.
        :param spent: Those of all checks so far, and ``steps`` those of the whole run.
        """
        if turn > steps_left or turn > _AFFORDABLE * (steps + steps_left) or spent > _SPENT * steps:
            return np.inf
        return steps_left / turn - (1 + len(_MENDS))

    def begin(self, policy: Any) -> None:
        """Make the learner's policy the candidate."""
        self.candidate, self._checked, self._mends = copy_of(policy), None, list(_MENDS)

    def judge(self, returns: np.ndarray, steps: int) -> None:
        """Take in the candidate's deterministic returns, and mend it if they are below the learner's sampled ones."""
        if self._checked is None or gap(returns, self._checked_returns) > 1:
            self._checked, self._is_mended = weights_of(self.candidate), self._checked is not None
            self._checked_returns, self._checked_at = returns, steps
        better = [without_loops(episode) for episode in self.episodes if episode.rewards.sum() > returns.min()]
        if gap(returns, self._standings.present(len(returns))) < -1 and better and self._mends:
            clone(self.candidate, self._coach.lessons(better), self._mends.pop(0))
        else:
            self.candidate = None

    def finish(self, policy: Any, steps: int) -> None:
        """Give the learner the checked or the best weights, if they are the safer choice."""
        if (chosen := self._choice(policy, steps)) is not None:
            self._aside, self._seal = weights_of(policy), _checksum(chosen)
            give_weights(policy, chosen, is_alike=True)

    def resume(self, policy: Any) -> None:
        """Undo ``finish``, so that training in pieces loses nothing, unless the user has changed the weights since."""
        if self._aside is not None and _checksum(present := weights_of(policy)) == self._seal:
            self._checked = self._checked if self._checked is not None or not self._is_mended else present
            give_weights(policy, self._aside, is_alike=True)
        elif self._aside is not None:
            self._checked = None
        self._aside = None

    def _choice(self, policy: Any, steps: int) -> Weights | None:
        standings, checked = self._standings, self._checked if steps <= _VALID * self._checked_at else None
        present = standings.present(len(self.best_returns))
        if standings.is_above(self.best_returns, present):
            return self.best if checked is None or gap(self.best_returns, self._checked_returns) > 2 else checked
        if checked is None or gap(present, self._checked_returns) > 2:
            return None
        # A few more updates can change which discrete action is the likeliest, and bring little once returns are flat.
        may_flip = not isinstance(policy.action_space, spaces.Box) and not standings.is_rising
        return checked if self._is_mended or may_flip else None


def _checksum(weights: Weights) -> int:
    return zlib.crc32(b"".join(array.tobytes() for array in weights.values()))
