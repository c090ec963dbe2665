"""Writes the manual's tables and learning curves from the runs that are stored in `results.csv`.

    python benchmarks/bonus_report.py

A table stands in a page between `<!-- results: METHOD ... on TASK ... -->` and `<!-- end -->`. A task "*" means all
that the first method was run on. `<!-- results: warnings -->` counts the runs that gave one.
"""

import csv
import re
from typing import Any

import numpy as np
import yaml
from bonus_pictures import Run, aggregate, chosen, curve_of, curves, opening
from publishing import ROOT, markdown, rewrite_pages
from task_names import task_name

RESULTS = ROOT / "benchmarks" / "results.csv"
TABLE = re.compile(r"(<!-- results: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
KEY = ("task", "method", "steps", "seed")
FIGURES = ("final", "sampled", "greedy", "mean")
CONTROLS = ("none", "normalized")
LABELS = {"none": "No bonus", "normalized": "`VecNormalize`", "recipe": "`BonusCallback()`"}
WRAPPERS = {"recipe": "BonusWrapper", "akbx": "AKBXWrapper", "rnd": "RNDWrapper", "kernel_count": "KernelCountWrapper"}


def stored() -> list[Run]:
    with RESULTS.open(newline="") as file:
        return list(csv.DictReader(file))


def store(records: list[dict[str, Any]]) -> None:
    """Add finished runs, each in the place of an earlier one with the same settings."""
    runs = {tuple(run[name] for name in KEY): run for run in stored()}
    for record in records:
        if result := record["result"]:
            run = {name: str(record["settings"][name]) for name in KEY}
            run |= {name: f"{result[name]:.4g}" for name in FIGURES}
            run |= {"warnings": " ".join(result["warnings"]), "curve": " ".join(f"{x:.3g}" for x in result["curve"])}
            runs[tuple(run[name] for name in KEY)] = run
    with RESULTS.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*KEY, *FIGURES, "warnings", "curve"], lineterminator="\n")
        writer.writeheader()
        writer.writerows(runs[key] for key in sorted(runs))


def cell(runs: list[Run], figure: str) -> str:
    """The median and the range over seeds, and their number."""
    return summary([float(run[figure]) for run in runs])


def summary(values: list[float]) -> str:
    if not values:
        return "not run"
    digits = 2 if (size := max(map(abs, values))) < 2 else 1 if size < 100 else 0
    low, median, high = (f"{round(value, digits) + 0:.{digits}f}" for value in np.quantile(values, [0, 0.5, 1]))
    return f"{median} ({f'{low} to {high}, ' * (low != high)}n={len(values)})"


def label(method: str) -> str:
    """A method as a column's head: the callback's arguments as they are typed in Python."""
    if method.startswith("{"):
        return ", ".join(f"`{name}={value!r}`" for name, value in yaml.safe_load(method).items())
    kind, _, bonus = method.partition(":")
    if kind == "rlexplore":
        return f"RLeXplore's `{bonus}`"
    return f"`{WRAPPERS[bonus]}`" if kind == "wrapper" else LABELS.get(method, f"`{method}`")


def table(runs: list[Run], request: str) -> str:
    """A row per task and budget, and a column per method; with "by method", a row per method and a column per task."""
    if request == "warnings":
        return warnings_table(runs)
    columns, _, tasks = request.removesuffix(" by method").partition(" on ")
    specs = [column.partition("@")[::2] for column in columns.split()]
    names = sorted({run["task"] for run in chosen(runs, method=specs[0][0])}) if tasks == "*" else tasks.split()
    labels = [
        label(method) + f", {figure}".replace("greedy", "deterministic") * bool(figure) for method, figure in specs
    ]
    rows = [["Task and steps", *labels]]
    for task in names:
        lead = next(method for method, _ in specs if method not in CONTROLS)
        for steps in sorted({run["steps"] for run in chosen(runs, task=task, method=lead)}, key=int):
            cells = [cell(chosen(runs, task=task, steps=steps, method=name), each or "final") for name, each in specs]
            rows.append([f"{task_name(task)}; {int(steps):,}", *cells])
    if request.endswith(" by method"):
        rows = [list(row) for row in zip(*rows, strict=True)]
        rows[0][0] = "Method"
    return markdown(rows)


def course(run: Run) -> str:
    curve = curve_of(run)
    if np.ptp(curve) == 0:
        return "Never changed"
    return "Rose" if curve[-1] > curve[0] else "Did not rise"


def warnings_table(runs: list[Run]) -> str:
    """The runs with the callback, by whether the outcome in the last twentieth of training was above the first's."""
    groups: dict[str, list[Run]] = {"Rose": [], "Did not rise": [], "Never changed": []}
    for run in runs:
        if run["method"] not in CONTROLS and not run["method"].startswith(("wrapper:", "vec_wrapper:", "rlexplore:")):
            groups[course(run)].append(run)
    rows = [["The outcome", "Runs", "Tasks", "Runs with a warning"]]
    for name, group in groups.items():
        counts = len(group), len({run["task"] for run in group}), sum(bool(run["warnings"]) for run in group)
        rows.append([name, *map(str, counts)])
    return markdown(rows)


def filled(page: str, runs: list[Run]) -> str:
    return TABLE.sub(lambda match: f"{match[1]}\n{table(runs, match[2])}\n{match[3]}", page)


def main() -> None:
    runs = stored()
    rewrite_pages(lambda page: filled(page, runs))
    curves(runs).savefig(ROOT / "docs" / "img" / "learning.png", dpi=80)
    aggregate(runs).savefig(ROOT / "docs" / "img" / "aggregate.png", dpi=100)
    opening(runs).savefig(ROOT / "docs" / "img" / "opening.png", dpi=100)


if __name__ == "__main__":
    main()
