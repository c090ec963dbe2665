"""The callback, the same PPO with VecNormalize, and RLeXplore's RND, on the public suites.

    python benchmarks/public_suites.py bsuite control --seeds 100 101 102 --publish

It needs the `suites` extra, and RLeXplore for `rnd` (see rlexplore_callback.py). Finished runs are kept in the folder,
so an interrupted call resumes. With --publish they go into `suites.csv` and the manual.
"""

from typing import Any

import numpy as np
import suites_report
import torch as th
from publishing import argument_parser

from sb3_explore.experiments.suites import SUITES, suite_study

METHODS = {
    "callback": {"bonus": "recipe"},
    "control": {},
    "rnd": {"callbacks": [{"rlexplore_callback:RLeXploreCallback": {"name": "RND"}}]},
}


def solved_at(result: dict[str, Any], stochastic: bool) -> float:
    """bsuite's measure: the episodes until under 90% of all so far were bad ones, or 80% in the windy sea."""
    is_solved = np.array(result["success_curve"]) > (0.2 if stochastic else 0.1)
    return result["steps"][is_solved.argmax()] if is_solved.any() else np.inf


def measured(suite: str, env: str, method: str, seed: int, folder: str) -> dict[str, Any]:
    study = suite_study(suite, METHODS[method], [seed], env)
    study.run(folder, verbose=False)
    [record] = study.records
    if record["error"]:
        raise RuntimeError(record["error"])
    result = record["result"]
    figures = {name: result.get(name, np.nan) for name in suites_report.FIGURES}
    if suite == "bsuite":
        figures["solved_at"] = solved_at(result, "stochastic" in env)
    shown = {name: f"{value:.4g}" for name, value in figures.items()}
    print(env, method, seed, f"{record['cpu_seconds']:.0f} s", shown, flush=True)
    return {"env": env, "method": method, "seed": str(seed), **shown}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--envs", nargs="+", help="only those with these labels")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--folder", default="results/public_suites")
    args = parser.parse_args()
    th.distributions.Distribution.set_default_validate_args(False)  # the same numbers, sooner
    runs = [
        measured(suite, env["label"], method, seed, args.folder)
        for seed in args.seeds
        for suite in args.suites
        for env in SUITES[suite].envs
        for method in args.methods
        if env["label"] in (args.envs or [env["label"]])
    ]
    if args.publish:
        suites_report.store(runs)
        suites_report.main()


if __name__ == "__main__":
    main()
