"""The share of training time that the warnings and the TensorBoard pictures take, and the warnings that were given.

python benchmarks/diagnosis_cost.py --tasks rooms car_continuous key_corridor --steps 100000
"""

import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

from bonus_tasks import TASKS
from publishing import Row, argument_parser, report
from stable_baselines3.common.logger import configure
from task_names import task_name

from sb3_explore import BonusCallback
from sb3_explore.diagnosis import ExplorationWarning


def measure(name: str, steps: int, seed: int) -> tuple[float, float, list[str]]:
    """CPU seconds in the watch and in all of ``learn``, and the kinds of the warnings."""
    spent = 0.0

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> None:
            nonlocal spent
            start = time.process_time()
            function(*arguments, **options)
            spent += time.process_time() - start

        return call

    task, callback = TASKS[name], BonusCallback()
    model = task.make_model(task.make_env(seed), seed)
    for method in ("start", "observe", "finish"):
        setattr(callback._watch, method, timed(getattr(callback._watch, method)))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.set_logger(configure(folder, ["tensorboard"]))
        writer = model.logger.output_formats[0].writer
        writer.add_image = timed(writer.add_image)
        start = time.process_time()
        model.learn(steps, callback)
        total = time.process_time() - start
        model.logger.close()
    return spent, total, [str(each.message).split()[-1] for each in caught if each.category is ExplorationWarning]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, required=True)
    parser.add_argument("--steps", type=int, help="instead of each task's own budget")
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    rows: list[Row] = []
    for name in args.tasks:
        measure(name, 2048, args.seed)  # compiles the kernels
        steps = args.steps or TASKS[name].steps
        spent, total, kinds = measure(name, steps, args.seed)
        share, warned = f"{spent / total:.1%}", " ".join(kinds) or "none"
        rows.append({"Task": task_name(name), "Steps": f"{steps:,}", "Share of the time": share, "Warnings": warned})
    report("diagnosis_cost", rows, args.publish)


if __name__ == "__main__":
    main()
