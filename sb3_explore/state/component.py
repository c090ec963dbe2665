"""What bonuses and representations share: checked settings, a private seed, and all-or-nothing loading."""

import pickle
import warnings
from dataclasses import Field, fields, is_dataclass
from typing import Any, Self

import cloudpickle
import numpy as np
import torch as th
from gymnasium import spaces

from sb3_explore import _checks
from sb3_explore.state.formats import format_1, format_2
from sb3_explore.state.formats.names import LATER_SETTINGS
from sb3_explore.state.formats.unpickling import read_attributes, write_attributes
from sb3_explore.state.snapshots import Stateful, check_keys, restore_attributes, snapshot, unchanged_on_error

#: Attributes that come from the attachment or the constructor, and so are not stored.
_ATTACHED = frozenset({"observation_space", "action_space", "device", "_view", "_untouched", "_stated", "_defaults"})
_FUNCTION = "a function"


class Component(Stateful):
    """Its settings are dataclass fields, each annotated with its check. Its learnt state is named in ``saved``.

    A class that names nothing there has all its attributes pickled.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    device: th.device
    rng: np.random.Generator
    #: Whether building it again, from another seed, would lose nothing.
    _untouched = True
    _stated: frozenset[str] = frozenset()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        if cls.__init__ is object.__init__:
            _checks.keywords(cls, dict.fromkeys(map(repr, args)) | kwargs, known=[])
        component = super().__new__(cls)
        if kwargs and is_dataclass(cls):
            component._stated = frozenset(kwargs)
        return component

    def __post_init__(self) -> None:
        defaulted = [
            field.name
            for field in self._fields()
            if field.name not in self._stated and getattr(self, field.name) is field.default
        ]
        for name in defaulted:
            # A subclass may set a default as a plain class attribute, which the generated constructor ignores.
            setattr(self, name, getattr(type(self), name))
        self._configure()
        self._defaults = {name: value for name, value in self._settings().items() if name in defaulted}

    def setup(self) -> None:
        """Build whatever depends on the spaces. Networks made here are seeded privately."""

    def state_dict(self) -> dict[str, Any]:
        """What to store, as builtins and NumPy arrays: the attributes named in ``saved``, or by default all."""
        if not self._declares_state():
            return {"pickled": write_attributes(self._picklable(warns=True))}
        attributes = {name: snapshot(getattr(self, name)) for name in ["rng", *self._declared(), *self._undeclared()]}
        return {"settings": self._settings(), "learnt": attributes}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up what ``state_dict`` gave, or refuse it and change nothing. It is called after ``setup``."""
        if "pickled" in state:
            stored = read_attributes(state["pickled"], self._picklable, self.device)
            self._check_renames(stored, [key for key in vars(self) if key not in _ATTACHED])
            vars(self).update(stored)
        else:
            state = format_1.upgraded(self, state) if "attributes" in state else state
            check_keys(type(self).__name__, state, ["settings", "learnt"])
            state = format_2.bonus(state, self._settings(), self._declared())
            self._check_settings(state["settings"])
            declared = {"rng", *self._declared()}
            own = state["learnt"].keys() if "saved" in vars(type(self)) else state["learnt"].keys() & declared
            check_keys(type(self).__name__, own, declared)
            self._check_renames(state["learnt"].keys() - declared, self._undeclared())
            with unchanged_on_error(self):
                self._restore(state)
        self._untouched = False

    def _configure(self) -> None:
        """Check the settings, and derive what follows from them."""
        for field in self._fields():
            for check in getattr(field.type, "__metadata__", ()):
                setattr(self, field.name, check(field.name, getattr(self, field.name)))

    def _build_seeded(
        self, observation_space: spaces.Space, action_space: spaces.Space, rng: np.random.Generator, device: th.device
    ) -> None:
        self.observation_space, self.action_space, self.rng, self.device = observation_space, action_space, rng, device
        with th.random.fork_rng(devices=[]), th.inference_mode(False):
            th.default_generator.manual_seed(int(self.rng.integers(2**63)))
            self.setup()
        self._untouched = False

    def _restore(self, state: dict[str, Any]) -> None:
        absent = {name: value for name, value in LATER_SETTINGS.items() if name not in state["settings"]}
        if self._adopt(state["settings"] | self._open(absent)):
            self._build_seeded(self.observation_space, self.action_space, self.rng, self.device)
        restore_attributes(self, state["learnt"])

    def _roll_back(self, state: dict[str, Any]) -> None:
        untouched = self._untouched
        if type(self).load_state_dict is Component.load_state_dict and "learnt" in state:
            self._restore(state)
        else:
            with _checks.trusting(True):  # it is this object's own state of a moment ago
                self.load_state_dict(state)
        self._untouched = untouched

    def _fields(self) -> tuple[Field[Any], ...]:
        return fields(self) if is_dataclass(self) else ()

    def _declares_state(self) -> bool:
        return any("saved" in vars(owner) for owner in type(self).__mro__ if owner is not Stateful)

    def _picklable(self, warns: bool = False) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in _ATTACHED}
        return {name: value for name, value in own.items() if _can_pickle(name if warns else None, value)}

    def _undeclared(self) -> list[str]:
        """What a subclass that declares nothing has added to its parent."""
        if "saved" in vars(type(self)):
            return []
        known = {*_ATTACHED, "rng", *self._declared(), *self._settings(), *self._derived()}
        return [name for name in vars(self) if name not in known]

    def _derived(self) -> tuple[str, ...]:
        """The attributes that ``setup`` gives back."""
        return ()

    def _check_renames(self, stored: Any, present: list[str]) -> None:
        """Undeclared attributes may appear late or be unpicklable, but one gone and another come is a rename."""
        missing = [name for name in present if name not in stored and _can_pickle(None, getattr(self, name))]
        if missing and (unknown := [name for name in stored if name not in present and name not in _ATTACHED]):
            check_keys(type(self).__name__, unknown, missing)
        if missing:
            warnings.warn(f"The saved {type(self).__name__} has no {missing}, which start afresh.", stacklevel=2)

    def _settings(self) -> dict[str, Any]:
        return {field.name: _plain(getattr(self, field.name)) for field in self._fields()}

    def _check_settings(self, stored: dict[str, Any]) -> None:
        """Saved settings win over defaults, but not over what the user has asked for."""
        settings, conflicts = self._settings(), {}
        for name, value in stored.items():
            part = getattr(self, name, None)
            if isinstance(part, Component) and _class_name(value) == type(part).__name__:
                part._check_settings(value[type(part).__name__])
            elif name not in settings or (value != settings[name] and not self._yields(name, value)):
                conflicts[name] = value
        if conflicts:
            raise ValueError(f"The saved bonus has other settings: {conflicts}. Give the same in `bonus_kwargs`.")

    def _yields(self, name: str, stored: Any) -> bool:
        return stored != _FUNCTION and name in self._defaults and self._defaults[name] == self._settings()[name]

    def _open(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Those of these settings that the user has left to their defaults."""
        present = self._settings()
        return {name: value for name, value in settings.items() if name in present and self._yields(name, value)}

    def _adopt(self, stored: dict[str, Any]) -> bool:
        """Take up saved settings, and tell whether any differed."""
        before = self._settings()
        if all(before[name] == value for name, value in stored.items()):
            return False
        for name, value in stored.items():
            if value != before[name] and (
                _class_name(value) is None or _class_name(value) != _class_name(before[name])
            ):
                setattr(self, name, _class_name(value) or value)
        self._configure()
        for name, value in stored.items():
            if isinstance(part := getattr(self, name), Component) and part._adopt(value[type(part).__name__]):
                part._untouched = True
        self._defaults = {name: self._settings()[name] for name in self._defaults}
        return True


def _plain(setting: Any) -> Any:
    if isinstance(setting, Component):
        return {type(setting).__name__: setting._settings() if setting._declares_state() else {}}
    return _FUNCTION if callable(setting) else setting


def _class_name(plain: Any) -> str | None:
    """The class of a setting that is itself a component."""
    return next(iter(plain)) if isinstance(plain, dict) and len(plain) == 1 else None


def _can_pickle(name: str | None, value: Any) -> bool:
    """An error in the middle of SB3's ``save`` would cost the user the model, and the file that was there before."""
    try:
        cloudpickle.dumps(value)
    except (TypeError, pickle.PicklingError) as error:
        if name is not None:
            warnings.warn(
                f"The bonus's attribute {name!r} is not saved ({error}). If it matters, define state_dict and "
                "load_state_dict.",
                stacklevel=2,
            )
        return False
    return True
