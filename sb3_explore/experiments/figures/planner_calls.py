"""The calls that the planners of Domingues (2022), chapter 2, make to a generative model, against their accuracy."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sb3_explore.experiments.figures import Verdict
from sb3_explore.experiments.runner import Record
from sb3_explore.mdp import FiniteMDP
from sb3_explore.planners import MBQVI, SmoothCruiser, SparseSampling

#: The thesis has no such experiment, so "paper" is only larger. Plans past ``max_calls`` are counted and not run.
SCALES = {"quick": {"seeds": 3, "max_calls": 10**7}, "paper": {"seeds": 20, "max_calls": 10**8}}
_PLANNERS: dict[str, Any] = {planner.__name__: planner for planner in (MBQVI, SparseSampling, SmoothCruiser)}
#: At a usual discount, no tree with the theorems' constants can be run at any accuracy.
_GAMMA = 0.1
_TEMPERATURE = 1.0
_ACCURACIES = (1.0, 0.7, 0.5, 0.35, 0.2, 0.1, 0.05, 0.025)
#: The counted plans have accuracy 10^-digits.
_DIGITS = np.arange(0, 41, 4)


def jobs(seeds: range, max_calls: int) -> list[dict[str, Any]]:
    return [
        {"planner": name, "epsilon": epsilon, "max_calls": max_calls, "seed": seed}
        for name in _PLANNERS
        for epsilon in _ACCURACIES
        if _build(name, epsilon).n_calls <= max_calls
        for seed in seeds
    ]


def run(planner: str, epsilon: float, max_calls: int, seed: int) -> dict[str, float]:
    built = _build(planner, epsilon, seed, max_calls=max_calls)
    regularized = {"regularizer": "entropy", "temperature": _TEMPERATURE} if planner == "SmoothCruiser" else {}
    truth = built.model.solve(gamma=_GAMMA, **regularized).q_values
    errors = built.plan() - truth if planner == "MBQVI" else built.plan(0) - truth[0]
    return {"error": np.abs(errors).max(), "calls": built.calls_made, "predicted": built.n_calls}


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    left, right = figure.subplots(1, 2)
    exponents, middle = {}, len(_DIGITS) // 4
    for index, name in enumerate(_PLANNERS):
        log_calls = [math.log10(_build(name, 10.0**-digits).n_calls) for digits in _DIGITS.tolist()]
        exponents[name] = np.diff(log_calls) / np.diff(_DIGITS)
        left.plot(_DIGITS, log_calls, f"C{index}", label=name)
        runs = [record for record in records if record["settings"]["planner"] == name]
        calls = [record["result"]["calls"] for record in runs]
        right.loglog(calls, [record["settings"]["epsilon"] for record in runs], f"C{index}--")
        right.loglog(calls, [record["result"]["error"] for record in runs], f"C{index}o", markersize=4)
    left.set(xlabel="digits of accuracy, log10(1 / epsilon)", ylabel="log10(calls)", yscale="log", title="counted")
    right.set(xlabel="calls", ylabel="error", title="run: epsilon (dashed) and the error made (dots)")
    left.legend()

    def growth(name: str) -> str:
        early, late = exponents[name][middle], exponents[name][-1]
        return f"exponent of 1/epsilon: {early:.1f} after {_DIGITS[middle]} digits, {late:.1f} before {_DIGITS[-1]}"

    shares = [record["result"]["error"] / record["settings"]["epsilon"] for record in records]
    exact = sum(record["result"]["calls"] == record["result"]["predicted"] for record in records)
    sparse, smooth = exponents["SparseSampling"], exponents["SmoothCruiser"]
    return [
        Verdict(
            "Each plan is within epsilon, and makes the predicted number of calls.",
            max(shares) <= 1 and exact == len(records),
            f"largest error {max(shares):.2f} epsilon; {exact} of {len(records)} counts exact",
        ),
        Verdict("MBQVI needs about 1/epsilon^2 calls.", abs(exponents["MBQVI"][-1] - 2) < 0.1, growth("MBQVI")),
        Verdict(
            "SparseSampling's calls are not polynomial: the exponent keeps rising.",
            bool((np.diff(sparse) > 0).all()),
            growth("SparseSampling"),
        ),
        Verdict(
            "SmoothCruiser's are: the exponent settles at 4.",
            abs(smooth[-1] - 4) < 0.1,
            growth("SmoothCruiser"),
        ),
    ]


def _build(planner: str, epsilon: float, seed: int = 0, **kwargs: Any) -> Any:
    """A planner on a random MDP of five states and two actions."""
    rng = np.random.default_rng([seed, 1])
    mdp = FiniteMDP(rng.dirichlet(np.ones(5), size=(5, 2)), rng.random((5, 2)))
    kwargs |= {"temperature": _TEMPERATURE} if planner == "SmoothCruiser" else {}
    return _PLANNERS[planner](mdp, _GAMMA, epsilon=epsilon, seed=seed, **kwargs)
