"""UCT and MDP-GapE beside SparseSampling: the calls that each makes, and what the action that it names loses.

    python benchmarks/tabular_planners.py --seeds 20

Each seed draws an MDP of 20 states and 3 actions, with 2 successors an action and half of the rewards zero. The loss is
in the discounted sum of 3 rewards, which all three planners are asked for.
"""

import time
from typing import Any

import numpy as np
from publishing import Row, argument_parser, report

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


def row(planner: str, calls: float, lost: np.ndarray, seconds: float) -> Row:
    return {
        "Planner": planner,
        "Mean calls": f"{calls:,.0f}",
        "Mean loss": f"{lost.mean():.3f}",
        "Largest loss": f"{lost.max():.3f}",
        "Time for a plan": f"{1000 * seconds:.0f} ms",
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()
    mdps = {seed: random_mdp(seed) for seed in range(100, 100 + args.seeds)}
    q_values = np.array([mdp.solve(DEPTH, GAMMA).q_values[0, 0] for mdp in mdps.values()])
    losses = q_values.max(axis=1, keepdims=True) - q_values
    rows = [row("A random action", 0, losses, 0)]
    for kind, settings in PLANNERS:
        planners, start = [kind(mdp, GAMMA, seed=seed, **settings) for seed, mdp in mdps.items()], time.process_time()
        lost = np.array([loss[planner.act(0)] for planner, loss in zip(planners, losses, strict=True)])
        seconds, calls = (time.process_time() - start) / len(mdps), np.mean([each.calls_made for each in planners])
        name, value = next(iter(settings.items()))
        rows.append(row(f"`{kind.__name__}`, `{name}={value}`", calls, lost, seconds))
    report("planners", rows, args.publish)


if __name__ == "__main__":
    main()
