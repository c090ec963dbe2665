"""A study's wall-clock time on one core and on two, its numbers there and on Dask, and the time of ``--help``.

    python benchmarks/studies_speed.py [--steps 8192] [--dask]

It needs two idle cores. Starting the workers, each of which imports torch, is a fixed cost that a longer study spreads
thinner, so the ratio is printed without it and with it.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from distributed import LocalCluster
from publishing import argument_parser, report

from sb3_explore.experiments.study import Study


def time_help() -> float:
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("sb3-explore"), "--help"], check=True, capture_output=True)
    return time.perf_counter() - start


def timed(study: Study, n_jobs: int = 1, address: str | None = None) -> tuple[float, pd.DataFrame]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        table = study.run(folder, n_jobs=n_jobs, address=address, verbose=False)
        seconds = time.perf_counter() - start
    if table["failed"].any():
        raise RuntimeError("A run failed.")
    return seconds, table


def cpu_seconds(study: Study) -> float:
    return sum(record["cpu_seconds"] for record in study.records)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--steps", type=int, default=8192, help="of each of the four runs")
    parser.add_argument("--dask", action="store_true", help="also run on a local Dask cluster of two workers")
    options = parser.parse_args()

    methods = ["ppo", {"algo": "ppo", "bonus": "rnd"}]
    study = Study("Acrobot-v1", methods, seeds=[100, 101], steps=options.steps)
    one, reference = timed(study)
    alone = cpu_seconds(study)
    start_up, _ = timed(Study("Acrobot-v1", {"algo": "a2c", "bonus": "rnd"}, seeds=2, steps=1), n_jobs=2)
    two, table = timed(study, n_jobs=2)  # joblib keeps the workers that the line above started
    figures = {
        "On one core": f"{one:.0f} s",
        "On two cores": f"{two:.0f} s, and {start_up:.0f} s to start the workers",
        "Ratio": f"{two / one:.2f}, or {(two + start_up) / one:.2f} with the start",
        # Cores that share hardware slow each other down, whatever the runner does.
        "CPU time of the runs": f"{alone:.0f} s alone, and {cpu_seconds(study):.0f} s side by side",
        "The same numbers on two cores": "yes" if table.equals(reference) else "no",
    }
    if options.dask:
        with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            _, table = timed(study, address=cluster.scheduler_address)
        figures["The same numbers on Dask"] = "yes" if table.equals(reference) else "no"
    figures["`sb3-explore --help`"] = f"{statistics.median(time_help() for _ in range(5)):.2f} s"
    report("studies_speed", [{"Measure": name, "Result": value} for name, value in figures.items()], options.publish)


if __name__ == "__main__":
    main()
