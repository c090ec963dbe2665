"""What diagnose's search says of envs that hide a reward, of sound ones, and of planted exploits.

python -m benchmarks.diagnosis_search --seeds 10
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parent))

from benchmarks.publishing import Row, argument_parser, report
from benchmarks.task_names import task_name
from sb3_explore import diagnose
from sb3_explore.experiments.runner import results, run_jobs
from tests.diagnosis.rewarding import EXPLOITS, HIDDEN, SOUND

ENVS = HIDDEN | SOUND | {name: pair[0] for name, pair in EXPLOITS.items()}


def found(name: str, seed: int) -> dict[str, Any]:
    result = diagnose(ENVS[name](), seed=seed, progress_bar=False)
    best = result.best_episode
    assert best is not None
    solves = best.terminated if best.is_success is None else best.is_success
    return {"kinds": [finding.kind for finding in result.findings], "solves": solves}


def rows(names: list[str], seeds: range, folder: str, n_jobs: int) -> Iterator[Row]:
    for name in names:
        records = run_jobs(
            found, [{"name": name, "seed": seed} for seed in seeds], folder, n_jobs=n_jobs, progress=False
        )
        runs = results(records)
        counts = {
            f"`{kind}`": sum(kind in run["kinds"] for run in runs) for kind in ("hidden_reward", "reward_conflict")
        }
        yield {
            "Env": task_name(name),
            "Its rewards": "hide a goal" if name in HIDDEN else "are sound" if name in SOUND else "have an exploit",
            **{kind: f"{count} of {len(runs)}" for kind, count in counts.items()},
            "The best episode reaches the goal": f"{sum(run['solves'] for run in runs)} of {len(runs)}"
            if name in HIDDEN
            else "",
            "CPU time": f"{max(record['cpu_seconds'] for record in records):.0f} s",
        }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--envs", nargs="+", choices=ENVS, default=list(ENVS))
    parser.add_argument("--seeds", type=int, default=10, help="how many")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--folder", default="results/diagnosis_search")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    report("diagnosis_search", rows(args.envs, seeds, args.folder, args.jobs), args.publish)


if __name__ == "__main__":
    main()
