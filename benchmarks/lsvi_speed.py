"""LSVI-UCB beside rlberry, and how an episode's cost grows: ``python benchmarks/lsvi_speed.py --rlberry PYTHON``."""

import argparse
import json
import subprocess
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from sb3_explore import FLSVI, LSVIUCB, FiniteMDP
from sb3_explore.agents.lsvi.base import LSVIAgent

EPISODES = 400


def seconds(agent: LSVIAgent, steps: int) -> float:
    start = time.process_time()
    agent.learn(steps, reset_num_timesteps=False)
    return time.process_time() - start


def against_rlberry(python: str) -> None:
    command = [python, str(Path(__file__).with_name("lsvi_rlberry.py")), str(EPISODES)]
    peer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    mdp, rows = FiniteMDP(np.array(peer["P"]), np.array(peer["R"]), np.eye(9)[0]), np.eye(36)

    def agent(seed: int) -> LSVIUCB:
        # A dense feature map, as the peer has. The default for this env, a table, would be quicker still.
        return LSVIUCB("LSVIPolicy", mdp.as_env(10), seed=seed, feature_map=lambda s, a: rows[4 * s + a])

    seconds(agent(0), 30)  # compiles
    ours = float(np.median([seconds(agent(seed), 10 * EPISODES) for seed in range(100, 105)]))
    print(
        f"{EPISODES} episodes: rlberry {peer['seconds']:.2f} s, ours {ours:.3f} s, {peer['seconds'] / ours:.0f} times"
    )


def growth() -> None:
    envs = {"RiverSwim": gym.make("Explore/RiverSwim-v0"), "LinearMDP": gym.make("Explore/LinearMDP-v0", n_states=1000)}
    for name, env in envs.items():
        agent = LSVIUCB("LSVIPolicy", env, seed=100).learn(100)
        blocks = [seconds(agent, 1000 * agent.horizon) for _ in range(5)]
        print(name, "ms an episode, by thousands of episodes:", np.round(blocks, 2))
    car = FLSVI("LSVIPolicy", "MountainCar-v0", seed=100).learn(1)
    totals = np.cumsum([seconds(car, steps) for steps in (5000, 5000, 10_000)])
    print("MountainCar-v0, seconds to 5,000, 10,000 and 20,000 steps:", np.round(totals, 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rlberry", required=True, help="a Python interpreter that has rlberry 0.6.0")
    against_rlberry(parser.parse_args().rlberry)
    growth()
