"""Figure 5.6 of Domingues (2022): the value of AWR's policy on nine rooms with rewards, here computed exactly."""

from typing import Any

from matplotlib.figure import Figure

from sb3_explore.envs.nine_rooms import NineRooms
from sb3_explore.experiments.figures import Verdict, coverage
from sb3_explore.experiments.figures.coverage import AKBX_HALF, DEFAULTS, FITTED, RND
from sb3_explore.experiments.plots import plot_curves
from sb3_explore.experiments.runner import Record
from sb3_explore.mdp import FiniteMDP

SCALES = coverage.SIZES
run = coverage.run
_CLAIMS = {
    RND: "AWR with RND ends near the optimum (90% of it).",
    AKBX_HALF: "So does AWR with AKBX, although its bonus never fades.",
    FITTED: "So does AWR with AKBX and a fitted bandwidth.",
    DEFAULTS: "So does AWR with AKBX at this package's defaults, under which it fades.",
}


def jobs(seeds: range, **scale: Any) -> list[dict[str, Any]]:
    return coverage.jobs_of(_CLAIMS, True, seeds, **scale)


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    figure.set_size_inches(6.5, 4)
    axes, settings = figure.subplots(), records[0]["settings"]
    rooms = NineRooms(settings["room_size"])
    optimum = FiniteMDP.from_env(rooms).optimal_value(rooms.horizon)
    axes.axhline(optimum, color="black", linestyle="--", label="optimal")
    verdicts = []
    for method, values in coverage.by_method(records, "values").items():
        plot_curves(axes, coverage.checkpoint_steps(settings["steps"]), values, method)
        final = values[:, -1].mean()
        verdicts.append(Verdict(_CLAIMS[method], final >= 0.9 * optimum, f"value {final:.1f} of {optimum:.1f}"))
    axes.set(xlabel="steps", ylabel="value of the policy")
    axes.legend()
    return verdicts
