"""What a user's subclass of an agent has learnt, which is saved without its author listing it.

It is pickled in one piece, so that types survive and an optimiser still shares its network's parameters.
"""

import copy
import io
import pickle
import warnings
from typing import Any

import cloudpickle
import numpy as np

from sb3_explore import _checks

#: Attributes that the learn loop reads, and whose names an author could well choose.
_RESERVED = ("policy", "_rewards", "_observations", "_stages", "_returns")
_SHARED = ("env", "_rng", "_predict_rng", "_reader", "_logger")


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith("sb3_explore.")


def family(agent: Any) -> Any:
    """The nearest of this package's classes."""
    return next(filter(is_ours, type(agent).__mro__))


def refuse_reserved(agent: Any, names: set[str]) -> None:
    for name in names.intersection(_RESERVED):
        raise ValueError(f"{type(agent).__name__} sets `self.{name}`, which the learn loop uses. Choose another name.")


def own_names(agent: Any) -> list[str]:
    """The attributes that are neither settings nor this package's; none if the class says itself what to save."""
    classes = [cls for cls in type(agent).__mro__ if issubclass(cls, family(agent)) and not is_ours(cls)]
    if not classes or any({"saved", "state_dict"} & vars(cls).keys() for cls in classes):
        return []
    # Our own `_build`, on a twin, shows which attributes are ours.
    twin = copy.copy(agent)
    for name in agent._built:
        vars(twin).pop(name, None)
    family(agent)._build(twin)
    ours = agent._inherited | (agent._built & vars(twin).keys())
    # SB3 stores what the constructor set, but as JSON, which would turn a dict's keys into text.
    settings = {name for name in agent._preset if isinstance(vars(agent).get(name), int | float | str | None)}
    settings = settings.union(_checks.parameters(type(agent), inherited=True) or ()) - agent._built
    left_out = set(agent._excluded_save_params()) - set(agent._unsaved)
    return sorted(vars(agent).keys() - ours - settings - left_out)


def dump_own(agent: Any, names: list[str]) -> np.ndarray:
    """These attributes as bytes. One that cannot be pickled is left out, with a warning."""
    values = {name: vars(agent)[name] for name in names}
    try:
        return _dumps(agent, values)
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError) as error:
        if len(names) > 1:
            return dump_own(agent, [name for name in names if dump_own(agent, [name]).size])
        if not names:
            raise
        warnings.warn(
            f"`{names[0]}` is not saved, since it cannot be pickled ({error}). Make it in `_build`, and add its name "
            "to `_excluded_save_params` to say that this is meant.",
            stacklevel=2,
        )
        return np.zeros(0, np.uint8)


def load_own(agent: Any, data: np.ndarray) -> None:
    """The inverse of :func:`dump_own`."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return agent if name == "self" else vars(agent).get(name)

    if data.size:
        vars(agent).update(Unpickler(io.BytesIO(data.tobytes())).load())


def _dumps(agent: Any, values: dict[str, Any]) -> np.ndarray:
    # A closure or a helper that refers to the agent must refer to the loaded one, not to a copy.
    shared = {id(vars(agent)[name]): name for name in _SHARED if vars(agent).get(name) is not None}
    shared[id(agent)] = "self"

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, thing: Any) -> str | None:
            return shared.get(id(thing))

    file = io.BytesIO()
    Pickler(file).dump(values)
    return np.frombuffer(file.getvalue(), np.uint8)
