"""Rare successes are imitated again and again, so that one lucky episode is not lost (Oh et al. 2018)."""

from collections import deque
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor

from sb3_explore.integration.shortcuts import without_loops
from sb3_explore.observations.batches import concatenate, leaves, take
from sb3_explore.observations.hashing import hash_rows
from sb3_explore.rewards.critic import discounted_sums

_KEPT_EPISODES, _KEPT_BYTES = 64, 2**26
# Only the end of a longer episode is kept: what came earlier has little to do with its success.
_MAX_LENGTH = 1000
# An episode is rare if its return lies this many interquartile ranges above the median of the last hundred.
_RARITY, _COMPARED = 3.0, 100
# One gradient step on this many rows, for every so many env steps: an eighth or less of PPO's own.
_BATCH_SIZE, _STEPS_PER_BATCH = 256, 512


def can_rehearse(model: Any) -> bool:
    """A recurrent policy cannot be shown single steps, and TRPO's must not move outside its trust region."""
    on_policy = isinstance(model, OnPolicyAlgorithm)
    return on_policy and not hasattr(model.policy, "lstm_actor") and not hasattr(model, "cg_max_steps")


class Rehearsal:
    """Keeps the episodes that stand out, and raises the probability of their actions where they beat the critic."""

    def __init__(self, model: OnPolicyAlgorithm, rng: np.random.Generator) -> None:
        self._model, self._rng = model, rng
        self._returns: deque[float] = deque(maxlen=_COMPARED)
        self._kept: deque[tuple[Any, ...]] = deque(maxlen=_KEPT_EPISODES)
        self._new_rows, self._steps_due = 0, 0.0
        self.start_episodes()

    def __len__(self) -> int:
        return len(self._kept)

    def start_episodes(self) -> None:
        """Drop the unfinished episodes."""
        self._running: list[list[tuple[Any, ...]]] = [[] for _ in range(self._model.n_envs)]

    def record(self, rewards: np.ndarray, ends: np.ndarray, paid: np.ndarray, states: np.ndarray | None = None) -> None:
        """Read the full rollout buffer. The arrays have its shape, and the rewards are in the critic's units.

        :param states: Hashes by which to find loops. By default the observations of a kept episode are hashed.
        """
        states = np.zeros(ends.shape, np.uint64) if states is None else states
        buffer: Any = self._model.rollout_buffer
        steps = (buffer.observations, buffer.actions, getattr(buffer, "action_masks", rewards), states, rewards)
        row_bytes = sum(array[0, 0].nbytes for array in leaves(steps))
        length = min(_MAX_LENGTH, max(16, _KEPT_BYTES // (row_bytes * len(self._running))))
        for env, pieces in enumerate(self._running):
            for rows in np.split(np.arange(len(ends)), np.flatnonzero(ends[:-1, env]) + 1):
                pieces.append(take(steps, (rows[-length:], env)))
                if ends[rows[-1], env]:
                    self._finish(pieces, length, paid[rows[-1], env])
                    pieces.clear()
            while sum(len(piece[-1]) for piece in pieces[1:]) >= length:
                del pieces[0]
        while row_bytes * sum(len(episode[-1]) for episode in self._kept) > _KEPT_BYTES:
            self._kept.popleft()
        self._new_rows += ends.size

    def train(self, share: float = 1.0) -> None:
        """Take the gradient steps that are due, between the learner's own update and its next rollout.

        :param share: Of the usual steps. Imitation takes luck for skill, so it must end once successes are many.
        """
        steps, self._steps_due = divmod(self._steps_due + share * self._new_rows / _STEPS_PER_BATCH, 1)
        self._new_rows = 0
        if not (steps and self._kept):
            return
        policy, episodes = self._model.policy, concatenate(self._kept)
        size = np.abs(episodes[-1]).max() or 1
        for rows in self._rng.integers(len(episodes[-1]), size=(int(steps), _BATCH_SIZE)):
            observations, actions, masks, returns = take(episodes, rows)
            actions = th.as_tensor(actions, device=policy.device)
            actions = actions.long().flatten() if isinstance(policy.action_space, spaces.Discrete) else actions
            extra = {"action_masks": masks} if hasattr(self._model.rollout_buffer, "action_masks") else {}
            with th.enable_grad():
                values, log_probs, _ = policy.evaluate_actions(
                    obs_as_tensor(observations, policy.device), actions, **extra
                )
                gains = (values.new_tensor(returns) - values.detach().flatten()).clamp(min=0) / size
                if not gains.any():
                    continue
                policy.optimizer.zero_grad()
                (-log_probs * gains).mean().backward()
            if hasattr(policy, "log_std"):
                # Old actions lie far from today's mean, and the quickest way to make them likely would be more noise.
                policy.log_std.grad = None
            th.nn.utils.clip_grad_norm_(policy.parameters(), self._model.max_grad_norm)
            policy.optimizer.step()

    def _finish(self, pieces: list[tuple[Any, ...]], length: int, paid: bool) -> None:
        rewards = np.concatenate([piece[-1] for piece in pieces])[-length:]
        self._returns.append(total := float(rewards.sum()))
        if paid and len(self._returns) > 8:
            low, median, high = np.quantile(self._returns, [0.25, 0.5, 0.75])
            if total > median + _RARITY * (high - low):
                *steps, states, _ = take(concatenate(pieces), slice(-length, None))
                rows = without_loops(states if states.all() else hash_rows(steps[0]), rewards > 0)
                returns = discounted_sums(rewards[rows], np.full(len(rows), self._model.gamma))
                self._kept.append((*take(tuple(steps), rows), returns))
