"""The base of the bonuses that have a representation."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import torch as th
from torch import nn

from sb3_explore.bonuses.base import Bonus
from sb3_explore.observations.batches import Observations
from sb3_explore.observations.distances import as_columns, kernel_sums, typical_bandwidth
from sb3_explore.observations.encoding import Inputs, encode_actions
from sb3_explore.observations.memory import Reservoir, TrajectoryReservoir
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.base import Representation
from sb3_explore.representations.networks import Encoder
from sb3_explore.representations.precision import repeatably
from sb3_explore.representations.random import RandomNetwork
from sb3_explore.representations.registry import make_representation
from sb3_explore.representations.training import Trainer, TrainingSettings
from sb3_explore.state.settings import Flag, Layers, Size
from sb3_explore.state.snapshots import Names


@dataclass(kw_only=True, eq=False)
class EmbeddingBonus(TrainingSettings, Bonus):
    """A bonus that has a representation, trains it, and keeps an even sample of all history in ``memory``.

    :param representation: Where features come from: ``"raw"``, ``"scaled"``, ``"random"``, ``"inverse_dynamics"``,
        ``"akbx"``, ``{name: kwargs}``, a ``Representation``, a function of a batch of observations, or a torch module.
    :param net_arch: The hidden layers of each network.
    :param embedding_dim: The number of features of a representation that is a network and is given by name.
    :param rectify: Whether those features pass through a ReLU.
    """

    saved: ClassVar[Names] = ("representation", "_trainer", "_networks", "_own_inputs")

    representation: Any = "inverse_dynamics"
    net_arch: Layers = (64, 64)
    embedding_dim: Size = 32
    rectify: Flag = False

    def setup(self) -> None:
        #: The number of features.
        self.n_features = self.representation._join(self)
        self._own_inputs: Inputs | None = None
        self._networks = nn.ModuleDict(self._build()).to(self.device)
        self._trainer = Trainer(self, self.representation, self, self._networks.parameters())

    @property
    def memory(self) -> Reservoir:
        """An even sample of all history. ``memory.sample(n)`` gives ``Transitions``, and ``memory.seen`` counts all."""
        return self._trainer.memory

    def embed(self, observations: Observations) -> np.ndarray:
        """The features of each observation, a row each."""
        return self.representation(observations)

    def update(self, batch: Transitions) -> None:
        self.remember(batch)
        self._fit_representation()
        self._train(self._trainer.steps_for(batch), batch)

    def remember(self, batch: Transitions) -> None:
        """Add transitions to the memory and to the running statistics, without a gradient step."""
        if self._own_inputs is not None:
            self._own_inputs.update(batch.next_observations)
        self._trainer.remember(batch)

    def train(self, steps: int) -> None:
        """Take more gradient steps on the transitions already seen."""
        self._fit_representation()
        self._train(steps, None)

    def diagnostics(self) -> dict[str, float]:
        return dict(self._trainer.losses)

    def _configure(self) -> None:
        super()._configure()
        shared = {field.name: getattr(self, field.name) for field in fields(self)}
        self.representation = make_representation(self.representation, {"whiten": self._whitens(), **shared})

    def _note_envs(self, n_envs: int) -> None:
        if isinstance(self.memory, TrajectoryReservoir):
            self.memory.n_envs = n_envs

    def _whitens(self) -> bool:
        return False

    def _derived(self) -> tuple[str, ...]:
        return ("n_features",)

    def _wants_update(self, queued: int) -> bool:
        # The first updates come sooner, because a bonus that has seen nothing scores all states alike.
        return queued >= min(self.update_every, max(8, self.memory.seen))

    def _build(self) -> dict[str, nn.Module]:
        """The networks that the bonus has beside its representation."""
        return {}

    def _train(self, steps: int, recent: Transitions | None) -> None:
        if self.representation.learns:
            self._trainer.train(self._trainer.representation_loss, steps, recent)

    def _fit_representation(self) -> None:
        if type(self.representation).fit is not Representation.fit:
            self.representation.fit(self.memory.subset(getattr(self, "sample_size", 1024)))

    @property
    def _inputs(self) -> Inputs:
        """What the bonus's own encoders read: the same tensors as the representation, if that is a network."""
        if isinstance(self.representation, RandomNetwork):
            return self.representation.inputs
        self._own_inputs = self._own_inputs or Inputs(self.observation_space, self.device, self._whitens())
        return self._own_inputs

    def _encoder(self, output_size: int) -> Encoder:
        return Encoder(self._inputs, self.net_arch, output_size)

    def _inputs_and_features(self, observations: Observations) -> tuple[list[th.Tensor], th.Tensor]:
        """What the bonus's own encoders read, and the features, with the observations prepared once for both."""
        inputs, representation = self._inputs(observations), self.representation
        shares_inputs = type(representation).features is RandomNetwork.features
        with repeatably(self.device):
            features = representation.encoder(inputs) if shares_inputs else representation._tensor(observations)
        return inputs, features

    def _actions(self, batch: Transitions) -> th.Tensor:
        return th.from_numpy(encode_actions(self.action_space, batch.actions)).to(self.device)

    def _novelty(self, observations: Observations) -> np.ndarray:
        """A kernel count in the embedding, for bonuses whose score is not a lifelong function of the state."""
        points = self.embed(observations)
        if not len(self.memory):
            return np.ones(len(points))
        reference = self.embed(self.memory.subset(2048).next_observations)
        return (1 + kernel_sums(points, as_columns(reference), "gaussian", typical_bandwidth(reference))) ** -0.5
