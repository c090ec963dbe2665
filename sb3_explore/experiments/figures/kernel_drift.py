"""Figure 4.4 of Domingues (2022): forgetting against restarts, when the rewards move."""

from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from sb3_explore import _checks
from sb3_explore.agents.kernel import RestartBaseline, RSKernelUCBVI, RSKeRNS
from sb3_explore.experiments.figures import Verdict
from sb3_explore.experiments.figures._kernel_runs import KERNEL, PAPER_SETTINGS, by_method, learning_curves
from sb3_explore.experiments.plots import plot_curves
from sb3_explore.experiments.runner import Record

SCALES = {"quick": {"seeds": 3, "episodes": 20_000}, "paper": {"seeds": 16, "episodes": 100_000}}
_AGENTS = {"RS-KeRNS": RSKeRNS, "RestartBaseline": RestartBaseline, KERNEL: RSKernelUCBVI}
_PHASES = 4
# (1 - lambda) times the phase length, which gives the thesis's 0.9999 at its scale.
_FORGETTING_PER_PHASE = 2.5


def jobs(seeds: range, episodes: int) -> list[dict[str, Any]]:
    episodes = _checks.integer("episodes", episodes, at_least=3 * _PHASES)
    return [{"method": method, "episodes": episodes, "seed": seed} for seed in seeds for method in _AGENTS]


def run(method: str, episodes: int, seed: int) -> dict[str, np.ndarray]:
    phase = episodes // _PHASES
    own: dict[str, dict[str, Any]] = {
        "RS-KeRNS": {"forgetting": 1 - _FORGETTING_PER_PHASE / phase},
        "RestartBaseline": {"restart_every": phase},
    }
    env = gym.make("Explore/ShiftingRewards-v0", phase_length=phase)
    agent = _AGENTS[method]("KernelPolicy", env, seed=seed, **PAPER_SETTINGS, **own.get(method, {}))
    return learning_curves(agent, episodes)


def draw(figure: Figure, records: list[Record]) -> list[Verdict]:
    episodes, rewards = np.array(records[0]["result"]["episodes"]), by_method(records, "reward")
    optimum = np.add(records[0]["result"]["reward"], records[0]["result"]["regret"])
    total, rate = figure.subplots(1, 2)
    for method, curves in rewards.items():
        plot_curves(total, episodes, curves, method)
        plot_curves(rate, episodes[1:], np.diff(curves) / np.diff(episodes), method)
    total.plot(episodes, optimum, "k:", label="optimum")
    rate.plot(episodes[1:], np.diff(optimum) / np.diff(episodes), "k:")
    total.set(xlabel="episode", ylabel="total reward")
    rate.set(xlabel="episode", ylabel="reward per episode")
    total.legend()

    forgetting, restarts, stationary = (rewards[method][:, -1].mean() for method in _AGENTS)
    return [
        Verdict(
            "RS-KeRNS gathers more reward than RS-Kernel-UCBVI.",
            forgetting > stationary,
            f"total reward {forgetting:,.0f} against {stationary:,.0f}",
        ),
        Verdict(
            "RS-KeRNS tracks RestartBaseline (80% of its reward or more).",
            forgetting >= 0.8 * restarts,
            f"total reward {forgetting:,.0f} against {restarts:,.0f}; the optimum is {optimum[-1]:,.0f}",
        ),
    ]
