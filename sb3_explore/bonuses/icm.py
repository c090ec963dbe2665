"""The intrinsic curiosity module (Pathak et al. 2017)."""

from dataclasses import dataclass

import numpy as np
import torch as th
from torch import nn

from sb3_explore.bonuses.base import Transitions
from sb3_explore.bonuses.encoding import width
from sb3_explore.bonuses.learned import LearnedBonus
from sb3_explore.bonuses.networks import MLP, InverseModel
from sb3_explore.bonuses.settings import Share


@dataclass(kw_only=True, eq=False)
class ICM(LearnedBonus):
    """Half the squared error of a forward model, in an embedding learnt by inverse dynamics.

    :param forward_share: beta in the loss (1 - beta) inverse + beta forward.
    """

    forward_share: Share = 0.2

    @th.no_grad()
    def score(self, batch: Transitions) -> np.ndarray:
        embeddings, successors = self._embed_pairs(batch)
        return self._forward_errors(embeddings, successors, self._actions(batch)).cpu().numpy()

    def _build(self) -> dict[str, nn.Module]:
        size, layers = self.embedding_dim, self.net_arch[-1:]
        return {
            **super()._build(),
            "inverse": InverseModel(size, layers, self.action_space),
            "dynamics": MLP(size + width(self.action_space), layers, size),
        }

    def _forward_errors(self, embeddings: th.Tensor, successors: th.Tensor, actions: th.Tensor) -> th.Tensor:
        return 0.5 * (self._networks["dynamics"](th.cat([embeddings, actions], dim=1)) - successors).square().sum(dim=1)

    def _loss(self, batch: Transitions) -> th.Tensor:
        embeddings, successors = self._embed_pairs(batch)
        actions = self._actions(batch)
        inverse = self._networks["inverse"](embeddings, successors, actions)
        forward = self._forward_errors(embeddings, successors, actions).mean()
        return (1 - self.forward_share) * inverse + self.forward_share * forward
