"""The types of settings. Each is annotated with its check, which ``Component`` applies."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

from sb3_explore import _checks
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
