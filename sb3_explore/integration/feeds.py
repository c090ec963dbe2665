"""How the two parts of a reward reach each kind of learner."""

import warnings
from typing import Any

import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from sb3_explore.integration.rare_actions import UnsolvedStates, has_discrete_actions, rarity_advantages
from sb3_explore.integration.rehearsal import Rehearsal, can_rehearse
from sb3_explore.integration.replay import BonusReplay
from sb3_explore.integration.rollout import add_to_rollout, withhold_rewards
from sb3_explore.integration.steps import RawSteps
from sb3_explore.observations.encoding import flatten
from sb3_explore.observations.hashing import hash_rows
from sb3_explore.observations.transitions import Transitions
from sb3_explore.rewards.intrinsic import Collected, IntrinsicReward

# Rounds of training after which a learner that has drawn no sample through the bonus is reported.
_UNREAD_ROUNDS = 20


class OnPolicyFeed:
    """Changes the rewards, advantages and returns of each full rollout buffer."""

    def __init__(self, model: OnPolicyAlgorithm, reward: IntrinsicReward, steps: RawSteps, earlier: Any) -> None:
        """:param earlier: The feed of this model's last ``learn``, if that had this callback."""
        self._model, self._reward, self._steps = model, reward, steps
        self._critic_rows: list[np.ndarray] = []
        self._states: list[np.ndarray] = []
        self._unsolved: UnsolvedStates = getattr(earlier, "_unsolved", UnsolvedStates())
        self.rehearsal: Rehearsal | None = getattr(earlier, "rehearsal", None)
        if self.rehearsal is None and reward.uses("rehearse") and can_rehearse(model):
            self.rehearsal = Rehearsal(model, reward.random_stream("rehearse"))

    def start_episodes(self) -> None:
        if self.rehearsal is not None:
            self.rehearsal.start_episodes()

    def before_rollout(self) -> None:
        if self.rehearsal is not None and self._reward.task is not None:
            self.rehearsal.train(self._reward.task.yielding.need)

    def note_step(self, step: dict[str, Any]) -> None:
        if self._reward.reshapes_task:
            # A copy, since SB3 goes on to add the value of a timed-out state to this array.
            withhold_rewards(self._model.rollout_buffer, np.array(step["rewards"]))

    def note_batch(self, batch: Transitions) -> None:
        if self._reward.critic is not None:
            self._critic_rows.append(flatten(self._reward.view.space, batch.observations))
        # Normalised observations never repeat. Raw ones do, but a part of them may hide what a loop has achieved.
        if self.rehearsal is not None and self._steps.beneath_normalizer is not None and self._reward.view.is_whole:
            self._states.append(hash_rows(batch.observations))

    def after_rollout(self, collected: Collected) -> None:
        buffer, reward = self._model.rollout_buffer, self._reward
        rows, states, self._critic_rows, self._states = self._critic_rows, self._states, [], []
        shape = buffer.rewards.shape
        task = collected.task.reshape(shape) if reward.reshapes_task else np.zeros(shape)
        if reward.critic is None or reward.task is None:
            add_to_rollout(buffer, collected.rewards.reshape(shape) + task)
        else:
            add_to_rollout(buffer, task)
            self._mix_advantages(rows, collected.unweighted.reshape(shape))
        if self.rehearsal is not None and reward.task is not None and collected.paid is not None:
            # Where every episode is paid, none is a rare find.
            if reward.task.yielding.paid_share < 1:
                keys = np.concatenate(states).reshape(shape) if states else None
                self.rehearsal.record(task, collected.ends.reshape(shape), collected.paid.reshape(shape), keys)
            else:
                self.rehearsal.start_episodes()

    def finish(self, unfinished: Collected | None) -> None:
        """SB3 does not learn from a rollout that was cut short."""
        vars(self._model.rollout_buffer).pop("add", None)

    def _mix_advantages(self, rows: list[np.ndarray], bonuses: np.ndarray) -> None:
        buffer, reward = self._model.rollout_buffer, self._reward
        assert reward.critic is not None and reward.task is not None
        if not (weight := reward.weight):
            return
        rows = [*rows, flatten(reward.view.space, self._steps.recorder.observations)]
        own = reward.critic.advantages(np.concatenate(rows), bonuses)
        retries: np.ndarray | float = 0.0
        if reward.uses("rare_actions") and has_discrete_actions(self._model):
            # The pull outlasts the bonus, so that the learner can undo what that has taught it.
            pull = rarity_advantages(self._model.action_space, buffer.log_probs) / reward.strength
            own += reward.task.yielding.doubt * pull
            # Where a policy is stuck, the task's advantages vanish, so there the pull is sized by what is to be won.
            stakes = self._unsolved.stakes(buffer.values, buffer.episode_starts > 0)
            retries = weight * reward.task.yielding.stall * stakes * pull
        has_signal = reward.task.reward.size(reward.gamma) > 0
        buffer.advantages[:] = reward.critic.mixed(buffer.advantages if has_signal else None, own, weight) + retries


class OffPolicyFeed:
    """Puts ``BonusReplay`` in the place of the replay buffer while the learner trains."""

    def __init__(self, model: OffPolicyAlgorithm, reward: IntrinsicReward, steps: RawSteps, earlier: Any) -> None:
        self._model, self._replay = model, BonusReplay(model, reward, steps)
        self._rows: list[int] = []
        self._rounds = 0

    def start_episodes(self) -> None:
        """Nothing here outlasts a rollout."""

    def before_rollout(self) -> None:
        self._model.replay_buffer = self._replay.buffer

    def note_step(self, step: dict[str, Any]) -> None:
        self._rows.append(self._replay.buffer.pos)

    def note_batch(self, batch: Transitions) -> None:
        """The replay buffer has all that is needed of it."""

    def after_rollout(self, collected: Collected) -> None:
        model = self._model
        self._store(collected)
        vars(model)["replay_buffer"] = self._replay
        self._rounds += bool(model.gradient_steps) and model.num_timesteps > model.learning_starts
        if self._rounds == _UNREAD_ROUNDS and not self._replay.was_read:
            warnings.warn(
                f"{type(model).__name__} has not drawn its samples from `model.replay_buffer`, so it learns without "
                "the bonus. With a training loop of your own, use VecBonusWrapper instead of the callback.",
                stacklevel=2,
            )

    def finish(self, unfinished: Collected | None) -> None:
        self.before_rollout()
        if unfinished is not None:
            self._store(unfinished)
        self._replay.close()

    def _store(self, collected: Collected) -> None:
        rows, self._rows = self._rows, []
        self._replay.store(rows, collected)
