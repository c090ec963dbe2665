"""Who plays next. Each player earns steps by what its last turns have brought."""

import numpy as np

from sb3_explore.state.snapshots import Stateful

#: The players. A check is a turn in which the learner's policy plays deterministically.
LEARNER, SCOUT, ARCHIVE, CHECK, PILOT = PLAYERS = "learner", "scout", "archive", "check", "pilot"
#: The searchers whose finds have to be cloned into a policy.
TEACHERS = ARCHIVE, PILOT
_SEARCHERS = SCOUT, *TEACHERS
SHORTEST_TURN = 512
# Claims on the steps. A learner that has stopped improving has a claim of 1, and whoever is improving has this:
_IMPROVING = 12.0
# a searcher has up to this for finding more new cells than the learner does, and this again for a record;
_FINDING = 2.5
# and it has this in any case, divided by 2 + the number of its last turns in a row that brought neither.
_HOPE = 0.75
# It has found more if its growth exceeds this multiple of the learner's. Where all is new, they are about equal.
_MORE = 2.0
# Less growth than this is a standstill.
_STILL = 0.01


class Shares(Stateful):
    """Divides the steps of every turn among the players by their claims. A searcher plays once it has saved up enough.

    A player's *growth* is the percentage by which it adds to the known cells while adding 1% to the run's steps.
    """

    saved = ("steps", "_credits", "_growth", "_set_record", "_barren_turns", "failed_clones")

    def __init__(self, searchers: list[str]) -> None:
        self.searchers = searchers
        #: The steps that each player has taken.
        self.steps = dict.fromkeys(PLAYERS, 0)
        self._credits, self._barren_turns = dict.fromkeys(_SEARCHERS, 0.0), dict.fromkeys(_SEARCHERS, 0)
        self._growth: dict[str, float] = {}
        self._set_record = dict.fromkeys(_SEARCHERS, False)
        #: How often in a row the scout could not repeat the archive's find. Each time halves the archive's claim.
        self.failed_clones = 0
        #: With either, the pilot claims as much as for a record. With the second, it claims no less than the learner.
        self.pilot_keeps_up = self.learner_is_stuck = False

    @property
    def total(self) -> int:
        """The steps of all players."""
        return sum(self.steps.values())

    @property
    def scout_lags(self) -> bool:
        """Whether the learner finds more new cells than the scout, whose last turn brought nothing."""
        return self._barren_turns[SCOUT] > 0 and self._growth.get(LEARNER, 0) > max(self._growth[SCOUT], _STILL)

    def note_finds(self, player: str, growth: float, set_record: bool) -> None:
        """Take in what a player's turn has brought."""
        self._growth[player] = (growth + self._growth.get(player, growth)) / 2
        if player in self._credits:
            is_fruitful = set_record or growth > _MORE * self._growth.get(LEARNER, 0)
            self._set_record[player] = set_record
            self._barren_turns[player] = 0 if is_fruitful else self._barren_turns[player] + 1

    def next_player(self, last: str, steps: int, promise: float, follows: bool) -> str:
        """Settle the turn that has ended, and name the next player.

        :param promise: The chance that the learner is improving.
        :param follows: Whether the learner copies the scout, whose turns are then the learner's.
        """
        self.book(last, steps, 1 + promise * (_IMPROVING - 1), follows)
        return self.due(max(steps, SHORTEST_TURN) / 2, follows)

    def book(self, player: str, steps: int, learners_claim: float, follows: bool = False) -> None:
        """Credit each searcher with its share of some steps, and charge them to the one who took them."""
        claims = {each: self._claim(each) for each in self.searchers if not (follows and each == SCOUT)}
        if PILOT in claims and (self.pilot_keeps_up or self.learner_is_stuck):
            claims[PILOT] = max(claims[PILOT], _FINDING, self.learner_is_stuck * learners_claim)
        for searcher, claim in claims.items():
            self._credits[searcher] += steps * (claim / (sum(claims.values()) + learners_claim) - (searcher == player))

    def due(self, least: float, follows: bool = False) -> str:
        """The searcher who has saved up most, if that is at least so many steps, or else the learner."""
        due = [each for each in self.searchers if self._credits[each] >= least and not (follows and each == SCOUT)]
        return max(due, key=self._credits.__getitem__, default=SCOUT if follows else LEARNER)

    def logs(self) -> dict[str, float]:
        """Each player's share of all steps so far."""
        shown = [player for player in PLAYERS if player != PILOT or self.steps[PILOT]]
        return {f"{player}_share": self.steps[player] / max(1, self.total) for player in shown}

    def _claim(self, searcher: str) -> float:
        surplus = float(np.clip(self._growth.get(searcher, np.inf) - _MORE * self._growth.get(LEARNER, 0), 0, 1))
        trust = 0.5 ** (self.failed_clones * (searcher == ARCHIVE))
        return _HOPE / (2 + self._barren_turns[searcher]) + trust * _FINDING * (surplus + self._set_record[searcher])
