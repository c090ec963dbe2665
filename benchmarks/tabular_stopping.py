"""How long the three stopping rules take at their papers' constants, and whether the policy is then epsilon-optimal.

    python benchmarks/tabular_stopping.py --seeds 20

The instance is the hard MDP of four states. Each seed draws its own target, and a policy that misses it loses more than
epsilon.
"""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from publishing import argument_parser, report, spanned

from sb3_explore import BPIUCBVI, RFUCRL, FiniteMDP, RFExpress

EPSILON, HORIZON = 0.25, 6
RULES: dict[Any, dict[str, Any]] = {BPIUCBVI: {}, RFUCRL: {"clip": True}, RFExpress: {"clip": True}}


def run(algorithm: Any, seed: int, replan_growth: float) -> tuple[float, float, bool, bool]:
    """The seconds, the episodes, and whether the policy is epsilon-optimal on stopping and after 10 episodes."""
    env = gym.make("Explore/HardMDP-v0", n_states=4, horizon=HORIZON, gap=0.25, layout_seed=seed)
    mdp = FiniteMDP.from_env(env)

    def is_good(agent: Any) -> bool:
        return bool(mdp.optimal_value() - mdp.evaluate(agent.policy_table()) <= EPSILON)

    early = algorithm("TabularPolicy", env, seed=seed, **RULES[algorithm]).simulate(10)
    agent = algorithm("TabularPolicy", env, seed=seed, epsilon=EPSILON, replan_growth=replan_growth, **RULES[algorithm])
    start = time.process_time()
    agent.simulate(10**14)
    return time.process_time() - start, agent.num_timesteps / HORIZON, agent.stopped and is_good(agent), is_good(early)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--replan-growth", type=float, default=0.01)
    args = parser.parse_args()
    rows = []
    for algorithm in RULES:
        runs = [run(algorithm, seed, args.replan_growth) for seed in range(100, 100 + args.seeds)]
        seconds, episodes, good, early = np.transpose(runs)
        rows.append(
            {
                "Agent": f"`{algorithm.__name__}`",
                "Millions of episodes until it stops": spanned(episodes / 1e6, ",.0f"),
                "Longest run": f"{seconds.max():.1f} s",
                "`epsilon`-optimal on stopping": f"{good.sum():.0f} of {args.seeds}",
                "The same after 10 episodes": f"{early.sum():.0f} of {args.seeds}",
            }
        )
    report("tabular_stopping", rows, args.publish)


if __name__ == "__main__":
    main()
