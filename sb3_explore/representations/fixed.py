"""Representations that take no gradient step."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.preprocessing import preprocess_obs

from sb3_explore.observations.batches import Observations, map_leaves
from sb3_explore.observations.encoding import flatten
from sb3_explore.observations.ranges import RangeMetric
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.base import Representation

# Enough to tell white noise from a signal, and quick.
_FIT_SIZE = 512


class Raw(Representation):
    """The observation's own numbers: discrete values one-hot, and large images averaged down to 16 x 16."""

    saved = ()

    def features(self, observations: Observations) -> np.ndarray:
        return flatten(self.observation_space, observations)


class Scaled(Representation):
    """Each coordinate over the range seen, without those that are white noise, in at most 64 dimensions."""

    saved = ("_metric",)

    def setup(self) -> None:
        self._metric = RangeMetric(self.observation_space, self.rng)

    @property
    def noise(self) -> np.ndarray:
        """Which coordinates of the raw features the last fit left out."""
        return self._metric.noise

    def features(self, observations: Observations) -> np.ndarray:
        return self._metric(observations)

    def update(self, batch: Transitions) -> None:
        self._metric.observe(batch.next_observations)

    def fit(self, sample: Transitions) -> None:
        self._metric.fit(sample[:_FIT_SIZE])


class Function(Representation):
    """A user's function of a batch of observations."""

    saved = ()

    def __init__(self, function: Callable[[Observations], Any]) -> None:
        self._function = function

    def features(self, observations: Observations) -> Any:
        return self._function(observations)


class Module(Representation):
    """A frozen copy of a user's torch module, which gets observations as an SB3 features extractor does."""

    saved = ("_module",)

    def __init__(self, module: th.nn.Module) -> None:
        self._module = copy.deepcopy(module).eval().requires_grad_(False)

    def setup(self) -> None:
        self._module.to(self.device)

    def features(self, observations: Observations) -> th.Tensor:
        tensors = map_leaves(lambda array: th.tensor(array, device=self.device), observations)
        return self._module(preprocess_obs(tensors, self.observation_space))
