"""Features from which the action can be guessed (Pathak et al. 2017)."""

from dataclasses import dataclass

import torch as th

from sb3_explore.observations.encoding import encode_actions
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.networks import InverseModel
from sb3_explore.representations.random import RandomNetwork


@dataclass(kw_only=True, eq=False)
class InverseDynamics(RandomNetwork):
    """A network trained to tell the action from two successive states, which so keeps what the agent controls."""

    saved = ("inverse",)

    def setup(self) -> None:
        super().setup()
        self.inverse = InverseModel(self.embedding_dim, self.net_arch[-1:], self.action_space).to(self.device)

    def loss(self, batch: Transitions, features: th.Tensor, next_features: th.Tensor) -> th.Tensor:
        actions = th.from_numpy(encode_actions(self.action_space, batch.actions)).to(self.device)
        return self.inverse(features, next_features, actions)
