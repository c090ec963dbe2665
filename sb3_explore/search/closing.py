"""The policy with which a run ends: one that works deterministically, and is not below the best that was measured."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore.integration.policies import Weights, copy_of, give_weights, weights_of
from sb3_explore.search.coach import Coach
from sb3_explore.search.imitation import clone
from sb3_explore.search.loan import Loan
from sb3_explore.search.records import Shelf, Steps, without_loops
from sb3_explore.search.returns import FEWEST, gap, tamed
from sb3_explore.search.standings import Standings

# A policy is mended gently and then thoroughly: in so many gradient steps each, at these shares of cloning's rate.
_MEND_STEPS, _GENTLE, _THOROUGH = 400, 0.1, 1.0
# Checks begin only while earlier ones have taken under the first share of all steps, if one takes under the second.
_SPENT, _AFFORDABLE = 0.03, 0.1
# Rewards may change, so returns count as fresh for this many turns. While the learner's stay as they were, a check
# holds until the run has grown by this factor.
_FRESH_TURNS, _VALID = 5, 1.25
# Where every episode has a new layout, a few dozen of them teach nothing that carries over to the next.
_EPISODES, _BYTES = 1024, 2**26
# The turns that are kept for a check and two further candidates, and for the turn under way to end.
_TURNS = 4


class Closing(Loan):
    """Keeps the learner's best weights, and checks its deterministic play shortly before ``learn`` ends.

    Sampled actions can hide that the likeliest one walks into a wall, or turns back and forth. So a copy of the policy
    is taught the learner's own episodes without their loops, and is checked in turn. Where every episode has new
    observations, that teaches little, so the copy is *drilled* first: it trains on with a cost on loops.
    """

    saved = (
        "best",
        "best_returns",
        "_best_at",
        "_checked_returns",
        "_sampled_returns",
        "_checked_at",
        "_replaces",
        "drilled_steps",
    )

    def __init__(self, standings: Standings, coach: Coach) -> None:
        super().__init__()
        self._standings, self._coach = standings, coach
        #: The learner's latest episodes, gathered while a check is near.
        self.episodes = Shelf(_EPISODES, _BYTES)
        #: Whether an episode has been cut off at a time limit, as one would be that is caught in a loop.
        self.has_timeouts = False
        #: The policy that is to be checked next, if any.
        self.candidate: Any = None
        #: Whether it is drilled first, and the steps of all drills so far.
        self.is_drilling, self.drilled_steps = False, 0
        self.forget_best()
        # The weights that did best in the last check, their returns, the learner's sampled ones, and when that was.
        self._checked: Weights | None = None
        self._checked_returns, self._sampled_returns, self._checked_at = np.zeros(0), np.zeros(0), 0
        # Whether they are other weights than the learner had.
        self._replaces = False

    def forget_best(self) -> None:
        """Say that the best weights are no better than the learner's after all."""
        self.best: Weights | None = None
        self.best_returns, self._best_at = np.zeros(0), 0

    def note_returns(self, policy: Any, returns: np.ndarray, steps: int) -> None:
        """Take in what the learner's policy has just earned."""
        if len(returns) >= FEWEST and (self.best is None or tamed(returns).mean() > self.best_returns.mean()):
            self.best, self.best_returns, self._best_at = weights_of(policy), tamed(returns), steps

    def turns_left(self, steps_left: int, turn: int, spent: int, steps: int) -> float:
        """The turns until a check should begin, or infinity if this call of ``learn`` cannot afford one.

        :param turn: The steps of one check.
        :param spent: Those of all checks and drills so far, and ``steps`` those of the whole run.
        """
        spent -= self.drilled_steps
        if turn > steps_left or turn > _AFFORDABLE * (steps + steps_left) or spent > _SPENT * steps:
            return np.inf
        return steps_left / turn - _TURNS

    @property
    def needs_drill(self) -> bool:
        """Whether the learner's episodes have loops, and a further one would have an observation that they have not."""
        return len(self.episodes) >= FEWEST and self._may_stick(self.episodes) and self.episodes.unseen >= 1

    def begin(self, policy: Any, drills: bool) -> None:
        """Make the learner's policy the candidate, or first its best weights if it has fallen below them."""
        self.candidate, self._checked, self._mended = copy_of(policy), None, 0.0
        self._drills, self.is_drilling = drills, False
        self._tries_best = self._has_tried_best = self._has_fallen
        self._is_gently_mended = False
        if self._tries_best:
            give_weights(self.candidate, self.best)

    def judge(self, policy: Any, returns: np.ndarray, steps: int) -> None:
        """Take in the candidate's deterministic returns, and make the next candidate, if there is to be one."""
        sampled = self._standings.present(len(returns))
        if self._tries_best and gap(returns, sampled) <= 1:
            self.forget_best()
            return self.begin(policy, self._drills)
        # The gain of a drill or a gentle mend is often too small for one check to show. But if every episode fails, a
        # tie says nothing, and the sampled play that did succeed may have been spoilt.
        may_tie = self._is_gently_mended and not self._standings.is_beyond(returns)
        margin, self._is_gently_mended = -1 if may_tie else 1, False
        if self._checked is None or gap(returns, self._checked_returns) > margin:
            self._checked, self._replaces = weights_of(self.candidate), self._tries_best or self._checked is not None
            self._checked_returns, self._sampled_returns, self._checked_at = returns, sampled, steps
        if not self._has_tried_best and self._standings.has_lost(self.best_returns, returns):
            # One update can wreck a policy, and then its sampled returns are of the weights before.
            give_weights(self.candidate, self.best)
            self._has_tried_best = True
        elif not self._mend(returns, gap(returns, sampled) < -1):
            self.candidate = None

    def end_drill(self, returns: np.ndarray) -> None:
        """Take in the candidate's sampled returns. It is dropped if they have fallen, since loops may be of use."""
        late, self.is_drilling = returns[len(returns) // 2 :], False
        if self._standings.is_above(self._standings.present(len(late)), late):
            self.candidate = None

    def finish(self, policy: Any, steps: int, turn: int) -> None:
        """Give the learner the checked or the best weights, if they are the safer choice.

        :param steps: Those of the run so far, and ``turn`` those of a turn.
        """
        if (chosen := self._choice(policy, steps, steps - _FRESH_TURNS * turn)) is not None:
            self._lend(policy, chosen)

    def last_check(self, steps: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Its best deterministic returns and the sampled ones of that time, unless that is long ago."""
        return (self._checked_returns, self._sampled_returns) if 0 < steps <= _VALID * self._checked_at else None

    def resume(self, policy: Any) -> None:
        """Undo ``finish``, so that training in pieces loses nothing, unless the user has changed the weights since."""
        if self._aside is not None:
            lent = self._take_back(policy)
            self._checked = lent and (self._checked or lent)

    @property
    def _has_fallen(self) -> bool:
        return self._standings.is_above(self.best_returns, self._standings.present(len(self.best_returns)))

    def _mend(self, returns: np.ndarray, is_below_sampled: bool) -> bool:
        """Teach the candidate that has earned these returns, if anything may be gained. Returns whether it did.

        A check has too few episodes to show a loop that occurs in one start of ten, so the gentle mend needs no gap.
        """
        if self._drills:
            self._drills, self._is_gently_mended, self.is_drilling = False, True, True
            return True
        good = self._good_episodes(returns)
        if not (self._mended or self._tries_best) and self._may_stick(good):
            self._mended, self._is_gently_mended = _GENTLE, True
        elif good and is_below_sampled and self._mended < _THOROUGH:
            self._mended = _THOROUGH
        else:
            return False
        clone(self.candidate, self._coach.lessons(map(without_loops, good)), _MEND_STEPS, self._mended)
        return True

    def _may_stick(self, episodes: Iterable[Steps]) -> bool:
        return self.has_timeouts and any(len(without_loops(each).rewards) < len(each.rewards) for each in episodes)

    def _good_episodes(self, returns: np.ndarray) -> list[Steps]:
        """The best, and all above the lowest of the candidate's returns or above their own lowest tenth."""
        totals = np.array([episode.rewards.sum() for episode in self.episodes])
        bar = min(returns.min(), np.quantile(totals, 0.1)) if len(totals) else 0
        return list(compress(self.episodes, (totals > bar) | (totals == totals.max(initial=-np.inf))))

    def _choice(self, policy: Any, steps: int, fresh_from: int) -> Weights | None:
        present = self._standings.present(len(self._sampled_returns))
        change = gap(present, self._sampled_returns)
        holds = self._checked_at >= fresh_from or (steps <= _VALID * self._checked_at and abs(change) < 2)
        if self._checked is None or not holds:
            return self.best if self._has_fallen and self._best_at >= fresh_from else None
        # Sampled returns that were above a mended policy's all along do not show that the learner has caught up.
        if (gain := gap(present, self._checked_returns)) > 2 and (change > 2 or not self._replaces):
            return None
        # Even one more update can change which discrete action is the likeliest.
        may_flip = not isinstance(policy.action_space, spaces.Box)
        is_safer = change < -2 or (gain < -2 and change <= 2)
        return self._checked if self._replaces or may_flip or is_safer else None
