"""The episodes that the stopping rules take on the hard MDPs, against Theorem 3.9 of Domingues (2022)."""

from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from sb3_explore.agents.tabular import BPIUCBVI, RFUCRL, RFExpress
from sb3_explore.envs.hard_mdp import HardMDP
from sb3_explore.experiments.figures import Verdict
from sb3_explore.experiments.runner import Record
from sb3_explore.mdp import FiniteMDP
from sb3_explore.mdp.bounds import bpi_lower_bound

#: The thesis has no such experiment, so "paper" only has more seeds and finer batches.
SCALES = {"quick": {"seeds": 3, "replan_growth": 0.02}, "paper": {"seeds": 20, "replan_growth": 0.001}}
_AGENTS: dict[str, tuple[Any, dict[str, Any]]] = {
    "BPI-UCBVI": (BPIUCBVI, {}),
    "RF-UCRL": (RFUCRL, {"clip": True}),
    "RF-Express": (RFExpress, {"clip": True}),
}
_BASE = {"epsilon": 0.25, "n_states": 6, "horizon": 12}
#: The symbol and the values of each size. Every tree is full, as the theorem needs.
_SWEEPS: dict[str, tuple[str, tuple[float, ...]]] = {
    "epsilon": ("ε", (0.0625, 0.125, 0.25)),
    "n_states": ("S", (6, 10, 18)),
    "horizon": ("H", (6, 12, 24)),
}
_DELTA = 0.05
_BUDGET = 10**14


def jobs(seeds: range, replan_growth: float) -> list[dict[str, Any]]:
    return [
        {"agent": agent, "seed": seed, "replan_growth": replan_growth} | _BASE | {varied: size}
        for varied, (_, sizes) in _SWEEPS.items()
        for size in sizes
        for agent in _AGENTS
        for seed in seeds
    ]


def run(agent: str, seed: int, replan_growth: float, epsilon: float, **sizes: Any) -> dict[str, float]:
    """Each seed draws its own target, and a policy that misses it loses twice ``epsilon``."""
    paid_steps = 2 * HardMDP(gap=0, **sizes).optimal_value
    env = gym.make("Explore/HardMDP-v0", gap=2 * epsilon / paid_steps, layout_seed=seed, **sizes)
    algorithm, settings = _AGENTS[agent]
    model = algorithm(
        "TabularPolicy", env, seed=seed, epsilon=epsilon, delta=_DELTA, replan_growth=replan_growth, **settings
    ).simulate(_BUDGET)
    mdp = FiniteMDP.from_env(env)
    return {
        "episodes": model.num_timesteps / sizes["horizon"],
        "right": model.stopped and mdp.optimal_value() - mdp.evaluate(model.policy_table()) <= epsilon,
        "bound": bpi_lower_bound(sizes["n_states"], 2, sizes["horizon"], epsilon, _DELTA),
    }


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    figure.set_size_inches(10, 3.6)
    shape = (len(_SWEEPS), -1, len(_AGENTS), len({record["settings"]["seed"] for record in records}))
    episodes, bounds = (
        np.reshape([record["result"][name] for record in records], shape).mean(axis=3) for name in ("episodes", "bound")
    )
    slopes = {}
    panels = zip(figure.subplots(1, 3, sharey=True), _SWEEPS.values(), episodes, bounds, strict=True)
    for axes, (symbol, sizes), taken, bound in panels:
        axes.loglog(sizes, taken, "o-", label=list(_AGENTS))
        axes.loglog(sizes, bound[:, 0], "k--", label="lower bound (Theorem 3.9)")
        axes.set(xlabel=symbol, xticks=sizes, xticklabels=sizes)
        axes.set_xticks([], minor=True)
        slopes[symbol] = np.polyfit(np.log(sizes), np.log(taken), 1)[0]
    figure.axes[0].set(ylabel="episodes until the rule fires")
    figure.legend(handles=figure.axes[0].lines, loc="outside upper center", ncols=4)

    def exponents(symbol: str) -> str:
        return ", ".join(f"{name} {slope:.2f}" for name, slope in zip(_AGENTS, slopes[symbol], strict=True))

    # The sweeps share their base point, whose runs count once.
    right = list({str(record["settings"]): record["result"]["right"] for record in records}.values())
    ratios = (episodes / bounds).reshape(-1, len(_AGENTS))
    spans = [f"{name} {min(each):.1e} to {max(each):.1e}" for name, each in zip(_AGENTS, ratios.T, strict=True)]
    return [
        Verdict("Every rule stops, with an ε-optimal policy.", all(right), f"{sum(right)} of {len(right)} runs"),
        Verdict("No rule stops before the lower bound.", ratios.min() >= 1, f"times the bound: {', '.join(spans)}"),
        Verdict("Episodes grow as 1/ε² (within 0.25).", np.allclose(slopes["ε"], -2, atol=0.25), exponents("ε")),
        Verdict("They grow at most as S² (within 0.25).", slopes["S"].max() <= 2.25, exponents("S")),
        Verdict(
            "They grow as H³, or H⁴ for RF-UCRL (within 0.5).",
            np.allclose(slopes["H"], (3, 4, 3), atol=0.5),
            exponents("H"),
        ),
    ]
