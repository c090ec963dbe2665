"""rlberry 0.6.0's RS-Kernel-UCBVI on its two rooms, at the thesis's settings. Run by ``kernel_speed.py``.

Each line of input is a number of episodes to learn. The answer is the CPU seconds and the total reward so far.
"""

import sys
import time
from typing import Any

from rlberry.agents import RSKernelUCBVIAgent
from rlberry.envs.benchmarks.generalization.twinrooms import TwinRooms


class CountingRooms(TwinRooms):
    total_reward = 0.0

    def step(self, action: int) -> Any:
        outcome = super().step(action)
        self.total_reward += outcome[1]
        return outcome


def make_agent(seed: int) -> Any:
    settings = {"kernel_type": "gaussian", "bandwidth": 0.025, "min_dist": 0.05, "max_repr": 500, "beta": 0.01}
    agent = RSKernelUCBVIAgent(CountingRooms(), gamma=1.0, horizon=20, **settings)
    agent.reseed(seed)
    agent.set_writer(None)
    return agent


def main() -> None:
    make_agent(0).fit(5)  # compiles
    agent = make_agent(int(sys.argv[1]))
    for line in sys.stdin:
        start = time.process_time()
        agent.fit(int(line))
        print(time.process_time() - start, agent.env.total_reward, flush=True)


if __name__ == "__main__":
    main()
