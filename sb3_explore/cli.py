"""The ``sb3-explore`` command. Each subcommand imports what it needs when it runs, so that ``--help`` is quick."""

import argparse
import inspect
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import gymnasium as gym

from sb3_explore import __version__, _checks
from sb3_explore.experiments.algorithms import AGENTS, ALGORITHMS, algorithm_class, algorithm_name, explores_by_itself
from sb3_explore.experiments.figures import FIGURES

_EXTRAS = {
    **dict.fromkeys(["joblib", "matplotlib", "pandas", "rich", "sklearn", "threadpoolctl", "yaml"], "experiments"),
    "distributed": "dask",
    "rl_zoo3": "zoo",
    "minigrid": "minigrid",
    "ale_py": "atari",
    **dict.fromkeys(["bsuite", "minatar"], "suites"),
}
_SUITE_NAMES = "bsuite, minigrid, control, held_out, point_maze, minatar, obstructed_full or montezuma"
#: The flags of ``compare`` that a study file stands in for.
_STUDY_FLAGS = (
    "env",
    "wrapper",
    "env_kwargs",
    "algo",
    "algo_kwargs",
    "n_envs",
    "normalize",
    "bonus",
    "bonus_kwargs",
    "weight",
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line. The exit status is 0, 1 if some runs failed, 2 for bad input, or 130 if interrupted."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # As under `python -m`, a module in the current folder can be named: `--env my_env:MyEnv-v0`.
    sys.path.append(os.getcwd())
    try:
        if arguments[:2] in (["zoo", "train"], ["zoo", "enjoy"]):  # the rest, --help too, is the Zoo's to parse
            from sb3_explore.zoo import launch

            launch(arguments[1], arguments[2:])
            return 0
        options = _parser().parse_args(arguments)
        return options.command(options) or 0
    except KeyboardInterrupt:
        print(
            "Interrupted. The finished runs of a study or a figure are kept, and the same command resumes.",
            file=sys.stderr,
        )
        return 130
    except (ValueError, TypeError, OSError, ModuleNotFoundError) as error:
        if os.environ.get("SB3_EXPLORE_TRACEBACK"):
            raise
        message = " ".join(str(error).split())
        if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
            message += f'. Install it with: pip install "sb3_explore[{_EXTRAS[error.name]}]"'
        print(f"sb3-explore: {message}", file=sys.stderr)
        return 2


class _Parser(argparse.ArgumentParser):
    """Reports a mistake in one line that names the nearest valid word."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            flags = [flag for flag in self._option_string_actions if flag.startswith("--")]
            self.error(f"Unknown argument {unknown[0]!r}. {_checks.suggestion(unknown[0].partition('=')[0], flags)}")
        return options, unknown

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None:
            _checks.choice(action.dest.replace("_", " "), value, list(action.choices))

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message.rstrip('.')}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="sb3-explore", description="Exploration for Gymnasium and Stable-Baselines3.")
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(command=lambda _: parser.print_help())
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND")

    def command(name: str, function: Any) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=function.__doc__, description=function.__doc__, allow_abbrev=False)
        subparser.set_defaults(command=function)
        return subparser

    add = command("demo", _demo).add_argument
    add("--steps", help="env steps of each of the two runs")
    add("--seed", help="seed of both runs")
    add("--folder", default="results", help="where to write (default: results)")

    command("list", _list)

    compare = command("compare", _compare)
    add, pairs = compare.add_argument, {"nargs": "+", "action": "extend", "metavar": "KEY=VALUE"}
    add("file", nargs="?", help="a YAML study file, instead of --env, --algo and their like")
    add("--env", nargs="+", action="extend", help="Gymnasium ids; module:Id imports the module first")
    add("--algo", nargs="+", action="extend", help="algorithms (default: ppo)")
    add("--bonus", nargs="+", action="extend", help="bonuses, or none (default: none recipe)")
    add("--seeds", help="number of seeds (default: 5)")
    add("--steps", help="env steps of each run (default: 50000, or 20000 with sac and its like)")
    add("--episodes", help="episodes of each run, instead of --steps")
    add("--weight", help="weight of the bonuses")
    add("--n-envs", help="copies of the env in each run (default: 1)")
    add("--normalize", action="store_true", default=None, help="normalise the observations as well as the rewards")
    add("--wrapper", nargs="+", action="extend", help="dotted paths of Gymnasium wrappers")
    add("--env-kwargs", **pairs, help="arguments of gym.make; values are YAML")  # type: ignore[arg-type]
    add("--algo-kwargs", **pairs, help="arguments of the algorithms")  # type: ignore[arg-type]
    add("--bonus-kwargs", **pairs, help="arguments of the bonuses")  # type: ignore[arg-type]

    suite = command("suite", _suite)
    add = suite.add_argument
    add("names", nargs="+", metavar="NAME", help=_SUITE_NAMES)
    add("--bonus", nargs="+", action="extend", help="bonuses, or none (default: none recipe)")
    add("--seeds", help="number of seeds (default: 3)")
    add("--env", nargs="+", action="extend", help="only these envs of a suite, by their labels")

    add = command("diagnose", _diagnose).add_argument
    add("env", metavar="ENV", help="a Gymnasium id; module:Id imports the module first")
    add("--steps", help="steps of random play (default: 20000, or as many as fit in 30 seconds)")
    add("--search-steps", help="steps of the search (default: three times as many)")
    add("--episode", metavar="FILE", help="also write the best episode, for numpy.load")
    add("--seed", help="seed of the env and of the actions")
    add("--html", metavar="FILE", help="also write the report as one page, with pictures")
    add("--coordinates", nargs=2, metavar=("X", "Y"), help="the heat map's axes, by number or by name")
    add("--wrapper", nargs="+", action="extend", help="dotted paths of Gymnasium wrappers")
    add("--env-kwargs", **pairs, help="arguments of gym.make; values are YAML")  # type: ignore[arg-type]

    reproduce = command("reproduce", _reproduce)
    add = reproduce.add_argument
    add("figure", choices=FIGURES, metavar="NAME", help=", ".join(FIGURES))
    add("--scale", choices=["quick", "paper"], default="quick", help="quick takes minutes (default: quick)")
    add("--seeds", help="number of seeds, instead of the scale's")
    add("--set", **pairs, help="other changes to the scale")  # type: ignore[arg-type]

    for add in (compare.add_argument, suite.add_argument, reproduce.add_argument):
        add("--folder", default="results", help="where to write (default: results)")
        add("--jobs", default=-1, help="number of processes (default: one per core)")
        add("--dask", metavar="ADDRESS", help="run on the Dask cluster whose scheduler is at this address")

    zoo = commands.add_parser("zoo", help="Run RL Zoo's train or enjoy with our agents and envs registered.")
    zoo.add_argument("zoo_command", choices=["train", "enjoy"], help="followed by RL Zoo's own arguments")
    return parser


def _demo(options: argparse.Namespace) -> None:
    """Train PPO on nine rooms with and without AKBX, and draw where each went."""
    from sb3_explore.experiments.demo import run_demo

    run_demo(options.folder, **_given({"steps": options.steps, "seed": options.seed}))


def _diagnose(options: argparse.Namespace) -> None:
    """Play an env at random and search it: say what it can pay, and what would keep an agent from finding that."""
    for flag, example in (("html", "report.html"), ("episode", "best.npz")):
        if (path := getattr(options, flag)) is not None and os.path.isdir(path or "."):
            raise ValueError(f"--{flag} needs the name of a file, such as {example}; {path!r} is a folder.")
    wrappers = [_checks.imported("--wrapper", path) for path in options.wrapper or []]
    axes = options.coordinates and [int(word) if word.isdecimal() else word for word in options.coordinates]
    kwargs = _pairs(options.env_kwargs) if options.env_kwargs else {}  # a plain install has no YAML

    from sb3_explore.diagnosis import diagnose
    from sb3_explore.diagnosis.envs import make_env

    with make_env(options.env, kwargs, wrappers) as env:
        report = diagnose(env, options.steps, options.seed, search_steps=options.search_steps, coordinates=axes)
    try:
        if options.html is not None:
            report.save(options.html)
        if options.episode is not None:
            if report.best_episode is None:
                raise ValueError("No episode has ended, so there is none to write. Raise --search-steps.")
            report.best_episode.save(options.episode)
    finally:
        print(report)


def _list(options: argparse.Namespace) -> None:
    """List the bonuses, agents, envs and figures."""
    from sb3_explore.bonuses.registry import bonus_factory, bonus_names

    def summary(thing: Any) -> str:
        return (
            " ".join((inspect.getdoc(thing) or "").partition("\n\n")[0].replace("``", "").split())
            .split(". ")[0]
            .rstrip(".")
        )

    envs = {name: spec.entry_point for name, spec in gym.registry.items() if spec.namespace == "Explore"}
    sections = {
        "Bonuses": {name: summary(bonus_factory(name)) for name in bonus_names()},
        "Agents": {name: summary(algorithm_class(name)) for name in AGENTS},
        "Envs": {name: summary(_checks.imported(name, entry_point)) for name, entry_point in envs.items()},
        "Figures": {name: description for name, (_, description) in FIGURES.items()},
    }
    for title, entries in sections.items():
        width = max(map(len, entries))
        print(title, *(f"  {name:{width}}  {text}" for name, text in entries.items()), "", sep="\n")
    print(f"--algo also takes SB3's and sb3-contrib's: {', '.join(name for name in ALGORITHMS if name not in AGENTS)}")


def _compare(options: argparse.Namespace) -> int:
    """Compare methods on envs over several seeds: print a table, and write a CSV file and a plot."""
    budget = _given({"seeds": options.seeds, "steps": options.steps, "episodes": options.episodes})
    if options.file is None and not options.env:
        raise ValueError("Give --env, or a study file. See `sb3-explore compare --help`.")
    if options.file is None:
        envs, methods = _from_flags(options)
    else:
        for flag in _STUDY_FLAGS:
            if getattr(options, flag) is not None:
                raise ValueError(f"--{flag.replace('_', '-')} cannot go with the study file {options.file!r}. Use one.")

    from sb3_explore.experiments.study import Study

    study = Study(envs, methods, **budget) if options.file is None else Study.from_file(options.file, **budget)
    return _run_studies([study], options)


def _suite(options: argparse.Namespace) -> int:
    """Compare bonuses on public benchmark suites, with the same PPO for each."""
    from sb3_explore.experiments.suites import suite_study

    given = _given({"methods": options.bonus, "seeds": options.seeds, "envs": options.env})
    return _run_studies([suite_study(name, **given) for name in options.names], options)


def _run_studies(studies: list[Any], options: argparse.Namespace) -> int:
    tables = [study.run(options.folder, n_jobs=options.jobs, address=options.dask) for study in studies]
    if failed := sum(table["failed"].sum() for table in tables):
        runs = os.path.join(options.folder, "runs")
        print(f"{failed} runs failed; their tracebacks are in {runs}. The same command retries them.", file=sys.stderr)
    return int(failed > 0)


def _from_flags(options: argparse.Namespace) -> tuple[list[Any], list[Any]]:
    task = {"kwargs": _pairs(options.env_kwargs), "wrappers": options.wrapper}
    learner = {"algo_kwargs": _pairs(options.algo_kwargs), "n_envs": options.n_envs, "normalize": options.normalize}
    with_bonus = {"weight": options.weight, "bonus_kwargs": _pairs(options.bonus_kwargs)}
    algos = [algorithm_name(name) for name in options.algo or ["ppo"]]
    # Provable agents explore by themselves. Beside other algorithms, they run once and the bonuses are the others'.
    takers = [algo for algo in algos if not explores_by_itself(algo)] or (algos if options.bonus else [])
    methods = [
        {"algo": algo, "bonus": bonus, **learner, **({} if bonus.lower() == "none" else with_bonus)}
        for algo in algos
        for bonus in (options.bonus or ["none", "recipe"] if algo in takers else ["none"])
    ]
    if (options.weight or options.bonus_kwargs) and not any("weight" in method for method in methods):
        raise ValueError("--weight and --bonus-kwargs need a bonus. Name one with --bonus.")
    return [{"id": env, **task} for env in options.env], methods


def _reproduce(options: argparse.Namespace) -> None:
    """Reproduce a figure of the papers, and say whether its claims held."""
    from sb3_explore.experiments.reproductions import reproduce

    overrides = _pairs(options.set) | _given({"seeds": options.seeds})
    reproduce(
        options.figure, options.scale, options.folder, overrides=overrides, n_jobs=options.jobs, address=options.dask
    )


def _pairs(texts: list[str] | None) -> dict[str, Any]:
    from sb3_explore.experiments.study_file import parse_yaml

    pairs = {}
    for text in texts or []:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise ValueError(f"Expected KEY=VALUE; got {text!r}.")
        pairs[key] = None if value == "None" else parse_yaml(value, text)
    return pairs


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


if __name__ == "__main__":
    sys.exit(main())
