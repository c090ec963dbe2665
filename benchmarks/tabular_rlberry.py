"""rlberry's side of tabular_speed.py, which runs this with rlberry's own interpreter.

The first line of input describes the grid. Each later one is a number of episodes, answered by their CPU seconds.
"""

import json
import sys
import time

from rlberry.agents import UCBVIAgent
from rlberry.envs.finite import GridWorld


def main() -> None:
    job = json.loads(sys.stdin.readline())
    env = GridWorld(
        nrows=job["side"],
        ncols=job["side"],
        start_coord=tuple(job["start"]),
        success_probability=0.95,
        reward_at={tuple(job["goal"]): 1.0},
        walls=set(map(tuple, job["walls"])),
    )
    agent = UCBVIAgent(env, horizon=job["horizon"], gamma=1.0, seeder=job["seed"])
    agent.set_writer(None)
    agent.fit(1)  # compiles
    # `fit` ends by solving for the policy to recommend, which is not learning, so episodes are run one by one.
    for line in sys.stdin:
        start = time.process_time()
        for _ in range(int(line)):
            agent._run_episode()
        print(time.process_time() - start, flush=True)


if __name__ == "__main__":
    main()
