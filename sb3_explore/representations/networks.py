"""The networks that the learnt bonuses share."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import NatureCNN
from torch import nn

from sb3_explore.observations.batches import leaves
from sb3_explore.observations.encoding import Inputs, width

_IMAGE_FEATURES = 256


class MLP(nn.Module):
    """A perceptron with ReLU between its layers. A wrapper scores single steps, where each module call would count."""

    def __init__(self, input_size: int, net_arch: Sequence[int], output_size: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([input_size, *net_arch, output_size]))
        self._weights = [tuple(layer.parameters()) for layer in self.layers]

    def forward(self, values: th.Tensor) -> th.Tensor:
        for weight, bias in self._weights[:-1]:
            values = nn.functional.linear(values, weight, bias).relu_()
        return nn.functional.linear(values, *self._weights[-1])

    @th.no_grad()
    def backpropagate(self, inputs: th.Tensor, targets: th.Tensor) -> float:
        """Set the gradients of the mean squared distance to the targets, and return that distance.

        With layers as small as a bonus has, autograd's bookkeeping takes longer than these products.
        """
        values = [inputs]
        for weight, bias in self._weights[:-1]:
            values.append(nn.functional.linear(values[-1], weight, bias).relu_())
        errors = nn.functional.linear(values[-1], *self._weights[-1]).sub_(targets)
        loss, errors = th.dot(errors.ravel(), errors.ravel()).item() / len(inputs), errors.mul_(2 / len(inputs))
        for (weight, bias), below in zip(self._weights[::-1], values[::-1], strict=True):
            weight.grad, bias.grad = errors.T @ below, errors.sum(dim=0)
            if below is not inputs:
                errors = (errors @ weight).mul_(below.sign())
        return loss


class Encoder(nn.Module):
    """Convolutions for each large image of an observation, then a perceptron over all its parts."""

    # An encoder that a release without this argument pickled has none of its own.
    rectify = False

    def __init__(self, inputs: Inputs, net_arch: Sequence[int], output_size: int, rectify: bool = False) -> None:
        super().__init__()
        self.rectify = rectify
        self.convolutions = nn.ModuleDict(
            {
                str(index): NatureCNN(spaces.Box(0, 1, shape), _IMAGE_FEATURES, normalized_image=True)
                for index, shape in enumerate(inputs.image_shapes)
                if shape
            }
        )
        self.head = MLP(inputs.vector_width + _IMAGE_FEATURES * len(self.convolutions), net_arch, output_size)

    def forward(self, parts: list[th.Tensor]) -> th.Tensor:
        parts = [part if part.ndim == 2 else self.convolutions[str(index)](part) for index, part in enumerate(parts)]
        outputs = self.head(parts[0] if len(parts) == 1 else th.cat(parts, dim=1))
        return outputs.relu() if self.rectify else outputs


class InverseModel(nn.Module):
    """Guesses the action from two successive embeddings, which so keep what the agent controls (Pathak et al. 2017)."""

    def __init__(self, embedding_dim: int, net_arch: Sequence[int], action_space: spaces.Space) -> None:
        super().__init__()
        self.head = MLP(2 * embedding_dim, net_arch, width(action_space))
        self._groups: list[tuple[type, int]] = []
        for leaf in leaves(action_space):
            if isinstance(leaf, spaces.MultiDiscrete):
                self._groups += [(spaces.Discrete, int(size)) for size in np.ravel(leaf.nvec)]
            else:
                self._groups.append((type(leaf), width(leaf)))

    def forward(self, embeddings: th.Tensor, next_embeddings: th.Tensor, actions: th.Tensor) -> th.Tensor:
        """The loss: cross-entropy for discrete actions, which come one-hot, and squared error for continuous ones."""
        guesses = self.head(th.cat([embeddings, next_embeddings], dim=1))
        sizes = [size for _, size in self._groups]
        pairs = zip(self._groups, guesses.split(sizes, dim=1), actions.split(sizes, dim=1), strict=True)
        return th.stack([_action_loss(kind, guess, action) for (kind, _), guess, action in pairs]).sum()


def _action_loss(kind: type, guess: th.Tensor, action: th.Tensor) -> th.Tensor:
    if issubclass(kind, spaces.Discrete):
        return nn.functional.cross_entropy(guess, action)
    if issubclass(kind, spaces.MultiBinary):
        return nn.functional.binary_cross_entropy_with_logits(guess, action)
    return nn.functional.mse_loss(guess, action)
