"""A network's output as features. Untrained, it is a random projection that keeps near states near."""

from dataclasses import dataclass
from typing import ClassVar

import torch as th

from sb3_explore.observations.batches import Observations, once_per_state
from sb3_explore.observations.encoding import Inputs
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.base import Representation
from sb3_explore.representations.networks import Encoder
from sb3_explore.state.settings import Flag, Layers, Size
from sb3_explore.state.snapshots import Names


@dataclass(kw_only=True, eq=False)
class RandomNetwork(Representation):
    """A randomly initialised network, which stays as it is unless a subclass gives it a loss.

    :param net_arch: The hidden layers.
    :param embedding_dim: The number of features.
    :param rectify: Pass them through a ReLU.
    :param whiten: Whiten all inputs by running statistics. Otherwise pixels are divided by 255, and values in [0, 1]
        are left alone.
    """

    saved: ClassVar[Names] = ("inputs", "encoder")

    net_arch: Layers = (64, 64)
    embedding_dim: Size = 32
    rectify: Flag = False
    whiten: Flag = False

    def setup(self) -> None:
        self.inputs = Inputs(self.observation_space, self.device, self.whiten)
        self.encoder = Encoder(self.inputs, self.net_arch, self.embedding_dim, self.rectify).to(self.device)
        self.encoder.requires_grad_(self.learns)

    @once_per_state
    def features(self, observations: Observations) -> th.Tensor:
        return self.encoder(self.inputs(observations))

    def update(self, batch: Transitions) -> None:
        self.inputs.update(batch.next_observations)
