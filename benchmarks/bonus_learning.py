"""What learners reach with each bonus and without one.

    python benchmarks/bonus_learning.py --tasks rooms --methods none recipe --seeds 100 101 102 103 104

A method is "none", a bonus's name, BonusCallback's arguments in YAML ("{bonus: rnd, weight: 0.3}"), "wrapper:NAME"
for a wrapper on each env, or "rlexplore:CLASS". Results are kept in the folder, so an interrupted call resumes.
"""

import argparse
from functools import partial
from itertools import groupby, product
from typing import Any

import numpy as np
import torch as th
import yaml
from bonus_tasks import TASKS
from rlexplore_callback import RLeXploreCallback
from stable_baselines3.common.callbacks import BaseCallback

from sb3_explore import BonusCallback, BonusWrapper, CoverageCallback
from sb3_explore.experiments.runner import run_jobs


class Episodes(BaseCallback):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[tuple[int, float, bool]] = []

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "episode" in info:
                self.rows.append((self.num_timesteps, info["episode"]["r"], info.get("is_success", False)))
        return True


def train(task: str, method: str, steps: int, seed: int) -> dict[str, Any]:
    th.distributions.Distribution.set_default_validate_args(False)  # the same numbers, sooner
    setting, episodes, coverage = TASKS[task], Episodes(), CoverageCallback(interval=5000)
    callbacks: list[BaseCallback] = [episodes, coverage] if "NineRooms" in setting.env_id else [episodes]
    kind, _, name = method.partition(":")
    wrapper = partial(BonusWrapper, bonus=name) if kind == "wrapper" else None
    if kind == "rlexplore":
        callbacks.append(RLeXploreCallback(name, setting.make_env))
    elif kind not in ("none", "wrapper"):
        callbacks.append(BonusCallback(**yaml.safe_load(method)) if kind.startswith("{") else BonusCallback(method))
    setting.make_model(seed, wrapper).learn(steps, callbacks)

    times, returns, successes = np.array(episodes.rows).T
    # The mean return of the episodes that end in each twentieth of training; one with none repeats the one before.
    ends = np.searchsorted(times, np.linspace(0, steps, 21), side="right")
    curve = [returns[min(start, end - 1) : end].mean() for start, end in zip(ends, ends[1:].clip(1), strict=False)]
    return {
        "final": returns[-setting.last :].mean(),
        "success": successes[-setting.last :].mean(),
        "mean": np.mean(curve),
        "curve": curve,
        "states": coverage.history[-1][1] if coverage.history else None,
        "states_by_300k": max((seen for time, seen, _ in coverage.history if time <= 300_000), default=None),
    }


def report(records: list[dict[str, Any]], curves: bool) -> None:
    for (task, method, steps), group in groupby(records, lambda record: list(record["settings"].values())[:3]):
        runs = list(group)
        done = [run["result"] for run in runs if not run["error"]]
        print(f"{task}, {method}, {steps:,} steps, {np.mean([run['cpu_seconds'] for run in runs]):.0f} s a run")
        for key in ("final", "success", "mean", "states", "states_by_300k"):
            if key in ("final", "mean") or any(result[key] for result in done):
                print(f"  {key:15}", *(f"{result[key]:8.4g}" for result in done))
        for result in done if curves else ():
            print("  curve", *(f"{value:.3g}" for value in result["curve"]))
        for run in runs:
            if run["error"]:
                print(f"  seed {run['settings']['seed']} failed: {run['error'].splitlines()[-1]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, required=True)
    parser.add_argument("--methods", nargs="+", default=["none", "recipe"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(100, 105))
    parser.add_argument("--steps", type=int, help="instead of each task's own budget")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--folder", default="results/bonus_learning")
    parser.add_argument("--curves", action="store_true", help="also print the return over training")
    args = parser.parse_args()
    jobs = [
        {"task": task, "method": method, "steps": args.steps or TASKS[task].steps, "seed": seed}
        for task, method, seed in product(args.tasks, args.methods, args.seeds)
    ]
    report(run_jobs(train, jobs, args.folder, n_jobs=args.jobs), args.curves)


if __name__ == "__main__":
    main()
