"""What the bonuses with networks share: an encoder, and a memory of transitions."""

from dataclasses import dataclass

import numpy as np
import torch as th
from torch import nn

from sb3_explore.bonuses.base import Transitions
from sb3_explore.bonuses.distances import as_columns, kernel_sums, typical_bandwidth
from sb3_explore.bonuses.encoding import Inputs
from sb3_explore.bonuses.memory import Reservoir
from sb3_explore.bonuses.networks import Encoder
from sb3_explore.bonuses.observations import Observations, once_per_state
from sb3_explore.bonuses.settings import BuiltInBonus, Layers, Natural, OptionalNatural, Size


@dataclass(kw_only=True, eq=False)
class EmbeddingBonus(BuiltInBonus):
    """A bonus with networks.

    :param net_arch: The hidden layers of each network.
    :param embedding_dim: The size of an embedding.
    :param update_every: The number of transitions between updates.
    :param memory_size: The size of the even sample of all history that is kept. By default 16,384 transitions, or as
        many as fit in 32 MiB.
    """

    net_arch: Layers = (64, 64)
    embedding_dim: Size = 32
    update_every: Natural = 256
    memory_size: OptionalNatural = None

    def setup(self) -> None:
        self._memory = Reservoir(self.observation_space, self.action_space, self.memory_size, self.rng)
        self._inputs = Inputs(self.observation_space, self.device, self._whitens())
        self._networks = nn.ModuleDict(self._build()).to(self.device)

    @th.no_grad()
    def embed(self, observations: Observations) -> np.ndarray:
        """The embedding of each observation, a row each."""
        return self._forward(observations, "encoder").cpu().numpy()

    @once_per_state
    def _forward(self, observations: Observations, network: str) -> th.Tensor:
        return self._networks[network](self._inputs(observations))

    def _wants_update(self, queued: int) -> bool:
        # The first updates come sooner, because a bonus that has seen nothing scores all states alike.
        return queued >= min(self.update_every, max(8, self._memory.seen))

    def _build(self) -> dict[str, nn.Module]:
        return {"encoder": self._encoder()}

    def _whitens(self) -> bool:
        return False

    def _encoder(self, output_size: int | None = None) -> Encoder:
        return Encoder(self._inputs, self.net_arch, output_size or self.embedding_dim)

    def _remember(self, batch: Transitions) -> None:
        self._inputs.update(batch.next_observations)
        self._memory.add(batch)

    def _novelty(self, observations: Observations) -> np.ndarray:
        """A kernel count in the embedding, for bonuses whose score is not a lifelong function of the state."""
        points = self.embed(observations)
        if not len(self._memory):
            return np.ones(len(points))
        reference = self.embed(self._memory.subset(2048).next_observations)
        return (1 + kernel_sums(points, as_columns(reference), "gaussian", typical_bandwidth(reference))) ** -0.5
