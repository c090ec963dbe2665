"""Exact regret on the hard MDPs of Domingues (2022), chapter 3, against the lower bound of its equation 3.8."""

from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from sb3_explore import _checks
from sb3_explore.agents.tabular import PSRL, UCBVI
from sb3_explore.callbacks import RegretCallback
from sb3_explore.envs.hard_mdp import HardMDP
from sb3_explore.experiments.figures import Verdict
from sb3_explore.experiments.runner import Record

#: The thesis has no such experiment, so "paper" is only larger.
SCALES = {"quick": {"seeds": 3, "episodes": 400}, "paper": {"seeds": 20, "episodes": 4000}}
_AGENTS: dict[str, tuple[type[UCBVI | PSRL], dict[str, Any]]] = {
    "UCBVI, bonus (4.9)": (UCBVI, {"bonus": "simplified"}),
    "UCBVI, Theorem 3.14": (UCBVI, {"bonus": "hoeffding"}),
    "PSRL": (PSRL, {}),
}
#: The symbol of each size, and its exponent in sqrt(H^3 S A T).
_ORDERS = {"horizon": ("H", 1.5), "n_states": ("S", 0.5), "n_actions": ("A", 0.5), "episodes": ("T", 0.5)}


def jobs(seeds: range, episodes: int) -> list[dict[str, Any]]:
    _checks.integer("episodes", episodes, at_least=256)  # or the worst gap of the largest MDP would pass 1/4
    base = {"n_states": 10, "n_actions": 2, "horizon": 12, "episodes": episodes}
    # Every tree is full. The one of a single node is so for any number of actions.
    sweeps = {
        "horizon": [{"horizon": horizon} for horizon in (12, 24, 48)],
        "n_states": [{"n_states": n_states, "horizon": 24} for n_states in (6, 10, 18)],
        "n_actions": [{"n_states": 4, "n_actions": n_actions} for n_actions in (4, 8, 16)],
        "episodes": [{"episodes": episodes * factor} for factor in (1, 3, 9)],
    }
    return [
        {"agent": agent, "varied": varied, "seed": seed, **base, **point}
        for varied, points in sweeps.items()
        for point in points
        for agent in _AGENTS
        for seed in seeds
    ]


def run(agent: str, varied: str, seed: int, episodes: int, **sizes: Any) -> dict[str, float]:
    """The bound is on the average over targets, so each seed draws its own, at the gap that is worst for this size."""
    reference = HardMDP(**sizes)
    gap = reference.worst_case_gap(episodes)
    env = gym.make("Explore/HardMDP-v0", gap=gap, layout_seed=seed, **sizes)
    algorithm, settings = _AGENTS[agent]
    regret = RegretCallback()
    model = algorithm("TabularPolicy", env, seed=seed, stage_dependent=True, reward_range=(0, 1), **settings)
    model.learn(episodes * sizes["horizon"], regret)
    # An episode that misses the target loses what the gap adds to the optimal value.
    loss = env.get_wrapper_attr("optimal_value") - HardMDP(gap=0, **sizes).optimal_value
    return {"regret": regret.total_regret, "bound": reference.regret_lower_bound(episodes), "most": loss * episodes}


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    figure.set_size_inches(11, 3.4)
    ratios, slopes, exponents = [], {}, []
    for axes, (varied, (symbol, _)) in zip(figure.subplots(1, 4), _ORDERS.items(), strict=True):
        sweep = [record for record in records if record["settings"]["varied"] == varied]
        sizes = sorted({record["settings"][varied] for record in sweep})
        regret, bound, most = (
            np.reshape([record["result"][name] for record in sweep], (len(sizes), len(_AGENTS), -1)).mean(axis=2)
            for name in ("regret", "bound", "most")
        )
        axes.loglog(sizes, regret, "o-", label=list(_AGENTS))
        axes.loglog(sizes, bound[:, 0], "k--", label="lower bound (3.8)")
        axes.loglog(sizes, most[:, 0], "k:", label="never finding the target")
        axes.set(xlabel=symbol, xticks=sizes, xticklabels=sizes)
        axes.set_xticks([], minor=True)
        ratios.append(regret / bound)
        slopes[varied], of_bound = np.polyfit(np.log(sizes), np.log([regret.mean(axis=1), bound[:, 0]]).T, 1)[0]
        exponents.append(f"{slopes[varied]:.2f} in {symbol} ({of_bound:.2f})")
    figure.axes[0].set(ylabel="mean regret")
    figure.legend(handles=figure.axes[0].lines, loc="outside upper center", ncols=5)
    return [
        Verdict(
            "No agent's mean regret is below the lower bound.",
            np.min(ratios) >= 1,
            f"{np.min(ratios):.2f} to {np.max(ratios):.2f} times the bound, over {np.size(ratios)} points",
        ),
        Verdict(
            "Regret grows as sqrt(H^3 S A T) (each exponent within 0.25).",
            all(abs(slopes[varied] - order) <= 0.25 for varied, (_, order) in _ORDERS.items()),
            f"exponents, with the exact bound's in brackets: {', '.join(exponents)}",
        ),
    ]
