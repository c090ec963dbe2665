"""How the players of a search take a rollout each, and what is kept of it. ``turns.py`` decides who plays."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from sb3_explore.integration.guest import Guests, OwnEpisodes
from sb3_explore.integration.policies import StandIn, chooses_freely, copy_of, give_weights, weights_of
from sb3_explore.integration.rollout import Rollout, add_to_rollout
from sb3_explore.integration.steps import RawSteps
from sb3_explore.observations.transitions import Transitions
from sb3_explore.rewards.intrinsic import Collected, IntrinsicReward
from sb3_explore.search.archive import Archive, can_draw_from
from sb3_explore.search.closing import Closing
from sb3_explore.search.drill import Drill
from sb3_explore.search.feed import CoachedFeed
from sb3_explore.search.pilot import Pilot, suits_pilot
from sb3_explore.search.records import Shelf, Steps
from sb3_explore.search.scoring import Scores
from sb3_explore.search.shares import ARCHIVE, CHECK, LEARNER, PILOT, PLAYERS, SCOUT, TEACHERS, Shares
from sb3_explore.state.snapshots import Names

# The archive plans again after this many steps.
_PLAN_EVERY = 2048
# The share of the archive's episodes that show its best way, and how many of those are kept for cloning.
_SHOWING, _SHOWN = 0.25, 1024


@dataclass
class Turn:
    """Whole rollouts of one player, until they have shown enough whole episodes."""

    player: str
    #: The turn is to confirm a find: all a teacher's episodes show, or the scout has weights that have yet to pay.
    is_proof: bool = False
    #: Those weights are the learner's best.
    retries_best: bool = False
    steps: int = 0
    episodes: int = 0
    new_cells: int = 0
    set_record: bool = False
    #: The returns of the whole episodes, or in a teacher's turn of those that showed.
    returns: np.ndarray = field(default_factory=lambda: np.zeros(0))


def allows_archive(model: Any) -> bool:
    """Whether the env may be given any action that the archive could draw."""
    return chooses_freely(model.policy) and can_draw_from(model.action_space)


class Players(CoachedFeed):
    """The searchers beside the learner, and the turn that is being played."""

    saved: ClassVar[Names] = (
        "_shares",
        "_archive",
        "_pilot",
        "_closing",
        "_scout_weights",
        "_last_returns",
        "_stored_turn",
    )

    def __init__(self, model: Any, reward: IntrinsicReward) -> None:
        super().__init__(model, reward)
        #: Without its bonus, the scout plays only to prove what it was given.
        self._scout_searches = reward.options.scout is not False
        has_archive = reward.options.archive is not False and allows_archive(model)
        self._shares = Shares([ARCHIVE] * has_archive + [SCOUT] * self._scout_searches)
        holds = reward.options.lasting_actions is not False
        self._archive = Archive(reward.view.space, model.action_space, reward.random_stream("archive"), holds)
        self._pilot: Any = Pilot(model.policy, reward.random_stream("pilot")) if suits_pilot(model.policy) else None
        self._closing = Closing(self._standings, self._coach)
        self._scout, self._shown = copy_of(model.policy), Shelf(_SHOWN)
        self._last_returns: dict[str, float] = {}
        self._turn, self._planned_at = Turn(LEARNER), -np.inf
        #: Whether the learner's episodes are gathered, for the check that is to come.
        self._gathers = False
        #: In such a turn the candidate of a check samples its actions, and trains.
        self._drill: Drill | None = None

    @property
    def explores(self) -> bool:
        return self._turn.player == SCOUT and self._scout_searches

    @property
    def wants_scores(self) -> bool:
        # Until the scout has played, the logs have only the other players' scores to show.
        return self.explores or not self._shares.steps[SCOUT]

    @property
    def is_learners(self) -> bool:
        return self._turn.player == LEARNER or (self._turn.player == SCOUT and self._standings.follows)

    @property
    def players(self) -> int:
        return PLAYERS.index(self._turn.player)

    @property
    def handovers(self) -> int:
        return self._standings.handovers

    def final_returns(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self._closing.last_check(self._shares.total)

    def start(self, learn: Mapping[str, Any], steps: RawSteps, continues: bool) -> None:
        super().start(learn, steps, continues)
        model = self._model
        self._guests, self._own_episodes, self._steps = Guests(model, learn), OwnEpisodes(model), steps
        self._closing.resume(model.policy)
        if self._standings.follows:
            give_weights(self._scout, model.policy, is_alike=True)
        if not continues:
            self._archive.start_episodes(model.n_envs)
        if not continues and self._turn.player == PILOT:
            self._pilot.start_episodes(model.n_envs)

    def note_step(self, step: Mapping[str, Any]) -> None:
        dones, player = step["dones"], LEARNER if self.is_learners else self._turn.player
        whole = self._scorer.note_step(dones, self._teacher.shows if player in TEACHERS else True)
        for env in dones.nonzero()[0].tolist():
            step["infos"][env]["explore_player"] = player if whole[env] else "mixed"
            if player == LEARNER and whole[env]:
                self._own_episodes.add(step["infos"][env])

    def note_batch(self, batch: Transitions) -> None:
        super().note_batch(batch)
        self._archive.note_batch(batch, self._turn.player == ARCHIVE)

    def after_rollout(self, collected: Collected) -> None:
        rollout, scores = self._read()
        if self._drill is not None:
            self._coach.pay_task(rollout, self._closing.candidate)
            add_to_rollout(self._model.rollout_buffer, -self._drill.costs(rollout, scores))
        elif self._turn.player in (LEARNER, SCOUT):
            self._coach.pay_task(rollout, self._model.policy if self._turn.player == LEARNER else self._scout)
        if self.explores:
            # Until weights that were given to the scout have played an episode, the bonus must not undo them.
            is_untried = self._turn.is_proof and not len(self._standings.scout)
            self._coach.set_need(0.0 if is_untried else self._standings.need)
            self._coach.pay_bonus(rollout, collected)

    def logs(self) -> dict[str, float]:
        standings, figures = self._standings, self._shares.logs()
        figures |= {f"{player}_return": value for player, value in self._last_returns.items()}
        figures |= {"best_return": standings.best_episode, "handovers": standings.handovers}
        figures |= {"archive_cells": self._archive.n_cells, "scout_lead": standings.lead}
        if monitored := self._model.ep_info_buffer:
            figures["extrinsic_return"] = sum(episode["r"] for episode in monitored) / len(monitored)
        return super().logs() | figures

    def _begin(self, turn: Turn, drill: Drill | None = None) -> None:
        player, was_learners, self._turn = self._turn.player, self.is_learners, turn
        # Each check is of other weights than the last.
        if turn.player == CHECK or (turn.player != player and not (was_learners and self.is_learners)):
            self._scorer.change_player()
        self._drill = drill
        if turn.player == ARCHIVE:
            self._shown.clear()
        if turn.player in TEACHERS and player != turn.player:
            self._teacher.start_episodes(self._model.n_envs)

    def _enlist_pilot(self) -> None:
        """The pilot joins once the archive has found that the state is continuous, and how fast it moves."""
        if self._pilot is not None and ARCHIVE in self._shares.searchers and PILOT not in self._shares.searchers:
            if not self._pilot.hold and (speed := self._archive.speed):
                self._pilot.set_hold(speed)
            self._shares.searchers += [PILOT] * bool(self._pilot.hold)

    @property
    def _teacher(self) -> Archive | Pilot:
        return self._pilot if self._turn.player == PILOT else self._archive

    def _play(self, is_cut_short: bool) -> bool:
        """One rollout of a player other than the learner. Returns False if it was stopped.

        :param is_cut_short: Stop it one step before its end.
        """
        player, follows = self._turn.player, self.is_learners
        if self._drill is not None:
            return self._guests.play(self._closing.candidate, True, False, is_cut_short, self._drill.pace)
        if player == ARCHIVE and (not self._turn.steps or self._shares.total >= self._planned_at + _PLAN_EVERY):
            self._archive.plan(self._coach.gamma)
            self._planned_at = self._shares.total
        stand_ins = {SCOUT: self._scout, CHECK: StandIn(self._closing.candidate)}
        policy = stand_ins.get(player, StandIn(self._scout, self._teachers_actions))
        if not self._guests.play(policy, trains=player == SCOUT, mirrors=follows, is_cut_short=is_cut_short):
            return False
        if self.explores:
            self._coach.imitate_records(self._scout)
        if follows:
            give_weights(self._model.policy, self._scout)
        return True

    def _teachers_actions(self, masks: Any) -> np.ndarray:
        starts, is_proof = self._scorer.at_start, self._turn.is_proof
        if self._turn.player == PILOT:
            return self._pilot.act(self._inputs.current(self._model._last_obs), starts, is_proof)
        showing = 1.0 if is_proof else _SHOWING * self._coach.has_signal
        return self._archive.act(self._steps.recorder.observations, starts, masks, showing)

    def _read(self) -> tuple[Rollout, Scores]:
        """Take in the steps of the present player's rollout."""
        turn, standings, (rollout, scores) = self._turn, self._standings, self._score()
        if scores.voids_earlier:
            self._closing.forget_best()
        self._closing.has_timeouts |= bool((scores.ends & ~rollout.terminated).any())
        records = scores.ends & (scores.totals > standings.record_level)
        shelved = scores.tagged & (turn.player == ARCHIVE or (self.is_learners and self._gathers) or bool(self._drill))
        wanted, gamma = records | shelved | (turn.player == PILOT), self._coach.gamma
        for step, env, episode in self._cutter.cut(Steps(*rollout[:5]), scores.ends, wanted):
            if turn.player == PILOT:
                self._pilot.add(episode, self._coach.form.shifted(episode.rewards, episode.terminated, gamma), gamma)
            if records[step, env]:
                self._coach.keep(episode)
            if shelved[step, env]:
                (self._shown if turn.player == ARCHIVE else self._closing.episodes).add(episode)
        self._shares.steps[turn.player] += scores.ends.size
        turn.steps += scores.ends.size
        turn.episodes += len(scores.tagged_returns if turn.is_proof else scores.returns)
        turn.new_cells += int(self._archive.learn(rollout.rewards.ravel()).sum())
        turn.set_record |= standings.is_unmatched(scores.totals[records & scores.whole])
        turn.returns = np.concatenate([turn.returns, scores.tagged_returns])
        standings.note_returns(scores.returns, scores.ends.size, self.is_learners, turn.player == SCOUT)
        if turn.player == PILOT:
            standings.pilot.add(scores.tagged_returns, scores.ends.size)
            self._pilot.learn()
        self._closing.drilled_steps += scores.ends.size * (self._drill is not None)
        self._own_episodes.show()
        return rollout, scores

    @property
    def _stored_turn(self) -> dict[str, Any]:
        """What is saved of the turn. The candidate of a check is not, and a teacher's episodes only during a proof."""
        turn = Turn(LEARNER) if self._turn.player == CHECK else self._turn
        return vars(turn) | ({"taught": self._taught.state_dict()} if turn.player in TEACHERS and turn.is_proof else {})

    @_stored_turn.setter
    def _stored_turn(self, turn: dict[str, Any]) -> None:
        if turn["player"] not in TEACHERS or ARCHIVE in self._shares.searchers:
            self._turn = Turn(**{name: value for name, value in turn.items() if name != "taught"})
            self._taught.load_state_dict(turn.get("taught", {"episodes": []}))

    @property
    def _taught(self) -> Shelf:
        return self._pilot.episodes if self._turn.player == PILOT else self._shown

    @property
    def _scout_weights(self) -> Any:
        """What is saved of the scout. One that the learner follows has the learner's weights."""
        return None if self._standings.follows else weights_of(self._scout)

    @_scout_weights.setter
    def _scout_weights(self, weights: Any) -> None:
        if weights is not None:
            give_weights(self._scout, weights)
