"""What the learnt bonuses share: a memory of transitions, networks, and the loop that trains them."""

from dataclasses import dataclass

import numpy as np
import torch as th
from torch import nn

from sb3_explore.bonuses.base import Transitions
from sb3_explore.bonuses.distances import as_columns, kernel_sums, typical_bandwidth
from sb3_explore.bonuses.encoding import Inputs, encode_actions
from sb3_explore.bonuses.memory import Reservoir
from sb3_explore.bonuses.networks import Encoder
from sb3_explore.bonuses.observations import Observations, concatenate
from sb3_explore.bonuses.settings import BuiltInBonus, Layers, Natural, OptionalNatural, Positive, Share, Size


@dataclass(kw_only=True, eq=False)
class LearnedBonus(BuiltInBonus):
    """A bonus with networks. Subclasses give the networks and the loss.

    :param net_arch: The hidden layers of each network.
    :param embedding_dim: The size of an embedding.
    :param learning_rate: Adam's.
    :param batch_size: The number of transitions in a gradient step.
    :param update_every: The number of transitions between updates.
    :param gradient_steps: The number of gradient steps per ``update_every`` transitions.
    :param memory_size: The size of the even sample of all history that is kept. By default 16,384 transitions, or as
        many as fit in 32 MiB.
    :param recent_share: The share of each batch that comes from the new transitions instead of that sample.
    """

    net_arch: Layers = (64, 64)
    embedding_dim: Size = 32
    learning_rate: Positive = 1e-3
    batch_size: Size = 256
    update_every: Natural = 256
    gradient_steps: Natural = 1
    memory_size: OptionalNatural = None
    recent_share: Share = 0.5

    def setup(self) -> None:
        self._memory = Reservoir(self.observation_space, self.action_space, self.memory_size, self.rng)
        self._inputs = Inputs(self.observation_space, self.device, self._whitens())
        self._networks = nn.ModuleDict(self._build()).to(self.device)
        trained = [parameter for parameter in self._networks.parameters() if parameter.requires_grad]
        # Each loss reaches only its own networks, and Adam skips the parameters that got no gradient.
        self._optimizer = th.optim.Adam(trained, self.learning_rate, fused=True) if trained else None
        self._figures: dict[str, float] = {}
        self._steps_due = 0.0

    def update(self, batch: Transitions) -> None:
        self._remember(batch)
        steps, self._steps_due = divmod(self._steps_due + self.gradient_steps * len(batch) / self.update_every, 1)
        self._train(int(steps), batch)

    def train(self, steps: int) -> None:
        """Take more gradient steps on the transitions already seen."""
        self._train(steps, None)

    @th.no_grad()
    def embed(self, observations: Observations) -> np.ndarray:
        """The embedding of each observation, a row each."""
        return self._networks["encoder"](self._inputs(observations)).cpu().numpy()

    def diagnostics(self) -> dict[str, float]:
        return dict(self._figures)

    def _wants_update(self, queued: int) -> bool:
        # The first updates come sooner, because a bonus that has seen nothing scores all states alike.
        return queued >= min(self.update_every, max(8, self._memory.seen))

    def _build(self) -> dict[str, nn.Module]:
        return {"encoder": self._encoder()}

    def _loss(self, batch: Transitions) -> th.Tensor:
        raise NotImplementedError

    def _whitens(self) -> bool:
        return False

    def _encoder(self, output_size: int | None = None) -> Encoder:
        return Encoder(self._inputs, self.net_arch, output_size or self.embedding_dim)

    def _remember(self, batch: Transitions) -> None:
        self._inputs.update(batch.next_observations)
        self._memory.add(batch)

    def _train(self, steps: int, recent: Transitions | None) -> None:
        for _ in range(steps if self._optimizer else 0):
            self._descend("loss", self._loss(self._minibatch(recent)))

    def _minibatch(self, recent: Transitions | None) -> Transitions:
        size = round(self.recent_share * self.batch_size)
        if recent is None or size == 0:
            return self._memory.sample(self.batch_size)
        rows = self.rng.integers(len(recent), size=size)
        return Transitions.concatenate([recent[rows], self._memory.sample(self.batch_size - size)])

    def _descend(self, name: str, loss: th.Tensor) -> None:
        assert self._optimizer is not None
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        self._figures[name] = loss.item()

    def _embed_pairs(self, batch: Transitions, network: str = "encoder") -> tuple[th.Tensor, ...]:
        """The embeddings of the observations and of their successors, from one pass."""
        both = concatenate([batch.observations, batch.next_observations])
        return self._networks[network](self._inputs(both)).chunk(2)

    def _actions(self, batch: Transitions) -> th.Tensor:
        return th.from_numpy(encode_actions(self.action_space, batch.actions)).to(self.device)

    def _novelty(self, observations: Observations) -> np.ndarray:
        """A kernel count in the embedding, for bonuses whose score is not a lifelong function of the state."""
        points = self.embed(observations)
        if not len(self._memory):
            return np.ones(len(points))
        reference = self.embed(self._memory.subset(2048).next_observations)
        return (1 + kernel_sums(points, as_columns(reference), "gaussian", typical_bandwidth(reference))) ** -0.5
