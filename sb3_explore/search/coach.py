"""What a policy learns from: the task's reward in its standard form, and if it explores, the bonus and the records."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sb3_explore.integration.inputs import PolicyInputs
from sb3_explore.integration.rare_actions import has_discrete_actions, rarity_advantages
from sb3_explore.integration.rollout import Rollout, add_to_rollout, replace_rewards
from sb3_explore.integration.steps import RawSteps
from sb3_explore.observations.encoding import flatten
from sb3_explore.observations.transitions import Transitions
from sb3_explore.rewards.intrinsic import Collected, IntrinsicReward
from sb3_explore.rewards.standard import StandardForm
from sb3_explore.search.imitation import Lessons, imitate
from sb3_explore.search.records import Shelf, Steps, without_loops
from sb3_explore.state.snapshots import Stateful

_RECORDS = 64
# One step of self-imitation for every so many env steps: a quarter or less of PPO's own.
_STEPS_PER_BATCH = 256
# With a critic of its own, the bonus's advantages start at this multiple of the task's. At 1, traps win.
_STREAM_WEIGHT = 3.0
# They keep this share of that once the task is learnt, so that a first reward does not end the search for others.
_STREAM_FLOOR = 1 / 30


class Coach(Stateful):
    """Rewrites the model's rollout buffer for whichever policy has filled it, and keeps the records."""

    saved = ("form", "records", "_rng")

    def __init__(self, reward: IntrinsicReward) -> None:
        self.reward, self._rng = reward, reward.random_stream("imitation")
        self.form, self.records = StandardForm(), Shelf(_RECORDS)
        self._batches_due, self._need = 0.0, 1.0
        #: How far the last self-imitation moved the policy, if the model has a ``target_kl``.
        self.divergence: float | None = None

    def start(self, model: Any, steps: RawSteps, inputs: PolicyInputs) -> None:
        """Say that ``learn`` begins."""
        self._model, self._steps, self._inputs = model, steps, inputs
        self._critic_rows: list[np.ndarray] = []
        self._latest: Rollout | None = None
        self.set_need(self._need)

    def set_need(self, need: float) -> None:
        """Say how much the policy that explores still needs the bonus, from 1 to 0. An automatic weight follows it."""
        self._need, reward = need, self.reward
        if reward.automatic:
            reward.tariff.default = (
                reward.default_weight if reward.critic is None else _STREAM_WEIGHT
            ) * self._strength

    @property
    def reshapes_task(self) -> bool:
        """Whether policies get the task's reward in its standard form."""
        return self.reward.automatic or self.reward.critic is not None

    @property
    def gamma(self) -> float:
        """The discount with which the buffer computes advantages now."""
        return self._model.rollout_buffer.gamma

    @property
    def has_signal(self) -> bool:
        """Whether the task has said anything. Until then its advantages are only its critic's error."""
        return self.form.size(self.gamma) > 0

    def note_batch(self, batch: Transitions) -> None:
        """Take in steps of a policy that explores."""
        if self.reward.critic is not None:
            self._critic_rows.append(flatten(self.reward.view.space, batch.observations))

    def keep(self, record: Steps) -> None:
        """Take in an episode whose return stands out."""
        if self.reward.uses("rehearse"):
            self.records.add(without_loops(record))

    def pay_task(self, rollout: Rollout, policy: Any) -> None:
        """Put the task's rewards in their standard form into the buffer that this policy has filled."""
        if self.reshapes_task:
            rewards = self._in_units(rollout.rewards, rollout.terminated) + rollout.bootstraps
            replace_rewards(self._model, policy, rewards)

    def pay_bonus(self, rollout: Rollout, collected: Collected) -> None:
        """Add the bonus to the full buffer: to its advantages if the bonus has a critic, or else to its rewards."""
        buffer, reward, rows, self._critic_rows = self._model.rollout_buffer, self.reward, self._critic_rows, []
        self._batches_due += buffer.rewards.size / _STEPS_PER_BATCH
        self._latest = rollout if getattr(self._model, "target_kl", None) else None
        if reward.critic is None:
            add_to_rollout(buffer, collected.rewards)
        elif weight := reward.tariff.weight:
            rows.append(flatten(reward.view.space, self._steps.recorder.observations))
            own = reward.critic.advantages(np.concatenate(rows), collected.unweighted.reshape(buffer.rewards.shape))
            if reward.uses("rare_actions") and has_discrete_actions(self._model):
                pull = rarity_advantages(self._model.action_space, buffer.log_probs, rollout.masks)
                own += self._need / self._strength * pull
            buffer.advantages[:] = reward.critic.mixed(buffer.advantages if self.has_signal else None, own, weight)

    def imitate_records(self, policy: Any) -> None:
        """Take the steps of self-imitation that are due, after the policy's own update."""
        steps, self._batches_due = divmod(self._batches_due, 1)
        if steps and self.records:
            latest = self._latest and Steps(*self._latest[:5])
            own = latest and self.lessons(latest.take((slice(None), env)) for env in range(self._model.n_envs))
            moved = imitate(self._model, policy, self.lessons(self.records), int(steps), own)
            self.divergence = None if own is None else moved

    def lessons(self, episodes: Iterable[Steps]) -> Lessons:
        """Stored episodes, as a policy would see and value them now."""
        return Lessons(episodes, self._inputs, self._in_units, self.gamma, self._rng)

    @property
    def _strength(self) -> float:
        if not self.reward.automatic:
            return 1.0
        return self._need if self.reward.critic is None else _STREAM_FLOOR + (1 - _STREAM_FLOOR) * self._need

    def _in_units(self, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        if self.reshapes_task:
            return self.form(rewards, terminated, self.gamma)
        normalizer = self._model.get_vec_normalize_env()
        return rewards if normalizer is None else normalizer.normalize_reward(rewards).astype(np.float64)
