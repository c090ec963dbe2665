"""Tasks whose rewards mislead: shaping into a wall, small rewards on the way, and nothing but costs."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Step = tuple[Any, float, bool, bool, dict[str, Any]]
MOVES = ((1, 0), (0, 1), (-1, 0), (0, -1))
#: S is the start, G a goal, x a trap, c a coin, and a digit a reward on the way.
PLANS = {
    "yard": """
        S.....#...GG ......#...GG ......#...GG ..x...#...GG c.....#..... ......#.....
        ....x.#..... ......#..... .x....#..... ......#..... ............ ............""",
    "cup": """
        ......G...... ............. ..#########.. ..#.......#.. ..#.......#.. ..#...S...#..
        ..#.......#.. ..#.......#.. ..#.......#.. ..#.......#.. ............. .............""",
    "halls": """
        S....#.....#..... .....#.....#..... ...........#..3.. .....#.....#..... ..1..#..2..#.....
        ###.####.#####.## .....#.....#..... .....#........... .....#.....#..... .....#.....#.....
        .....####.####.## .....#.....#..... .....#.....#..... .....#.....#...G. .....#.....#.....""",
}


class Maze(gym.Env):
    """A grid, seen as two coordinates and a flag for each reward on the way. The goal ends the episode.

    :param goal: What the goal pays.
    :param cost: What a step costs, and ``jitter`` the deviation of that.
    :param trap: What a trap costs, and ``coin`` what the coin pays. Unless that is 0, they end the episode.
    :param wage: What each step on the coin's cell pays.
    :param progress: What it pays to get one cell nearer to the goal, as the crow flies.
    :param distance: What each step costs, for each cell between the agent and the goal.
    :param stage: What each reward on the way pays, once an episode.
    :param slip: The share of moves that go in a random direction.
    """

    action_space = spaces.Discrete(4)

    def __init__(self, plan: str = "yard", random_starts: bool = False, **terms: float) -> None:
        zeros = dict.fromkeys(("cost", "jitter", "trap", "coin", "wage", "progress", "distance", "stage", "slip"), 0.0)
        self.terms, rows = {"goal": 1.0, **zeros, **terms}, PLANS[plan].split()
        self.cells = {(y, x): mark for y, row in enumerate(rows) for x, mark in enumerate(row) if mark != "#"}
        self.starts = [place for place, mark in self.cells.items() if mark in ("S." if random_starts else "S")]
        self.target = next(place for place, mark in self.cells.items() if mark == "G")
        self.stages = sorted(mark for mark in self.cells.values() if mark.isdigit())
        self.size = len(rows) + 2, len(rows[0]) + 2
        self.observation_space = spaces.Box(-1, 1, (2 + len(self.stages),))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.place, self.left = self.starts[self.np_random.integers(len(self.starts))], set(self.stages)
        return self.observe(), {}

    def step(self, action: Any) -> Step:
        terms, before = self.terms, math.dist(self.place, self.target)
        if terms["slip"] and self.np_random.random() < terms["slip"]:
            action = self.np_random.integers(4)
        ahead = self.place[0] + MOVES[action][0], self.place[1] + MOVES[action][1]
        self.place = ahead if ahead in self.cells else self.place
        mark, away = self.cells[self.place], math.dist(self.place, self.target)
        prize = {"G": terms["goal"], "x": -terms["trap"], "c": terms["coin"]}.get(mark, 0.0)
        reward = prize + terms["wage"] * (mark == "c") + terms["stage"] * (mark in self.left) - terms["cost"]
        reward += terms["progress"] * (before - away) - terms["distance"] * away
        reward += terms["jitter"] and terms["jitter"] * self.np_random.normal()
        self.left.discard(mark)
        return self.observe(), reward, mark == "G" or prize != 0, False, {"is_success": mark == "G"}

    def observe(self) -> np.ndarray:
        place = [2 * (value + 1) / size - 1 for value, size in zip(self.place, self.size, strict=True)]
        return np.array(place + [stage not in self.left for stage in self.stages], np.float32)


class Warehouse(gym.Env):
    """Pick up a parcel behind a shelf and bring it to the dock. Getting nearer to the next of the two is paid."""

    observation_space, action_space = spaces.Box(0, 1, (3,)), spaces.Discrete(5)
    SHELVES = frozenset({(x, 9) for x in range(2, 13)} | {(x, y) for x in (2, 12) for y in range(4, 10)})
    PARCEL, DOCK = (7, 12), (7, 6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.place, self.carries = (int(self.np_random.integers(5, 10)), int(self.np_random.integers(4, 7))), False
        return self.observe(), {}

    def step(self, action: Any) -> Step:
        aim, reward = self.DOCK if self.carries else self.PARCEL, -0.01
        if action < 4:
            ahead = self.place[0] + MOVES[action][0], self.place[1] + MOVES[action][1]
            if ahead not in self.SHELVES and min(ahead) >= 0 and max(ahead) < 15:
                reward += 0.1 * (math.dist(self.place, aim) - math.dist(ahead, aim))
                self.place = ahead
        handles = bool(action == 4 and self.place == aim)
        delivers, self.carries = handles and self.carries, self.carries or handles
        return self.observe(), reward + handles + 9 * delivers, delivers, False, {"is_success": delivers}

    def observe(self) -> np.ndarray:
        return np.array([self.place[0] / 14, self.place[1] / 14, self.carries], np.float32)


class Bay(gym.Env):
    """A point starts inside a bay whose back wall lies between it and the goal. Getting nearer is paid."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Box(-1, 1, (2,))
    GOAL = (0.0, 0.8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-0.05, 0.05, 2)
        return self.place.astype(np.float32), {}

    def step(self, action: Any) -> Step:
        before, (x, y) = math.dist(self.place, self.GOAL), (ahead := (self.place + 0.07 * action).clip(-1, 1))
        in_wall = abs(x) < 0.6 and -0.4 < y < 0.45 and not (abs(x) < 0.45 and y < 0.3)
        self.place = self.place if in_wall else ahead
        arrives = (away := math.dist(self.place, self.GOAL)) < 0.12
        return self.place.astype(np.float32), before - away + 5 * arrives, arrives, False, {"is_success": arrives}


class Scheduling(gym.Env):
    """One machine takes twelve random jobs in the order chosen. The only reward is minus each job's lateness."""

    JOBS = 12
    action_space = spaces.Discrete(JOBS)
    observation_space = spaces.Dict(
        lengths=spaces.Box(0, 1, (JOBS,)), slack=spaces.Box(-2, 2, (JOBS,)), waiting=spaces.MultiBinary(JOBS)
    )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.lengths, self.due = self.np_random.integers(1, 11, self.JOBS), self.np_random.integers(5, 50, self.JOBS)
        self.time, self.waiting = 0, np.ones(self.JOBS, np.int8)
        return self.observe(), {}

    def step(self, action: Any) -> Step:
        if not self.waiting[action]:
            raise ValueError("This job is masked.")
        self.time, self.waiting[action] = self.time + self.lengths[action], 0
        return self.observe(), -float(max(0, self.time - self.due[action])), not self.waiting.any(), False, {}

    def action_masks(self) -> np.ndarray:
        return self.waiting > 0

    def observe(self) -> dict[str, np.ndarray]:
        lengths, slack = np.float32([self.lengths / 10, (self.due - self.time) / 60] * self.waiting)
        return {"lengths": lengths, "slack": slack, "waiting": self.waiting.copy()}


gym.register("Maze-v0", Maze, max_episode_steps=100)
gym.register("Warehouse-v0", Warehouse, max_episode_steps=150)
gym.register("Bay-v0", Bay, max_episode_steps=150)
gym.register("Scheduling-v0", Scheduling)
