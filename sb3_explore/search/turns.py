"""The learner and the searchers take turns on the env. This is what ``BonusCallback()`` does on-policy.

The *learner* is the user's model, and learns the task's reward alone. The *scout* is a copy of its policy that learns
the task's reward and the bonus. The *archive* plans on a graph of all steps so far, and in continuous control the
*pilot* learns the values of held actions. What those two find is cloned into the scout, and the learner takes the
scout's weights once they have earned more than its own.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sb3_explore.integration.guest import move_past_step
from sb3_explore.integration.policies import Weights, freeze_alike, give_weights, weights_of
from sb3_explore.integration.steps import RawSteps
from sb3_explore.rewards.intrinsic import Collected, IntrinsicReward
from sb3_explore.search import drill
from sb3_explore.search.imitation import clone, clone_rule
from sb3_explore.search.players import Players, Turn
from sb3_explore.search.records import without_loops
from sb3_explore.search.returns import FEWEST
from sb3_explore.search.shares import ARCHIVE, CHECK, LEARNER, PILOT, SCOUT, SHORTEST_TURN, TEACHERS

# The learner's best weights are those with the highest mean over at least this many episodes.
_BEST_OF = 32
# A proof that is undecided goes on, up to this many times the episodes of a turn.
_LONGEST_PROOF = 3
# A find is shown until a further episode would have so few new observations, or for this share of the run so far.
_COVERED, _LONGEST_SHOW = 0.05, 0.1
# The learner's episodes are gathered for this many turns before a check, or for this share of the run.
_GATHERED_TURNS, _GATHERED_SHARE = 4, 0.1


class Turns(Players):
    """Lets the searchers play at the start of the learner's rollouts, and decides what follows from each turn."""

    saved = ("_turn_lengths",)

    def __init__(self, model: Any, reward: IntrinsicReward) -> None:
        super().__init__(model, reward)
        # A model that comes trained may earn the same in every episode because it has solved the task.
        if getattr(model, "_n_updates", 0):
            self._standings.lowest = -np.inf
        self._turn_lengths: dict[str, int] = {}
        self._before_following: Weights | None = None

    def start(self, learn: Mapping[str, Any], steps: RawSteps, continues: bool) -> None:
        super().start(learn, steps, continues)
        self._is_busy = self._is_closing = self._must_stop = False
        self._is_piece, self._is_one_rollout = self._shares.total > 0, self._steps_left <= self._rollout_size
        # The steps that a drill would have. There are none once it has been decided on.
        self._drill_steps = drill.SHARE * self._steps_left

    def before_rollout(self) -> None:
        """The learner is about to collect a rollout. First let the others play, for as long as it is their turn."""
        if self._is_busy:
            return
        self._is_busy = True
        while not self._must_stop:
            if self._is_over(self._turn):
                self._begin(self._after(self._turn), self._due_drill())
            is_last = self._steps_left <= self._rollout_size
            if self._turn.player != LEARNER and is_last and not self._lends_last_rollout:
                self._settle(self._turn)
                self._closing.candidate = None
                self._begin(Turn(LEARNER))
            if self._turn.player == LEARNER:
                break
            # SB3 makes the learner take a step before it can stop. Only a scout that would never train plays past that.
            is_cut_short = is_last and not (self._is_one_rollout and self._turn.player == SCOUT)
            if is_whole := self._play(is_cut_short):
                self._guests.start_next_rollout()
            self._must_stop = is_last or not is_whole
        self._is_busy = False

    def after_rollout(self, collected: Collected) -> None:
        turns = max(_GATHERED_TURNS, _GATHERED_SHARE * self._shares.total / max(1, self._longest_turn))
        self._gathers = self._turns_until_check < turns
        super().after_rollout(collected)
        standings = self._standings
        if self.is_learners and self._is_over(self._turn) and not standings.has_nothing_to_lose:
            # These are still the weights that have played: the update is yet to come.
            returns = standings.present(max(self._turn.episodes, _BEST_OF))
            self._closing.note_returns(self._model.policy, returns, self._shares.total)

    def note_last(self, step: Mapping[str, Any]) -> bool:
        super().note_last(step)
        if self._must_stop:
            move_past_step(self._model, step)
        return not self._must_stop

    def finish(self, unfinished: Collected | None) -> None:
        if len(self._reader):
            self._read()
        if self._standings.follows and not self._coach.has_signal and self._shares.steps[SCOUT]:
            # The learner's own last update had nothing but its critic's error to go by.
            give_weights(self._model.policy, self._scout)
        elif self._steps_left <= 0:
            self._closing.finish(self._model.policy, self._shares.total, self._longest_turn)

    def _is_over(self, turn: Turn) -> bool:
        if self._drill is not None:
            return self._drill.is_over
        if turn.episodes < (least := max(FEWEST, self._model.n_envs)) or turn.steps < SHORTEST_TURN:
            return False
        may_go_on = turn.is_proof and turn.episodes < _LONGEST_PROOF * least and self._turns_until_check > 1
        if may_go_on and self._standings.is_undecided(turn.returns):
            return False
        if turn.player == ARCHIVE and turn.is_proof and turn.steps < _LONGEST_SHOW * self._shares.total:
            is_find = self._standings.is_find(turn.returns)
            is_due = turn.steps % SHORTEST_TURN < self._rollout_size
            return not is_find or self._turns_until_check <= 1 or (is_due and self._shown.unseen < _COVERED)
        return True

    def _after(self, turn: Turn) -> Turn:
        """Draw the consequences of a whole turn, and choose the next."""
        if len(turn.returns):
            self._last_returns[turn.player] = float(turn.returns.mean())
        if not (turn.is_proof or self._drill):
            self._turn_lengths[turn.player] = turn.steps
        due, urgent = self._settle(turn), None
        if self._drill is not None:
            self._closing.end_drill(turn.returns)
        elif turn.player == CHECK:
            self._closing.judge(self._model.policy, turn.returns, self._shares.total)
        elif turn.player in TEACHERS:
            urgent = self._after_teacher(turn)
        elif self.is_learners:
            urgent = self._after_learner()
        elif self._hands_over(turn):
            due = SCOUT
        return urgent or self._regular_turn(due)

    def _after_teacher(self, turn: Turn) -> Turn | None:
        """Look closer at a way that seems better than the learner's, and clone one that is into the scout."""
        standings, returns = self._standings, turn.returns
        if not turn.is_proof:
            is_hint = len(returns) and standings.is_find(np.resize(returns, max(FEWEST, len(returns))), errors=1)
            return Turn(turn.player, is_proof=True) if is_hint else None
        if not standings.is_find(returns):
            return None
        if standings.follows:
            standings.part()
        if standings.lead == 0 and not self._shares.failed_clones:
            give_weights(self._scout, self._model.policy)
        freeze_alike(self._scout, self._model.policy)
        if turn.player == PILOT:
            clone_rule(self._scout, self._coach.lessons(self._pilot.corrected_episodes()))
        else:
            clone(self._scout, self._coach.lessons(map(without_loops, self._shown)))
        self._shares.failed_clones += turn.player == ARCHIVE  # until the scout shows otherwise
        return self._proof()

    def _after_learner(self) -> Turn | None:
        """Offer a learner that has lost much its best weights. They have to pay again, since rewards may change."""
        standings, best = self._standings, self._closing.best_returns
        standings.note_turn()
        if standings.follows or not standings.has_lost(best, standings.present(len(best))):
            return None
        give_weights(self._scout, self._closing.best)
        return self._proof(retries_best=True)

    def _hands_over(self, turn: Turn) -> bool:
        """Give the learner the weights of a scout that has earned more."""
        standings = self._standings
        if is_ahead := standings.is_above(turn.returns, standings.present(len(turn.returns))):
            standings.follow(turn.returns)
            give_weights(self._model.policy, self._scout)
            self._shares.failed_clones, self._before_following = 0, None
        elif turn.retries_best:
            self._closing.forget_best()
        return is_ahead

    def _regular_turn(self, due: str) -> Turn:
        """Begin or end the learner's following, close the run if it is time, or else let the player who is due play."""
        standings, closing, policy = self._standings, self._closing, self._model.policy
        if standings.follows and (standings.should_part() or not self._scout_searches):
            if standings.is_behind and self._before_following is not None:
                give_weights(policy, self._before_following)  # it had something to lose after all
            standings.part()
            self._coach.records.clear()
            due, self._before_following = LEARNER, None
        elif not standings.follows and self._scout_searches and standings.has_little_to_lose:
            standings.follow()
            due, self._before_following = SCOUT, weights_of(policy)
            give_weights(policy, self._scout)
        if not self._is_closing and closing.candidate is None:
            self._close_if_due()
        if closing.candidate is not None:
            return Turn(CHECK)
        if self._is_closing:
            return Turn(LEARNER)
        if due == SCOUT and not standings.follows and self._shares.scout_lags:
            # The learner is the one at the frontier, so the scout searches on from there.
            give_weights(self._scout, policy)
            standings.scout.restart()
            self._coach.records.clear()
        return Turn(due)

    def _close_if_due(self) -> None:
        """Begin the last checks, early enough for a drill if the learner needs one."""
        turns_left, drills = self._turns_until_check, False
        if turns_left <= self._drill_steps / max(1, self._longest_turn):
            self._drill_steps, drills = 0, turns_left >= 1 and self._closing.needs_drill
        if drills or turns_left <= 0:
            self._is_closing = True
            self._closing.begin(self._model.policy, drills)

    def _due_drill(self) -> drill.Drill | None:
        """A drill takes the rest of the call, but for the time to check its result."""
        if self._closing.candidate is None or not self._closing.is_drilling:
            return None
        return drill.Drill(self._model.n_envs, self._steps_left - 3 * self._longest_turn - self._rollout_size)

    def _proof(self, retries_best: bool = False) -> Turn:
        self._standings.scout.restart()
        return Turn(SCOUT, is_proof=True, retries_best=retries_best)

    def _settle(self, turn: Turn) -> str:
        """Book a turn's steps and finds. Returns the player who is due."""
        standings, shares = self._standings, self._shares
        if turn.steps and not turn.is_proof:
            growth = turn.new_cells / max(1, self._archive.n_cells) * shares.total / turn.steps
            shares.note_finds(LEARNER if self.is_learners else turn.player, growth, turn.set_record)
        self._enlist_pilot()
        promise = float(standings.lead > 0) if standings.follows else standings.promise
        shares.pilot_keeps_up, shares.learner_is_stuck = standings.pilot_keeps_up, standings.is_stuck_low
        return shares.next_player(turn.player, turn.steps, promise, standings.follows)

    @property
    def _rollout_size(self) -> int:
        return self._model.n_steps * self._model.n_envs

    @property
    def _longest_turn(self) -> int:
        return max(self._turn_lengths.values(), default=0)

    @property
    def _steps_left(self) -> int:
        return self._model._total_timesteps - self._model.num_timesteps

    @property
    def _lends_last_rollout(self) -> bool:
        """A call's last rollout is the learner's, unless the call is one piece of a run and that would break a turn."""
        return self._is_piece and self._model.n_steps > 1 and (self._is_one_rollout or not self.is_learners)

    @property
    def _turns_until_check(self) -> float:
        if self._standings.has_nothing_to_lose or not self._turn_lengths:
            return np.inf
        size, shares, turn = self._rollout_size, self._shares, self._longest_turn
        steps_left = (self._steps_left - 1) // size * size
        # A check that a piece has no room for goes on in the next.
        steps_left = max(steps_left, turn) if self._is_piece else steps_left
        return self._closing.turns_left(steps_left, turn, shares.steps[CHECK], shares.total)
