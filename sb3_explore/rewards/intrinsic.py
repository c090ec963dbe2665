"""From transitions to rewards: the one path through score, scaling and weight that all attachments share."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch as th

from sb3_explore.bonuses.episodes import Episodes, EpisodicBonus
from sb3_explore.observations.batches import leaves
from sb3_explore.observations.transitions import Transitions
from sb3_explore.rewards.assembly import Assembly
from sb3_explore.rewards.task_model import TaskModel

# A large rollout of images would otherwise be turned into floats all at once.
_SCORED_BYTES = 2**23
# With a critic of its own, the bonus's advantages start at this multiple of the task's. At 1, traps win.
_STREAM_WEIGHT = 3.0
# They keep this share of that once the task is learnt, so that a first reward does not end the search for others.
_STREAM_FLOOR = 1 / 30
# Off-policy, whatever leads must stand clear of the noise in the learner's values. Until the task first pays, that is
# the bonus, and the task's costs are a small share of it. From then on, a goal outweighs an episode's whole bonus.
_SEARCH_WEIGHT, _SEARCH_COST_SHARE = 0.3, 0.02
_PAID_WEIGHT, _PAID_TASK_SIZE = 0.03, 10.0
# SAC's entropy coefficient starts at 1, which leaves values of about 10 everywhere. A goal must outweigh those too.
_BEST_VALUE_WITH_ENTROPY = 100.0
# A state may be worth this many times the mean bonus, earned for ever.
_BONUS_HEADROOM = 3
_USUAL_GAMMA = 0.99


class Rewards(NamedTuple):
    """The two parts of what a learner is paid. An attachment hands them over apart, and a learner may add them."""

    task: np.ndarray
    bonus: np.ndarray


class Collected(NamedTuple):
    """What new transitions earned."""

    rewards: np.ndarray
    unweighted: np.ndarray
    episodic: np.ndarray | None
    scores: np.ndarray
    #: The env's rewards in the form that the learner is to get.
    task: np.ndarray
    #: Whether each step's episode has been paid so far, where that is followed.
    paid: np.ndarray | None
    #: The env's rewards as they came, and where episodes terminated or ended in either way.
    offered: np.ndarray
    terminated: np.ndarray
    ends: np.ndarray


class IntrinsicReward(Assembly):
    """Scores transitions, lets the bonus learn from them, and keeps the figures."""

    @property
    def weight(self) -> float:
        """The current weight."""
        usual, off_policy = self._default_weights
        default = (self._off_policy and off_policy) or usual
        if self.automatic:
            if self.critic is not None:
                default = _STREAM_WEIGHT
            elif self._is_replayed:
                default = _PAID_WEIGHT if self.has_paid else _SEARCH_WEIGHT
        return self.weighting(default * self.strength, self._progress())

    @property
    def strength(self) -> float:
        """The share of the automatic weight that has not yielded to the task."""
        if not self.automatic:
            return 1.0
        if self.task is not None:
            return self.task.strength
        return self.need if self.critic is None else _STREAM_FLOOR + (1 - _STREAM_FLOOR) * self.need

    @property
    def has_paid(self) -> bool:
        """Whether the task is known to have rewarded a step."""
        return self.task is not None and self.task.has_paid

    @property
    def gamma(self) -> float:
        """The discount for which the canonical form keeps the best policy."""
        return next(each for each in (self._learner_gamma, self.options.gamma, _USUAL_GAMMA) if each is not None)

    @property
    def reshapes_task(self) -> bool:
        """Whether the learner gets the task's reward in its canonical form."""
        return self.automatic or self.critic is not None

    def task_rewards(self, rewards: np.ndarray, discounts: np.ndarray) -> np.ndarray:
        """The env's rewards as the learner is to get them; see ``TaskReward.canonical``."""
        if self.task is None or not self.reshapes_task:
            return rewards
        return self.task.reward.canonical(rewards, discounts, self.gamma) * self._task_size(self.task)

    def ceiling(self) -> float:
        """A value that no state exceeds."""
        assert self.task is not None
        best = self.task.reward.best_value(self.gamma) * self._task_size(self.task)
        return best + _BONUS_HEADROOM * self.weight / max(1 - self.gamma, 1e-9)

    def _task_size(self, task: TaskModel) -> float:
        if not self._is_replayed:
            return 1.0
        if self.has_paid:
            least_best_value = _BEST_VALUE_WITH_ENTROPY if self._values_entropy else 0
            return max(_PAID_TASK_SIZE, least_best_value / max(1, task.reward.best_value(self.gamma)))
        # The costs grow as the bonus loses patience, in case they are all that the task has to say.
        return min(_PAID_TASK_SIZE, _SEARCH_WEIGHT * _SEARCH_COST_SHARE / task.yielding.strength**2)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if hasattr(self, "_n_envs"):
            self.start_episodes(self._n_envs)

    def plan(self, steps_left: int) -> None:
        """Say how many more steps training takes. ``total_timesteps`` overrules it."""
        extends = self.last_step is not None and self.steps >= self.last_step
        self.last_step = self.options.total_timesteps or self.steps + steps_left
        fade = self.weighting.fade
        if steps_left and fade and self._progress() > fade[0] and (extends or self._progress() >= fade[1]):
            warnings.warn(
                f"After {self.steps:,} earlier steps, the bonus starts this learn() faded to a weight of "
                f"{self.weight:.3g}. If training takes several calls, give their sum as `total_timesteps`.",
                stacklevel=2,
            )

    def start_episodes(self, n_envs: int) -> None:
        """Say that all envs were reset."""
        self._n_envs = n_envs
        self.bonus._note_envs(n_envs)
        self._forget_episodes()
        self._statistics.start_episodes(n_envs)
        if self.task is not None:
            self.task.start_episodes(n_envs)

    def collect(
        self, batch: Transitions, task_rewards: np.ndarray, learn: bool = True, offered: np.ndarray | None = None
    ) -> Collected:
        """Score new transitions, then learn from them. Their rows go through the envs, step after step.

        :param task_rewards: The task's own rewards, for the logs.
        :param offered: The rewards that reach this attachment, if a wrapper has hidden or changed the task's.
        """
        offered, paid = task_rewards if offered is None else offered, None
        _check_finite(offered)
        if learn and self.task is not None:
            paid = self.task.update(batch, offered, self.gamma)
        batch = self._tracked(batch, learn)
        scores, weight = self._score(batch), self.weight
        if learn:
            self._note_scores(scores)
        # Frozen before its first step, a scaling has nothing to scale by.
        scaled = self._scaling(scores) if learn or self.steps or not self._scaling_name else np.zeros(len(batch))
        if self.steps < self.options.warmup:
            scaled = np.where(self.steps + np.arange(len(batch)) < self.options.warmup, 0, scaled)
        rewards = weight * scaled
        self._book(batch, task_rewards, rewards, learn)
        if self.task is not None:
            self.task.escapes.note_cells(self.bonus._cells_seen())
        task = self.task_rewards(offered, self.gamma * ~batch.terminated) if self.steps else offered
        ends = batch.terminated | batch.truncated
        return Collected(rewards, scaled, batch.episodic, scores, task, paid, offered, batch.terminated, ends)

    def observe(self, batch: Transitions, task_rewards: np.ndarray, offered: np.ndarray) -> Collected:
        """``collect`` for steps that nobody is paid a bonus for. The bonus learns from them, and scores none."""
        _check_finite(offered)
        self._forget_episodes()
        self._book(batch, task_rewards, None, learn=True)
        zeros, scores = np.zeros(len(batch)), np.full(len(batch), self._scores.mean)
        ends = batch.terminated | batch.truncated
        return Collected(zeros, zeros, None, scores, offered, None, offered, batch.terminated, ends)

    def joined(self, pieces: Sequence[Collected]) -> Collected:
        """Successive results of ``collect`` as one, with all the task's rewards in the latest canonical form."""
        if len(pieces) == 1:
            return pieces[0]
        fields: list[Any] = [None if each[0] is None else np.concatenate(each) for each in zip(*pieces, strict=True)]
        whole = Collected(*fields)
        return whole._replace(task=self.task_rewards(whole.offered, self.gamma * ~whole.terminated))

    def note_episodes(self, infos: Sequence[dict[str, Any]], dones: np.ndarray) -> None:
        """Log the returns that a monitor reports, if any: it sees whole games where the learner sees lives."""
        for env in dones.nonzero()[0].tolist():
            if "episode" in infos[env]:
                self._statistics.note_monitored(float(infos[env]["episode"]["r"]))

    def rescore(self, batch: Transitions) -> np.ndarray:
        """The reward that replayed transitions earn now. The bonus learns nothing from them."""
        weight = self.weight
        if weight == 0 or self.steps <= self.options.warmup:
            return np.zeros(len(batch))
        scores = self._score(batch)
        if self._is_replayed and self.has_paid:
            # Old steps score lower than new ones, and the weight is to be the mean of what the learner gets.
            self._scaling.update(scores[:, None])
        return weight * self._scaling(scores)

    def flush(self) -> None:
        """Let the bonus learn from the queued transitions."""
        if self._queue:
            batch, self._queue, self._queued = Transitions.concatenate(self._queue), [], 0
            with th.inference_mode(False), th.enable_grad():
                self.bonus.update(batch)

    def logs(self) -> dict[str, float]:
        """The figures for SB3's logger."""
        figures = {"weight": self.weight, "score": self._scores.mean, "score_std": self._scores.std}
        if self.task is not None:
            figures |= {"paid_share": self.task.yielding.paid_share, "lasting_share": self.task.lasting_share}
        if self.critic is not None and np.isfinite(self.critic.explained_variance):
            figures["explained_variance"] = self.critic.explained_variance
        figures |= self._statistics.figures() | self.bonus.diagnostics()
        return {f"explore/{name}": float(value) for name, value in figures.items()}

    def _forget_episodes(self) -> None:
        self._episodes = Episodes(self.bonus, self._n_envs) if isinstance(self.bonus, EpisodicBonus) else None

    def _tracked(self, batch: Transitions, learn: bool) -> Transitions:
        return batch if self._episodes is None else replace(batch, episodic=self._episodes.track(batch, learn))

    def _note_scores(self, scores: np.ndarray) -> None:
        self._scaling.update(scores.reshape(-1, self._n_envs))
        self._scores.update(scores)

    def _book(self, batch: Transitions, task_rewards: np.ndarray, rewards: np.ndarray | None, learn: bool) -> None:
        """Add steps to the figures, and queue them for the bonus."""
        returns = self._statistics.update(task_rewards, rewards, batch.terminated | batch.truncated)
        if learn:
            self.steps += len(batch)
            self.bonus._untouched = False
            if self.weighting.bandit is not None:
                self.weighting.bandit.update(len(batch), returns)
            self._queue.append(batch)
            self._queued += len(batch)
            if self.bonus._wants_update(self._queued):
                self.flush()

    def _progress(self) -> float:
        return min(1.0, self.steps / self.last_step) if self.last_step else 0.0

    def _score(self, batch: Transitions) -> np.ndarray:
        rows = max(64, _SCORED_BYTES * len(batch) // max(1, sum(each.nbytes for each in leaves(batch.observations))))
        if len(batch) > rows:
            return np.concatenate([self._score(batch[start : start + rows]) for start in range(0, len(batch), rows)])
        scores = np.array(self.bonus.score(batch), dtype=np.float64)
        name = type(self.bonus).__name__
        if scores.shape not in ((len(batch),), (len(batch), 1)):
            raise ValueError(f"{name}.score must give an array of shape ({len(batch)},); got shape {scores.shape}.")
        if not np.isfinite(scores).all():
            raise ValueError(
                f"{name}.score gave a bonus that is not finite (NaN or infinity). "
                "Check it for a division by zero, or lower its learning rate."
            )
        return scores.ravel()


def _check_finite(rewards: np.ndarray) -> None:
    if np.count_nonzero(np.isfinite(rewards)) < len(rewards):
        raise ValueError(
            "The env gave a reward that is NaN or infinite. Fix the env; SB3's VecCheckNan finds the step."
        )
