"""Nguyen and Hu's open question: does the maximum of M perturbed estimates explore as well as a width bonus?"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sb3_explore.agents.lsvi import FLSVI, LSVIUCB, RLSVI
from sb3_explore.agents.lsvi.base import LSVIAgent
from sb3_explore.agents.lsvi.epsilon_greedy import EpsilonGreedyLSVI
from sb3_explore.agents.lsvi.flsvi import RADIUS
from sb3_explore.agents.lsvi.linear import BONUS_SCALE
from sb3_explore.callbacks.regret import RegretCallback
from sb3_explore.experiments.figures import Verdict
from sb3_explore.experiments.statistics import bootstrap_difference, bootstrap_interval, interquartile_mean

SCALES = {
    "quick": {"seeds": 3, "episodes": 200, "scales": [0.25, 1.0], "samples": [1, 4]},
    "paper": {"seeds": 10, "episodes": 300, "scales": [0.0625, 0.25, 1.0, 4.0], "samples": [1, 4, 16]},
}

# The analysis takes the range of the rewards as known.
_REWARD_RANGES = {"LinearMDP": (0.0, 1.0), "RiverSwim": (0.0, 1.0), "DeepSea": (-0.001, 1.0)}
# With pooled stages LSVI-UCB would be the width bonus again, so the two linear agents regress by stage, as published.
_CONTROLS: dict[str, tuple[type[LSVIAgent], dict[str, Any]]] = {
    "LSVI-UCB": (LSVIUCB, {"stage_dependent": True, "bonus_scale": BONUS_SCALE}),
    "RLSVI": (RLSVI, {"stage_dependent": True}),
    "epsilon-greedy": (EpsilonGreedyLSVI, {}),
    "sampling, as a variance": (FLSVI, {"exploration": "sampling", "noise": "variance", "radius": RADIUS}),
}

#: Total regret by seed, for each (method, M, scale).
Regrets = dict[tuple[str, int, float], list[float]]


def jobs(seeds: range, episodes: int, scales: Sequence[float], samples: Sequence[int]) -> list[dict[str, Any]]:
    """Each scale of the width, each scale and M of the sampling, and the controls. No radius grows with time."""
    methods = [("width", 0, scale) for scale in scales] + [("sampling", m, scale) for m in samples for scale in scales]
    methods += [(name, 0, 0.0) for name in _CONTROLS]
    return [
        {"env": env, "method": method, "n_samples": m, "scale": scale, "episodes": episodes, "seed": seed}
        for env in _REWARD_RANGES
        for method, m, scale in methods
        for seed in seeds
    ]


def run(env: str, method: str, n_samples: int, scale: float, episodes: int, seed: int) -> float:
    """The exact regret of the policies played. ``scale`` multiplies the default width, as a bonus or a deviation."""
    methods = dict(_CONTROLS)
    methods["width"] = FLSVI, {"radius": RADIUS * scale**2}
    methods["sampling"] = (
        FLSVI,
        {"exploration": "sampling", "n_samples": n_samples, "noise_scale": scale, "radius": RADIUS},
    )
    kind, kwargs = methods[method]
    agent = kind("LSVIPolicy", gym.make(f"Explore/{env}-v0"), seed=seed, reward_range=_REWARD_RANGES[env], **kwargs)
    callback = RegretCallback()
    agent.learn(episodes * agent.horizon, callback)
    return float(np.sum(callback.regrets))


def draw(figure: Figure, records: Sequence[dict[str, Any]]) -> list[Verdict]:
    """Regret against the scale, on each env."""
    regrets: dict[str, Regrets] = defaultdict(lambda: defaultdict(list))
    for record in records:
        job = record["settings"]
        regrets[job["env"]][job["method"], job["n_samples"], job["scale"]].append(record["result"])
    panels = figure.subplots(1, len(regrets), squeeze=False)[0]
    for axes, (env, table) in zip(panels, regrets.items(), strict=True):
        _panel(axes, table)
        axes.set(title=env, xlabel="scale of the bonus or noise", xscale="log", yscale="log")
    panels[0].set_ylabel(f"regret over {records[0]['settings']['episodes']} episodes")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return [verdict for env, table in regrets.items() for verdict in _verdicts(env, table)]


def _panel(axes: Axes, table: Regrets) -> None:
    scales = sorted(scale for method, _, scale in table if method == "width")
    for method, m in dict.fromkeys(key[:2] for key in table):
        is_control = method in _CONTROLS
        by_seed = np.transpose([table[method, m, 0.0 if is_control else scale] for scale in scales])
        value, low, high = bootstrap_interval(by_seed)
        (line,) = axes.plot(scales, value, "--" if is_control else "o-", label=f"{method}, M={m}" if m else method)
        axes.fill_between(scales, low, high, color=line.get_color(), alpha=0.15, linewidth=0)


def _best(table: Regrets, method: str) -> tuple[str, int, float]:
    return min((key for key in table if key[0] == method), key=lambda key: float(interquartile_mean(table[key])))


def _verdicts(env: str, table: Regrets) -> list[Verdict]:
    width, sampling = _best(table, "width"), _best(table, "sampling")
    controls = "; ".join(f"{name} {bootstrap_interval(table[name, 0, 0.0])}" for name in _CONTROLS)
    excess = bootstrap_difference(table[sampling], table[width])
    return [
        Verdict(
            f"{env}: optimistic sampling explores better than dithering",
            bool(bootstrap_difference(table[sampling], table["epsilon-greedy", 0, 0.0]).high < 0),
            f"regret {bootstrap_interval(table[sampling])} at its best (M={sampling[1]}, scale {sampling[2]:g}); "
            + controls,
        ),
        Verdict(
            f"{env}: it does no worse than the width bonus",
            bool(excess.low <= 0),
            f"the width's best regret is {bootstrap_interval(table[width])} (scale {width[2]:g}); "
            f"sampling less width is {excess}",
        ),
    ]
