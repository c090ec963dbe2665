"""rlberry's side of ``lsvi_speed.py``, which runs it in rlberry's interpreter. It prints the time and the MDP."""

import json
import sys
import time
from typing import Any

import numpy as np
from rlberry.agents.features import FeatureMap
from rlberry.agents.linear import LSVIUCBAgent
from rlberry.envs.finite import GridWorld
from rlberry.utils.logging import set_level


class OneHot(FeatureMap):
    def __init__(self, env: Any) -> None:
        self.shape = (36,)
        self._rows = np.eye(36)

    def map(self, observation: int, action: int) -> np.ndarray:
        return self._rows[4 * observation + action]


def seconds(episodes: int) -> float:
    agent = LSVIUCBAgent(GridWorld(3, 3, walls=()), horizon=10, feature_map_fn=OneHot, gamma=1.0, seeder=100)
    start = time.process_time()
    agent.fit(episodes)
    return time.process_time() - start


if __name__ == "__main__":
    set_level("ERROR")
    seconds(3)  # compiles
    grid = GridWorld(3, 3, walls=())
    print(json.dumps({"seconds": seconds(int(sys.argv[1])), "P": grid.P.tolist(), "R": grid.R.tolist()}))
