"""Who is ahead: the learner's and the scout's returns, and whether the learner follows the scout."""

import numpy as np
from scipy.special import ndtr

from sb3_explore.search.returns import FEWEST, Returns, gap, good, lead, record_level, tamed, tolerance
from sb3_explore.search.shares import SHORTEST_TURN
from sb3_explore.state.snapshots import Stateful

# Episodes in a player's recent returns, and the fewest that stand for its present policy where a turn has fewer.
_RECENT, _PRESENT = 64, 16
# Where episodes are long, the lead is over those of this many steps. Older ones are of a much earlier policy.
_LEAD_STEPS = 32_768
# A searcher's episode is unmatched if it beats this many of the learner's. Among fewer it often would by luck.
_UNMATCHED = 512
# One mean is clearly above another by this many standard errors, and this share of all that the learner has gained.
_CLEARLY, _WORTHWHILE = 3.0, 0.02
# The share of its gain that a learner must lose to be given its best weights back during the run.
_MUCH = 0.5
# The scout's bonus keeps (1 - lead)^4 of its strength, so a few good episodes do not stop it, and half do.
_POWER = 4
# The learner goes on alone from this lead; or from a lower one that stopped rising, given this many good episodes.
_WON, _ENOUGH_GOOD = 0.9, 128
# A policy counts as improving until it has had this many turns.
_GRACE = 4


class Standings(Stateful):
    """The returns of the two policies. While the learner follows the scout, the scout's are the learner's too."""

    saved = (
        "learner",
        "scout",
        "pilot",
        "follows",
        "handovers",
        "best_episode",
        "_bar",
        "_origin",
        "lowest",
        "_good",
        "_turns",
    )

    def __init__(self) -> None:
        self.learner, self.scout, self.pilot = Returns(), Returns(), Returns()
        #: Whether the learner copies the scout's weights after each of its updates.
        self.follows = False
        self.handovers = 0
        #: The lowest return of any episode.
        self.lowest = np.inf
        self.forget()

    def forget(self) -> None:
        """Drop every return."""
        for returns in (self.learner, self.scout, self.pilot):
            returns.restart()
        #: The highest return of any episode.
        self.best_episode, self.lowest = -np.inf, np.inf if np.isfinite(self.lowest) else self.lowest
        # The learner's returns before it began to follow, and its very first ones.
        self._bar, self._origin = np.zeros(0), np.zeros(0)
        self._good = self._turns = 0

    @property
    def has_nothing_to_lose(self) -> bool:
        """Whether the learner's recent returns are all as low as any that was ever seen."""
        recent = self.learner.last(_RECENT)
        return len(recent) > 0 and recent.max() <= self.lowest + tolerance(recent)

    @property
    def mostly_fails(self) -> bool:
        """Whether most of them are that low."""
        recent = self.learner.last(_RECENT)
        return len(recent) > 0 and np.median(recent) <= self.lowest + tolerance(recent)

    @property
    def has_little_to_lose(self) -> bool:
        """Also true if it mostly fails, and has gained nothing yet from successes that are too rare to learn from."""
        has_gained = gap(self.learner.last(_RECENT), self._origin) >= 2
        return self.has_nothing_to_lose or (self.mostly_fails and not has_gained and not self._succeeds_often)

    @property
    def is_behind(self) -> bool:
        """Whether a learner that follows earns less than before it did."""
        recent = self.learner.last(_RECENT)
        if len(recent) and np.ptp(self._bar) > tolerance(self._bar):
            return gap(recent, self._bar) < -1
        return len(recent) > 0 and recent.mean() < self._bar.mean() - tolerance(recent)

    @property
    def lead(self) -> float:
        """The share of the scout's recent episodes that are better than the learner's own were."""
        recent = self.scout.last(int(np.clip(self.scout.count_within(_LEAD_STEPS), _PRESENT, _RECENT)))
        return lead(recent, self._bar if self.follows else self.learner.last(_RECENT))

    @property
    def need(self) -> float:
        """The share of its strength that the scout's bonus keeps."""
        return (1 - self.lead) ** _POWER

    @property
    def record_level(self) -> float:
        """An episode with a higher return is a record. While the learner mostly fails, every success is one."""
        recent = self.learner.last(_RECENT)
        if len(recent) >= FEWEST and self.mostly_fails:
            return self.lowest + tolerance(recent)
        return record_level(recent)

    @property
    def is_rising(self) -> bool:
        """Whether the learner's latest returns are above the ones before."""
        return self.is_above(*self.learner.last_quarters(), errors=2.0)

    @property
    def is_improving(self) -> bool:
        """Whether they are, or it is too soon to say."""
        return self._turns < _GRACE or self.is_rising

    @property
    def promise(self) -> float:
        """The chance that the learner is improving. Noise can hide a rise, so seeing none need not mean a stall."""
        late, earlier = self.learner.last_quarters()
        if self.is_improving or not len(earlier):
            return 1.0
        worthwhile = _WORTHWHILE * (earlier.mean() - min(earlier.min(), self._origin.min(initial=np.inf)))
        return float(ndtr(gap(late, earlier + worthwhile + _CLEARLY * tolerance(earlier))))

    @property
    def is_stuck_low(self) -> bool:
        """Whether the learner shows no rise, and its mean is in the lowest quarter of the range of all returns."""
        present = self.present(_RECENT)
        if self.is_improving or not len(present):
            return False
        return bool(present.mean() <= self.lowest + (self.best_episode - self.lowest) / 4 + tolerance(present))

    @property
    def pilot_keeps_up(self) -> bool:
        """Whether the learner shows no rise, and the pilot is level with it, or rises and has reached its median."""
        present, shown = self.present(0), self.pilot.last(_PRESENT // 2)
        if self.is_improving or not (len(present) and len(shown)):
            return False
        is_catching_up = gap(*self.pilot.last_quarters()) > 1 and self.pilot.values.max() >= np.median(present)
        return bool(is_catching_up or shown.mean() >= present.mean())

    def is_unmatched(self, returns: np.ndarray) -> bool:
        """Whether any of these returns is above all the learner's recent ones."""
        return bool(returns.max(initial=-np.inf) > self.learner.last(_UNMATCHED).max(initial=-np.inf))

    def is_beyond(self, returns: np.ndarray) -> bool:
        """Whether the learner's recent mean is above all of these returns."""
        recent = self.learner.last(_RECENT)
        return len(recent) > 0 and bool(recent.mean() - tolerance(recent) > returns.max(initial=-np.inf))

    def present(self, episodes: int) -> np.ndarray:
        """The returns of the learner's present policy, to set beside so many others."""
        return self.learner.last(max(episodes, _PRESENT))

    def is_above(self, first: np.ndarray, second: np.ndarray, errors: float = _CLEARLY) -> bool:
        """Whether the first returns are higher than the second, by more than chance and by enough to matter."""
        if gap(first, second) <= errors:
            return False
        after, before, origin = (tamed(returns).mean() for returns in (first, second, self._origin))
        return bool(after - before > _WORTHWHILE * (before - origin))

    def is_find(self, returns: np.ndarray, errors: float = _CLEARLY) -> bool:
        """Whether these returns of the archive's or the pilot's are worth cloning.

        A clone is sure of itself and learns slowly, so it takes the place of an improving learner only for a record.
        """
        if not self.is_above(returns, self.present(len(returns)), errors):
            return False
        has_stalled = self._turns >= 2 * _GRACE and not self.is_rising
        return has_stalled or returns.mean() > self.record_level

    def is_undecided(self, returns: np.ndarray) -> bool:
        """Whether these returns seem higher than the learner's, but are too few or too spread out to be sure."""
        present = self.present(len(returns))
        return self.is_above(returns, present, errors=1) and not self.is_above(returns, present)

    def is_far_below(self, returns: np.ndarray) -> bool:
        """Whether the learner lacks more than a quarter of what these returns have gained over its first ones."""
        present = self.present(len(returns))
        if not self.is_above(returns, present):
            return False
        return bool(returns.mean() - present.mean() > (returns.mean() - self._origin.mean()) / 4)

    def has_lost(self, best: np.ndarray, present: np.ndarray) -> bool:
        """Whether the learner has lost much of what it had gained when it earned its best returns."""
        if gap(best, present) <= _CLEARLY:
            return False
        return bool(best.mean() - present.mean() > _MUCH * (best.mean() - self._origin.mean()))

    def note_returns(self, returns: np.ndarray, steps: int, is_learners: bool, is_scouts: bool) -> None:
        """Take in the whole episodes of some steps."""
        self.best_episode = float(returns.max(initial=self.best_episode))
        self.lowest = float(returns.min(initial=self.lowest))
        if is_scouts:
            self.scout.add(returns, steps)
        if is_learners:
            self.learner.add(returns, steps)
            self._origin = np.concatenate([self._origin, returns])[:_PRESENT]
            if self.follows and len(self._bar) < FEWEST:
                # Where there are no returns from before the following, the first ones stand for them.
                self._bar = self.learner.last(_RECENT)
            self._good += int(good(returns, self._bar).sum()) if self.follows and len(returns) else 0

    def note_turn(self) -> None:
        """Say that the learner, or the scout that it follows, has finished a turn."""
        self._turns += 1

    def follow(self, returns: np.ndarray | None = None) -> None:
        """Let the learner follow the scout: because that has earned these returns, or for want of anything to lose."""
        self.follows, self._bar, self._good = True, self.learner.last(_RECENT), 0
        if returns is not None:
            # Where successes are rare, a few turns show no rise, and the learner alone would lose what it was given.
            self.handovers, self._good = self.handovers + 1, 0 if self.mostly_fails else _ENOUGH_GOOD
            self._restart(returns)

    def should_part(self) -> bool:
        """Whether a learner that follows would now do as well or better on its own."""
        if self.has_nothing_to_lose and not self.is_behind:
            return False
        return self.is_behind or self.lead >= _WON or (self._good >= _ENOUGH_GOOD and not self.is_improving)

    def part(self) -> None:
        """Let the learner go on alone. The scout's next search is against the returns that it has reached."""
        self.follows = False
        self._restart(self.learner.last(_PRESENT))
        self.scout.restart()

    @property
    def _succeeds_often(self) -> bool:
        """Whether even the shortest turn would see a success. With short episodes it can, though most of them fail."""
        steps = min(self.learner.steps, _LEAD_STEPS)
        recent = self.learner.last(self.learner.count_within(steps))
        return len(recent) > 0 and (recent > self.lowest + tolerance(recent)).sum() * SHORTEST_TURN > steps

    def _restart(self, returns: np.ndarray) -> None:
        self.learner.restart(returns)
        self._turns = 0
