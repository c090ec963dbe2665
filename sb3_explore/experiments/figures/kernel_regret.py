"""Figure 4.2 of Domingues (2022): regret on two rooms, against a fine-mesh optimum instead of the best agent's."""

import numpy as np
from matplotlib.figure import Figure

from sb3_explore.experiments.figures import Verdict, _kernel_runs
from sb3_explore.experiments.figures._kernel_runs import INVARIANT, KERNEL, by_method
from sb3_explore.experiments.plots import plot_curves
from sb3_explore.experiments.runner import Record

SCALES = {"quick": {"seeds": 3, "episodes": 10_000}, "paper": {"seeds": 16, "episodes": 100_000}}
_BEGINNING = 10_000

jobs = _kernel_runs.two_rooms_jobs
run = _kernel_runs.run_two_rooms


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    episodes, regrets = np.array(records[0]["result"]["episodes"]), by_method(records, "regret")
    total, rate = figure.subplots(1, 2)
    for method, curves in regrets.items():
        plot_curves(total, episodes, curves, method)
        plot_curves(rate, episodes[1:], np.diff(curves) / np.diff(episodes), method)
    total.set(xlabel="episode", ylabel="regret")
    rate.set(xlabel="episode", ylabel="regret per episode")
    total.legend(fontsize="small")

    beginning, late = int(np.searchsorted(episodes, _BEGINNING, side="right")) - 1, len(episodes) * 9 // 10 - 1
    early = {method: curves[:, beginning].mean() for method, curves in regrets.items()}
    final = {method: curves[:, -1].mean() for method, curves in regrets.items()}
    slope = {
        method: (final[method] - curves[:, late].mean()) / (episodes[-1] - episodes[late])
        for method, curves in regrets.items()
    }

    def listed(values: dict[str, float], *methods: str, spec: str = ",.0f") -> str:
        return "; ".join(f"{method} {values[method]:{spec}}" for method in methods)

    model_free = ("OptQL", "AdaptiveQL")
    at_first = f"regret after {episodes[beginning]:,} episodes: "
    return [
        Verdict(
            "At the beginning, Kernel-UCBVI has less regret than the baselines.",
            all(early[KERNEL] < early[method] for method in ("UCBVI", *model_free)),
            at_first + listed(early, KERNEL, "UCBVI", *model_free),
        ),
        Verdict(
            "Expert knowledge in the kernel speeds learning up.",
            early[INVARIANT] < early[KERNEL],
            at_first + listed(early, INVARIANT, KERNEL),
        ),
        Verdict(
            "The model-based agents learn faster than the model-free ones.",
            max(final[KERNEL], final["UCBVI"]) < min(final[method] for method in model_free),
            "final regret: " + listed(final, KERNEL, "UCBVI", *model_free),
        ),
        Verdict(
            "In the long run, the kernel's bias may leave it with a worse policy than UCBVI's on a grid.",
            slope[KERNEL] > slope["UCBVI"],
            "regret per episode in the last tenth: " + listed(slope, KERNEL, "UCBVI", spec=".3f"),
        ),
    ]
