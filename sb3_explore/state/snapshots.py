"""Learnt state as builtins and NumPy arrays, which load without this package and on any device."""

import copy
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch as th
from stable_baselines3.common.running_mean_std import RunningMeanStd

Names = tuple[str, ...]


class Stateful:
    """An object that declares what it has learnt. A snapshot of that is restored into a newly built twin."""

    #: The names of the attributes to store. A subclass adds to those of its parents.
    saved: ClassVar[Names] = ()

    def state_dict(self) -> dict[str, Any]:
        """What to store, as builtins and NumPy arrays."""
        return {name: snapshot(getattr(self, name)) for name in self._declared()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up what ``state_dict`` gave."""
        check_keys(type(self).__name__, state, self._declared())
        restore_attributes(self, state)

    @classmethod
    def _declared(cls) -> list[str]:
        return list(dict.fromkeys(name for owner in cls.__mro__[::-1] for name in vars(owner).get("saved", ())))


def check_keys(owner: str, stored: Collection[str], expected: Collection[str]) -> None:
    """Refuse a state that would leave a part untrained, or that has a part with no place to go."""
    missing, unknown = sorted(set(expected) - set(stored)), sorted(set(stored) - set(expected))
    if missing or unknown:
        faults = [f"it lacks {missing}"] * bool(missing) + [f"it has {unknown}, which {owner} has not"] * bool(unknown)
        raise ValueError(
            f"The saved state does not fit {owner}: {', and '.join(faults)}. If an attribute was renamed, give it its "
            "old name again, or rename the key in load_state_dict."
        )


@contextmanager
def unchanged_on_error(owner: Any) -> Iterator[None]:
    """Loading within this block is all or nothing."""
    before = owner.state_dict()
    try:
        yield
    except BaseException as error:
        getattr(owner, "_roll_back", owner.load_state_dict)(before)
        if isinstance(error, LookupError | RuntimeError | TypeError | AttributeError):
            raise ValueError(f"The saved state does not fit {type(owner).__name__}: {error!r}.") from error
        raise


def snapshot(value: Any) -> Any:
    """A copy of ``value`` as plain data."""
    if isinstance(value, Stateful):
        return value.state_dict()
    if isinstance(value, th.nn.Module | th.optim.Optimizer):
        return snapshot(value.state_dict())
    if isinstance(value, th.Tensor):
        return value.detach().cpu().numpy().copy()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, RunningMeanStd):
        return snapshot(vars(value))
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    if isinstance(value, list):
        return [snapshot(item) for item in value]
    if _is_named_tuple(value):
        return tuple(map(snapshot, value))
    return copy.deepcopy(value)


def restore(current: Any, stored: Any) -> Any:
    """Put a snapshot into ``current`` where that is an object, and return what the attribute should now hold."""
    if isinstance(current, Stateful):
        current.load_state_dict(stored)
    elif isinstance(current, th.nn.Module | th.optim.Optimizer):
        current.load_state_dict(_tensors(stored))
    elif isinstance(current, th.nn.Parameter):
        current.data.copy_(th.tensor(stored))
    elif isinstance(current, th.Tensor):
        return th.tensor(stored, device=current.device)
    elif isinstance(current, np.random.Generator):
        current.bit_generator.state = stored
    elif isinstance(current, RunningMeanStd):
        check_keys("RunningMeanStd", stored, vars(current))
        restore_attributes(current, stored)
    elif isinstance(current, list) and current and isinstance(current[0], Stateful | th.nn.Module):
        return [restore(*pair) for pair in zip(current, stored, strict=True)]
    elif _is_named_tuple(current):
        return type(current)(*copy.deepcopy(stored))
    else:
        return copy.deepcopy(stored)
    return current


def restore_attributes(owner: Any, stored: dict[str, Any]) -> None:
    """Restore each snapshot into the attribute of its name."""
    for key, value in stored.items():
        setattr(owner, key, restore(getattr(owner, key, None), value))


def _is_named_tuple(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _tensors(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tensors(item) for key, item in value.items()}
    return th.tensor(value) if isinstance(value, np.ndarray) else value
