"""A study's results on one env, as a table, a CSV file and a plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from sb3_explore._files import replacing
from sb3_explore.agents.tabular.reward_free import RewardFreeAgent
from sb3_explore.experiments.algorithms import algorithm_class
from sb3_explore.experiments.plots import plot_curves
from sb3_explore.experiments.runner import Record
from sb3_explore.experiments.settings import Method, Task
from sb3_explore.experiments.statistics import Estimate, bootstrap_difference, bootstrap_interval

_SCORES = ("deterministic_return", "sampled_return", "final_return", "mean_return")
_ESTIMATES = (*_SCORES, "gain")
#: These need the env's ``is_success`` or its true model, and are columns only where some run has them.
_OPTIONAL = ("success_rate", "regret", "value", "planning_error")
_CURVES = {
    "curve": "return of training episodes",
    "regret_curve": "cumulative regret",
    "value_curve": "value of the recommended policy",
}
_MISSING = Estimate(np.nan, np.nan, np.nan)
_FEW_SEEDS = 5


def make_table(task: Task, methods: Sequence[Method], runs: dict[str, list[Record]]) -> pd.DataFrame:
    """A row per method. ``runs`` holds each label's records."""
    rows, optional = [], [name for name in _OPTIONAL if any(_scores(records, name) for records in runs.values())]
    for method in methods:
        control = _control(method, methods)
        scores = {name: _scores(runs[method.label], name) for name in (*_SCORES, *optional)}
        estimates = {name: bootstrap_interval(values) if values else _MISSING for name, values in scores.items()}
        final, baseline = scores["sampled_return"], _scores(runs[control.label], "sampled_return") if control else []
        estimates["gain"] = bootstrap_difference(final, baseline) if final and baseline else _MISSING
        estimates = {name: estimates[name] for name in (*_ESTIMATES, *optional)}
        row: dict[str, Any] = {
            "env": task.label,
            task.budget[1]: task.budget[0],
            "method": method.label,
            "seeds": len(final),
        }
        row["failed"] = sum(record["error"] is not None for record in runs[method.label])
        for name, estimate in estimates.items():
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
        rows.append(row | {"control": control.label if control else ""})
    return pd.DataFrame(rows)


def format_table(table: pd.DataFrame, n_seeds: int) -> str:
    """The table for a terminal, with what a reader must know to judge it."""
    shown = table[["method", "seeds"]].copy()
    reward_free = table["planning_error"].notna() if "planning_error" in table else np.zeros(len(table), bool)
    unit = "steps" if "steps" in table else "episodes"
    for name in filter(table.__contains__, _ESTIMATES + _OPTIONAL):
        ends = table[[name, f"{name}_low", f"{name}_high"]].to_numpy(copy=True)
        if name in (*_ESTIMATES, "regret"):
            ends[reward_free] = np.nan
        shown[name.replace("_", " ")] = ["-" if np.isnan(row[0]) else str(Estimate(*row)) for row in ends]
    shown.insert(2 + len(_ESTIMATES), "over", table["control"])
    lines = [
        f"{table['env'][0]}, {table[unit][0]:,} {unit}: interquartile means with 95% bootstrap intervals",
        shown.to_string(index=False),
    ]
    for row in table.itertuples():
        if row.failed:
            lines.append(f"{row.method}: {row.failed} of {n_seeds} runs failed and are left out.")
        if unfinished := n_seeds - row.failed - row.seeds:
            lines.append(
                f"{row.method}: no episode ended in {unfinished} of {n_seeds} runs, which are left out. "
                "Raise the steps, or give the env `max_episode_steps`."
            )
    if reward_free.any():
        lines.append("A reward-free agent does not try to earn while it trains. Judge it by its planning error.")
    if n_seeds < _FEW_SEEDS:
        lines.append(f"With fewer than {_FEW_SEEDS} seeds the intervals are too narrow to show that a gain is real.")
    return "\n".join(lines)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    with replacing(path) as file:
        table.replace(r"^(\s*[-=+@])", r"'\1", regex=True).to_csv(file, index=False)


@mpl.rc_context({"text.parse_math": False})  # a label may hold dollar signs
def write_plot(task: Task, runs: dict[str, list[Record]], path: Path) -> None:
    """The learning curves and, where the env has a model, the regret and the recommended policy's value."""
    names = [name for name in _CURVES if name == "curve" or any(_scores(records, name) for records in runs.values())]
    figure = Figure(figsize=(2 + 5 * len(names), 4.5), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        colours = {label: f"C{index}" for index, label in enumerate(runs) if _scores(runs[label], name)}
        for label, colour in colours.items():
            axes.set_prop_cycle(color=[to_hex(colour)])
            plot_curves(axes, _scores(runs[label], "steps")[0], _scores(runs[label], name), label)
        axes.set(title=task.label, xlabel="episodes" if task.episodes else "env steps", ylabel=_CURVES[name])
        if colours:
            axes.legend(axes.lines, colours)  # left to itself, Matplotlib hides labels that start with an underscore
    with replacing(path) as file:
        figure.savefig(file, dpi=120, format="png")


def _scores(records: list[Record], name: str) -> list[Any]:
    results = [record["result"] for record in records if record["error"] is None]
    return [result[name] for result in results if result["episodes"] and name in result]


def _control(method: Method, methods: Sequence[Method]) -> Method | None:
    """The same learner on its own if the study has it, or else the first plain method, or else the first of all."""
    methods = [other for other in methods if not issubclass(algorithm_class(other.algo), RewardFreeAgent)]
    if method not in methods:  # its returns are no measure of it
        return None
    plain = [other for other in methods if other.is_plain]
    same = [other for other in plain if other.learner() == method.learner() and not method.is_plain]
    control = [*same, *plain, *methods][0]
    return None if control is method else control
