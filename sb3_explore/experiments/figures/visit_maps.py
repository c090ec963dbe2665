"""Figure 5.5 of Domingues (2022): where each method goes in each fifth of the runs of Figure 5.4."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sb3_explore.envs.nine_rooms import NineRooms
from sb3_explore.experiments.figures import Verdict, coverage
from sb3_explore.experiments.figures._nine_rooms import draw_map, log_visits
from sb3_explore.experiments.figures.coverage import AKBX_HALF, DEFAULTS, FITTED, RND
from sb3_explore.experiments.runner import Record

SCALES = coverage.SIZES
run = coverage.run
_METHODS = (RND, AKBX_HALF, "RF-UCRL", FITTED, DEFAULTS)
_PERIODS = 5
#: The share of the visits below which the bottom rooms count as left. An even spread gives them a third.
_ABANDONED = 0.01


def jobs(seeds: range, **scale: Any) -> list[dict[str, Any]]:
    return coverage.jobs_of(_METHODS, False, seeds, **scale)


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    figure.set_size_inches(8, 8.2)
    room_size, steps = (records[0]["settings"][key] for key in ("room_size", "steps"))
    at_bottom = NineRooms(room_size).cells[:, 0] > 2 * room_size + 1
    shares, grid = {}, figure.subplots(len(_METHODS), _PERIODS)
    for row, (method, visits) in zip(grid, coverage.by_method(records, "visits").items(), strict=True):
        stride = visits.shape[1] // _PERIODS
        periods = np.diff(visits.sum(axis=0)[stride - 1 :: stride], axis=0, prepend=0)
        shares[method] = periods[:, at_bottom].sum(axis=1) / periods.sum(axis=1)
        for axes, counts in zip(row, periods, strict=True):
            draw_map(axes, log_visits(counts), room_size)
        row[0].set_ylabel(method, fontsize="small")
    for index, axes in enumerate(grid[0]):
        axes.set_title(f"to step {(index + 1) * steps // _PERIODS:,}", fontsize="small")

    def verdict(claim: str, method: str, held: bool) -> Verdict:
        listed = ", ".join(f"{share:.1%}" for share in shares[method])
        return Verdict(claim, held, f"share of the visits in the bottom rooms, by fifth of the run: {listed}")

    stays = {method: share[-1] >= _ABANDONED for method, share in shares.items()}
    return [
        verdict(
            "RND reaches the bottom rooms, then leaves them (under 1% of the last fifth's visits).",
            RND,
            shares[RND].max() >= _ABANDONED and not stays[RND],
        ),
        verdict("AKBX keeps exploring them.", AKBX_HALF, stays[AKBX_HALF]),
        verdict("So does RF-UCRL.", "RF-UCRL", stays["RF-UCRL"]),
        verdict("So does AKBX with a fitted bandwidth.", FITTED, stays[FITTED]),
        verdict("So does AKBX at this package's defaults.", DEFAULTS, stays[DEFAULTS]),
    ]
