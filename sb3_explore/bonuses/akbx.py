"""AKBX: approximate kernel-based exploration (Domingues 2022, Algorithm 5.3)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch as th
from torch import nn

from sb3_explore import _checks
from sb3_explore.bonuses.embedding import EmbeddingBonus
from sb3_explore.bonuses.kernel_count import BANDWIDTH_SHARE, default_regularization, with_actions
from sb3_explore.observations.batches import Observations, batch_size, once_per_state
from sb3_explore.observations.distances import as_columns, kernel_sums, typical_bandwidth, weighted_kernel_sums
from sb3_explore.observations.encoding import width
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.adjacency import AdjacencySettings
from sb3_explore.representations.networks import MLP
from sb3_explore.state.settings import (
    Flag,
    Kernel,
    Natural,
    NonNegative,
    OptionalNatural,
    OptionalNonNegative,
    OptionalPositive,
    Positive,
    Schedule,
    Share,
    Size,
)
from sb3_explore.state.snapshots import Names

_MIN_EPSILON = 1e-8


def regression_targets(
    points: np.ndarray,
    batch: np.ndarray,
    kernel: str,
    epsilon: float,
    alpha: float,
    neighbours: int | None,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """The target of (5.4): (epsilon + the mean kernel value over the batch, or its nearest ``neighbours``)^-alpha.

    :param points: Embeddings, of shape (n, d).
    :param batch: The embeddings of the batch B, transposed: shape (d, |B|).
    :param weights: The share of history that each point of the batch stands for, if they differ.
    """
    if weights is None:
        count = min(neighbours or batch.shape[1], batch.shape[1])
        means = kernel_sums(points, batch, kernel, 1.0, neighbours) / count
    else:
        means = weighted_kernel_sums(points, batch, kernel, 1.0, weights)
    return (max(epsilon, _MIN_EPSILON) + means) ** -alpha


@dataclass(kw_only=True, eq=False)
class AKBX(AdjacencySettings, EmbeddingBonus):
    """A network's estimate of an inverse kernel count in a learnt representation, plus its own error.

    The bonus (5.7) is lambda_1 g(s) + lambda_2 |g(s) - target(s)|, where g is regressed on the target of (5.4).

    :param alpha: The exponent: 1/2 as in Kernel-UCBVI, or 1 as in RF-Express.
    :param kernel: psi in (5.2).
    :param bandwidth: Distances are divided by it. By default it follows the embedding's scale, which drifts.
    :param regularization: beta; the target's epsilon is beta / t after t transitions. By default as in
        ``KernelCount``.
    :param sample_size: The size of the batch B of past states that a state is compared with.
    :param neighbours: Average the kernel over this many nearest points of the batch, or over all if None.
    :param prediction_weight: lambda_1: a number, or a function of t.
    :param error_weight: lambda_2, likewise.
    :param prediction_decay: lambda_1 is also multiplied by t^-prediction_decay. With ``alpha``, it tracks (5.3).
    :param error_decay: The same for lambda_2.
    :param use_actions: Estimate g(s, a) for a state and the action taken in it, as Algorithm 5.3 is written. By default
        it is g(s') for the state reached, as in the experiments of section 5.4.
    :param merge_repeats: Fill B with different states, each weighted by its share of the memory. A plain draw
        misses some well-known states by chance, which then look as new as any. It is ignored with ``neighbours``.
    :param one_sided_error: Count the error only where the target is above g. Otherwise, visits that lower a state's
        target faster than g follows raise its bonus.
    """

    saved: ClassVar[Names] = ("_batch", "_batch_shares", "_bandwidth")
    default_weight = 0.3

    representation: Any = "akbx"
    gradient_steps: Natural = 2
    learning_rate: Positive = 3e-3
    alpha: Positive = 0.5
    kernel: Kernel = "gaussian"
    bandwidth: OptionalPositive = None
    regularization: OptionalNonNegative = None
    sample_size: Size = 1024
    neighbours: OptionalNatural = None
    prediction_weight: Schedule = 1.0
    error_weight: Schedule = 1.0
    prediction_decay: NonNegative = 0.0
    error_decay: NonNegative = 0.0
    use_actions: Flag = False
    merge_repeats: Flag = True
    one_sided_error: Flag = True

    def setup(self) -> None:
        super().setup()
        self._batch = np.zeros((self.n_features, 0), np.float32)
        self._batch_shares: np.ndarray | None = None
        self._bandwidth = 1.0

    def score(self, batch: Transitions) -> np.ndarray:
        if not (self.use_actions and self._batch.size):
            return self._novelty(batch.next_observations)
        with th.no_grad():
            estimates, targets = self._action_regression(batch)
        return self._bonus(estimates.cpu().numpy(), targets)

    @property
    def _scores_state_reached(self) -> bool:
        return not self.use_actions

    def _build(self) -> dict[str, nn.Module]:
        if not self.use_actions:
            return {"predictor": self._encoder(1)}
        head = MLP(self.embedding_dim + width(self.action_space), self.net_arch[-1:], 1)
        return {"predictor": self._encoder(self.embedding_dim), "head": head}

    @once_per_state
    @th.no_grad()
    def _novelty(self, observations: Observations) -> np.ndarray:
        if not self._batch.size:
            return np.ones(batch_size(observations))
        if self.use_actions:
            return super()._novelty(observations)
        inputs, features = self._inputs_and_features(observations)
        outputs = self._networks["predictor"](inputs)
        return self._bonus(outputs.cpu().numpy()[:, 0], self._targets(features.cpu().numpy()))

    def _bonus(self, estimates: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Equation (5.7)."""
        first = _weight_at("prediction_weight", self.prediction_weight, self.prediction_decay, self.memory.seen)
        second = _weight_at("error_weight", self.error_weight, self.error_decay, self.memory.seen)
        errors = targets - estimates
        return first * estimates + second * (np.maximum(errors, 0) if self.one_sided_error else np.abs(errors))

    def _train(self, steps: int, recent: Transitions | None) -> None:
        super()._train(steps, recent)
        # A larger B costs more, and stays for as many more steps. A merged one would come out much the same again.
        redraw_every = steps + 1 if self._merges else max(1, self.sample_size // self.batch_size)
        for step in range(steps):
            if step % redraw_every == 0:
                self._draw_batch()
            predictions, targets = self._regression(recent)
            loss = nn.functional.mse_loss(predictions, predictions.new_tensor(targets))
            self._trainer.descend("regression_loss", [loss])
        if not (self._merges and steps):
            self._draw_batch()

    def _regression(self, recent: Transitions | None) -> tuple[th.Tensor, np.ndarray]:
        """g and its target, for each row of a new minibatch."""
        if self.use_actions:
            return self._action_regression(self._trainer.minibatch(recent))
        states = self._trainer.states(recent)
        return self._estimates(states), self._state_targets(states)

    def _action_regression(self, batch: Transitions) -> tuple[th.Tensor, np.ndarray]:
        states = self._networks["predictor"](self._inputs(batch.observations))
        estimates = self._networks["head"](th.cat([states, self._actions(batch)], dim=1))[:, 0]
        return estimates, self._targets(self._pairs(self.embed(batch.observations), batch))

    def _pairs(self, points: np.ndarray, batch: Transitions) -> np.ndarray:
        return with_actions(points, self.action_space, batch.actions, self._bandwidth)

    @property
    def _merges(self) -> bool:
        return self.merge_repeats and self.neighbours is None

    def _draw_batch(self) -> None:
        sample = self.memory.sample(self.sample_size)
        points = self.embed(self._counted(sample))
        self._bandwidth = self.bandwidth or BANDWIDTH_SHARE * typical_bandwidth(points)
        if self._merges:
            sample, self._batch_shares = self.memory.merged(self.sample_size, self.use_actions)
            points = self.embed(self._counted(sample))
        self._batch = as_columns((self._pairs(points, sample) if self.use_actions else points) / self._bandwidth)

    def _counted(self, batch: Transitions) -> Observations:
        return batch.observations if self.use_actions else batch.next_observations

    @once_per_state
    def _estimates(self, observations: Observations) -> th.Tensor:
        return self._networks["predictor"](self._inputs(observations))[:, 0]

    @once_per_state
    def _state_targets(self, observations: Observations) -> np.ndarray:
        return self._targets(self.embed(observations))

    def _targets(self, embeddings: np.ndarray) -> np.ndarray:
        points, t = embeddings / self._bandwidth, self.memory.seen
        beta = default_regularization(t / self.sample_size) if self.regularization is None else self.regularization
        return regression_targets(
            points, self._batch, self.kernel, beta / t, self.alpha, self.neighbours, self._batch_shares
        )


def _weight_at(name: str, weight: Schedule, decay: float, t: int) -> float:
    return (_checks.number(name, weight(t)) if callable(weight) else weight) * t**-decay


@dataclass(kw_only=True, eq=False)
class ThesisAKBX(AKBX):
    """AKBX with the thesis's constants (Tables 5.1 and 5.2, section 5.4.3), unscaled and of weight 1. It is slow."""

    saved = ()
    default_scaling = None
    default_weight = 1.0

    bandwidth: OptionalPositive = 1.0
    sample_size: Size = 256
    kernel: Kernel = "cauchy"
    regularization: OptionalNonNegative = 0.0
    neighbours: OptionalNatural = 10
    merge_repeats: Flag = False
    one_sided_error: Flag = False
    trajectory_length: Size = 32
    recent_share: Share = 0.0
    embedding_dim: Size = 64
    learning_rate: Positive = 1e-4
    update_every: Natural = 2048
    gradient_steps: Natural = 500
    memory_size: OptionalNatural = 300_000
    huber_power: Positive = 4.0
    centring: NonNegative = 1e-9
    shrinkage: NonNegative = 1e-9
    repulsion: NonNegative = 1e-4
