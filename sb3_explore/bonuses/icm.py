"""The intrinsic curiosity module (Pathak et al. 2017)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch as th
from torch import nn

from sb3_explore.bonuses.embedding import EmbeddingBonus
from sb3_explore.observations.encoding import width
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.networks import MLP
from sb3_explore.state.settings import Flag, Share
from sb3_explore.state.snapshots import Names


@dataclass(kw_only=True, eq=False)
class ICM(EmbeddingBonus):
    """Half the squared error of a forward model, in an embedding learnt by inverse dynamics.

    :param forward_share: beta in the loss (1 - beta) inverse + beta forward.
    :param squared_loss: Train the forward model on half its squared error, or else on the error's norm.
    """

    saved: ClassVar[Names] = ()

    forward_share: Share = 0.2
    squared_loss: Flag = True

    @th.no_grad()
    def score(self, batch: Transitions) -> np.ndarray:
        embeddings, successors = self._trainer.pair_features(batch)
        return self._forward_errors(embeddings, successors, self._actions(batch)).cpu().numpy()

    def _build(self) -> dict[str, nn.Module]:
        return {"dynamics": MLP(self.n_features + width(self.action_space), self.net_arch[-1:], self.n_features)}

    def _train(self, steps: int, recent: Transitions | None) -> None:
        self._trainer.train(self._loss, steps, recent)

    def _forward_errors(self, embeddings: th.Tensor, successors: th.Tensor, actions: th.Tensor) -> th.Tensor:
        return 0.5 * (self._networks["dynamics"](th.cat([embeddings, actions], dim=1)) - successors).square().sum(dim=1)

    def _loss(self, batch: Transitions) -> th.Tensor:
        embeddings, successors = self._trainer.pair_features(batch)
        inverse = self.representation.loss(batch, embeddings, successors) if self.representation.learns else 0
        forward = self._forward_errors(embeddings, successors, self._actions(batch))
        if not self.squared_loss:
            forward = (2 * forward).clamp_min(1e-12).sqrt()
        return (1 - self.forward_share) * inverse + self.forward_share * forward.mean()
