"""The main job in a few minutes: PPO on nine rooms, with and without a bonus."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import _checks
from sb3_explore._files import replacing
from sb3_explore.callbacks import BonusCallback, CoverageCallback

_ENV_ID, _STATES, _OPTIMUM = "sb3_explore:Explore/NineRooms-v0", 233, 43.03
_RUNS = {"PPO": None, "PPO + BonusCallback()": "recipe"}


def run_demo(folder: str | os.PathLike[str], steps: int = 400_000, seed: int = 100) -> Path:
    """Train both learners side by side, print their outcomes, and return the path of the picture."""
    steps, seed = _checks.integer("steps", steps, at_least=1), _checks.integer("seed", seed, at_least=0)
    path = Path(folder) / "demo.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    print(f"Training PPO on nine rooms for {steps:,} steps, with and without BonusCallback().", flush=True)
    outcomes = Parallel(n_jobs=len(_RUNS))(delayed(_train)(bonus, steps, seed) for bonus in _RUNS.values())
    for label, outcome in zip(_RUNS, outcomes, strict=True):
        print(f"{label:21} saw {outcome['states']} of {_STATES} states; return {outcome['return']:.1f} of {_OPTIMUM}")
    with replacing(path) as file:
        _draw(dict(zip(_RUNS, outcomes, strict=True))).savefig(file, dpi=100, format="png")
    print(f"Saved {path}")
    return path


def _train(bonus: str | None, steps: int, seed: int) -> dict[str, Any]:
    model = PPO(
        "MlpPolicy",
        make_vec_env(_ENV_ID, 8),
        n_steps=256,
        batch_size=256,
        n_epochs=5,
        ent_coef=0.01,
        seed=seed,
        device="cpu",
    )
    coverage = CoverageCallback()
    # The run with the bonus is the slower one, so its bar stands for both.
    model.learn(steps, [coverage, BonusCallback(bonus)] if bonus else coverage, progress_bar=bool(bonus))
    return {
        "states": coverage.states_visited,
        "return": np.mean([episode["r"] for episode in model.ep_info_buffer or []]),
        "history": np.array(coverage.history),
        "visits": coverage.visit_map(),
    }


def _draw(outcomes: dict[str, dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    *maps, curves = figure.subplots(1, 3, width_ratios=[1, 1, 1.4])
    scale = LogNorm(1, max(np.nanmax(outcome["visits"]) for outcome in outcomes.values()))
    for axes, (label, outcome) in zip(maps, outcomes.items(), strict=True):
        visits = outcome["visits"]
        axes.imshow(np.isnan(visits), cmap="Greys", vmin=-0.08, vmax=1.3)
        image = axes.imshow(np.where(visits > 0, visits, np.nan), cmap="YlOrRd", norm=scale)
        axes.set(title=f"{label}\nreturn {outcome['return']:.1f}", xticks=[], yticks=[])
        curves.plot(outcome["history"][:, 0] / 1000, outcome["history"][:, 1], label=label)
    figure.colorbar(image, ax=maps, label="visits", shrink=0.85)
    curves.axhline(_STATES, color="grey", linestyle=":")
    curves.set(xlabel="thousands of steps", ylabel="states visited", ylim=(0, None))
    curves.legend()
    return figure
