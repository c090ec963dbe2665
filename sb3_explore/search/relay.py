"""The learner, the scout and the archive share out the episodes. This is what ``BonusCallback()`` does off-policy.

All their steps go into the learner's replay buffer, from which it learns as it would alone. The *scout* is a second
model that learns the bonus from the same buffer. The *archive* plans on a graph of all steps. Now and then a *check*
measures a policy's deterministic play, so that the run can end with the best one.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from sb3_explore.integration.overrides import once
from sb3_explore.integration.policies import has_actor, has_weights
from sb3_explore.integration.steps import RawSteps
from sb3_explore.integration.value_guard import can_guard, guarded
from sb3_explore.rewards.intrinsic import Collected, IntrinsicReward
from sb3_explore.search.ceiling import Ceiling
from sb3_explore.search.champion import CHAMPION, OWN, Champion
from sb3_explore.search.crew import Block, Crew
from sb3_explore.search.imitation import Lessons, StepwiseImitation
from sb3_explore.search.records import Shelf, Steps, without_loops
from sb3_explore.search.returns import FEWEST, Returns, tolerance
from sb3_explore.search.shares import ARCHIVE, CHECK, LEARNER, PLAYERS, SCOUT, SHORTEST_TURN

# The learner's claim on the steps. It loses less by a searcher's than an on-policy one does, so it does not vary.
_CLAIM = 4.0
# Checks take this share of the steps, and so many times that if one cannot wait.
_CHECKS, _URGENT = 0.1, 3
# The share of the archive's episodes that show its best way: in general, and while that beats the learner.
_SHOWING, _SHOWING_A_FIND = 0.25, 0.5
# The latest episodes of the archive's best way, and of the learner, that can be cloned; and those that are compared.
_KEPT, _RECENT = 32, 16
# Steps of imitation for each of the learner's own gradient steps.
_IMITATION_STEPS = 0.5


class Relay(Crew):
    """Gives each new episode to the player who is due, and draws the consequences of those that have ended."""

    saved = ("_champion", "_shown_returns", "_check_steps", "_ceiling", "_has_lagged")

    def __init__(self, model: Any, reward: IntrinsicReward) -> None:
        super().__init__(model, reward)
        self._champion, self._shown_returns = Champion(), Returns()
        self._shelves = {ARCHIVE: Shelf(_KEPT), LEARNER: Shelf(_KEPT)}
        self._can_check = self._is_free and has_weights(model.policy)
        # For each player, its steps, new cells and records since its claim was last set.
        self._finds = {player: np.zeros(3) for player in PLAYERS}
        # The returns of the check that is under way, and the steps from its start to its end.
        self._checked: list[float] = []
        self._archive_leads = self._has_lagged = self._has_news = False
        self._ceiling = Ceiling()
        self._check_began = self._check_steps = self._check_episodes = self._checked_before = 0

    def start(self, learn: Mapping[str, Any], steps: RawSteps, continues: bool) -> None:
        self._champion.resume(self._model.policy)
        if not continues:
            self._champion.doubt()
            self._ceiling.start_episodes(self._model.n_envs)
        super().start(learn, steps, continues)
        self._has_last_check = False
        self._imitation: StepwiseImitation | None = None
        self._guards = self._reward.options.guard_values is not False and can_guard(self._model)
        # DQN's values do not bear being pushed towards another player's actions.
        self._imitates = (
            self._reward.options.rehearse is not False and self._can_check and has_actor(self._model.policy)
        )

    def after_rollout(self, collected: Collected) -> None:
        self._take_in(block := self._read(collected))
        # A single episode that stands out is enough. Otherwise the learner must lack much of the archive's gain.
        shown, standings = self._shown_returns.last(_RECENT), self._standings
        level = (
            standings.record_level
            if len(standings.learner) >= FEWEST
            else max(standings.learner.values, default=np.inf)
        )
        is_record = len(shown) > 0 and shown[-FEWEST:].mean() > level
        self._archive_leads = is_record or standings.is_far_below(shown)
        self._has_lagged |= self._archive_leads and len(standings.learner) >= FEWEST
        self._share_out(block)
        self._set_imitation(block)
        if self._champion.candidate is None:
            self._begin_check()
        elif not (self._check_needs_more or self._plays(CHECK)):
            self._end_check()

    def finish(self, unfinished: Collected | None) -> None:
        if unfinished is not None:
            self._take_in(self._read(unfinished))
        super().finish(None)
        if self._steps_left <= 0:
            self._champion.finish(self._model.policy, self._standings.present(len(self._champion.returns)))

    def final_returns(self) -> tuple[np.ndarray, np.ndarray] | None:
        returns = self._champion.final_returns
        return (returns, self._standings.present(len(returns))) if len(returns) else None

    def before_rollout(self) -> None:
        """While the archive is far ahead, the learner imitates it between its own updates."""
        model = self._model
        if self._imitation is not None and model.num_timesteps > model.learning_starts:
            updates = model.gradient_steps if model.gradient_steps >= 0 else self._rollout_steps * model.n_envs
            self._imitation.advance(_IMITATION_STEPS * getattr(model, "actor_steps", updates))
        super().before_rollout()

    def before_training(self) -> None:
        """A DQN that has once fallen far behind the archive learns much from steps that are not its own."""
        model, ceiling = self._model, self._ceiling.value
        trains = model.gradient_steps and model.num_timesteps > model.learning_starts
        if trains and self._has_lagged and self._guards and np.isfinite(ceiling):
            if (normalizer := model.get_vec_normalize_env()) is not None and normalizer.norm_reward:
                ceiling = max(ceiling, 0) / np.sqrt(normalizer.ret_rms.var + normalizer.epsilon)
            once(model, "train", partial(guarded, model, ceiling))

    def _next_player(self) -> str:
        if self._check_needs_more:
            self._check_episodes += 1
            return CHECK
        return self._shares.due(1)

    @property
    def _showing(self) -> float:
        has_signal = self._standings.best_episode > self._standings.lowest or self._has_recalled_rewards
        if self._has_news:
            return 1.0
        return _SHOWING_A_FIND if self._archive_leads else _SHOWING * has_signal

    @property
    def _candidate(self) -> Any:
        return self._champion.candidate

    def _take_in(self, block: Block) -> None:
        standings, scores = self._standings, block.scores
        if scores.voids_earlier:
            standings.forget()
            self._champion.forget()
        self._ceiling.add(block.steps.rewards, block.steps.terminated, scores.ends, self._model.gamma)
        teaches = (block.owned_by(ARCHIVE) & scores.tagged) | (block.owned_by(LEARNER) & scores.whole)
        for step, env, episode in self._cutter.cut(block.steps, scores.ends, teaches & self._can_check):
            self._shelves[PLAYERS[block.owners[step, env]]].add(episode)
        # An episode that is better than any before it is shown at once.
        is_news = scores.totals[scores.whole & ~block.owned_by(LEARNER)].max(initial=-np.inf) > standings.best_episode
        self._has_news = is_news or (self._has_news and not (block.owned_by(ARCHIVE) & scores.tagged).any())
        level = standings.record_level
        for player in PLAYERS:
            if not (own := block.owned_by(player)).any():
                continue
            returns = scores.totals[own & scores.whole]
            is_record = standings.is_unmatched(returns[returns > level])
            self._finds[player] += own.sum(), block.found[own].sum(), is_record
            self._shares.steps[player] += int(own.sum())
            standings.note_returns(returns, int(own.sum()), player == LEARNER, player == SCOUT)
            if len(returns := scores.totals[own & scores.tagged]):
                self._last_returns[player] = float(returns.mean())
                self._checked += returns.tolist() if player == CHECK else []
                self._shown_returns.add(returns if player == ARCHIVE else returns[:0], 0)

    def _share_out(self, block: Block) -> None:
        shares = self._shares
        for player, finds in self._finds.items():
            shares.book(player, int(block.owned_by(player).sum()), _CLAIM)
            if finds[0] >= SHORTEST_TURN and (block.scores.ends & block.owned_by(player)).any():
                growth = finds[1] / max(1, self._archive.n_cells) * shares.total / finds[0]
                shares.note_finds(player, growth, bool(finds[2]) or (player == ARCHIVE and self._archive_leads))
                finds[:] = 0

    def _set_imitation(self, block: Block) -> None:
        if not (self._archive_leads and self._imitates):
            self._imitation = None
        elif (block.owned_by(ARCHIVE) & block.scores.tagged).any():
            self._imitation = self._imitation or StepwiseImitation(self._model)
            self._imitation.lessons = self._lessons(self._best_episodes(ARCHIVE)[-FEWEST:])

    def _begin_check(self) -> None:
        """Check a clone of the archive's way if that beats the champion. Otherwise check the learner whenever checks
        are under their share of the steps, and once just before the end.
        """
        standings, shares, champion = self._standings, self._shares, self._champion
        if not self._can_check or len(standings.learner) < FEWEST or standings.best_episode <= standings.lowest:
            return
        cost = max(SHORTEST_TURN, FEWEST * standings.learner.steps / len(standings.learner))
        share = (shares.steps[CHECK] + cost) / (shares.total + cost)
        self._check_steps = self._check_steps or int(cost)
        is_last = not self._has_last_check and self._check_steps <= self._steps_left <= 3 * self._check_steps
        # A clone is tried only against a champion. A learner that imitates may soon need none.
        is_first = self._archive_leads and not (len(champion.returns) or self._imitates)
        if champion.wants_clone(shown := self._shown_returns.last(_RECENT), shares.total):
            self._check_clone(ARCHIVE, shown)
        elif share < _CHECKS * (_URGENT if is_last or is_first else 1):
            self._has_last_check |= is_last
            champion.nominate(self._model.policy)
            self._order_episodes()

    def _end_check(self) -> None:
        """Crown the candidate or not. After the learner's check, a stale champion plays again, or else the learner's
        training episodes are cloned if they are better than any deterministic play.
        """
        champion, steps, returns = self._champion, self._shares.total, np.array(self._checked)
        champion.judge(returns, steps)
        self._last_returns[CHECK], self._check_steps = float(returns.mean()), steps - self._check_began
        if champion.kind == OWN and champion.is_stale(steps, self._has_last_check):
            champion.nominate(self._model.policy, CHAMPION)
            self._order_episodes()
        elif champion.kind == OWN and champion.wants_clone(present := self._standings.present(0), steps):
            self._check_clone(LEARNER, present)

    def _check_clone(self, teacher: str, returns: np.ndarray) -> None:
        if self._shelves[teacher] and self._steps_left >= self._check_steps:
            lessons = self._lessons(self._best_episodes(teacher))
            self._champion.nominate_clone(self._model.policy, lessons, returns, self._shares.total)
            self._order_episodes()

    def _best_episodes(self, player: str) -> list[Steps]:
        """The better half of its latest."""
        returns = np.array([episode.rewards.sum() for episode in self._shelves[player]])
        return list(compress(self._shelves[player], returns >= np.median(returns) - tolerance(returns)))

    def _order_episodes(self) -> None:
        self._checked, self._check_episodes = [], 0
        self._check_began, self._checked_before = self._shares.total, self._shares.steps[CHECK]

    @property
    def _check_needs_more(self) -> bool:
        """A check has as many episodes as fill a turn. It is judged once all have ended, or short ones would rule."""
        is_short = self._check_episodes < FEWEST or self._shares.steps[CHECK] < self._checked_before + SHORTEST_TURN
        return is_short and self._champion.candidate is not None

    def _lessons(self, episodes: Iterable[Steps]) -> Lessons:
        normalizer = self._model.get_vec_normalize_env()

        def in_units(rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
            return rewards if normalizer is None else normalizer.normalize_reward(rewards).astype(np.float64)

        rng = self._reward.random_stream("imitation")
        return Lessons(map(without_loops, episodes), self._inputs, in_units, self._model.gamma, rng)

    @property
    def _steps_left(self) -> int:
        return self._model._total_timesteps - self._model.num_timesteps
