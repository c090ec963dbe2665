"""The cost of the kernel agents on two rooms.

    python benchmarks/kernel_speed.py peer flat exact --rlberry /path/to/venv/bin/python

Run it with one thread (OMP_NUM_THREADS=1). What is compared is timed in turns, so that it meets the same load.
"""

import argparse
import io
import subprocess
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from publishing import Row, argument_parser, report

from sb3_explore import KernelUCBVI, RSKernelUCBVI
from sb3_explore.experiments.figures._kernel_runs import PAPER_SETTINGS

HORIZON = 20
SETTINGS = {"Ours, the thesis's settings": PAPER_SETTINGS, "Ours, defaults": {}}
PEER = "rlberry 0.6.0, the thesis's settings"


def make_agent(seed: int, agent: Any = RSKernelUCBVI, **settings: Any) -> Any:
    agent("KernelPolicy", "Explore/TwinRooms-v0", **settings).learn(5 * HORIZON)  # loads the compiled code
    return agent("KernelPolicy", "Explore/TwinRooms-v0", seed=seed, **settings)


def seconds_to_learn(agent: Any, episodes: int) -> float:
    start = time.process_time()
    agent.learn(episodes * HORIZON, reset_num_timesteps=False)
    return time.process_time() - start


def peer(args: argparse.Namespace) -> Iterator[Row]:
    """3,000 episodes, beside rlberry."""
    agents = {name: make_agent(args.seed, **settings) for name, settings in SETTINGS.items()}
    seconds = dict.fromkeys([PEER, *agents], 0.0)
    command = [args.rlberry, str(Path(__file__).with_name("kernel_rlberry.py")), str(args.seed)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin and process.stdout
        for _ in range(10):
            print(300, file=process.stdin, flush=True)
            elapsed, peer_reward = map(float, process.stdout.readline().split())
            seconds[PEER] += elapsed
            for name, agent in agents.items():
                seconds[name] += seconds_to_learn(agent, 300)
    rewards = {name: sum(agent.get_env().env_method("get_episode_rewards")[0]) for name, agent in agents.items()}
    for name, reward in ({PEER: peer_reward} | rewards).items():
        yield {
            "RS-Kernel-UCBVI": name,
            "Steps a second": f"{3000 * HORIZON / seconds[name]:,.0f}",
            "Ratio": f"{seconds[PEER] / seconds[name]:.1f}",
            "Total reward": f"{reward:,.0f}",
        }


def flat(args: argparse.Namespace) -> Iterator[Row]:
    """Time per episode, and the memory that a copy of the agent takes, after 3,000 episodes and after 30,000."""
    early, late = make_agent(args.seed), make_agent(args.seed)
    seconds_to_learn(early, 3000)
    seconds_to_learn(late, 30_000)
    times = np.median([[seconds_to_learn(agent, 20) / 20 for agent in (early, late)] for _ in range(15)], axis=0)
    for episodes, agent, seconds in zip((3000, 30_000), (early, late), times, strict=True):
        agent.save(file := io.BytesIO())
        tracemalloc.start()
        copy = RSKernelUCBVI.load(file)
        megabytes = tracemalloc.get_traced_memory()[0] / 1e6
        tracemalloc.stop()
        yield {
            "`RSKernelUCBVI` after": f"{episodes:,} episodes",
            "An episode": f"{seconds * 1e6:.0f} µs",
            "A loaded copy": f"{megabytes:.2f} MB",
            "Representatives": len(copy.representatives),
        }


def exact(args: argparse.Namespace) -> Iterator[Row]:
    """How the cost of KernelUCBVI grows."""
    agent, done = make_agent(args.seed, KernelUCBVI), 0
    for episodes in (50, 100, 200):
        seconds_to_learn(agent, episodes - done - 5)
        each = seconds_to_learn(agent, 5) / 5
        yield {"`KernelUCBVI` after": f"{episodes * HORIZON:,} steps", "An episode": f"{each * 1e3:.0f} ms"}
        done = episodes


def main() -> None:
    parts = {part.__name__: part for part in (peer, flat, exact)}
    parser = argument_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--rlberry", help="a Python interpreter with rlberry 0.6.0, for 'peer'")
    parser.add_argument("--seed", type=int, default=100)
    args = parser.parse_args()
    if "peer" in args.parts and args.rlberry is None:
        parser.error("'peer' needs --rlberry")
    for part in args.parts:
        report(f"kernel_{part}", parts[part](args), args.publish)


if __name__ == "__main__":
    main()
