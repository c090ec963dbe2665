"""When, and on which transitions, a representation and the networks beside it learn."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch as th
from gymnasium import spaces
from torch.optim.adam import adam

from sb3_explore.observations.batches import Observations, concatenate, take
from sb3_explore.observations.memory import Reservoir, TrajectoryReservoir
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.base import Representation
from sb3_explore.representations.networks import MLP
from sb3_explore.state.component import Component
from sb3_explore.state.settings import Natural, OptionalNatural, Positive, Share, Size
from sb3_explore.state.snapshots import Stateful


@dataclass(kw_only=True, eq=False)
class TrainingSettings:
    """The schedule of gradient steps.

    :param update_every: The number of transitions between updates.
    :param memory_size: The size of the even sample of all history that is kept. By default 16,384 transitions, or as
        many as fit in 32 MiB.
    :param learning_rate: Adam's.
    :param batch_size: The number of transitions in a gradient step.
    :param gradient_steps: The number of gradient steps per ``update_every`` transitions.
    :param recent_share: The share of each batch that comes from the new transitions instead of from all history.
    :param trajectory_length: History is kept and drawn in sub-trajectories of this many steps.
    """

    update_every: Natural = 256
    memory_size: OptionalNatural = None
    learning_rate: Positive = 1e-3
    batch_size: Size = 256
    gradient_steps: Natural = 1
    recent_share: Share = 0.5
    trajectory_length: Size = 1


def adam_step(optimizer: th.optim.Adam) -> None:
    """The same as ``optimizer.step()``, which on networks this small spends half its time on hooks."""
    (group,), state = optimizer.param_groups, optimizer.state
    weights = [each for each in group["params"] if each.grad is not None]
    if not all(each in state for each in weights):
        optimizer.step()  # it makes the moments
        return
    means, squares, steps = ([state[each][key] for each in weights] for key in ("exp_avg", "exp_avg_sq", "step"))
    settings = {key: group[key] for key in ("fused", "amsgrad", "lr", "weight_decay", "eps", "maximize")}
    settings["beta1"], settings["beta2"] = group["betas"]
    with th.no_grad():
        adam(weights, [each.grad for each in weights], means, squares, [], steps, **settings)


class Trainer(Stateful):
    """Holds an even sample of history and one optimiser, for a representation and any further parameters."""

    saved = ("memory", "losses", "_optimizer", "_steps_due")

    def __init__(
        self,
        bonus: Component,
        representation: Representation,
        settings: TrainingSettings,
        parameters: Iterable[th.nn.Parameter] = (),
    ) -> None:
        self._representation, self._settings, self._rng = representation, settings, bonus.rng
        arguments = bonus.observation_space, bonus.action_space, settings.memory_size, bonus.rng
        length = settings.trajectory_length
        self.memory = Reservoir(*arguments) if length == 1 else TrajectoryReservoir(length, *arguments)
        trained = [*representation._parameters(), *(each for each in parameters if each.requires_grad)]
        # Each loss reaches only its own networks, and Adam skips the parameters that got no gradient.
        self._optimizer = th.optim.Adam(trained, settings.learning_rate, fused=True) if trained else None
        #: The last value of each loss.
        self.losses: dict[str, float] = {}
        self._steps_due = 0.0

    def remember(self, batch: Transitions) -> None:
        """Show new transitions to the representation, and offer them to the sample."""
        self._representation.update(batch)
        self._representation._untouched = False
        self.memory.add(batch)

    def steps_for(self, batch: Transitions) -> int:
        """The number of gradient steps that new transitions make due."""
        earned = self._settings.gradient_steps * len(batch) / self._settings.update_every
        steps, self._steps_due = divmod(self._steps_due + earned, 1)
        # The first update always takes a step, so that even a short run has a loss to show.
        return max(int(steps), not self.losses)

    def minibatch(self, recent: Transitions | None) -> Transitions:
        """A batch from all history, of which a share comes from ``recent`` instead."""
        rows, older = self._recent_rows(recent)
        history = self.memory.sample(older)
        return history if recent is None else Transitions.concatenate([recent[rows], history])

    def states(self, recent: Transitions | None, batches: int = 1) -> Observations:
        """The ``next_observations`` of so many such batches, whose rows take turns."""
        rows, older = self._recent_rows(recent, batches)
        history = self.memory.sample_states(older)
        return history if recent is None else concatenate([take(recent.next_observations, rows), history])

    def descend(self, name: str, terms: Iterable[th.Tensor]) -> None:
        """One gradient step on the sum of some terms. Each one's graph is freed before the next is asked for."""
        assert self._optimizer is not None
        for weights in self._optimizer.param_groups[0]["params"]:
            weights.grad = None
        self.losses[name] = 0.0
        for term in terms:
            term.backward()
            self.losses[name] += term.item()
        adam_step(self._optimizer)

    def regress(self, name: str, network: MLP, inputs: th.Tensor, targets: th.Tensor) -> None:
        """One gradient step on a perceptron's mean squared error, when nothing else learns."""
        assert self._optimizer is not None
        self.losses[name] = network.backpropagate(inputs, targets)
        adam_step(self._optimizer)

    def train(self, loss: Callable[[Transitions], th.Tensor], steps: int, recent: Transitions | None) -> None:
        """Descend ``loss`` on that many minibatches."""
        for _ in range(steps):
            self.descend("loss", [loss(self.minibatch(recent))])

    def pair_features(self, batch: Transitions) -> tuple[th.Tensor, ...]:
        """The features of the observations and of their successors, from one pass."""
        return self._representation._tensor(concatenate([batch.observations, batch.next_observations])).chunk(2)

    def representation_loss(self, batch: Transitions) -> th.Tensor:
        """The representation's own loss."""
        return self._representation.loss(batch, *self.pair_features(batch))

    def _recent_rows(self, recent: Transitions | None, batches: int = 1) -> tuple[np.ndarray, int]:
        """The rows that some batches take of the new transitions, and the number that they take from history."""
        whole = self._settings.batch_size
        if recent is None:
            return np.zeros(0, int), batches * whole
        size = round(self._settings.recent_share * whole)
        return self._rng.integers(len(recent), size=batches * size), batches * (whole - size)


class FeatureStream(Stateful):
    """Hands a bonus that has no networks of its own the features in place of the observations, if it asks for any."""

    saved = ("_representation", "_trainer")

    def __init__(self, bonus: Component, representation: Representation | None) -> None:
        self._representation, self._trainer = representation, None
        #: The space of what the bonus is handed.
        self.space = bonus.observation_space
        if representation is not None:
            self.space = spaces.Box(-np.inf, np.inf, (representation._join(bonus),), np.float32)
            self._trainer = Trainer(bonus, representation, TrainingSettings())

    def __call__(self, observations: object) -> object:
        return observations if self._representation is None else self._representation(observations)

    def learn(self, batch: Transitions) -> Transitions:
        """Let the representation learn from new transitions, and return them with their features."""
        if self._trainer is None or self._representation is None:
            return batch
        seen = self._trainer.memory.seen
        self._trainer.remember(batch)
        if self._representation.learns:
            self._trainer.train(self._trainer.representation_loss, self._trainer.steps_for(batch), batch)
        # Counts hold only while the features do, so these are fitted again only when history has doubled.
        if self._trainer.memory.seen.bit_length() > seen.bit_length():
            self._representation.fit(self._trainer.memory.subset(1024))
        return replace(batch, observations=self(batch.observations), next_observations=self(batch.next_observations))
