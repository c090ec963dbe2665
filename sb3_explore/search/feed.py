"""With a stated weight, the user's own policy learns the task's reward and the bonus. Nobody else plays."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from sb3_explore.integration.feeds import Feed
from sb3_explore.integration.inputs import PolicyInputs
from sb3_explore.integration.rollout import Rollout, RolloutReader
from sb3_explore.integration.steps import RawSteps
from sb3_explore.observations.transitions import Transitions
from sb3_explore.rewards.intrinsic import Collected, IntrinsicReward
from sb3_explore.search.coach import Coach
from sb3_explore.search.records import Cutter, Steps
from sb3_explore.search.scoring import Scorer, Scores
from sb3_explore.search.standings import Standings
from sb3_explore.state.snapshots import Names, restore_attributes


class CoachedFeed(Feed):
    """Reads an on-policy learner's rollouts into episodes, for the bonus's critic and for self-imitation."""

    saved: ClassVar[Names] = ("_coach", "_standings", "_longest")
    goes_last = True

    def __init__(self, model: Any, reward: IntrinsicReward) -> None:
        super().__init__(model, reward)
        self._coach, self._standings = Coach(reward), Standings()
        self._longest = 0

    def pass_to(self, model: Any, reward: IntrinsicReward) -> bool:
        if is_same := super().pass_to(model, reward):
            self._coach.reward = reward
        return is_same

    def take_up(self, stored: dict[str, Any]) -> None:
        super().take_up(stored)
        restore_attributes(self._coach.form, stored.get("form", {}))  # all that format 2 has

    def start(self, learn: Mapping[str, Any], steps: RawSteps, continues: bool) -> None:
        model = self._model
        self._inputs = inputs = PolicyInputs(model)
        self._reader = RolloutReader(model, inputs, self._coach.reshapes_task)
        self._coach.start(model, steps, inputs)
        if not continues:
            self._scorer, self._cutter = Scorer(model._last_episode_starts, self._longest), Cutter(model.n_envs)

    def before_rollout(self) -> None:
        self._coach.imitate_records(self._model.policy)

    def note_step(self, step: Mapping[str, Any]) -> None:
        self._scorer.note_step(step["dones"])

    def note_last(self, step: Mapping[str, Any]) -> bool:
        self._reader.note_step(step)
        return True

    def note_batch(self, batch: Transitions) -> None:
        if self.explores:
            self._coach.note_batch(batch)

    def after_rollout(self, collected: Collected) -> None:
        (rollout, scores), standings = self._score(), self._standings
        for *_, record in self._cutter.cut(Steps(*rollout[:5]), scores.ends, scores.totals > standings.record_level):
            self._coach.keep(record)
        # The policy is its own scout, and its lead is over its first returns.
        standings.follows = True
        standings.note_returns(scores.returns, scores.ends.size, is_learners=True, is_scouts=True)
        self._coach.set_need(standings.need)
        self._coach.pay_task(rollout, self._model.policy)
        self._coach.pay_bonus(rollout, collected)

    def finish(self, unfinished: Collected | None) -> None:
        if len(self._reader):
            rollout, scores = self._score()
            self._cutter.cut(Steps(*rollout[:5]), scores.ends, np.zeros_like(scores.ends))

    def logs(self) -> dict[str, float]:
        return {} if self._coach.divergence is None else {"imitation_kl": self._coach.divergence}

    def _score(self) -> tuple[Rollout, Scores]:
        rollout = self._reader.take()
        scores = self._scorer.score(rollout.rewards)
        self._longest = self._scorer.longest
        if self._longest and (scores.ends & ~rollout.terminated).any():
            self._coach.form.time_limit = self._longest
        if scores.voids_earlier:
            self._standings.forget()
        self._coach.form.update(rollout.rewards.ravel(), rollout.terminated.ravel(), self._coach.gamma)
        return rollout, scores
