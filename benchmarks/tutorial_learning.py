"""The tutorial's env and learner, read from its page, over several seeds with and without the bonus.

python benchmarks/tutorial_learning.py --seeds 100 101 102
"""

import argparse
import re
import time
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from stable_baselines3.common.callbacks import BaseCallback

from sb3_explore import BonusCallback

DOCS = Path(__file__).parents[1] / "docs"


class Curve(BaseCallback):
    """The mean of the last 100 training returns, after each rollout."""

    def __init__(self) -> None:
        super().__init__()
        self.points: list[tuple[int, float]] = []

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        if episodes := self.model.ep_info_buffer:
            self.points.append((self.num_timesteps, float(np.mean([episode["r"] for episode in episodes]))))


def definitions() -> dict[str, Any]:
    """What the page's first two blocks define, without the training that ends the second."""
    env, learner = re.findall(r"^```python\n(.*?)^```", (DOCS / "tutorial.md").read_text(), re.M | re.S)[:2]
    namespace: dict[str, Any] = {}
    exec(env + learner.rpartition("print(")[0], namespace)
    return namespace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    parser.add_argument("--picture", default=DOCS / "img" / "tutorial.png")
    args, page = parser.parse_args(), definitions()
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "Steps", "ylabel": "Mean training return"})
    for label, colour, make in [("With BonusCallback()", "#1f6fb2", BonusCallback), ("Plain PPO", "#d9730d", None)]:
        for seed in args.seeds:
            curve, start = Curve(), time.process_time()
            model = page["new_model"](seed).learn(page["STEPS"], [curve, make()] if make else curve)
            print(
                f"{label}, seed {seed}: {page['score'](model):.3f} in {time.process_time() - start:.0f} s", flush=True
            )
            axes.plot(*zip(*curve.points, strict=True), color=colour, label=label if seed == args.seeds[0] else None)
    axes.legend(frameon=False)
    figure.savefig(args.picture, dpi=100)


if __name__ == "__main__":
    main()
