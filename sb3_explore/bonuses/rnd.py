"""Random network distillation (Burda et al. 2019; Domingues 2022, equations 5.8 and 5.9)."""

from dataclasses import dataclass

import numpy as np
import torch as th
from torch import nn

from sb3_explore.bonuses.base import Transitions
from sb3_explore.bonuses.learned import LearnedBonus
from sb3_explore.bonuses.observations import Observations, once_per_state
from sb3_explore.bonuses.settings import Flag, Natural, Positive


@dataclass(kw_only=True, eq=False)
class RND(LearnedBonus):
    """The squared error of a network that learns to imitate a frozen random one.

    :param whiten: Whiten the inputs by running statistics, and clip them to 5 deviations.
    """

    learning_rate: Positive = 3e-3
    update_every: Natural = 512
    whiten: Flag = True

    def score(self, batch: Transitions) -> np.ndarray:
        return self._novelty(batch.next_observations)

    def _build(self) -> dict[str, nn.Module]:
        return {"encoder": self._encoder().requires_grad_(False), "predictor": self._encoder()}

    def _whitens(self) -> bool:
        return self.whiten

    @once_per_state
    def _errors(self, observations: Observations) -> th.Tensor:
        inputs = self._inputs(observations)
        return (self._networks["predictor"](inputs) - self._networks["encoder"](inputs)).square().sum(dim=1)

    def _loss(self, batch: Transitions) -> th.Tensor:
        return self._errors(batch.next_observations).mean()

    @th.no_grad()
    def _novelty(self, observations: Observations) -> np.ndarray:
        return self._errors(observations).cpu().numpy()
