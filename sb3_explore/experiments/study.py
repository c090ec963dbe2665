"""Compare methods on envs over several seeds."""

import inspect
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
import pandas as pd
from gymnasium.envs.registration import EnvSpec

from sb3_explore import _checks
from sb3_explore.bonuses.registry import bonus_factory, bonus_names, register_bonus
from sb3_explore.experiments import tables
from sb3_explore.experiments.algorithms import GIVEN_CLASSES, algorithm_class
from sb3_explore.experiments.runner import PACKAGES, Record, fingerprint, run_jobs
from sb3_explore.experiments.settings import Method, Task, as_list, checked_budget
from sb3_explore.experiments.study_file import SettingError, line_of, read_study_file
from sb3_explore.experiments.training import train, try_setup

_STEPS = 50_000
#: These take a gradient step at every env step, which makes a step about twenty times as dear as PPO's.
_SLOW_ALGORITHMS, _SLOW_STEPS = {"sac", "td3", "ddpg", "tqc", "crossq"}, 20_000
_MAX_SEEDS = 1000


class Study:
    """Every method on every env with every seed. Building one checks all its settings and trains nothing.

    :param envs: Gymnasium ids, or mappings with the keys ``id``, ``kwargs``, ``wrappers``, ``steps``, ``episodes``
        and ``label``.
    :param methods: Algorithms' names or classes, or mappings with the keys ``algo``, ``bonus``, ``weight``,
        ``bonus_kwargs``, ``callback_kwargs``, ``callbacks``, ``algo_kwargs``, ``policy``, ``n_envs``, ``normalize``
        and ``label``.
    :param seeds: How many, counted from 0, or a list of the seeds themselves; at most 1,000.
    :param steps: The budget of each run. The default is 50,000, or 20,000 if a method is SAC or one like it.
    :param episodes: A budget in episodes, instead of ``steps``. The envs need a time limit.
    :ivar records: After ``run``, the runner's record of each run.
    """

    def __init__(
        self,
        envs: Any,
        methods: Any,
        seeds: int | Sequence[int] = 5,
        steps: int | None = None,
        episodes: int | None = None,
    ) -> None:
        self._tasks = [Task.parse(entry) for entry in as_list(envs)]
        self._methods = [Method.parse(entry) for entry in as_list(methods)]
        if isinstance(seeds, str) or not isinstance(seeds, Sequence):
            seeds = range(_checks.integer("seeds", seeds, at_least=1, at_most=_MAX_SEEDS))
        _checks.integer("the number of seeds", len(seeds), at_most=_MAX_SEEDS)
        self._seeds = [_checks.integer("seeds", seed, at_least=0, at_most=2**31) for seed in seeds]
        steps, episodes = checked_budget(steps, episodes)
        if steps is None and episodes is None:
            steps = _SLOW_STEPS if any(method.algo in _SLOW_ALGORITHMS for method in self._methods) else _STEPS
        for task in self._tasks:
            if not (task.steps or task.episodes):
                task.steps, task.episodes = steps, episodes

        _check_distinct(
            "envs", [f"{task.label} with {task.budget[0]} {task.budget[1]}" for task in self._tasks], "its own `label`"
        )
        _check_distinct("methods", [method.label for method in self._methods], "its own `label`")
        _check_distinct("seeds", self._seeds, "its own number")
        #: The runs that can be measured on the env's true model.
        self._judged = []
        for task, method in product(self._tasks, self._methods):
            fingerprint([task.settings(), method.settings()])  # refuses what is not plain data
            if try_setup(task, method):
                self._judged.append((task, method))
        self.records: list[Record] = []

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **overrides: Any) -> Self:
        """The study in a YAML file whose keys are the constructor's arguments; ``overrides`` replace the file's.

        A budget among them also replaces those of single envs.
        """
        settings = read_study_file(path)
        if overrides.keys() & {"steps", "episodes"}:
            settings |= (no_budget := {"steps": None, "episodes": None})
            envs = as_list(settings.get("envs") or [])
            settings["envs"] = [entry | no_budget if isinstance(entry, dict) else entry for entry in envs]
        settings |= overrides
        for key in settings:
            _checks.choice("key", key, _checks.parameters(cls) or ())
        for key in ("envs", "methods"):
            if not settings.get(key):
                raise ValueError(f"{path} lists no `{key}`.")
        try:
            return cls(**{key: value for key, value in settings.items() if value is not None})
        except SettingError as error:
            line = line_of(path, error)
            raise ValueError(f"{path}, line {line}: {error}" if line else str(error)) from error

    def run(
        self,
        folder: str | os.PathLike[str] = "results",
        *,
        n_jobs: int = 1,
        address: str | None = None,
        verbose: bool = True,
    ) -> pd.DataFrame:
        """Do the runs that ``folder`` lacks, and write a CSV file and a plot for each env.

        :param folder: Root of the output. Finished runs are kept in ``runs`` beneath it, and reused.
        :param n_jobs: Number of joblib processes; -1 is one per core.
        :param address: Address of a Dask scheduler, to be used instead of joblib.
        :param verbose: Show progress and print the tables. Failed runs are always reported, on stderr.
        :return: A row per env and method.
        """
        # Seed by seed, so that what an interrupted study has finished covers every method.
        grid = list(product(self._seeds, self._tasks, self._methods))
        jobs = [
            {"task": task.settings(), "method": method.settings(), "seed": seed, "code": _code_of(task, method)}
            | ({"judged": True} if (task, method) in self._judged else {})
            for seed, task, method in grid
        ]
        names = {method.bonus for method in self._methods} & set(bonus_names())
        specs = [_portable(task.spec()) for task in self._tasks if not task.pooled_id]
        given = [each.algo for each in self._methods if each.algo in GIVEN_CLASSES or each.algo.startswith("__main__")]
        classes = {name: algorithm_class(name) for name in given}
        prepare = partial(_register, specs, {name: bonus_factory(name) for name in names}, classes)
        self.records = run_jobs(
            train, jobs, Path(folder, "runs"), n_jobs=n_jobs, address=address, progress=verbose, prepare=prepare
        )
        frames = []
        for task in self._tasks:
            runs: dict[str, list[Record]] = {method.label: [] for method in self._methods}
            for (seed, its_task, method), record in zip(grid, self.records, strict=True):
                if its_task is task:
                    runs[method.label].append(record)
                    if record["error"]:
                        cause = record["error"].strip().splitlines()[-1]
                        print(f"Failed: {method.label} on {task.label}, seed {seed}: {cause}", file=sys.stderr)
            frames.append(self._report(task, runs, Path(folder), verbose))
        return pd.concat(frames, ignore_index=True)

    def _report(self, task: Task, runs: dict[str, list[Record]], folder: Path, verbose: bool) -> pd.DataFrame:
        table = tables.make_table(task, self._methods, runs)
        # The fingerprint keeps another comparison on the same env and budget from overwriting this one.
        contents = fingerprint(
            [task.settings() | {"label": task.label}, [vars(method) for method in self._methods], self._seeds]
        )[:8]
        stem = f"{re.sub(r'[^A-Za-z0-9]+', '-', task.label).strip('-')[:80] or 'env'}_{task.budget[0]}_{contents}"
        csv, picture = folder / f"{stem}.csv", folder / f"{stem}.png"
        tables.write_csv(table, csv)
        tables.write_plot(task, runs, picture)
        if verbose:
            print(tables.format_table(table, len(self._seeds)), f"Wrote {csv} and {picture}\n", sep="\n")
        return table


def _check_distinct(name: str, items: list[Any], mend: str) -> None:
    if not items:
        raise ValueError(f"A study needs at least one entry in `{name}`.")
    for item in items:
        if items.count(item) > 1:
            raise ValueError(f"`{name}` has {item!r} twice. Take one out, or give it {mend}.")


def _code_of(task: Task, method: Method) -> str:
    """A fingerprint of the env's registration and of the user's code, so that editing one runs it again."""
    specs = [] if task.pooled_id else [task.spec()]
    parts = [*(_checks.imported("entry_point", spec.entry_point) for spec in specs), algorithm_class(method.algo)]
    parts += [cls for cls, _ in task.wrapper_classes() + method.callback_classes()]
    parts += [] if method.bonus == "none" else [bonus_factory(method.bonus)]
    parts += [base for part in parts if isinstance(part, type) for base in part.__mro__[1:] if _is_users(base)]
    parts += _named_in([task.settings(), method.settings()])
    registration = repr([(spec.kwargs, spec.max_episode_steps, spec.additional_wrappers) for spec in specs])
    return fingerprint([re.sub(r" at 0x\w+", "", registration), [_source(part) for part in parts]])


def _named_in(value: Any) -> list[Any]:
    """The functions and classes that settings name by dotted path. Building the study has imported their modules."""
    if isinstance(value, dict | list | tuple):
        return [thing for item in (value.values() if isinstance(value, dict) else value) for thing in _named_in(item)]
    if isinstance(value, str) and re.fullmatch(r"\w+([.:]\w+)+", value) and re.split("[.:]", value)[0] in sys.modules:
        with suppress(ValueError):
            return list(filter(_is_users, [_checks.imported("setting", value)]))
    return []


def _is_users(thing: Any) -> bool:
    """Whether it is defined outside Python and the packages whose versions are part of a run's key."""
    package = str(getattr(thing, "__module__", "builtins")).partition(".")[0]
    return package == "__main__" or package not in (*sys.stdlib_module_names, *PACKAGES)


def _source(thing: Any) -> str:
    """The source of the module that defines ``thing``; of a script, only the definition, as the rest is the study."""
    if getattr(thing, "__module__", "").startswith("sb3_explore."):
        return ""  # the runner covers it
    with suppress(OSError, TypeError):  # a notebook's or a compiled class has no source
        return inspect.getsource(thing if thing.__module__ == "__main__" else sys.modules[thing.__module__])
    return ""


def _portable(spec: EnvSpec) -> EnvSpec:
    """A worker has another ``__main__``, so a class of the user's script must travel itself, not by name."""
    in_script = str(spec.entry_point).startswith("__main__:")
    return replace(spec, entry_point=_checks.imported("entry_point", spec.entry_point)) if in_script else spec


def _register(specs: Iterable[EnvSpec], bonuses: dict[str, Any], classes: dict[str, type]) -> None:
    """Workers do not inherit what the user's script registered."""
    gym.registry.update({spec.id: spec for spec in specs})
    GIVEN_CLASSES.update(classes)
    for name, factory in bonuses.items():
        register_bonus(name, factory)
