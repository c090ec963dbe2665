"""The tutorial's env and learner, read from its page, over several seeds with and without the bonus.

python benchmarks/tutorial_learning.py --seeds 100 101 102
"""

import re
import time
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from publishing import ROOT, Row, argument_parser, listed, report
from stable_baselines3.common.callbacks import BaseCallback

from sb3_explore import BonusCallback

DOCS = ROOT / "docs"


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
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    args, page = parser.parse_args(), definitions()
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "Steps", "ylabel": "Mean training return"})
    rows: list[Row] = []
    for label, colour, make in [("With BonusCallback()", "#1f6fb2", BonusCallback), ("Plain PPO", "#d9730d", None)]:
        scores, start = [], time.process_time()
        for seed in args.seeds:
            curve = Curve()
            scores.append(
                page["score"](page["new_model"](seed).learn(page["STEPS"], [curve, make()] if make else curve))
            )
            axes.plot(*zip(*curve.points, strict=True), color=colour, label=label if seed == args.seeds[0] else None)
        seconds = (time.process_time() - start) / len(scores)
        rows.append({"Training": label, "Final return, by seed": listed(scores, ".3f"), "CPU time": f"{seconds:.0f} s"})
    report("tutorial", rows, args.publish)
    if args.publish:
        axes.legend(frameon=False)
        figure.savefig(DOCS / "img" / "tutorial.png", dpi=100)


if __name__ == "__main__":
    main()
