"""Keeps DQN's values from running away, which loses a solved task once most episodes are alike."""

from typing import Any

import numpy as np
import torch as th

# This share of an action's disadvantage is taken from its reward, which doubles the gaps between action values.
_GAP_SHARE = 0.5


def can_guard(model: Any) -> bool:
    """Whether the learner has a value for each of its actions, as DQN and QR-DQN do."""
    return hasattr(model, "q_net_target") or hasattr(model, "quantile_net_target")


def guard(model: Any, samples: Any, discounts: np.ndarray, ceiling: float) -> th.Tensor:
    """What to add to the rewards of a sample. Neither of its two terms changes the best policy.

    The next state's value counts for no more than ``ceiling`` (Andrychowicz et al. 2017), and an action that is not
    the best loses part of its disadvantage (advantage learning; Bellemare et al. 2016).
    """
    now, then = _values(model, samples.observations), _values(model, samples.next_observations)
    excess = (then.amax(dim=1, keepdim=True) - ceiling).clamp(min=0)
    advantages = now.gather(1, samples.actions.long()) - now.amax(dim=1, keepdim=True)
    return _GAP_SHARE * advantages - excess.new_tensor(discounts) * excess


@th.no_grad()
def _values(model: Any, observations: Any) -> th.Tensor:
    if hasattr(model, "q_net_target"):
        return model.q_net_target(observations)
    return model.quantile_net_target(observations).mean(dim=1)
