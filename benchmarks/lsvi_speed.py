"""LSVI-UCB beside rlberry, and how an episode's cost grows: ``python benchmarks/lsvi_speed.py --rlberry PYTHON``."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
from publishing import argument_parser, listed, report

from sb3_explore import FLSVI, LSVIUCB, FiniteMDP
from sb3_explore.agents.lsvi.base import LSVIAgent

EPISODES = 400


def seconds(agent: LSVIAgent, steps: int) -> float:
    start = time.process_time()
    agent.learn(steps, reset_num_timesteps=False)
    return time.process_time() - start


def against_rlberry(python: str) -> tuple[str, str]:
    command = [python, str(Path(__file__).with_name("lsvi_rlberry.py")), str(EPISODES)]
    peer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    mdp, rows = FiniteMDP(np.array(peer["P"]), np.array(peer["R"]), np.eye(9)[0]), np.eye(36)

    def agent(seed: int) -> LSVIUCB:
        # A dense feature map, as the peer has. The default for this env, a table, would be quicker still.
        return LSVIUCB("LSVIPolicy", mdp.as_env(10), seed=seed, feature_map=lambda s, a: rows[4 * s + a])

    seconds(agent(0), 30)  # compiles
    ours = float(np.median([seconds(agent(seed), 10 * EPISODES) for seed in range(100, 105)]))
    return (
        f"`LSVIUCB`, 3 by 3 grid, dense one-hot features (d = 36), H = 10, {EPISODES} episodes",
        f"{ours:.2f} s; rlberry 0.6.0 takes {peer['seconds']:.1f} s, {peer['seconds'] / ours:.0f} times as long",
    )


def growth() -> Iterator[tuple[str, str]]:
    envs = {"RiverSwim": gym.make("Explore/RiverSwim-v0"), "LinearMDP": gym.make("Explore/LinearMDP-v0", n_states=1000)}
    for name, env in envs.items():
        agent = LSVIUCB("LSVIPolicy", env, seed=100).learn(100)
        blocks = [seconds(agent, 1000 * agent.horizon) for _ in range(5)]
        yield f"An episode of `LSVIUCB` in each thousand up to 5,000, on {name}", f"{listed(blocks, '.2f')} ms"
    car = FLSVI("LSVIPolicy", "MountainCar-v0", seed=100).learn(1)
    totals = np.cumsum([seconds(car, steps) for steps in (5000, 5000, 10_000)])
    yield "`FLSVI` on MountainCar-v0, to 5,000, 10,000 and 20,000 steps", f"{listed(totals, '.1f')} s"


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--rlberry", required=True, help="a Python interpreter that has rlberry 0.6.0")
    args = parser.parse_args()
    times = [against_rlberry(args.rlberry), *growth()]
    report("lsvi_speed", [{"Work": work, "Time": taken} for work, taken in times], args.publish)
