"""UCBVI's steps per second beside rlberry 0.6.0's, its memory, and whether a second start compiles.

python benchmarks/tabular_speed.py --rlberry PATH_TO_ITS_PYTHON
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from numba.core import event
from publishing import Row, argument_parser, report

from sb3_explore import UCBVI

HORIZON = 100
SEED = 100
BONUSES = {"`UCBVI`": "anytime", 'With `bonus="simplified"`': "simplified"}


def make_env(room_size: int) -> gym.Env:
    return gym.make("Explore/NineRooms-v0", room_size=room_size, max_episode_steps=HORIZON)


def speeds(python: str, room_size: int, ours: int, theirs: int, turns: int) -> dict[str, float]:
    """Steps a second, over so many episodes of each side. They are timed in turns, so that they meet the same load."""
    env = make_env(room_size)
    grid, cells = env.get_wrapper_attr("grid"), env.get_wrapper_attr("cells")
    job = {
        "side": len(grid),
        "walls": np.argwhere(grid < 0).tolist(),
        "start": cells[env.reset()[0]].tolist(),
        "goal": cells[-1].tolist(),
        "horizon": HORIZON,
        "seed": SEED,
    }
    agents = {
        label: UCBVI("TabularPolicy", make_env(room_size), seed=SEED, bonus=bonus) for label, bonus in BONUSES.items()
    }
    seconds = dict.fromkeys(["rlberry", *agents], 0.0)
    command = [python, str(Path(__file__).with_name("tabular_rlberry.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin and process.stdout
        print(json.dumps(job), file=process.stdin)
        for _ in range(turns):
            print(theirs // turns, file=process.stdin, flush=True)
            seconds["rlberry"] += float(process.stdout.readline())
            for name, agent in agents.items():
                start = time.process_time()
                agent.learn(ours // turns * HORIZON, reset_num_timesteps=False)
                seconds[name] += time.process_time() - start
    return {name: (ours if name in agents else theirs) * HORIZON / taken for name, taken in seconds.items()}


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
    parser = argument_parser(__doc__)
    parser.add_argument("--rlberry", help="an interpreter that has rlberry 0.6.0; without it, only warm up")
    args, compiled = parser.parse_args(), warm_up()
    if args.rlberry is None:
        print(compiled)
        return
    second_start = subprocess.run([sys.executable, __file__], stdout=subprocess.PIPE, text=True, check=True).stdout
    costs = {
        "Functions compiled at a second start": second_start.strip(),
        "Memory added by 300 episodes, stage-dependent, with `room_size=16`": f"{added_memory_mb(300):.0f} MB",
    }
    report("tabular_costs", [{"Cost": name, "`UCBVI`": cost} for name, cost in costs.items()], args.publish)
    rows: list[Row] = []
    # Our cost grows with the states seen, so our runs are long enough to see them. rlberry's cost is constant.
    for room_size, ours, theirs, turns in [(5, 2000, 100, 20), (16, 2000, 2, 2)]:
        measured = speeds(args.rlberry, room_size, ours, theirs, turns)
        peer = measured.pop("rlberry")
        cells = {name: f"{speed:,.0f} ({speed / peer:,.0f} times)" for name, speed in measured.items()}
        rows.append(
            {"States": f"{make_env(room_size).observation_space.n:,}", "rlberry 0.6.0": f"{peer:,.0f}", **cells}
        )
    report("tabular_speed", rows, args.publish)


if __name__ == "__main__":
    main()
