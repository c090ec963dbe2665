"""UCT and MDP-GapE beside SparseSampling: the calls that each makes, and what the action that it names loses.

    python benchmarks/tabular_planners.py --seeds 20

Each seed draws an MDP of 20 states and 3 actions, with 2 successors an action and half of the rewards zero. The loss is
in the discounted sum of 3 rewards, which all three planners are asked for.
"""

import argparse
import time
from typing import Any

import numpy as np

from sb3_explore import UCT, FiniteMDP, MDPGapE, SparseSampling

GAMMA, DEPTH, SHAPE = 0.7, 3, (20, 3)
PLANNERS: list[tuple[Any, dict[str, Any]]] = [
    *((SparseSampling, {"width": width, "depth": DEPTH + 1}) for width in (1, 3, 6)),
    *((UCT, {"n_rollouts": n_rollouts, "depth": DEPTH}) for n_rollouts in (13, 273, 2058)),
    *((MDPGapE, {"epsilon": epsilon, "depth": DEPTH}) for epsilon in (1.0, 0.5)),
]


def random_mdp(seed: int) -> FiniteMDP:
    rng = np.random.default_rng([seed, 1])
    rewards = rng.random(SHAPE) * (rng.random(SHAPE) < 0.5)
    return FiniteMDP.from_outcomes(rng.integers(SHAPE[0], size=(*SHAPE, 2)), rng.dirichlet([1, 1], SHAPE), rewards)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=20)
    mdps = {seed: random_mdp(seed) for seed in range(100, 100 + parser.parse_args().seeds)}
    q_values = np.array([mdp.solve(DEPTH, GAMMA).q_values[0, 0] for mdp in mdps.values()])
    losses = q_values.max(axis=1, keepdims=True) - q_values
    print(f"a random action: mean loss {losses.mean():.4f}, largest {losses.max():.3f}")
    for kind, settings in PLANNERS:
        planners, start = [kind(mdp, GAMMA, seed=seed, **settings) for seed, mdp in mdps.items()], time.process_time()
        lost = [loss[planner.act(0)] for planner, loss in zip(planners, losses, strict=True)]
        print(
            f"{kind.__name__} {settings}: {np.mean([each.calls_made for each in planners]):,.0f} calls, mean loss "
            f"{np.mean(lost):.4f}, largest {max(lost):.3f}; {(time.process_time() - start) / len(mdps):.3f} s a plan",
            flush=True,
        )


if __name__ == "__main__":
    main()
