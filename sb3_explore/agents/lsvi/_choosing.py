"""From an agent's arguments to its function class."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

from sb3_explore import _checks
from sb3_explore.agents.lsvi.classes import (
    FourierClass,
    FunctionClass,
    LinearClass,
    NetworkClass,
    RegressorClass,
    TabularClass,
)

_CLASSES: dict[str, type[FunctionClass]] = {
    "tabular": TabularClass,
    "linear": LinearClass,
    "fourier": FourierClass,
    "network": NetworkClass,
    "regressor": RegressorClass,
}


def make_function_class(
    choice: Any, kwargs: Mapping[str, Any], observation_space: spaces.Space, action_space: spaces.Space, seed: int
) -> FunctionClass:
    """Build the class that ``choice`` stands for: a name, a dotted path, a class, an instance, or a regressor."""
    if isinstance(choice, str) and "." not in choice:
        choice = _CLASSES[_checks.choice("function_class", choice, _CLASSES)]
    choice = _checks.imported("function_class", choice)
    if isinstance(choice, FunctionClass):
        if kwargs:
            raise ValueError(f"The function class is already built, so {sorted(kwargs)} would be ignored. Drop them.")
        if (choice.observation_space, choice.action_space) != (observation_space, action_space):
            raise ValueError(f"The function class was built for other spaces than {observation_space}, {action_space}.")
        return copy.deepcopy(choice)
    if not (isinstance(choice, type) and issubclass(choice, FunctionClass)):
        if not hasattr(choice, "fit"):
            raise TypeError(
                f"`function_class` must be a name ({', '.join(_CLASSES)}), a FunctionClass, or a regressor with `fit` "
                f"and `predict`; got {choice!r}. A function that computes features goes in `feature_map`."
            )
        choice, kwargs = RegressorClass, {"regressor": choice, **kwargs}
    if "seed" in inspect.signature(choice).parameters:
        kwargs = {"seed": seed, **kwargs}
    return choice(observation_space, action_space, **_checks.keywords(choice, kwargs))
