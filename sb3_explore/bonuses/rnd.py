"""Random network distillation (Burda et al. 2019; Domingues 2022, equations 5.8 and 5.9)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch as th
from torch import nn

from sb3_explore.bonuses.embedding import EmbeddingBonus
from sb3_explore.observations.batches import Observations, once_per_state
from sb3_explore.observations.transitions import Transitions
from sb3_explore.state.settings import Flag, Layers, Natural, Positive, Size
from sb3_explore.state.snapshots import Names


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

    @once_per_state
    def _errors(self, observations: Observations) -> th.Tensor:
        targets, predictions = self._features_and_output("predictor", observations)
        return (predictions - targets).square().sum(dim=1)

    def _train(self, steps: int, recent: Transitions | None) -> None:
        for _ in range(steps):
            self._trainer.descend("loss", self._loss_terms(self._trainer.minibatch(recent)))

    def _loss_terms(self, batch: Transitions) -> Iterator[th.Tensor]:
        for part in batch.parts():
            yield self._errors(part.next_observations).sum() / len(batch)
        if self.representation.learns:
            yield self._trainer.representation_loss(batch)

    @th.no_grad()
    def _novelty(self, observations: Observations) -> np.ndarray:
        return self._errors(observations).cpu().numpy()
