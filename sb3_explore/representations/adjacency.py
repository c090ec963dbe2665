"""A representation in which successive states are close and random pairs are far (Domingues 2022, section 5.4.1)."""

from dataclasses import dataclass

import torch as th

from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.random import RandomNetwork
from sb3_explore.state.settings import Layers, NonNegative, Positive


def pseudo_huber(differences: th.Tensor, delta: float, power: float) -> th.Tensor:
    """Equation (5.11) for each row, from the squared norm, whose gradient is finite where a state repeats."""
    return (delta**power + differences.square().sum(dim=1).clamp_min(1e-12) ** (power / 2)) ** (1 / power)


@dataclass(kw_only=True, eq=False)
class AdjacencySettings:
    """The constants of equation (5.10).

    With the thesis's q = 4 and a small c3, a single point is a minimum of the loss until the visited region is about
    ten steps wide. The defaults here make that point unstable.

    :param centring: c1, on the squared norm of the mean embedding. The thesis prints the mean itself, a vector.
    :param shrinkage: c2, on the mean squared norm.
    :param repulsion: c3, on the distance between random pairs.
    :param huber_delta: delta in (5.11).
    :param huber_power: q in (5.11).
    """

    net_arch: Layers = (128,)
    centring: NonNegative = 1e-5
    shrinkage: NonNegative = 0.05
    repulsion: NonNegative = 1.0
    huber_delta: Positive = 1.0
    huber_power: Positive = 2.0


@dataclass(kw_only=True, eq=False)
class Adjacency(AdjacencySettings, RandomNetwork):
    """AKBX's representation: a network trained by equation (5.10), so that successive states lie close together."""

    saved = ()

    def loss(self, batch: Transitions, features: th.Tensor, next_features: th.Tensor) -> th.Tensor:
        # Rows are drawn independently, so a row and the one before it are a random pair.
        differences = th.cat([features - next_features, features - features.roll(1, dims=0)])
        adjacent, random = pseudo_huber(differences, self.huber_delta, self.huber_power).view(2, -1).mean(dim=1)
        return (
            adjacent
            + self.centring * features.mean(dim=0).square().sum()
            + self.shrinkage * features.square().sum() / len(features)
            - self.repulsion * random
        )
