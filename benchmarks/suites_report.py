"""Writes the manual's tables of the public suites from the runs that are stored in `suites.csv`.

python benchmarks/suites_report.py
"""

import csv
import re
from collections.abc import Sequence

from bonus_pictures import Run, chosen
from bonus_report import cell
from publishing import ROOT, markdown, rewrite_pages

from sb3_explore.experiments.suites import SUITES

RESULTS = ROOT / "benchmarks" / "suites.csv"
TABLE = re.compile(r"(<!-- suites(?:: (\w+))? -->\n).*?(<!-- end -->)", re.DOTALL)
KEY = ("env", "method", "seed")
FIGURES = ("deterministic_return", "sampled_return", "mean_return", "success_rate", "solved_at")
#: The untuned runs are of the callback at commit 1efb3bf, whose defaults had not been tried on these envs.
LABELS = {
    "callback": "`BonusCallback()`",
    "untuned": "Untuned",
    "control": "`VecNormalize`",
    "rnd": "RLeXplore's `RND`",
}


def stored() -> list[Run]:
    with RESULTS.open(newline="") as file:
        return list(csv.DictReader(file))


def store(new: list[Run]) -> None:
    """Add finished runs, each in the place of an earlier one with the same settings."""
    runs = {tuple(run[name] for name in KEY): run for run in stored() + new}
    with RESULTS.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*KEY, *FIGURES], lineterminator="\n")
        writer.writeheader()
        writer.writerows(runs[key] for key in sorted(runs))


def table(runs: list[Run], suites: Sequence[str], methods: Sequence[str]) -> str:
    """bsuite's rows have the share of successes, since the stochastic sea's returns are mostly noise."""
    rows = [["Env", *(LABELS[method] for method in methods)]]
    for name in suites:
        figure = "success_rate" if name == "bsuite" else "deterministic_return"
        for label in (env["label"] for env in SUITES[name].envs):
            rows.append([label, *(cell(chosen(runs, env=label, method=method), figure) for method in methods)])
    return markdown(rows)


def bsuite_table(runs: list[Run]) -> str:
    """bsuite's own measure of each sea, and the limit under which its score counts the sea as solved."""
    rows = [["Env", "bsuite's limit", *LABELS.values()]]
    for env in SUITES["bsuite"].envs:
        limit, its_runs = 2 ** env["kwargs"]["size"] + 100, chosen(runs, env=env["label"])
        cells = (episodes_cell(chosen(its_runs, method=method)) for method in LABELS)
        rows.append([env["label"], f"{limit:,}" if limit < env["episodes"] else "the whole run", *cells])
    return markdown(rows)


def episodes_cell(runs: list[Run]) -> str:
    solved = [run for run in runs if run["solved_at"] != "inf"]
    never = [f"never (n={len(runs) - len(solved)})"] * (len(solved) < len(runs))
    return "; ".join([cell(solved, "solved_at")] * bool(solved or not runs) + never)


def filled(page: str) -> str:
    runs = stored()
    tables = {
        None: table(runs, [name for name in SUITES if name != "held_out"], list(LABELS)),
        "held_out": table(runs, ["held_out"], ["callback", "control"]),
        "bsuite": bsuite_table(runs),
    }
    return TABLE.sub(lambda match: f"{match[1]}\n{tables[match[2]]}\n{match[3]}", page)


def main() -> None:
    rewrite_pages(filled)


if __name__ == "__main__":
    main()
