"""Whether the advice for a search that has not succeeded helps the runs that draw it.

python benchmarks/diagnosis_advice.py
"""

import warnings
from dataclasses import replace
from typing import Any

from bonus_learning import fresh_outcome
from bonus_tasks import TASKS, Task
from publishing import Row, argument_parser, report
from task_names import task_name

from sb3_explore import BonusCallback
from sb3_explore.diagnosis import ExplorationWarning
from sb3_explore.experiments.runner import results, run_jobs

CORRIDOR, YARD = TASKS["key_corridor"], replace(TASKS["yard"], steps=50_000)
#: The words that are looked for, what is done about them, and the task before and after.
CASES = {
    "key_corridor": (
        "train for longer",
        "200,000 steps for 20,000",
        replace(CORRIDOR, steps=20_000),
        replace(CORRIDOR, steps=200_000),
    ),
    "yard": (
        "Let episodes run longer",
        "A time limit of 100 for 15",
        replace(YARD, env_kwargs={"max_episode_steps": 15}),
        YARD,
    ),
}


def trained(task: Task, seed: int) -> tuple[str, float]:
    model, callback = task.make_model(task.make_env(seed), seed), BonusCallback()
    with warnings.catch_warnings(action="ignore", category=ExplorationWarning):
        model.learn(task.steps, callback)
    return callback.report().advice or "", fresh_outcome(task, model, seed, deterministic=False)


def tried(case: str, seed: int) -> dict[str, Any]:
    words, _, before, after = CASES[case]
    advice, outcome = trained(before, seed)
    return {"drew": words.lower() in advice.lower(), "before": outcome, "after": trained(after, seed)[1]}


def row(case: str, seeds: list[int], folder: str) -> Row:
    runs = results(run_jobs(tried, [{"case": case, "seed": seed} for seed in seeds], folder, progress=False))
    return {
        "Task": task_name(case),
        "Advice": CASES[case][0].capitalize(),
        "Runs that drew it": f"{sum(run['drew'] for run in runs)} of {len(runs)}",
        "The change": CASES[case][1],
        **{name.title(): f"{sum(run[name] for run in runs) / len(runs):.2f}" for name in ("before", "after")},
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--folder", default="results/diagnosis_advice")
    args = parser.parse_args()
    report("diagnosis_advice", [row(case, args.seeds, args.folder) for case in CASES], args.publish)


if __name__ == "__main__":
    main()
