"""Teaching stored episodes to a policy: by heart, or only where they did better than it expects."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import DiagGaussianDistribution

from sb3_explore.integration.inputs import PolicyInputs
from sb3_explore.integration.policies import acting_part, evaluate, forget_moments, is_recurrent
from sb3_explore.rewards.critic import discounted_sums
from sb3_explore.search.records import Steps, joined

_BATCH_SIZE = 256
# A recurrent policy's batch is whole episodes, up to this many.
_BATCH_EPISODES = 4
# Cloning takes up to this many steps. It ends once the policy would repeat a whole episode with this probability.
_CLONING_STEPS, _LIKELY = 800, 0.9
# Its rate suits SB3's default networks, of about this many weights, and falls with the root of a larger one's size.
_CLONING_RATE, _USUAL_WEIGHTS = 1e-2, 10_000
# A rule for all states takes longer to learn than one way does: so many passes over the episodes.
_RULE_PASSES = 8
# The rate of stepwise imitation over the learner's. Its own steps lead back to what it knows, and must be outweighed.
_STEPWISE_RATE = 4
# Afterwards the noise on continuous actions is at most this share of their range.
_NOISE = 0.2


class Lessons:
    """Episodes as random batches for a policy.

    :param in_units: Gives rewards in the units of the policy's critic, from the task's and the terminations.
    """

    def __init__(
        self,
        episodes: Iterable[Steps],
        inputs: PolicyInputs,
        in_units: Callable[[np.ndarray, np.ndarray], np.ndarray],
        gamma: float,
        rng: np.random.Generator,
    ) -> None:
        episodes = list(episodes)
        self._steps, self._inputs, self._rng = joined(episodes), inputs, rng
        self._bounds = np.cumsum([0, *(len(episode.rewards) for episode in episodes)])
        self.mean_length = self._bounds[-1] / len(episodes)
        decays = np.full(self._bounds[-1], float(gamma))
        decays[self._bounds[1:] - 1] = 0
        self.returns = discounted_sums(in_units(self._steps.rewards, self._steps.terminated), decays)
        self._size = float(np.mean(self.returns**2)) ** 0.5 or 1.0

    def draw(self, policy: Any) -> list[np.ndarray]:
        """The rows of a batch, in groups that the policy can be shown at once."""
        if not is_recurrent(policy):
            size = len(self.returns)
            # Batch normalisation needs two rows.
            return [
                self._rng.integers(size, size=_BATCH_SIZE) if size > _BATCH_SIZE else np.arange(max(size, 2)) % size
            ]
        episodes = self._rng.permutation(len(self._bounds) - 1)[:_BATCH_EPISODES]
        return [np.arange(*self._bounds[episode : episode + 2]) for episode in episodes]

    def evaluate(self, policy: Any, batch: list[np.ndarray]) -> tuple[th.Tensor, th.Tensor]:
        """By how much each step's return exceeds the policy's value, and the log-probability of its action."""
        groups = (self._steps.take(rows) for rows in batch)
        outputs = [
            evaluate(policy, self._inputs.normalised(each.inputs), each.actions, each.masks, self._size)
            for each in groups
        ]
        values, log_probs = map(th.cat, zip(*outputs, strict=True))
        return values.new_tensor(self.returns[np.concatenate(batch)]) - values, log_probs

    def loss(self, errors: th.Tensor, log_probs: th.Tensor) -> th.Tensor:
        """What cloning lowers, from what ``evaluate`` gave."""
        return errors.square().mean() / max(1.0, self._size**2) - log_probs.mean()


class StepwiseImitation:
    """Cloning in single steps, between an off-policy learner's own. Its critic is raised to the episodes' returns."""

    lessons: Lessons

    def __init__(self, model: Any) -> None:
        self._model, self._due = model, 0.0
        self._optimizer = th.optim.Adam([each for each in model.policy.parameters() if each.requires_grad], fused=True)

    def advance(self, steps: float) -> None:
        """Take so many steps. A part of one is kept until there is a whole."""
        (whole, self._due), model = divmod(self._due + steps, 1), self._model
        for _ in range(int(whole)):
            self._optimizer.param_groups[0]["lr"] = _STEPWISE_RATE * model.lr_schedule(
                max(model._current_progress_remaining, 0)
            )
            model.policy.set_training_mode(False)  # batch statistics are to stay those of the replay buffer
            with th.enable_grad():
                errors, log_probs = self.lessons.evaluate(model.policy, self.lessons.draw(model.policy))
                _descend(model.policy, self._optimizer, self.lessons.loss(errors.clamp(min=0), log_probs), np.inf)


def clone(policy: Any, lessons: Lessons, steps: int = _CLONING_STEPS, pace: float = 1.0) -> None:
    """Fit the policy to the episodes' actions, and its critic to their returns (Pomerleau 1991).

    :param pace: A factor on the learning rate.
    """
    acting = acting_part(policy)
    size = sum(weights.numel() for weights in acting.parameters())
    rate = pace * _CLONING_RATE * min(1, (_USUAL_WEIGHTS / size) ** 0.5)
    optimizer = th.optim.Adam(acting.parameters(), rate, betas=(0.9, 0.95), fused=True)
    with _training(policy):
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))
            errors, log_probs = lessons.evaluate(policy, lessons.draw(policy))
            is_known = log_probs.min() > np.log(0.5) and lessons.mean_length * log_probs.mean() > np.log(_LIKELY)
            if is_known and not isinstance(policy.action_space, spaces.Box):
                break
            _descend(policy, optimizer, lessons.loss(errors, log_probs), 0.5)
        if isinstance(getattr(policy, "action_dist", None), DiagGaussianDistribution):
            # With much noise, a policy can come to rely on it to get past what its mean action runs into.
            spans = policy.log_std.new_tensor((policy.action_space.high - policy.action_space.low).ravel())
            policy.log_std.data.clamp_(max=(_NOISE * spans).log())
    forget_moments(policy)


def clone_rule(policy: Any, lessons: Lessons) -> None:
    """The same, for episodes that are spread over the states instead of repeating one way."""
    clone(policy, lessons, max(_CLONING_STEPS, _RULE_PASSES * len(lessons.returns) // _BATCH_SIZE))


def imitate(model: Any, policy: Any, records: Lessons, steps: int, own: Lessons | None) -> float:
    """Self-imitation (Oh et al. 2018): make the actions likelier whose returns exceed the policy's values.

    :param own: Recent episodes of the policy's, on which it must not move further than the model's ``target_kl``.
    :return: How far it has moved on them, by the estimate of the KL divergence that SB3 uses.
    """
    size, limit, moved = np.abs(records.returns).max() or 1, getattr(model, "target_kl", None), 0.0
    with _training(policy):
        probe = own.draw(policy) if own is not None else []
        before = own.evaluate(policy, probe)[1].detach() if own is not None else None
        for _ in range(steps):
            errors, log_probs = records.evaluate(policy, records.draw(policy))
            gains = errors.detach().clamp(min=0) / size
            if not (gains.any() and log_probs.requires_grad):
                continue
            earlier = [weights.detach().clone() for weights in policy.parameters()] if limit else []
            _descend(policy, policy.optimizer, (-log_probs * gains).mean(), model.max_grad_norm or np.inf)
            if own is not None and limit:
                with th.no_grad():
                    if (divergence := _divergence(before, own.evaluate(policy, probe)[1])) > limit:
                        for weights, kept in zip(policy.parameters(), earlier, strict=True):
                            weights.copy_(kept)
                        break
                moved = divergence
    return moved


def _divergence(before: Any, after: th.Tensor) -> float:
    return ((after - before).expm1() - (after - before)).mean().item()


@contextmanager
def _training(policy: Any) -> Iterator[None]:
    """cuDNN computes no gradient of an LSTM that is in eval mode."""
    was_training = policy.training
    policy.set_training_mode(True)
    try:
        with th.enable_grad():
            yield
    finally:
        policy.set_training_mode(was_training)


def _descend(policy: Any, optimizer: th.optim.Optimizer, loss: th.Tensor, max_norm: float) -> None:
    optimizer.zero_grad()
    loss.backward()
    if hasattr(policy, "log_std"):
        # Old actions lie far from today's mean, and the quickest way to make them likely would be more noise.
        policy.log_std.grad = None
    th.nn.utils.clip_grad_norm_(acting_part(policy).parameters(), max_norm)
    optimizer.step()
