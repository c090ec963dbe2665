"""The plug-in point for features."""

import copy
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_explore.observations.batches import Observations, as_batch, describe
from sb3_explore.observations.transitions import Transitions
from sb3_explore.representations.precision import repeatably
from sb3_explore.state.component import Component


class Representation(Component):
    """Maps observations to features, and may learn. A subclass needs only ``features``.

    From ``setup`` on it has ``observation_space``, ``action_space``, ``device`` and ``rng``, as a bonus does. If it
    defines ``loss``, its bonus trains the torch modules among its attributes.
    """

    def features(self, observations: Observations) -> np.ndarray | th.Tensor:
        """A row of features per observation. It must change nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define features(self, observations).")

    def update(self, batch: Transitions) -> None:
        """Take in newly collected transitions, for statistics that need no gradient."""

    def loss(self, batch: Transitions, features: th.Tensor, next_features: th.Tensor) -> th.Tensor:
        """What training minimises, given the features of a batch's observations and of their successors."""
        raise NotImplementedError

    def fit(self, sample: Transitions) -> None:
        """Adjust to an even sample of all history, just before the bonus embeds its reference points again."""

    @property
    def learns(self) -> bool:
        """Whether it has a loss."""
        return type(self).loss is not Representation.loss

    def __call__(self, observations: Observations) -> np.ndarray:
        """The features as a float32 array of shape (batch, size)."""
        with repeatably(self.device):
            rows = self.features(observations)
        rows = rows.cpu().numpy() if isinstance(rows, th.Tensor) else np.asarray(rows)
        return rows.astype(np.float32, copy=False) if rows.ndim == 2 else rows.reshape(len(rows), -1).astype(np.float32)

    def attach(
        self, observation_space: spaces.Space, action_space: spaces.Space, seed: Any = None, device: Any = "cpu"
    ) -> None:
        """Tell it its spaces and run ``setup``. A bonus does this; call it only to use a representation on its own."""
        self._build_seeded(observation_space, action_space, np.random.default_rng(seed), th.device(device))

    def _join(self, bonus: Component) -> int:
        """Set it up within its bonus's ``setup``, unless it has learnt already. Returns the number of features."""
        if self._untouched:
            self.observation_space, self.action_space = bonus.observation_space, bonus.action_space
            self.rng, self.device = bonus.rng, bonus.device
            self.setup()
        elif describe(self.observation_space) != describe(bonus.observation_space):
            raise ValueError(
                f"This representation has learnt on {self.observation_space}, not on {bonus.observation_space}. "
                "Make a new one for each kind of env."
            )
        rows = self(as_batch(self.observation_space, copy.deepcopy(self.observation_space).sample()))
        if len(rows) != 1:
            raise ValueError(f"A representation must give a row per observation; one gave shape {rows.shape}.")
        return rows.shape[1]

    def _tensor(self, observations: Observations) -> th.Tensor:
        rows = th.as_tensor(self.features(observations), dtype=th.float32, device=self.device)
        return rows.reshape(len(rows), -1)

    def _parameters(self) -> list[th.nn.Parameter]:
        modules = [value for value in vars(self).values() if isinstance(value, th.nn.Module) and self.learns]
        return [parameter for parameter in th.nn.ModuleList(modules).parameters() if parameter.requires_grad]
