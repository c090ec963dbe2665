"""AWR on CartPole-v1 beside an untrained policy, and on nine rooms without rewards with and without AKBX.

python benchmarks/awr_learning.py [--task cartpole|rooms] [--seeds 3] [--jobs 1]
"""

from typing import Any

import numpy as np
from publishing import argument_parser, listed, report
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from sb3_explore import AWR, BonusCallback, CoverageCallback, RewardFreeWrapper
from sb3_explore.experiments.runner import results, run_jobs

FOLDER = "results/awr_learning"
N_STATES = 233


class StopOnFullCoverage(CoverageCallback):
    def _on_step(self) -> bool:
        super()._on_step()
        return not self.history or self.history[-1][1] < N_STATES


def cartpole(steps: int, seed: int) -> dict[str, Any]:
    model = AWR("MlpPolicy", make_vec_env("CartPole-v1", 8), seed=seed)
    untrained, _ = evaluate_policy(model, make_vec_env("CartPole-v1", 10, seed), 100, deterministic=False)
    model.learn(steps)
    return {"untrained": untrained, "return": np.mean([episode["r"] for episode in model.ep_info_buffer or []])}


def rooms(bonus: str | None, steps: int, seed: int) -> dict[str, Any]:
    coverage = StopOnFullCoverage()
    callbacks: list[BaseCallback] = [coverage, BonusCallback(bonus, fade=False)] if bonus else [coverage]
    envs = make_vec_env("Explore/NineRooms-v0", 16, wrapper_class=RewardFreeWrapper)
    model = AWR("MlpPolicy", envs, seed=seed).learn(steps, callbacks)
    return {"states": coverage.states_visited, "steps": model.num_timesteps}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--task", choices=["cartpole", "rooms"], help="default: both")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    seeds, figures = range(100, 100 + options.seeds), {}
    if options.task != "rooms":
        records = run_jobs(cartpole, [{"steps": 80_000, "seed": seed} for seed in seeds], FOLDER, n_jobs=options.jobs)
        runs = results(records)
        figures["CartPole-v1: mean of the last 100 episodes at 80,000 steps"] = [run["return"] for run in runs]
        figures["The untrained policy"] = [run["untrained"] for run in runs]
    if options.task != "cartpole":
        jobs: list[dict[str, Any]] = [{"bonus": "akbx", "steps": 500_000, "seed": seed} for seed in seeds]
        with_bonus = results(run_jobs(rooms, jobs, FOLDER, n_jobs=options.jobs))
        # Each control gets as many steps as AKBX took.
        jobs = [job | {"bonus": None, "steps": result["steps"]} for job, result in zip(jobs, with_bonus, strict=True)]
        controls = results(run_jobs(rooms, jobs, FOLDER, n_jobs=options.jobs))
        figures["Nine rooms without rewards: states seen with AKBX"] = [run["states"] for run in with_bonus]
        figures["The steps that this took"] = [run["steps"] for run in with_bonus]
        figures["States seen in as many steps with no bonus"] = [run["states"] for run in controls]
    rows = [{"Measure": name, "By seed": listed(values, ",.0f")} for name, values in figures.items()]
    report("awr", rows, options.publish)


if __name__ == "__main__":
    main()
