"""The envs and methods of a study: their keys, their defaults, and the checks that need no model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from importlib import import_module
from typing import Any, Self

import gymnasium as gym

from sb3_explore import _checks
from sb3_explore.bonuses import bonus_names
from sb3_explore.experiments.algorithms import algorithm_class, algorithm_name, explores_by_itself
from sb3_explore.experiments.study_file import as_meant, refuse_separator


@dataclass
class _Entry:
    """Plain data with a label. The label is only shown: changing it does not run anything again."""

    label: str = field(default="", kw_only=True)

    @classmethod
    def parse(cls, entry: Any) -> Self:
        """From a mapping of the fields, or from text or a class, which is the first field."""
        if isinstance(entry, str | type):
            return cls(entry)  # type: ignore[call-arg, arg-type]
        keys = [item.name for item in fields(cls)]
        if not isinstance(entry, Mapping):
            raise ValueError(f"Expected a name, or a mapping with keys among {', '.join(keys)}; got {entry!r}.")
        for key in entry:
            _checks.choice("key", key, keys)
        if keys[1] not in entry:
            raise ValueError(f"{entry} lacks the key {keys[1]!r}.")
        return cls(**{key: value for key, value in entry.items() if value is not None})

    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "label"}

    def _set_label(self, default: str) -> None:
        if not (isinstance(self.label, str) and not re.search(r"[\x00-\x1f\x7f]", self.label)):
            raise ValueError(f"A label must be one line of text; got {self.label!r}. In YAML, put it in quotes.")
        self.label = self.label or default


@dataclass
class Task(_Entry):
    """An env of a study.

    :param id: A Gymnasium id. ``module:Id`` imports the module first. ``envpool:Id`` is a task of EnvPool.
    :param kwargs: Arguments of ``gym.make``, such as ``max_episode_steps``, or EnvPool's options.
    :param wrappers: Dotted paths of Gymnasium wrappers, or mappings of one such path to its arguments. A task of
        EnvPool takes ``VecEnv`` wrappers instead.
    :param steps: The budget of each run on this env, instead of the study's.
    :param episodes: The same, in episodes.
    """

    id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[Any] = field(default_factory=list)
    steps: int | None = None
    episodes: int | None = None

    def __post_init__(self) -> None:
        self.kwargs = _mapping("kwargs", self.kwargs)
        if not self.pooled_id:
            self.kwargs = as_meant(_checks.imported("entry_point", self.spec().entry_point), self.kwargs)
        self.wrappers = as_list(self.wrappers)
        self.wrapper_classes()
        self.steps, self.episodes = checked_budget(self.steps, self.episodes)
        self._set_label(_described(self.id.rpartition(":")[2], self.kwargs))

    @property
    def pooled_id(self) -> str:
        """EnvPool's name for the task, or nothing for a Gymnasium env."""
        module, _, name = str(self.id).partition(":")
        return name if module == "envpool" else ""

    @property
    def budget(self) -> tuple[int, str]:
        """The length of a run, and its unit."""
        return (self.episodes, "episodes") if self.episodes else (self.steps or 0, "steps")

    def settings(self) -> dict[str, Any]:
        # An unused key would change the names of stored runs.
        return {key: value for key, value in super().settings().items() if key != "episodes" or value}

    def spec(self) -> gym.envs.registration.EnvSpec:
        module, _, name = str(self.id).rpartition(":")
        if module:
            import_module(module)
        if name not in gym.registry:
            hint = "An env that a module registers is written 'module:Id'."
            raise ValueError(f"Unknown env {name!r}. {_checks.suggestion(name, gym.registry)} {hint}")
        return gym.registry[name]

    def wrapper_classes(self) -> list[tuple[Any, dict[str, Any]]]:
        """Each wrapper, innermost first, with its arguments."""
        return _classes("wrappers", self.wrappers)


@dataclass
class Method(_Entry):
    """A learner of a study, with or without a bonus.

    :param algo: A name from ``sb3-explore list``, or an SB3 algorithm or ``EpisodicAgent`` as a class or dotted path.
    :param bonus: A bonus's name or dotted path, or ``none``.
    :param weight: The bonus's weight.
    :param bonus_kwargs: The bonus's arguments.
    :param callback_kwargs: Further arguments of ``BonusCallback``.
    :param callbacks: Dotted paths of other SB3 callbacks, or mappings of one such path to its arguments.
    :param algo_kwargs: The algorithm's arguments. Keys that end in ``_class`` or ``_fn`` take dotted paths.
    :param policy: The policy's name; by default, the one that suits the observations.
    :param n_envs: Copies of the env stepped together.
    :param normalize: What ``VecNormalize`` does: ``"rewards"``, True for observations too, or False for nothing. By
        default it is ``"rewards"``, so that a bonus gains nothing by its scaling alone; for a provable agent, False.
    """

    algo: str
    bonus: str = "none"
    weight: float | None = None
    bonus_kwargs: dict[str, Any] = field(default_factory=dict)
    callback_kwargs: dict[str, Any] = field(default_factory=dict)
    algo_kwargs: dict[str, Any] = field(default_factory=dict)
    policy: str | None = None
    n_envs: int = 1
    normalize: bool | str | None = None
    callbacks: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        shown = self.algo.__name__ if isinstance(self.algo, type) else algorithm_name(self.algo)
        self.algo = algorithm_name(self.algo)
        if not isinstance(self.bonus, str):
            raise ValueError(f"`bonus` must be one name, dotted path or `none`; got {self.bonus!r}.")
        if "." not in self.bonus and ":" not in self.bonus:
            self.bonus = "none" if self.bonus.lower() == "none" else self.bonus
            _checks.choice("bonus", self.bonus, ["none", *bonus_names()])
        self.weight = None if self.weight is None else _checks.number("weight", self.weight)
        self.bonus_kwargs = _mapping("bonus_kwargs", self.bonus_kwargs)
        self.callback_kwargs = _mapping("callback_kwargs", self.callback_kwargs)
        if self.bonus == "none" and (self.weight is not None or self.bonus_kwargs or self.callback_kwargs):
            raise ValueError(f"A method with {self.algo} has the settings of a bonus, but no `bonus`. Name one.")
        self.callbacks = as_list(self.callbacks)
        additions = [self.bonus] * (self.bonus != "none") + [each.__name__ for each, _ in self.callback_classes()]
        self.algo_kwargs = _mapping("algo_kwargs", self.algo_kwargs)
        for key in self.algo_kwargs:
            if key in ("seed", "policy", "env"):
                raise ValueError(f"The study sets {key!r}. Take it out of `algo_kwargs`.")
            _checks.choice(f"argument of {self.algo}", key, _parameters(algorithm_class(self.algo)))
        if self.algo_kwargs:
            self.algo_kwargs = as_meant(algorithm_class(self.algo), self.algo_kwargs)
        self.n_envs = _checks.integer("n_envs", self.n_envs, at_least=1, at_most=1024)
        if self.normalize is None:
            self.normalize = False if explores_by_itself(self.algo) else "rewards"
        elif not isinstance(self.normalize, bool) and self.normalize != "rewards":
            raise ValueError(f"`normalize` must be True or False, or 'rewards'; got {self.normalize!r}.")
        self._set_label(" + ".join([shown, *additions]))

    @property
    def is_plain(self) -> bool:
        """Whether the learner has neither a bonus nor another callback."""
        return self.bonus == "none" and not self.callbacks

    def callback_classes(self) -> list[tuple[Any, dict[str, Any]]]:
        """Each other callback, with its arguments."""
        return _classes("callbacks", self.callbacks)

    def learner(self) -> dict[str, Any]:
        """The settings that a method shares with its control."""
        return {key: getattr(self, key) for key in ("algo", "algo_kwargs", "policy", "n_envs", "normalize")}


def checked_budget(steps: Any, episodes: Any) -> tuple[int | None, int | None]:
    """Steps and episodes, of which at most one is given."""
    if steps is not None and episodes is not None:
        raise ValueError("A budget is in `steps` or in `episodes`. Take one of them out.")
    steps, episodes = (
        None if value is None else _checks.integer(name, refuse_separator(name, value), at_least=1)
        for name, value in (("steps", steps), ("episodes", episodes))
    )
    return steps, episodes


def as_list(value: Any) -> list[Any]:
    """A list as it is, and a single item as a list of one."""
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _classes(name: str, entries: list[Any]) -> list[tuple[Any, dict[str, Any]]]:
    """The class and the arguments behind each dotted path, or mapping of a path to arguments."""
    classes = []
    for entry in entries:
        arguments: Mapping[Any, Any] = entry if isinstance(entry, Mapping) else {str(entry): {}}
        for path, kwargs in arguments.items():
            cls = _checks.imported(name, str(path))
            classes.append((cls, as_meant(cls, _checks.keywords(cls, kwargs or {}))))
    return classes


def _mapping(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"`{name}` must be a mapping of names to values; got {value!r}.")
    return dict(value)


def _described(name: str, kwargs: Mapping[str, Any]) -> str:
    return f"{name} ({', '.join(f'{key}={value!r}' for key, value in kwargs.items())})" if kwargs else name


def _parameters(cls: type) -> list[str]:
    """The public names that a constructor takes, following ``**kwargs`` up to the parents."""
    return [name for name in _checks.parameters(cls, inherited=True) or () if not name.startswith("_")]
