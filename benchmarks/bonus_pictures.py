"""The manual's pictures of the runs in `results.csv`."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from misleading_envs import PLANS
from task_names import task_name

from sb3_explore.experiments.statistics import interquartile_mean

Run = dict[str, Any]
GROUPS = {
    "Rewards that mislead": ["coin", "wage", "ice", "cup", "far", "traps", "jitter", "stages"],
    "Sparse rewards": ["car", "car_continuous", "key_corridor", "taxi"],
    "No help needed": ["cart_pole", "exit", "frozen_lake", "pendulum", "scheduling"],
}
METHODS = {"recipe": ("with BonusCallback()", "tab:blue"), "normalized": ("with VecNormalize", "grey")}
# Each task's scores are repeated up to this many, so that every task has the same weight.
_EQUAL_RUNS, _RESAMPLES = 60, 2000


def chosen(runs: list[Run], **wanted: str) -> list[Run]:
    return [run for run in runs if wanted.items() <= run.items()]


def curve_of(run: Run) -> np.ndarray:
    return np.array(run["curve"].split(), float)


def scores(runs: list[Run], task: str, method: str) -> np.ndarray:
    """Deterministic returns, from 0 for the lowest return at the start of a run to 1 for the best final one."""
    compared = [run for each in METHODS for run in chosen(runs, task=task, method=each)]
    low, high = min(curve_of(run)[0] for run in compared), max(float(run["greedy"]) for run in compared)
    return (np.array([float(run["greedy"]) for run in chosen(compared, method=method)]) - low) / (high - low)


def stratified(by_task: list[np.ndarray]) -> tuple[float, float, float]:
    """The interquartile mean over tasks and seeds, and its 95% interval with each task's seeds resampled."""

    def pooled(samples: list[np.ndarray]) -> float:
        return interquartile_mean(np.concatenate([np.resize(each, _EQUAL_RUNS) for each in samples]))

    rng = np.random.default_rng(0)
    resampled = [pooled([rng.choice(each, len(each)) for each in by_task]) for _ in range(_RESAMPLES)]
    return pooled(by_task), *np.quantile(resampled, [0.025, 0.975])


def aggregate(runs: list[Run]) -> Figure:
    figure = Figure(figsize=(7, 2.7), layout="constrained")
    axes = figure.subplots()
    for offset, (method, (name, colour)) in zip((-0.19, 0.19), METHODS.items(), strict=True):
        means, *ends = np.transpose([stratified([scores(runs, t, method) for t in tasks]) for tasks in GROUPS.values()])
        places = np.arange(len(GROUPS)) + offset
        axes.barh(places, means, 0.36, xerr=np.abs(ends - means), color=colour, capsize=3, label=f"PPO {name}")
    axes.set_yticks(range(len(GROUPS)), [f"{name}\n({len(tasks)} tasks)" for name, tasks in GROUPS.items()])
    axes.set(xlabel="final deterministic return, from the start of training (0) to the best run (1)")
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def curves(runs: list[Run]) -> Figure:
    panels = sorted({(run["task"], run["steps"]) for run in chosen(runs, method="recipe")})
    n_rows = -(-len(panels) // 4)
    figure = Figure(figsize=(12, 2.3 * n_rows), layout="constrained")
    for index, (task, steps) in enumerate(panels):
        axes = figure.add_subplot(n_rows, 4, index + 1)
        axes.set_title(task_name(task).replace(", ", ",\n", 1), fontsize="medium")
        for method, colour in (("none", "grey"), ("normalized", "grey"), ("recipe", "tab:blue")):
            for run in chosen(runs, task=task, steps=steps, method=method):
                curve = curve_of(run)
                axes.plot(np.arange(1, len(curve) + 1) * int(steps) / len(curve) / 1000, curve, colour, linewidth=1)
    figure.supxlabel("thousands of steps; a line per seed, blue with BonusCallback() and grey without")
    return figure


def opening(runs: list[Run]) -> Figure:
    """The maze whose shaping leads into a wall, beside its learning curves."""
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    maze, axes = figure.subplots(1, 2, width_ratios=(1, 1.8))
    marks = np.array([list(row) for row in PLANS["cup"].split()])
    maze.imshow(marks == "#", cmap="Greys", vmax=1.5)
    for mark, name, colour in (("S", "start", "black"), ("G", "goal", "tab:green")):
        (row,), (column,) = np.nonzero(marks == mark)
        maze.plot(column, row, "o", color=colour)
        maze.annotate(name, (column + 0.5, row), va="center")
    maze.set(title="Getting nearer is rewarded", xticks=[], yticks=[])
    for method, (name, colour) in METHODS.items():
        for index, run in enumerate(chosen(runs, task="cup", method=method)):
            steps = np.linspace(0, int(run["steps"]) / 1000, len(curve := curve_of(run)) + 1)[1:]
            axes.plot(steps, curve, colour, linewidth=1.2, label=None if index else f"PPO {name}")
    axes.set(title="Return in training, a line for each seed", xlabel="thousands of steps")
    axes.legend(loc="center right", frameon=False)
    return figure
