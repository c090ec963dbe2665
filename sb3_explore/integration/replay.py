"""The bonus in an off-policy learner's replay samples. The buffer itself keeps the task's rewards."""

import operator
import zlib
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from sb3_explore.bonuses.episodes import Episodes, EpisodicBonus
from sb3_explore.integration.steps import RawSteps
from sb3_explore.integration.value_guard import can_guard, guard
from sb3_explore.observations.batches import take
from sb3_explore.observations.transitions import Transitions
from sb3_explore.rewards.intrinsic import Collected, IntrinsicReward, Rewards

_WALKED_ROWS = 256


class _IndexSpy:
    """Stands in for a buffer's actions during ``sample``, to learn which slots were drawn."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.reads: list[Any] = []

    def __getitem__(self, index: Any) -> np.ndarray:
        self.reads.append(index[:2])
        return self.array[index]


class BonusReplay:
    """Stands in for the replay buffer while the learner trains, and adds the bonus to what is sampled."""

    def __init__(self, model: OffPolicyAlgorithm, reward: IntrinsicReward, steps: RawSteps) -> None:
        rescore = reward.options.replay != "stored"
        assert model.replay_buffer is not None
        self.buffer: ReplayBuffer = model.replay_buffer
        self._model, self._reward, self._steps, self._rescore = model, reward, steps, rescore
        self._guards = reward.uses("guard_values") and can_guard(model)
        #: Whether a reward depends on more than its transition.
        self.has_episodic = isinstance(reward.bonus, EpisodicBonus) or not rescore
        # In these two cases the buffer does not hold an episode's last observation exactly.
        self._inexact_ends = self.buffer.optimize_memory_usage or steps.beneath_normalizer is not None
        # Plain data on the buffer, so that it is saved with it and still loads without this package.
        name = type(reward.bonus).__name__
        if getattr(self.buffer, "explore_terms", {}).get("name") != name:
            terms = {key: np.zeros_like(self.buffer.rewards) for key in ("unweighted", "episodic")}
            vars(self.buffer)["explore_terms"] = {"format_version": 1, "name": name, "seal": None, **terms}
        self._terms = vars(self.buffer)["explore_terms"]
        if self._terms.get("seal", self._seal()) != self._seal():
            self._work_out_terms()
        self._terms["seal"] = None
        #: Whether the learner has drawn any reward through this object.
        self.was_read = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return type(self.buffer)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or "was_read" not in vars(self):
            vars(self)[name] = value
        else:  # once this object is built, whatever else the learner sets is meant for the buffer
            setattr(self.buffer, name, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.buffer, name)

    def __reduce__(self) -> Any:
        # An exception in train() leaves this object on the model; it must then be saved as the bare buffer.
        return operator.getitem, ([self.buffer], 0)

    def add(self, *args: Any, **kwargs: Any) -> None:
        """SB3 hands a rollout the object that it finds on the model, which after an update is this one.

        Putting the buffer back also ends the bonus on a model that, after an exception, learns without the callback.
        """
        self._model.replay_buffer = self.buffer
        self.buffer.add(*args, **kwargs)

    def close(self) -> None:
        """Note what the buffer holds, so that a later run can tell whether rows were added without the callback."""
        self._terms["seal"] = self._seal()

    def store(self, rows: list[int], collected: Collected) -> None:
        """Keep what the steps in these rows of the buffer earned."""
        self._terms["unweighted"][rows] = collected.unweighted.reshape(len(rows), -1)
        if collected.episodic is not None:
            self._terms["episodic"][rows] = collected.episodic.reshape(len(rows), -1)

    def sample(self, batch_size: int, env: VecNormalize | None = None, **kwargs: Any) -> Any:
        """The buffer's own sample, with the bonus added to its rewards, once those are canonical or normalised."""
        spy = vars(self.buffer)["actions"] = _IndexSpy(self.buffer.actions)
        try:
            samples = self.buffer.sample(batch_size, self._as_normalizer(env), **kwargs)
        finally:
            self.buffer.actions = spy.array
        if sum(np.size(rows) for rows, _ in spy.reads) != len(samples.rewards):
            raise TypeError(
                f"The bonus cannot tell which transitions {type(self.buffer).__name__} samples. "
                "Use one of SB3's replay buffers, or VecBonusWrapper instead of the callback."
            )
        rows, envs = (np.concatenate(indices) for indices in zip(*spy.reads, strict=True))
        bonuses = (
            self._n_step_sums(rows, envs) if isinstance(self.buffer, NStepReplayBuffer) else self._bonuses(rows, envs)
        )
        task = samples.rewards
        if self._reward.reshapes_task:
            gammas: Any = self._reward.gamma if getattr(samples, "discounts", None) is None else samples.discounts
            discounts = th.as_tensor(gammas, dtype=th.float64, device="cpu").numpy() * (1 - samples.dones.cpu().numpy())
            if isinstance(self.buffer, HerReplayBuffer) and self._reward.task is not None:
                # Relabelled steps are paid rewards that the env may never have given.
                self._reward.task.reward.widen(task.cpu().numpy(), discounts == 0)
            task = task.new_tensor(self._reward.task_rewards(task.cpu().double().numpy(), discounts))
            if self._guards and self._reward.has_paid:
                task = task + guard(self._model, samples, discounts, self._reward.ceiling())
        return samples._replace(rewards=task + task.new_tensor(bonuses).view_as(task))

    def rewards_of(self, rows: np.ndarray, envs: np.ndarray) -> Rewards:
        """What the given slots of the buffer earn now, for a learner that reads the buffer without ``sample``."""
        task, normalizer = self.buffer.rewards[rows, envs], self._model.get_vec_normalize_env()
        if self._reward.reshapes_task:
            goes_on = 1 - self.buffer.dones[rows, envs] * (1 - self.buffer.timeouts[rows, envs])
            task = self._reward.task_rewards(task.astype(np.float64), self._reward.gamma * goes_on.astype(np.float64))
        elif normalizer is not None:
            task = normalizer.normalize_reward(task)
        return Rewards(task, self._bonuses(rows, envs))

    def _as_normalizer(self, env: VecNormalize | None) -> Any:
        """The canonical form takes the place of normalised rewards."""
        if env is None or not self._reward.reshapes_task:
            return env
        return SimpleNamespace(normalize_obs=env.normalize_obs, normalize_reward=np.asarray)

    def _seal(self) -> tuple[int, int]:
        filled = slice(self.buffer.size())
        return self.buffer.pos, zlib.crc32(
            self.buffer.actions[filled].data, zlib.crc32(self.buffer.rewards[filled].data)
        )

    def _work_out_terms(self) -> None:
        """Walk through the buffer, oldest row first, since some rows have no terms or those of an overwritten row."""
        buffer, bonus = self.buffer, self._reward.bonus
        self._terms["unweighted"][: buffer.size()] = np.nan
        if isinstance(bonus, EpisodicBonus) and buffer.size():
            episodes, order = Episodes(bonus, buffer.n_envs), np.roll(np.arange(buffer.size()), -buffer.pos)
            for rows in np.split(order, range(_WALKED_ROWS, len(order), _WALKED_ROWS)):
                batch = self._transitions(rows.repeat(buffer.n_envs), np.tile(np.arange(buffer.n_envs), len(rows)))
                self._terms["episodic"][rows] = episodes.track(batch, learn=False).reshape(len(rows), -1)

    def _bonuses(self, rows: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """The bonus of the given slots of the buffer, at the current weight."""
        self.was_read = True
        rows, envs = np.broadcast_arrays(rows, envs)
        if not (weight := self._reward.weight):
            return np.zeros(rows.shape, np.float32)
        stored = weight * self._terms["unweighted"][rows, envs]
        keeps = np.isfinite(stored) & (not self._rescore or (self._inexact_ends and self.buffer.dones[rows, envs] > 0))
        if keeps.all():
            return stored
        fresh = self._reward.rescore(self._transitions(rows.ravel(), envs.ravel())).reshape(rows.shape)
        return np.where(keeps, stored, fresh)

    def _n_step_sums(self, rows: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Discounted sums over the buffer's own windows, which stop at an episode's end and at the newest step."""
        buffer: Any = self.buffer
        rows, envs = np.broadcast_arrays(
            (rows[:, None] + np.arange(buffer.n_steps)) % buffer.buffer_size, envs[:, None]
        )
        stops = (buffer.dones[rows, envs] > 0) | (rows == (buffer.pos - 1) % buffer.buffer_size)
        inside = stops.cumsum(axis=1) == stops
        bonuses = np.zeros(rows.shape)
        bonuses[inside] = self._bonuses(rows[inside], envs[inside])
        return bonuses @ buffer.gamma ** np.arange(buffer.n_steps)

    def _transitions(self, rows: np.ndarray, envs: np.ndarray) -> Transitions:
        buffer, space = self.buffer, self._steps.action_space
        if buffer.optimize_memory_usage:
            successors = take(buffer.observations, ((rows + 1) % buffer.buffer_size, envs))
        else:
            successors = take(buffer.next_observations, (rows, envs))
        actions = buffer.actions[rows, envs].reshape(len(rows), *(space.shape or ()))
        if isinstance(space, spaces.Box):
            policy = self._model.policy
            actions = policy.unscale_action(actions) if policy.squash_output else actions
            actions = np.clip(actions, space.low, space.high)
        truncated = buffer.timeouts[rows, envs] > 0
        return Transitions(
            self._steps.read(take(buffer.observations, (rows, envs))),
            actions.astype(space.dtype),
            self._steps.read(successors),
            (buffer.dones[rows, envs] > 0) & ~truncated,
            truncated,
            self._terms["episodic"][rows, envs] if isinstance(self._reward.bonus, EpisodicBonus) else None,
        )
