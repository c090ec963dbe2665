"""Whether the agents find a far prize with no stated range, in a room where idling is free and moving costs.

python benchmarks/kernel_far_prize.py --agents RSKernelUCBVI LSVIUCB
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from publishing import Row, argument_parser, report
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import sb3_explore
from sb3_explore.experiments.runner import results, run_jobs

#: The cost of a move, for each prize.
COSTS = {1: 0.02, 100: 2, 10_000: 10}
STEPS = dict.fromkeys(["RSKernelUCBVI", "RSKeRNS", "LSVIUCB", "FLSVI", "RLSVI"], 12_000)
STEPS |= {"AdaptiveQL": 150_000, "KernelUCBVI": 6000}


class FarPrize(gym.Env):
    """A unit square, with the start in one corner and the prize 26 moves away in the opposite one."""

    observation_space, action_space, horizon = spaces.Box(0, 1, (2,), np.float64), spaces.Discrete(5), 40
    MOVES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (0, 0)]) / 15

    def __init__(self, prize: float) -> None:
        self.prize, self.cost = prize, COSTS[prize]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.place, self.stage = np.zeros(2), 0
        return self.place, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.place = (self.place + self.MOVES[action] + (action < 4) * self.np_random.normal(0, 0.01, 2)).clip(0, 1)
        self.stage += 1
        wins = bool(self.place.min() > 0.83)
        return self.place, self.prize * wins - self.cost * (action < 4), wins, self.stage == self.horizon, {}


def wins(agent: str, prize: int, seed: int) -> bool:
    """Whether the final policy earns over a quarter of the prize in fresh episodes."""
    cls = getattr(sb3_explore, agent)
    model = cls(cls._policy_name, FarPrize(prize), seed=seed).learn(STEPS[agent])
    return bool(evaluate_policy(model, make_vec_env(lambda: FarPrize(prize), seed=seed + 1000), 5)[0] > prize / 4)


def row(agent: str, seeds: list[int], folder: str) -> Row:
    cells: Row = {"Agent": f"`{agent}`", "Steps": f"{STEPS[agent]:,}"}
    for prize in COSTS:
        jobs = [{"agent": agent, "prize": prize, "seed": seed} for seed in seeds]
        cells[f"A prize of {prize:,}"] = f"{sum(results(run_jobs(wins, jobs, folder, progress=False)))} of {len(seeds)}"
    return cells


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--agents", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(100, 105)))
    parser.add_argument("--folder", default="results/kernel_far_prize")
    args = parser.parse_args()
    report("kernel_far_prize", [row(agent, args.seeds, args.folder) for agent in args.agents], args.publish)


if __name__ == "__main__":
    main()
