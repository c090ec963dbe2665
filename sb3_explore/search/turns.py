"""The learner, the scout and the archive take turns on the env. This is what ``BonusCallback()`` does on-policy.

The *learner* is the user's model, and learns the task's reward alone. The *scout* is a copy of its policy that learns
the task's reward and the bonus. The *archive* plans on a graph of all steps so far. What the archive finds is cloned into
the scout, and the learner takes the scout's weights once they have earned more than its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sb3_explore.integration.guest import Guests, OwnEpisodes, move_past_step
from sb3_explore.integration.policies import StandIn, chooses_freely, copy_of, give_weights, weights_of
from sb3_explore.integration.steps import RawSteps
from sb3_explore.observations.transitions import Transitions
from sb3_explore.rewards.intrinsic import Collected, IntrinsicReward
from sb3_explore.search.archive import Archive
from sb3_explore.search.closing import Closing
from sb3_explore.search.feed import CoachedFeed
from sb3_explore.search.imitation import clone
from sb3_explore.search.records import Shelf
from sb3_explore.search.returns import FEWEST
from sb3_explore.search.shares import ARCHIVE, CHECK, LEARNER, PLAYERS, SCOUT, SHORTEST_TURN, Shares

# The learner's best weights are those with the highest mean over at least this many episodes.
_BEST_OF = 32
# The archive plans again after this many steps.
_PLAN_EVERY = 2048
# The share of the archive's episodes that show its best way, and how many of those are kept for cloning.
_SHOWING, _SHOWN = 0.25, 1024
# It shows until a further episode would have so few new observations, or for this share of the run so far.
_COVERED, _LONGEST_SHOW = 0.05, 0.1


@dataclass
class Turn:
    """Whole rollouts of one player, until every env has had a whole episode."""

    player: str
    #: The turn is to confirm a find: all the archive's episodes show, or the scout has weights that have yet to pay.
    is_proof: bool = False
    steps: int = 0
    new_cells: int = 0
    set_record: bool = False
    episodes: int = 0
    #: The returns of the whole episodes, or in the archive's turn of those that showed.
    returns: list[float] = field(default_factory=list)


class Turns(CoachedFeed):
    """Runs the searchers' turns at the start of the learner's rollouts, and decides what follows from each."""

    saved = ("_shares", "_archive", "_closing", "_scout_weights", "_last_returns")

    def __init__(self, model: Any, reward: IntrinsicReward) -> None:
        super().__init__(model, reward)
        self._has_bonus = reward.options.scout is not False
        has_archive = reward.options.archive is not False and chooses_freely(model.policy)
        self._shares = Shares([ARCHIVE] * has_archive + [SCOUT] * self._has_bonus)
        holds = reward.options.lasting_actions is not False
        self._archive = Archive(reward.view.space, model.action_space, reward.random_stream("archive"), holds)
        self._closing = Closing(self._standings, self._coach)
        self._scout, self._shown = copy_of(model.policy), Shelf(_SHOWN)
        self._last_returns: dict[str, float] = {}
        self._turn, self._planned_at = Turn(LEARNER), -1
        self._lengths: dict[str, int] = {}

    @property
    def explores(self) -> bool:
        return self._turn.player == SCOUT and self._has_bonus

    @property
    def wants_scores(self) -> bool:
        # Until the scout has played, the logs have only the other players' scores to show.
        return self.explores or not self._shares.steps[SCOUT]

    @property
    def is_learners(self) -> bool:
        return self._turn.player == LEARNER or (self._turn.player == SCOUT and self._standings.follows)

    def start(self, learn: Mapping[str, Any], steps: RawSteps, continues: bool) -> None:
        super().start(learn, steps, continues)
        model = self._model
        self._guests, self._own_episodes, self._steps = Guests(model, learn), OwnEpisodes(model), steps
        self._closing.resume(model.policy)
        self._is_busy = self._is_closing = self._must_stop = False
        # SB3 gives every call one rollout of the learner's. If that is all there is, a searcher may have it instead.
        self._lends_last = self._shares.total > 0 and self._steps_left <= self._rollout_size
        if self._standings.follows:
            give_weights(self._scout, model.policy, is_alike=True)
        if not continues:
            self._begin(Turn(self._turn.player, self._turn.is_proof))

    def before_rollout(self) -> None:
        """The learner is about to collect a rollout. First let the others play for as long as it is their turn."""
        if self._is_busy:
            return
        self._is_busy = True
        while not self._must_stop:
            if self._is_over(self._turn):
                self._begin(self._after(self._turn))
            if self._turn.player == LEARNER:
                break
            if self._steps_left <= self._rollout_size and not self._lends_last:
                self._settle(self._turn)
                self._begin(Turn(LEARNER))
                break
            self._must_stop = not self._play(self._turn) or self._steps_left <= 0
            self._guests.start_next_rollout()
        self._is_busy = False

    def _play(self, turn: Turn) -> bool:
        """One rollout of another player's. Returns False if a callback asked to stop."""
        follows = self._standings.follows and turn.player == SCOUT
        if turn.player == ARCHIVE and (not turn.steps or self._shares.total >= self._planned_at + _PLAN_EVERY):
            self._archive.plan(self._coach.gamma)
            self._planned_at = self._shares.total
        policy = {
            SCOUT: self._scout,
            ARCHIVE: StandIn(self._scout, self._archive_actions),
            CHECK: StandIn(self._closing.candidate),
        }[turn.player]
        if not self._guests.play(policy, trains=turn.player == SCOUT, shows_losses=follows):
            self._read()
            return False
        if self.explores:
            self._coach.rehearse(self._scout)
        if follows:
            give_weights(self._model.policy, self._scout)
        return True

    def _after(self, turn: Turn) -> Turn:
        """Draw the consequences of a whole turn, and choose the next."""
        standings, closing, returns = self._standings, self._closing, np.array(turn.returns)
        present = standings.present(len(returns))
        if not turn.is_proof:
            self._lengths[turn.player] = turn.steps
        self._last_returns[turn.player] = float(returns.mean()) if len(returns) else np.nan
        next_player = self._settle(turn)
        if turn.player == CHECK:
            closing.judge(returns, self._shares.total)
        elif turn.player == ARCHIVE:
            # A hint in a few episodes is enough to look closer.
            if (
                not turn.is_proof
                and len(returns)
                and standings.is_find(np.resize(returns, max(FEWEST, len(returns))), 1)
            ):
                return Turn(ARCHIVE, is_proof=True)
            if standings.is_find(returns):
                if standings.follows:
                    standings.part()
                if standings.lead == 0 and not self._shares.failed_clones:
                    give_weights(self._scout, self._model.policy)
                clone(self._scout, self._coach.lessons(self._shown))
                self._shares.failed_clones += 1  # until the scout shows otherwise
                return self._proof()
        elif not self.is_learners:
            if standings.is_above(returns, present):
                standings.follow(returns)
                self._shares.failed_clones = 0
                give_weights(self._model.policy, self._scout)
                next_player = SCOUT if self._has_bonus else LEARNER
            elif turn.is_proof:
                closing.forget_best()
        else:
            standings.note_turn()
            if not standings.follows and standings.has_lost(closing.best_returns):
                # Rewards may have changed since those weights were measured, so they have to prove themselves again.
                give_weights(self._scout, closing.best)
                return self._proof()
        return self._regular_turn(next_player)

    def _regular_turn(self, player: str) -> Turn:
        standings, closing = self._standings, self._closing
        if standings.follows and (standings.should_part() or not self._has_bonus):
            standings.part()
            self._coach.records.clear()
            player = LEARNER
        elif not standings.follows and self._has_bonus and standings.has_nothing_to_lose:
            standings.follow()
            player = SCOUT
        if not self._is_closing and closing.candidate is None and self._turns_until_check <= 0:
            self._is_closing = True
            closing.begin(self._model.policy)
        if closing.candidate is not None:
            return Turn(CHECK)
        if self._is_closing:
            return Turn(LEARNER)
        if player == SCOUT and not standings.follows and self._shares.scout_lags:
            # The learner is the one at the frontier, so the scout searches on from there.
            give_weights(self._scout, self._model.policy)
            standings.scout.restart()
            self._coach.records.clear()
        return Turn(player)

    def _proof(self) -> Turn:
        self._standings.scout.restart()
        return Turn(SCOUT, is_proof=True)

    def _settle(self, turn: Turn) -> str:
        """Book a turn's steps and finds. Returns the player who is due."""
        standings, shares = self._standings, self._shares
        if turn.steps and not turn.is_proof:
            growth = turn.new_cells / max(1, self._archive.n_cells) * shares.total / turn.steps
            shares.note_finds(LEARNER if self.is_learners else turn.player, growth, turn.set_record)
        is_improving = standings.lead > 0 if standings.follows else standings.is_improving
        return shares.next_player(turn.player, turn.steps, is_improving, standings.follows)

    def _begin(self, turn: Turn) -> None:
        before, self._turn = (self._turn.player, self.is_learners), turn
        if turn.player != before[0] and not (before[1] and self.is_learners):
            self._scorer.change_player()
        if turn.player == ARCHIVE:
            self._shown.clear()
            if before[0] != ARCHIVE or len(self._archive.shows) != self._model.n_envs:
                self._archive.start_episodes(self._model.n_envs)

    def _is_over(self, turn: Turn) -> bool:
        is_first_and_silent = self._shares.total == turn.steps > 0 and not self._coach.has_signal
        if is_first_and_silent and self._has_bonus and not self._standings.follows:
            self._standings.follow()
            return True
        if turn.episodes < max(FEWEST, self._model.n_envs) or turn.steps < SHORTEST_TURN:
            return False
        if turn.player == ARCHIVE and turn.is_proof and turn.steps < _LONGEST_SHOW * self._shares.total:
            is_find = self._standings.is_find(np.array(turn.returns))
            return not is_find or self._turns_until_check <= 1 or self._shown.unseen < _COVERED
        return True

    def _archive_actions(self, masks: Any) -> np.ndarray:
        showing = 1.0 if self._turn.is_proof else _SHOWING * self._coach.has_signal
        return self._archive.act(self._steps.recorder.observations, self._scorer.at_start, masks, showing)

    def note_step(self, step: Mapping[str, Any]) -> None:
        dones, is_learners = step["dones"], self.is_learners
        whole = self._scorer.note_step(dones, self._archive.shows if self._turn.player == ARCHIVE else True)
        for env in dones.nonzero()[0].tolist():
            info = step["infos"][env]
            info["explore_player"] = (LEARNER if is_learners else self._turn.player) if whole[env] else "mixed"
            if is_learners and whole[env]:
                self._own_episodes.add(info)

    def note_last(self, step: Mapping[str, Any]) -> bool:
        super().note_last(step)
        if self._must_stop:
            move_past_step(self._model, step)
        return not self._must_stop

    def note_batch(self, batch: Transitions) -> None:
        super().note_batch(batch)
        self._archive.note_batch(batch, self._turn.player == ARCHIVE)

    def after_rollout(self, collected: Collected) -> None:
        rollout = self._read()
        if self._turn.player in (LEARNER, SCOUT):
            self._coach.pay_task(rollout)
        if self.explores:
            # Until weights that were given to the scout have played an episode, the bonus must not undo them.
            is_untried = self._turn.is_proof and not len(self._standings.scout)
            self._reward.need = 0.0 if is_untried else self._standings.need
            self._coach.pay_bonus(rollout, collected)
        self._own_episodes.show()

    def _read(self) -> Any:
        """Take in the steps of the present player's rollout."""
        turn, standings, closing = self._turn, self._standings, self._closing
        rollout, scores = self._score()
        counted = scores.tagged
        if scores.voids_earlier:
            closing.forget_best()
        records = (scores.totals > standings.record_level) & scores.ends
        is_gathering = turn.player == ARCHIVE or (self.is_learners and self._turns_until_check < 4)
        for step, env, episode in self._cutter.cut(rollout, scores.ends, records | (counted & is_gathering)):
            if records[step, env]:
                self._coach.keep(episode)
            if counted[step, env] and is_gathering:
                (self._shown if turn.player == ARCHIVE else closing.episodes).add(episode)
        self._shares.steps[turn.player] += scores.ends.size
        turn.steps += scores.ends.size
        turn.new_cells += self._archive.learn(rollout.rewards.ravel())
        turn.set_record |= bool((records & scores.whole).any())
        turn.episodes += len(scores.tagged_returns if turn.is_proof else scores.returns)
        turn.returns += scores.tagged_returns.tolist()
        standings.note_returns(scores.returns, scores.ends.size, self.is_learners, turn.player == SCOUT)
        if self.is_learners and self._is_over(turn) and not standings.has_nothing_to_lose:
            closing.note_returns(self._model.policy, standings.present(max(turn.episodes, _BEST_OF)))
        return rollout

    def finish(self, unfinished: Collected | None) -> None:
        if len(self._reader):
            self._read()
        self._own_episodes.show()
        if self._standings.follows and not self._coach.has_signal and self._shares.steps[SCOUT]:
            # The learner's own last update had nothing but its critic's error to go by.
            give_weights(self._model.policy, self._scout)
        elif self._steps_left <= 0:
            self._closing.finish(self._model.policy, self._shares.total)

    def logs(self) -> dict[str, float]:
        standings, steps = self._standings, self._shares.steps
        figures = {f"{player}_share": steps[player] / max(1, self._shares.total) for player in PLAYERS}
        figures |= {f"{player}_return": value for player, value in self._last_returns.items()}
        figures |= {"best_return": standings.best_episode, "handovers": standings.handovers}
        figures |= {"archive_cells": self._archive.n_cells, "scout_lead": standings.lead}
        if self._model.ep_info_buffer:
            figures["extrinsic_return"] = np.mean([episode["r"] for episode in self._model.ep_info_buffer])
        return super().logs() | figures

    @property
    def _scout_weights(self) -> Any:
        return None if self._standings.follows else weights_of(self._scout)

    @_scout_weights.setter
    def _scout_weights(self, weights: Any) -> None:
        if weights is not None:
            give_weights(self._scout, weights)

    @property
    def _rollout_size(self) -> int:
        return self._model.n_steps * self._model.n_envs

    @property
    def _steps_left(self) -> int:
        return self._model._total_timesteps - self._model.num_timesteps

    @property
    def _turns_until_check(self) -> float:
        if self._standings.has_nothing_to_lose or not self._lengths:
            return np.inf
        size, shares, turn = self._rollout_size, self._shares, max(self._lengths.values())
        steps_left = turn if self._lends_last else (self._steps_left - 1) // size * size
        return self._closing.turns_left(steps_left, turn, shares.steps[CHECK], shares.total)
