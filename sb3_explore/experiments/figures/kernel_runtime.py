"""Figure 4.3 of Domingues (2022): the CPU time of the runs of Figure 4.2, the env's included."""

from matplotlib.figure import Figure

from sb3_explore.experiments.figures import Verdict, kernel_regret
from sb3_explore.experiments.figures._kernel_runs import INVARIANT, KERNEL, REAL_TIME, by_method
from sb3_explore.experiments.plots import plot_curves
from sb3_explore.experiments.runner import Record

SCALES, jobs, run = kernel_regret.SCALES, kernel_regret.jobs, kernel_regret.run
# Smaller ratios between runs are within the noise of a shared machine.
_CLEARLY = 1.5


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    seconds, axes = by_method(records, "seconds"), figure.subplots()
    for method, curves in seconds.items():
        plot_curves(axes, records[0]["result"]["episodes"], curves, method)
    axes.set(xlabel="episode", ylabel="CPU seconds")
    axes.legend()
    total = {method: curves[:, -1].mean() for method, curves in seconds.items()}

    def faster(claim: str, ratio: float, *pairs: tuple[str, str]) -> Verdict:
        evidence = "; ".join(f"{fast} {total[fast]:.0f} s against {slow} {total[slow]:.0f} s" for fast, slow in pairs)
        return Verdict(claim, all(ratio * total[fast] < total[slow] for fast, slow in pairs), evidence)

    return [
        faster(f"Real-time planning is considerably faster ({_CLEARLY} times or more).", _CLEARLY, (REAL_TIME, KERNEL)),
        faster("The invariant metric is faster, as it needs fewer representatives.", 1, (INVARIANT, KERNEL)),
        # Each pair shares an env: discretising an observation costs more than a tabular update.
        faster(
            f"The model-free agents are much faster than the model-based ones ({_CLEARLY} times or more).",
            _CLEARLY,
            ("AdaptiveQL", KERNEL),
            ("OptQL", "UCBVI"),
        ),
    ]
