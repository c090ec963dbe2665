"""The loop that trains a bonus's networks."""

from dataclasses import dataclass

import torch as th

from sb3_explore.bonuses.base import Transitions
from sb3_explore.bonuses.embedding import EmbeddingBonus
from sb3_explore.bonuses.encoding import encode_actions
from sb3_explore.bonuses.observations import concatenate
from sb3_explore.bonuses.settings import Natural, Positive, Share, Size


@dataclass(kw_only=True, eq=False)
class LearnedBonus(EmbeddingBonus):
    """A bonus whose networks learn. Subclasses give the networks and the loss.

    :param learning_rate: Adam's.
    :param batch_size: The number of transitions in a gradient step.
    :param gradient_steps: The number of gradient steps per ``update_every`` transitions.
    :param recent_share: The share of each batch that comes from the new transitions instead of from all history.
    """

    learning_rate: Positive = 1e-3
    batch_size: Size = 256
    gradient_steps: Natural = 1
    recent_share: Share = 0.5

    def setup(self) -> None:
        super().setup()
        trained = [parameter for parameter in self._networks.parameters() if parameter.requires_grad]
        # Each loss reaches only its own networks, and Adam skips the parameters that got no gradient.
        self._optimizer = th.optim.Adam(trained, self.learning_rate, fused=True) if trained else None
        self._figures: dict[str, float] = {}
        self._steps_due = 0.0

    def update(self, batch: Transitions) -> None:
        self._remember(batch)
        steps, self._steps_due = divmod(self._steps_due + self.gradient_steps * len(batch) / self.update_every, 1)
        # The first update always takes a step, so that even a short run has a loss to show.
        self._train(max(int(steps), not self._figures), batch)

    def train(self, steps: int) -> None:
        """Take more gradient steps on the transitions already seen."""
        self._train(steps, None)

    def diagnostics(self) -> dict[str, float]:
        return dict(self._figures)

    def _loss(self, batch: Transitions) -> th.Tensor:
        raise NotImplementedError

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
        return self._forward(both, network).chunk(2)

    def _actions(self, batch: Transitions) -> th.Tensor:
        return th.from_numpy(encode_actions(self.action_space, batch.actions)).to(self.device)
