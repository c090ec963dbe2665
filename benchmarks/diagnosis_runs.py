"""Whether runs that a reward holds are told so, and whether the same runs with the advised fix are left in peace.

python benchmarks/diagnosis_runs.py --tasks coin cup
"""

import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from bonus_learning import fresh_outcome
from bonus_tasks import TASKS
from publishing import Row, argument_parser, report
from task_names import task_name

from sb3_explore import BonusCallback
from sb3_explore.diagnosis import ExplorationWarning
from sb3_explore.experiments.runner import results, run_jobs

#: The task, whether its `is_success` is shown, and the return from which it counts as solved.
CASES = {"coin": ("coin", True, 0.9), "cup": ("cup", True, 1.0), "wage_unreported": ("wage", False, 0.9)}
#: The callback's arguments and the steps.
METHODS: dict[str, tuple[dict[str, Any], int]] = {
    "No search": ({"scout": False, "archive": False}, 50_000),
    "`BonusCallback()`": ({}, 100_000),
}


class Unreported(gym.Wrapper):
    def step(self, action: Any) -> Any:
        return *self.env.step(action)[:4], {}


def judged(case: str, method: str, seed: int) -> dict[str, Any]:
    (name, reports, target), (options, steps) = CASES[case], METHODS[method]
    task, callback = TASKS[name], BonusCallback(**options)
    model = task.make_model(task.make_env(seed, None if reports else Unreported), seed)
    with warnings.catch_warnings(action="ignore", category=ExplorationWarning):
        model.learn(steps, callback)
    kinds = [finding.kind for finding in callback.report().findings]
    return {"solved": bool(fresh_outcome(task, model, seed, True) >= target), "kinds": kinds}


def rows(cases: list[str], seeds: range, folder: str) -> Iterator[Row]:
    for case in cases:
        for method in METHODS:
            jobs = [{"case": case, "method": method, "seed": seed} for seed in seeds]
            runs = results(run_jobs(judged, jobs, folder, progress=False))
            row: Row = {"Task": task_name(case), "Run": method}
            for label, solved in (("Unsolved runs with either finding", False), ("Solved runs with either", True)):
                told = [bool({"no_success", "plateau"} & {*run["kinds"]}) for run in runs if run["solved"] == solved]
                row[label] = f"{sum(told)} of {len(told)}"
            yield row


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", type=int, default=10, help="how many")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--folder", default="results/diagnosis_runs")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    report("diagnosis_runs", rows(args.tasks, seeds, args.folder), args.publish, keys=2)


if __name__ == "__main__":
    main()
