"""The state of the built-in bonuses as builtins and NumPy arrays, which load without this package and on any device.

Attribute names are part of the stored format: renaming one needs a new format version and a migration.
"""

import copy
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.running_mean_std import RunningMeanStd

from sb3_explore.bonuses.base import Bonus


class Stateful:
    """Marks an object whose attributes are stored, one by one, and restored into a newly built twin."""

    #: Attributes that building the twin gives back.
    _rebuilt: frozenset[str] = frozenset()


def snapshot(value: Any) -> Any:
    """A copy of ``value`` as plain data."""
    if isinstance(value, th.nn.Module | th.optim.Optimizer):
        return snapshot(value.state_dict())
    if isinstance(value, th.Tensor):
        return value.detach().cpu().numpy().copy()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, Bonus):
        return value.state_dict()
    if isinstance(value, Stateful | RunningMeanStd):
        return snapshot_attributes(value)
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list):
        return [snapshot(item) for item in value]
    return copy.deepcopy(value)


def restore(current: Any, stored: Any) -> Any:
    """Put a snapshot into ``current`` where that is an object, and return what the attribute should now hold."""
    if isinstance(current, th.nn.Module | th.optim.Optimizer):
        current.load_state_dict(_tensors(stored))
    elif isinstance(current, th.Tensor):
        return th.tensor(stored, device=current.device)
    elif isinstance(current, np.random.Generator):
        current.bit_generator.state = stored
    elif isinstance(current, Bonus):
        current.load_state_dict(stored)
    elif isinstance(current, Stateful | RunningMeanStd):
        restore_attributes(current, stored)
    elif isinstance(current, list) and current and isinstance(current[0], Stateful):
        return [restore(*pair) for pair in zip(current, stored, strict=True)]
    else:
        return copy.deepcopy(stored)
    return current


def snapshot_attributes(owner: Any, skipped: Any = ()) -> dict[str, Any]:
    """A snapshot of each attribute that is neither skipped nor rebuilt."""
    skipped = {*skipped, *getattr(owner, "_rebuilt", ())}
    return {key: snapshot(value) for key, value in vars(owner).items() if key not in skipped}


def restore_attributes(owner: Any, stored: dict[str, Any]) -> None:
    """The inverse of ``snapshot_attributes``."""
    for key, value in stored.items():
        setattr(owner, key, restore(getattr(owner, key, None), value))


def _tensors(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tensors(item) for key, item in value.items()}
    return th.tensor(value) if isinstance(value, np.ndarray) else value
