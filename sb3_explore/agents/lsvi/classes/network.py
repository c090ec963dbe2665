"""A torch network as a function class."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import create_mlp

from sb3_explore import _checks
from sb3_explore.agents.lsvi.classes.base import Flattener, checked_dimension
from sb3_explore.agents.lsvi.classes.linear import RIDGE, FeatureClass


class NetworkClass(FeatureClass):
    """A network with an output per action. ``fit`` goes on training it with Adam, then solves its last layer exactly.

    The width is a heuristic: that of the linear class on the last hidden layer, scaled to norm 1, plus a constant.

    :param observation_space: Any space of arrays, of at most 4,096 numbers.
    :param action_space: A ``Discrete`` space.
    :param net_arch: Sizes of the hidden layers.
    :param network: Hidden layers of your own, which are copied: from flat float32 observations (n, size) to (n, D).
    :param gradient_steps: Steps of Adam in each ``fit``.
    :param batch_size: Pairs in each step.
    :param learning_rate: Adam's rate.
    :param ridge: lambda, for the last layer.
    :param seed: Draws the first weights and the batches.
    """

    width_depends_on_fit = True

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        net_arch: Sequence[int] = (64, 64),
        network: th.nn.Module | None = None,
        gradient_steps: int = 8,
        batch_size: int = 256,
        learning_rate: float = 1e-3,
        ridge: float = RIDGE,
        seed: int = 0,
    ) -> None:
        self.gradient_steps = _checks.integer("gradient_steps", gradient_steps, at_least=0)
        self.batch_size = _checks.integer("batch_size", batch_size, at_least=1)
        self.learning_rate = _checks.number("learning_rate", learning_rate, above=0)
        self._rng = np.random.default_rng(_checks.integer("seed", seed, at_least=0))
        self._flatten = Flattener(observation_space)
        if network is None:
            sizes = [checked_dimension("A size in `net_arch`", size) for size in np.ravel(net_arch).tolist()]
            if not sizes:
                raise ValueError("`net_arch` needs at least one hidden layer.")
            with th.random.fork_rng(devices=[]):
                th.default_generator.manual_seed(int(self._rng.integers(2**63)))
                layers: list[Any] = create_mlp(self._flatten.size, -1, sizes)
                for layer in layers[::2]:
                    # With torch's default the biases drown the input, and all observations get nearly one vector.
                    th.nn.init.kaiming_normal_(layer.weight)
            network = th.nn.Sequential(*layers)
        elif not isinstance(network, th.nn.Module):
            raise TypeError(f"`network` must be a torch module; got {network!r}. For plain data use `net_arch`.")
        self._network = copy.deepcopy(network).cpu().eval()
        with th.no_grad():
            output = self._network(th.zeros(2, self._flatten.size))
        if output.ndim != 2:
            raise ValueError(f"`network` must give a vector per observation; it gave shape {tuple(output.shape[1:])}.")
        size = checked_dimension("The output size of `network`", output.shape[1])
        super().__init__(observation_space, action_space, size + 1, True, ridge)

    def _hidden(self, inputs: th.Tensor) -> th.Tensor:
        return th.nn.functional.pad(th.nn.functional.normalize(self._network(inputs)), (0, 1), value=1.0)

    def _inputs(self, observations: np.ndarray) -> th.Tensor:
        return th.as_tensor(self._flatten(observations), dtype=th.float32)

    def _features(self, observations: np.ndarray) -> np.ndarray:
        with th.no_grad():
            features = self._hidden(self._inputs(observations)).double().numpy()
        if not np.isfinite(features).all():
            raise ValueError("The network gave NaN or infinity. Lower its `learning_rate`, or scale the observations.")
        return features[:, None]

    def _fit(
        self, observations: np.ndarray, actions: np.ndarray, targets: np.ndarray | None, weights: np.ndarray
    ) -> None:
        if targets is not None and len(targets) and self.gradient_steps:
            super()._fit(observations, actions, targets, weights)
            self._train(self._inputs(observations), actions, targets, weights)
        super()._fit(observations, actions, targets, weights)

    def _train(self, inputs: th.Tensor, actions: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        """Descend the squared error in the hidden layers, under the last layer that is best for them at present."""
        heads, wanted, shares = (
            th.as_tensor(array, dtype=th.float32)
            for array in (self._parameters[actions], targets, weights / weights.sum())
        )
        batches: Any = [slice(None)] * self.gradient_steps
        if len(targets) > self.batch_size:
            shape = (self.gradient_steps, self.batch_size)
            batches = th.as_tensor(self._rng.choice(len(targets), shape, p=weights / weights.sum()))
            shares = th.full_like(shares, 1 / self.batch_size)
        optimizer = th.optim.Adam(self._network.parameters(), self.learning_rate, fused=True)
        # A caller may ask for a plan from inside `no_grad`.
        with th.enable_grad():
            for rows in batches:
                errors = (self._hidden(inputs[rows]) * heads[rows]).sum(dim=1) - wanted[rows]
                (shares[rows] @ errors**2).backward()
                optimizer.step()
                optimizer.zero_grad()
