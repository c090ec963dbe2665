"""UCBVI's steps per second beside rlberry 0.6.0's, its memory, and whether a second start compiles.

python benchmarks/tabular_speed.py --rlberry PATH_TO_ITS_PYTHON
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from numba.core import event

from sb3_explore import UCBVI

HORIZON = 100
SEED = 100


def make_env(room_size: int) -> gym.Env:
    return gym.make("Explore/NineRooms-v0", room_size=room_size, max_episode_steps=HORIZON)


def our_speed(room_size: int, episodes: int, bonus: str) -> float:
    agent = UCBVI("TabularPolicy", make_env(room_size), seed=SEED, bonus=bonus)
    start = time.process_time()
    agent.learn(episodes * HORIZON)
    return episodes * HORIZON / (time.process_time() - start)


def rlberry_speed(python: str, room_size: int, episodes: int) -> float:
    env = make_env(room_size)
    grid, cells = env.get_wrapper_attr("grid"), env.get_wrapper_attr("cells")
    job = {
        "side": len(grid),
        "walls": np.argwhere(grid < 0).tolist(),
        "start": cells[env.reset()[0]].tolist(),
        "goal": cells[-1].tolist(),
        "horizon": HORIZON,
        "episodes": episodes,
        "seed": SEED,
    }
    command = [python, str(Path(__file__).with_name("tabular_rlberry.py"))]
    output = subprocess.run(command, input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True).stdout
    return float(output.split()[-1])


def added_memory_mb(episodes: int) -> float:
    """The rise of the peak resident size, recommendation included. It must run before anything else that is large."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    UCBVI("TabularPolicy", make_env(16), seed=SEED, stage_dependent=True).learn(episodes * HORIZON).policy_table()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / (1e6 if sys.platform == "darwin" else 1e3)


def warm_up() -> int:
    """Returns the number of functions that had to be compiled."""
    with event.install_recorder("numba:compile") as recorder:
        UCBVI("TabularPolicy", make_env(2), seed=SEED).learn(2 * HORIZON).policy_table()
    return len(recorder.buffer) // 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rlberry", help="an interpreter that has rlberry 0.6.0; without it, only warm up")
    python = parser.parse_args().rlberry
    compiled = warm_up()
    if python is None:
        print(compiled)
        return
    second_start = subprocess.run([sys.executable, __file__], stdout=subprocess.PIPE, text=True, check=True).stdout
    print(f"functions compiled at a second start: {second_start.strip()}")
    print(f"stage-dependent, room_size=16, 300 episodes: {added_memory_mb(300):.0f} MB added")
    # Our cost grows with the states seen, so our runs are long enough to see them. rlberry's cost is constant.
    for room_size, ours, theirs in [(5, 2000, 100), (16, 2000, 2)]:
        peer = rlberry_speed(python, room_size, theirs)
        for bonus in ["empirical", "simplified"]:
            speed = our_speed(room_size, ours, bonus)
            print(
                f"room_size={room_size}, {bonus}: {speed:,.0f} steps/s, rlberry {peer:,.0f}, {speed / peer:.0f} times"
            )


if __name__ == "__main__":
    main()
