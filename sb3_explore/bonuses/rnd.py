"""Random network distillation (Burda et al. 2019; Domingues 2022, equations 5.8 and 5.9)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
import torch as th
from torch import nn

from sb3_explore.bonuses.embedding import EmbeddingBonus
from sb3_explore.observations.batches import Observations, once_per_state, take
from sb3_explore.observations.transitions import Transitions, part_rows
from sb3_explore.representations.networks import Encoder
from sb3_explore.state.settings import Flag, Layers, Natural, Positive, Size
from sb3_explore.state.snapshots import Names

# Up to this many inputs, a gradient step's time is mostly overhead, so several steps are prepared at once.
_NARROW, _STEPS_AT_ONCE = 64, 16


@dataclass(kw_only=True, eq=False)
class RND(EmbeddingBonus):
    """The squared error of a network that learns to imitate the representation, by default a frozen random one.

    :param whiten: Whiten the inputs by running statistics, and clip them to 5 deviations.
    """

    saved: ClassVar[Names] = ()
    _scores_state_reached = True

    representation: Any = "random"
    # In few steps, only a shallow network gets to tell rare states from common ones.
    net_arch: Layers = (128,)
    embedding_dim: Size = 64
    learning_rate: Positive = 3e-3
    update_every: Natural = 128
    whiten: Flag = True

    def score(self, batch: Transitions) -> np.ndarray:
        return self._novelty(batch.next_observations)

    def _build(self) -> dict[str, nn.Module]:
        return {"predictor": self._encoder(self.n_features)}

    def _whitens(self) -> bool:
        return self.whiten

    def _inputs_and_targets(self, observations: Observations) -> tuple[list[th.Tensor], th.Tensor]:
        return self._inputs_and_features(observations)

    @once_per_state
    def _errors(self, observations: Observations) -> th.Tensor:
        inputs, targets = self._inputs_and_targets(observations)
        return (self._networks["predictor"](inputs) - targets).square().sum(dim=1)

    def _train(self, steps: int, recent: Transitions | None) -> None:
        if self.representation.learns or any(self._inputs.image_shapes) or self._inputs.vector_width > _NARROW:
            for _ in range(steps):
                self._trainer.descend("loss", self._loss_terms(recent))
        else:
            for done in range(0, steps, _STEPS_AT_ONCE):
                self._regress(min(steps - done, _STEPS_AT_ONCE), recent)

    def _loss_terms(self, recent: Transitions | None) -> Iterator[th.Tensor]:
        states = self._trainer.states(recent)
        for rows in part_rows(states):
            yield self._errors(take(states, rows)).sum() / self.batch_size
        if self.representation.learns:
            yield self._trainer.representation_loss(self._trainer.minibatch(recent))

    def _regress(self, steps: int, recent: Transitions | None) -> None:
        parts, targets = self._inputs_and_targets(self._trainer.states(recent, steps))
        inputs, predictor = th.cat(parts, dim=1), cast(Encoder, self._networks["predictor"])
        for step in range(steps):
            self._trainer.regress("loss", predictor.head, inputs[step::steps], targets[step::steps])

    @th.no_grad()
    def _novelty(self, observations: Observations) -> np.ndarray:
        return self._errors(observations).cpu().numpy()
