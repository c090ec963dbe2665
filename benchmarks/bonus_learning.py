"""What learners reach with each bonus and without one.

    python benchmarks/bonus_learning.py --tasks rooms --methods none recipe --seeds 100 101 102 103 104

A method is "none", "normalized" (no bonus, and VecNormalize on the rewards), a bonus's name, BonusCallback's
arguments in YAML ("{bonus: rnd, weight: 0.3}"), "wrapper:NAME" for a wrapper on each env, "vec_wrapper:NAME", or
"rlexplore:CLASS". Results are kept in the folder, so an interrupted call resumes. With --publish they go into the
manual's tables and curves. Without --tasks, every task is run.
"""

import re
import warnings
from functools import partial
from itertools import groupby, product
from typing import Any

import bonus_report
import gymnasium as gym
import numpy as np
import torch as th
import yaml
from bonus_tasks import TASKS, Task
from publishing import argument_parser
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from sb3_explore import BonusCallback, BonusWrapper, VecBonusWrapper
from sb3_explore.diagnosis import ExplorationWarning
from sb3_explore.experiments.runner import run_jobs

FRESH_EPISODES = 100


class Episodes(BaseCallback):
    """Keeps the outcomes of the learner's own episodes. It goes after a BonusCallback, which marks the others'."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.rows: list[tuple[int, float]] = []

    def _on_step(self) -> bool:
        for env in self.locals["dones"].nonzero()[0]:
            if (info := self.locals["infos"][env]).get("explore_player", "learner") == "learner":
                self.rows.append((self.num_timesteps, outcome(self.task, info)))
        return True


def outcome(task: Task, info: dict[str, Any]) -> float:
    return float(info.get("is_success", False) if task.by_success else info["episode"]["r"])


def fresh_outcome(task: Task, model: Any, seed: int, deterministic: bool) -> float:
    """The mean over one episode in each of many new envs."""
    env, outcomes = task.make_env(seed + 1000, n_envs=FRESH_EPISODES), {}
    if isinstance(env, VecNormalize):
        env.obs_rms, env.training = model.env.obs_rms, False
    observations, state, dones = env.reset(), None, None
    while len(outcomes) < env.num_envs:
        masks = {"action_masks": get_action_masks(env)} if isinstance(model, MaskablePPO) else {}
        actions, state = model.predict(observations, state, dones, deterministic, **masks)
        observations, _, dones, infos = env.step(actions)
        for index in dones.nonzero()[0]:
            outcomes.setdefault(index, outcome(task, infos[index]))
    return float(np.mean(list(outcomes.values())))


def train(task: str, method: str, steps: int, seed: int) -> dict[str, Any]:
    th.distributions.Distribution.set_default_validate_args(False)  # the same numbers, sooner
    setting = TASKS[task]
    callbacks: list[BaseCallback] = []
    kind, _, name = method.partition(":")
    env = setting.make_env(seed, partial(BonusWrapper, bonus=name) if kind == "wrapper" else None)
    if kind == "normalized":
        env = VecNormalize(env, norm_obs=False)
    elif kind == "vec_wrapper":
        env = VecBonusWrapper(env, name)
    elif kind == "rlexplore":
        from rlexplore_callback import RLeXploreCallback

        make = partial(gym.make, setting.env_id.removeprefix("gym:"), **setting.env_kwargs)
        callbacks.append(RLeXploreCallback(name, make))
    elif kind not in ("none", "wrapper"):
        callbacks.append(BonusCallback(**yaml.safe_load(method)) if kind.startswith("{") else BonusCallback(method))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ExplorationWarning)
        model = setting.make_model(env, seed).learn(steps, [*callbacks, episodes := Episodes(setting)])
    warned = " ".join(str(each.message) for each in caught if each.category is ExplorationWarning)

    times, outcomes = np.array(episodes.rows).T
    # The mean of the episodes that end in each twentieth of training; one with none repeats the one before.
    ends = np.searchsorted(times, np.linspace(0, steps, 21), side="right")
    curve = [outcomes[min(start, end - 1) : end].mean() for start, end in zip(ends, ends[1:].clip(1), strict=False)]
    return {
        "final": outcomes[-max(10, len(outcomes) // 10) :].mean(),
        "sampled": fresh_outcome(setting, model, seed, deterministic=False),
        "greedy": fresh_outcome(setting, model, seed, deterministic=True),
        "mean": np.mean(curve),
        "curve": curve,
        "warnings": re.findall(r"\[(\w+)\]", warned),
    }


def report(records: list[dict[str, Any]], curves: bool) -> None:
    for (task, method, steps), group in groupby(records, lambda record: list(record["settings"].values())[:3]):
        runs = list(group)
        done = [run["result"] for run in runs if not run["error"]]
        print(f"{task}, {method}, {steps:,} steps, {np.mean([run['cpu_seconds'] or 0 for run in runs]):.0f} s a run")
        print(*(f"  {key} " + " ".join(f"{run[key]:.3g}" for run in done) for key in ("sampled", "greedy", "mean")))
        for result in done if curves else ():
            print("  curve", *(f"{value:.3g}" for value in result["curve"]))
        for run in runs:
            if run["error"]:
                print(f"  seed {run['settings']['seed']} failed: {run['error']}")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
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
    report(records := run_jobs(train, jobs, args.folder, n_jobs=args.jobs), args.curves)
    if args.publish:
        bonus_report.store(records)
        bonus_report.main()


if __name__ == "__main__":
    main()
