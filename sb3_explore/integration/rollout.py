"""An on-policy learner's rollout buffer: what it holds of the task, and the rewards that take their place."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor

from sb3_explore.integration.inputs import PolicyInputs
from sb3_explore.observations.batches import Observations, map_leaves
from sb3_explore.rewards.critic import discounted_sums

# At a timeout SB3 adds a value of about 1 to the reward, in single precision. A larger reward would round that away.
_LARGE_REWARD = 1024


class Rollout(NamedTuple):
    """Arrays of shape (steps, envs, ...)."""

    #: What the policy was shown, before normalisation; what it chose; and what it was allowed to, if it takes masks.
    inputs: Observations
    actions: np.ndarray
    masks: np.ndarray | None
    #: The task's rewards before normalisation, with whatever other callbacks have written into the buffer.
    rewards: np.ndarray
    terminated: np.ndarray
    #: What SB3 added to the reward at each timeout: gamma times the value of the last state.
    bootstraps: np.ndarray


class _Step(NamedTuple):
    """One step, or with a further axis all those of a rollout."""

    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    #: The rewards as SB3 has them, before and after it has added to them; and the units of those.
    plain: np.ndarray
    stored: np.ndarray
    unit: Any


class RolloutReader:
    """Follows a rollout from the last place among the callbacks, where the others have had their say."""

    def __init__(self, model: OnPolicyAlgorithm, inputs: PolicyInputs, replaces: bool) -> None:
        """:param replaces: Whether the buffer's rewards are going to be replaced."""
        self._model, self._inputs, self._replaces = model, inputs, replaces
        normalizer = model.get_vec_normalize_env()
        self._normalizer: Any = normalizer
        # The rest of a step goes into the rows of a table. Thousands of small arrays, made between a network's large
        # ones, would keep the allocator from using that memory again.
        self._steps: list[tuple[dict[Any, np.ndarray], np.ndarray | None]] = []
        self._last_inputs: list[Observations] = []
        self._raw_inputs = inputs.raw(model._last_obs)

    def __len__(self) -> int:
        return len(self._steps)

    def note_step(self, step: Mapping[str, Any]) -> None:
        """Take in a callback's ``locals``."""
        stored, dones, normalizer = step["rewards"], step["dones"], self._normalizer
        rewards, unit, terminated = stored.astype(np.float64), 1.0, dones.astype(bool)
        if normalizer is not None and normalizer.norm_reward:
            unit = float(np.sqrt(normalizer.ret_rms.var + normalizer.epsilon))
            rewards = normalizer.old_reward + unit * (rewards - normalizer.normalize_reward(normalizer.old_reward))
        for env in dones.nonzero()[0].tolist():
            if step["infos"][env].get("TimeLimit.truncated", False):
                terminated[env] = False
                stored[env] *= not self._replaces or abs(stored[env]) < _LARGE_REWARD
        masks, self._last_inputs = step.get("action_masks"), [*self._last_inputs[-1:], self._model._last_obs]
        plain = stored.astype(np.float64)
        self._add_row(_Step(step["actions"], rewards, terminated, plain, plain, np.float64(unit)))
        self._steps.append((self._raw_inputs, masks))
        self._raw_inputs = self._inputs.raw(step["new_obs"])
        self._stored: np.ndarray = stored

    def take(self) -> Rollout:
        """The steps since the last call: a full buffer's, or those of a rollout that was stopped."""
        buffer, (raw_inputs, masks) = self._model.rollout_buffer, zip(*self._steps, strict=True)
        self._table.stored[len(self) - 1] = self._stored
        actions, rewards, terminated, plain, stored, units = (column[: len(self)] for column in self._table)
        inputs, bootstraps, self._steps = buffer.observations, stored - plain, []
        if buffer.full:
            added, replaced = buffer.rewards - stored.astype(np.float32), buffer.rewards - plain.astype(np.float32)
            # A callback that wrote over a timeout's reward took the bootstrap away, and one that added to it did not.
            rewards = rewards + units[:, None] * np.where(np.abs(replaced) < np.abs(added), replaced, added)
        else:
            # SB3 stores a step only if no callback stops at it: a searcher's may be missing, and then the learner's.
            missing = self._last_inputs[buffer.pos - len(rewards) :]
            inputs = map_leaves(lambda rows, *steps: _extended(rows[: buffer.pos], steps), inputs, *missing)
        inputs = self._inputs.unnormalised(inputs, raw_inputs)
        return Rollout(inputs, actions, None if masks[0] is None else np.array(masks), rewards, terminated, bootstraps)

    def _add_row(self, step: _Step) -> None:
        if not (row := len(self)):
            self._table: _Step = _Step(*(np.empty((64, *value.shape), value.dtype) for value in step))
        else:
            self._table.stored[row - 1] = self._stored  # by now SB3 has added to it
            if row == len(self._table.stored):
                self._table = _Step(*(np.concatenate([column, column]) for column in self._table))
        for column, value in zip(self._table, step, strict=True):
            column[row] = value


def _extended(rows: np.ndarray, steps: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.concatenate([rows, np.reshape(steps, (len(steps), *rows.shape[1:]))])


def replace_rewards(model: Any, policy: Any, rewards: np.ndarray) -> None:
    """Put other rewards into the buffer that this policy has filled, and have it compute its advantages again."""
    buffer, dones, extra = model.rollout_buffer, model._last_episode_starts, ()
    if (states := getattr(model, "_last_lstm_states", None)) is not None:
        extra = states.vf, th.tensor(dones, dtype=th.float32, device=model.device)  # type: ignore[assignment]
    if _has_other_advantages(buffer):
        warnings.warn(
            "A callback has changed the rollout buffer's advantages or returns, which BonusCallback computes again. "
            "Write to `rollout_buffer.rewards` and call `compute_returns_and_advantage`, or state a `weight`.",
            stacklevel=2,
        )
    buffer.rewards[:] = rewards
    # RecurrentPPO and MaskablePPO do not show their last values to a callback.
    with th.no_grad():
        values = policy.predict_values(obs_as_tensor(model._last_obs, model.device), *extra)
    buffer.compute_returns_and_advantage(last_values=values, dones=dones)


def _has_other_advantages(buffer: RolloutBuffer) -> bool:
    """Whether a buffer that computes SB3's GAE holds something else than that of its rewards."""
    if type(buffer).compute_returns_and_advantage is not RolloutBuffer.compute_returns_and_advantage:
        return False
    later = buffer.gamma * (1 - buffer.episode_starts[1:]) * (buffer.values + buffer.gae_lambda * buffer.advantages)[1:]
    errors = (buffer.rewards[:-1] + later - buffer.returns[:-1], buffer.returns - buffer.values - buffer.advantages)
    size = sum(np.abs(each).max() for each in (buffer.returns, buffer.values, buffer.rewards))
    return any(np.abs(each).max(initial=0) > 1e-4 * size for each in errors)


def add_to_rollout(buffer: RolloutBuffer, rewards: np.ndarray) -> None:
    """Add to the rewards of a full buffer. GAE is linear in them, so adding zeros changes no bit."""
    rewards = rewards.reshape(buffer.rewards.shape)
    increments = discounted_sums(
        rewards, buffer.gamma * buffer.gae_lambda * (1.0 - buffer.episode_starts[1:].astype(float))
    )
    buffer.rewards += rewards
    buffer.advantages += increments
    buffer.returns += increments
