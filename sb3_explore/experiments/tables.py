"""A study's results on one env, as a table, a CSV file and a plot."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from sb3_explore._files import replacing
from sb3_explore.experiments.plots import plot_curves
from sb3_explore.experiments.runner import Record
from sb3_explore.experiments.settings import Method, Task
from sb3_explore.experiments.statistics import Estimate, bootstrap_difference, bootstrap_interval

_ESTIMATES = ("final_return", "mean_return", "gain")
_MISSING = Estimate(np.nan, np.nan, np.nan)
_FEW_SEEDS = 5


def make_table(task: Task, methods: Sequence[Method], runs: dict[str, list[Record]]) -> pd.DataFrame:
    """A row per method. ``runs`` holds each label's records."""
    rows = []
    for method in methods:
        control = _control(method, methods)
        final, mean = (_scores(runs[method.label], name) for name in ("final_return", "mean_return"))
        baseline = _scores(runs[control.label], "final_return") if control else []
        estimates = (
            bootstrap_interval(final) if final else _MISSING,
            bootstrap_interval(mean) if mean else _MISSING,
            bootstrap_difference(final, baseline) if final and baseline else _MISSING,
        )
        row: dict[str, Any] = {"env": task.label, "steps": task.steps, "method": method.label, "seeds": len(final)}
        row["failed"] = sum(record["error"] is not None for record in runs[method.label])
        for name, estimate in zip(_ESTIMATES, estimates, strict=True):
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))
        rows.append(row | {"control": control.label if control else ""})
    return pd.DataFrame(rows)


def format_table(table: pd.DataFrame, n_seeds: int) -> str:
    """The table for a terminal, with what a reader must know to judge it."""
    shown = table[["method", "seeds"]].copy()
    for name in _ESTIMATES:
        ends = table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        shown[name.replace("_", " ")] = ["-" if np.isnan(row[0]) else str(Estimate(*row)) for row in ends]
    shown["over"] = table["control"]
    lines = [
        f"{table['env'][0]}, {table['steps'][0]:,} steps: interquartile means with 95% bootstrap intervals",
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
    if n_seeds < _FEW_SEEDS:
        lines.append(f"With fewer than {_FEW_SEEDS} seeds the intervals are too narrow to show that a gain is real.")
    return "\n".join(lines)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    with replacing(path) as file:
        table.replace(r"^(\s*[-=+@])", r"'\1", regex=True).to_csv(file, index=False)


@mpl.rc_context({"text.parse_math": False})  # a label may hold dollar signs
def write_plot(task: Task, runs: dict[str, list[Record]], path: Path) -> None:
    """The learning curves."""
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    labels = [label for label, records in runs.items() if _scores(records, "curve")]
    for label in labels:
        plot_curves(axes, _scores(runs[label], "steps")[0], _scores(runs[label], "curve"), label)
    axes.set(title=task.label, xlabel="env steps", ylabel="return of training episodes")
    if labels:
        axes.legend(axes.lines, labels)  # left to itself, Matplotlib hides labels that start with an underscore
    with replacing(path) as file:
        figure.savefig(file, dpi=120, format="png")


def _scores(records: list[Record], name: str) -> list[Any]:
    return [record["result"][name] for record in records if record["error"] is None and record["result"]["episodes"]]


def _control(method: Method, methods: Sequence[Method]) -> Method | None:
    """The same learner with no bonus if the study has it, or else the first method with none, or else the first."""
    plain = [other for other in methods if other.bonus == "none"]
    same = [other for other in plain if other.learner() == method.learner() and method.bonus != "none"]
    control = [*same, *plain, *methods][0]
    return None if control is method else control
