"""The base of the built-in bonuses, whose settings are dataclass fields that are checked and stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Annotated, Any, get_args

from sb3_explore import _checks
from sb3_explore.bonuses.base import ATTACHED, Bonus
from sb3_explore.bonuses.state import restore_attributes, snapshot_attributes
from sb3_explore.kernels.shapes import SHAPES


def _or_none(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else check(name, value)


def _schedule(name: str, value: Any) -> Any:
    return value if callable(value) else _checks.number(name, value, at_least=0)


def one_of(*options: Any) -> Callable[[str, Any], Any]:
    """The check of a setting with a few possible values."""
    return partial(_checks.choice, options=options)


_positive = partial(_checks.number, above=0)
_non_negative = partial(_checks.number, at_least=0)
_natural = partial(_checks.integer, at_least=1)
_size = partial(_checks.integer, at_least=1, at_most=16_384)

Flag = Annotated[bool, _checks.flag]
Positive = Annotated[float, _positive]
OptionalPositive = Annotated[float | None, _or_none(_positive)]
NonNegative = Annotated[float, _non_negative]
OptionalNonNegative = Annotated[float | None, _or_none(_non_negative)]
Share = Annotated[float, partial(_checks.number, at_least=0, at_most=1)]
Natural = Annotated[int, _natural]
OptionalNatural = Annotated[int | None, _or_none(_natural)]
#: The side of a matrix: a layer's width, or the number of points that are compared with one another.
Size = Annotated[int, _size]
Layers = Annotated[Sequence[int], partial(_checks.sequence, check=_size)]
Kernel = Annotated[str, one_of(*SHAPES)]
Schedule = Annotated[float | Callable[[int], float], _schedule]


@dataclass(kw_only=True, eq=False)
class BuiltInBonus(Bonus):
    """Each field is annotated with its check. All other attributes are learnt state."""

    def __post_init__(self) -> None:
        for field in fields(self):
            for check in get_args(field.type)[1:] if hasattr(field.type, "__metadata__") else ():
                setattr(self, field.name, check(field.name, getattr(self, field.name)))

    def state_dict(self) -> dict[str, Any]:
        settings = self._settings()
        return {"settings": settings, "attributes": snapshot_attributes(self, ATTACHED | settings.keys())}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._check_settings(state["settings"])
        restore_attributes(self, state["attributes"])
        self._untouched = False

    def _settings(self) -> dict[str, Any]:
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}

    def _check_settings(self, stored: dict[str, Any]) -> None:
        settings = self._settings()
        different = {name: value for name, value in stored.items() if settings.get(name) != value}
        if different:
            raise ValueError(f"The saved bonus has other settings: {different}. Give the same in `bonus_kwargs`.")


def _plain(setting: Any) -> Any:
    if isinstance(setting, Bonus):
        return {type(setting).__name__: setting._settings() if isinstance(setting, BuiltInBonus) else {}}
    return "a function" if callable(setting) else setting
