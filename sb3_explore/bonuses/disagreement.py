"""Exploration by the disagreement of an ensemble (Pathak et al. 2019)."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch as th
from torch import nn

from sb3_explore import _checks
from sb3_explore.bonuses.embedding import EmbeddingBonus
from sb3_explore.observations.encoding import width
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.networks import MLP


@dataclass(kw_only=True, eq=False)
class Disagreement(EmbeddingBonus):
    """The variance between forward models in a frozen random embedding. Unlike their error, noise does not keep it up.

    :param ensemble_size: The number of models. Each learns from its own random half of a batch.
    """

    saved = ()

    representation: Any = "random"
    ensemble_size: Annotated[int, partial(_checks.integer, at_least=2, at_most=64)] = 5

    @th.no_grad()
    def score(self, batch: Transitions) -> np.ndarray:
        predictions = self._predictions(self.representation._tensor(batch.observations), batch)
        return (predictions - predictions.mean(dim=0)).square().mean(dim=(0, 2)).cpu().numpy()

    def _build(self) -> dict[str, nn.Module]:
        size = self.n_features
        models = [MLP(size + width(self.action_space), self.net_arch[-1:], size) for _ in range(self.ensemble_size)]
        return {"ensemble": nn.ModuleList(models)}

    def _whitens(self) -> bool:
        # A random encoder all but merges inputs that differ little.
        return True

    def _predictions(self, embeddings: th.Tensor, batch: Transitions) -> th.Tensor:
        """Shape (models, batch, embedding)."""
        inputs = th.cat([embeddings, self._actions(batch)], dim=1)
        return th.stack([model(inputs) for model in self._networks["ensemble"].children()])

    def _train(self, steps: int, recent: Transitions | None) -> None:
        self._trainer.train(self._loss, steps, recent)

    def _loss(self, batch: Transitions) -> th.Tensor:
        with th.no_grad():
            embeddings, successors = self._trainer.pair_features(batch)
        errors = (self._predictions(embeddings, batch) - successors).square().sum(dim=2)
        halves = errors.new_tensor(self.rng.integers(2, size=tuple(errors.shape)))
        loss = (errors * halves).mean()
        return loss + self._trainer.representation_loss(batch) if self.representation.learns else loss
