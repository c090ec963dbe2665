"""Bonuses by name."""

from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any

import torch as th

from sb3_explore import _checks
from sb3_explore.bonuses.base import Bonus

ENTRY_POINT_GROUP = "sb3_explore.bonuses"

#: A registered name, a dotted path, a one-key mapping of either to keyword arguments, a class or an instance.
BonusSpec = str | Mapping[str, Any] | Bonus | Callable[..., Bonus]

_BONUSES: dict[str, Callable[..., Bonus]] = {}


def register_bonus(name: str, factory: Callable[..., Bonus] | None = None) -> Any:
    """Make a bonus available by name: ``register_bonus("mine", Mine)``, or ``@register_bonus("mine")`` on the class.

    :param name: The name to give as ``bonus``.
    :param factory: A subclass of ``Bonus``, or a function that returns an instance.
    """
    if not isinstance(name, str):
        raise TypeError('register_bonus takes the name first: register_bonus("mine", MyBonus).')
    if factory is None:
        return lambda decorated: register_bonus(name, decorated)
    # A definition that is run again, as in a notebook, may replace itself.
    if name in _BONUSES and _origin(_BONUSES[name]) != _origin(factory):
        raise ValueError(f"The bonus name {name!r} is already registered. Choose another.")
    _BONUSES[name] = factory
    return factory


def bonus_names() -> list[str]:
    """The registered names, with those that installed packages add."""
    return sorted({*_BONUSES, *entry_points(group=ENTRY_POINT_GROUP).names})


def class_names() -> dict[str, Callable[..., Bonus]]:
    """The registered bonuses by the names of their classes, which is how a saved one is named."""
    return {factory.__name__: factory for factory in _BONUSES.values() if isinstance(factory, type)}


def make_bonus(bonus: BonusSpec, kwargs: Mapping[str, Any] | None = None) -> Bonus:
    """Build a bonus.

    :param bonus: A registered name, a dotted path, ``{name: kwargs}``, a class, or an instance to be returned as it is.
    :param kwargs: Arguments for its constructor.
    """
    if isinstance(bonus, Bonus):
        if kwargs:
            raise ValueError("`bonus_kwargs` cannot change a bonus that is already built. Give them to its class.")
        return bonus
    factory, own_kwargs = _checks.split_spec("bonus", bonus)
    if isinstance(factory, str):
        factory = bonus_factory(factory)
    made = None
    if callable(factory):
        # A constructor that makes a network would otherwise shift the learner's random stream.
        with th.random.fork_rng(devices=[]):
            made = factory(**{**_checks.keywords(factory, own_kwargs), **_checks.keywords(factory, kwargs or {})})
    if not isinstance(made, Bonus):
        raise TypeError(f"`bonus` must be a name, or a subclass or instance of sb3_explore.Bonus; got {bonus!r}.")
    return made


def bonus_factory(name: str) -> Any:
    """The class or function behind a registered name or a dotted path."""
    if name in _BONUSES:
        return _BONUSES[name]
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        return entry_point.load()
    if "." in name or ":" in name:
        return _checks.imported("bonus", name)
    if name in class_names():
        return class_names()[name]
    raise ValueError(f"Unknown bonus {name!r}. {_checks.suggestion(name, bonus_names())}")


def _origin(factory: Any) -> tuple[Any, Any]:
    return getattr(factory, "__module__", None), getattr(factory, "__qualname__", id(factory))
