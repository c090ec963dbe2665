"""Reproductions of the papers' figures, one module each.

A module has:

- ``SCALES``: for ``"quick"`` and ``"paper"``, the keyword arguments of ``jobs``; ``seeds`` is their number.
- ``jobs(seeds, ...)``: the settings of each run, as plain data. Here ``seeds`` is the range of the seeds themselves.
- ``run(**job)``: one run. Figures that share this function share their stored runs.
- ``draw(figure, records)``: draws the runner's records on a Matplotlib figure and returns a ``Verdict`` per claim.
"""

from typing import NamedTuple

#: Each figure's module, and what it shows.
FIGURES = {
    "4.2": ("kernel_regret", "kernel agents against discretised ones on two rooms"),
    "4.3": ("kernel_runtime", "running time of the same agents"),
    "4.4": ("kernel_drift", "forgetting against restarts when the rewards move"),
    "5.2": ("embedding", "the representation of nine rooms that AKBX learns"),
    "5.3": ("bonus_vs_counts", "AKBX's bonus against the number of visits"),
    "5.4": ("coverage", "states seen and visit entropy without rewards"),
    "5.5": ("visit_maps", "where each method spends its time without rewards"),
    "5.6": ("with_rewards", "value of the learnt policy on nine rooms with rewards"),
    "lower-bound": ("lower_bound", "regret on the hard MDPs against the lower bound, in H, S, A and episodes"),
    "sample-complexity": ("sample_complexity", "episodes until the stopping rules fire, against the lower bound"),
    "planners": ("planner_calls", "the planners' calls against their accuracy"),
    "width-vs-sampling": ("width_vs_sampling", "F-LSVI with a width bonus against optimistic sampling"),
}


class Verdict(NamedTuple):
    """A claim of the paper, whether the runs bore it out, and the figures that say so."""

    claim: str
    held: bool
    evidence: str
