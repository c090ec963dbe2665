"""Whether an optimistic agent at its defaults settles on a worse action, on instances that invite it to.

    python benchmarks/tabular_lock_in.py --agents UCBVI OptQL

A seed is locked in if its last quarter loses over half of what the lure would. Regret is the optimum less the return,
with the bandit's and the hard MDP's noise integrated out. The control is the same agent on the bandit, without the
term that grows with time.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from publishing import Row, argument_parser, report

import sb3_explore
from sb3_explore import FiniteMDP
from sb3_explore.experiments.runner import results, run_jobs

FIXED: dict[str, dict[str, Any]] = {
    "UCBVI": {"bonus": "empirical"},
    "OptQL": {"bonus": "simplified"},
    "UCRL2": {"bonus_scale": 0.02},
    "RSKernelUCBVI": {"bonus": "mild"},
    "KernelUCBVI": {"bonus": "mild"},
    "RSKeRNS": {"bonus": "mild"},
    "KeRNS": {"bonus": "mild"},
    "AdaptiveQL": {"bonus": "mild"},
    "LSVIUCB": {"bonus_scale": 0.5},
    "FLSVI": {"radius": 0.05},
}


class Gaps(gym.Wrapper):
    """Adds up V* - Q* along each episode, whose expectation is the episode's regret."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        solution = FiniteMDP.from_env(env).solve(env.get_wrapper_attr("horizon"))
        self.gaps, self.regrets = solution.values[..., None] - solution.q_values, []

    def step(self, action: int) -> Any:
        inner: Any = self.unwrapped
        if inner.stage == 0:
            self.regrets.append(0.0)
        self.regrets[-1] += self.gaps[inner.stage, inner.state, action]
        return self.env.step(action)


class LuredRoom(gym.Env):
    """A unit square that pays 0.01 a step around the start, and 1 in the far corner, which 14 steps reach."""

    observation_space, action_space, horizon = spaces.Box(0, 1, (2,), np.float64), spaces.Discrete(4), 30
    MOVES = ((0.1, 0), (-0.1, 0), (0, 0.1), (0, -0.1))

    def __init__(self) -> None:
        self.regrets: list[float] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.position, self.stage = np.full(2, 0.1), 0
        return self.position, {}

    def step(self, action: int) -> Any:
        if self.stage == 0:
            self.regrets.append(16.0)
        reward = 1.0 if self.position.min() > 0.75 else 0.01 if self.position.max() < 0.25 else 0.0
        self.position = (self.position + self.MOVES[action] + self.np_random.normal(0, 0.01, 2)).clip(0, 1)
        self.stage += 1
        self.regrets[-1] -= reward
        return self.position, reward, False, False, {}


def bandit(sure: float = 0.2, chance: float = 0.4) -> gym.Env:
    """One arm pays ``sure``, and the other 1 with probability ``chance``."""
    return FiniteMDP.from_outcomes(0, [[(1, 0), (chance, 1 - chance)]], [[(sure, 0), (1, 0)]]).as_env(1)


def regrets(name: str, env: Any, episodes: int, seed: int, **settings: Any) -> np.ndarray:
    """The regret of each episode. An agent that cannot count the stages apart sees the stage in its observation."""
    algorithm, seen, horizon = getattr(sb3_explore, name), env, env.get_wrapper_attr("horizon")
    staged = getattr(env.unwrapped, "stage_dependent", False)
    if isinstance(env, Gaps) and name == "AdaptiveQL":
        last = max(env.observation_space.n - 1, 1)
        seen = gym.wrappers.TransformObservation(env, lambda s: np.array([s / last]), spaces.Box(0, 1, (1,), float))
    elif staged and name == "FLSVI":
        space = spaces.Discrete(env.observation_space.n * (horizon + 1))
        seen = gym.wrappers.TransformObservation(env, lambda s: s * (horizon + 1) + env.unwrapped.stage, space)
    elif staged:
        settings["stage_dependent"] = True
    algorithm(algorithm._policy_name, seen, horizon, seed, **settings).learn(episodes * horizon, log_interval=None)
    return np.array(env.regrets)


#: The env, its episodes, what the lure loses in each, and the agents that take it.
INSTANCES = {
    "bandit": (lambda: Gaps(bandit()), 1000, 0.2, list(FIXED)),
    "hard": (lambda: Gaps(gym.make("Explore/HardMDP-v0", n_states=4, horizon=6, gap=0.25)), 2000, None, list(FIXED)),
    "room": (LuredRoom, 600, 15.7, ["RSKernelUCBVI", "RSKeRNS"]),
    "long_room": (LuredRoom, 4000, 15.7, ["AdaptiveQL"]),
}


def halves(instance: str, agent: str, stated: bool, bonus: str, seed: int) -> list[float]:
    """The regret of each half of a run, and whether it is locked in."""
    make, episodes, loss, _ = INSTANCES[instance]
    settings = {"reward_range": (0, 1) if stated else None} | (FIXED[agent] if bonus == "fixed" else {})
    lost = regrets(agent, make(), episodes, seed, **settings)
    return [*lost.reshape(2, -1).sum(axis=1), lost[-episodes // 4 :].mean() > (loss or make().gaps.max()) / 2]


def outcomes(instance: str, agent: str, bonus: str) -> np.ndarray:
    """What `halves` gives, with the range inferred and stated on axis 0, and the seeds on axis 1."""
    seeds = range(120, 140) if instance == "long_room" else range(100, 150)  # lower ones tuned AdaptiveQL
    job = {"instance": instance, "agent": agent, "bonus": bonus}
    jobs = [job | {"stated": stated, "seed": seed} for stated in (False, True) for seed in seeds]
    return np.reshape(results(run_jobs(halves, jobs, "results/lock_in", progress=False)), (2, len(seeds), 3))


def locked_in(runs: list[np.ndarray]) -> str:
    flags = np.concatenate([each[..., 2].ravel() for each in runs])
    return f"{flags.sum():.0f} of {len(flags)}"


def row(agent: str) -> Row:
    runs = [outcomes(instance, agent, "default") for instance, (*_, takers) in INSTANCES.items() if agent in takers]
    growth = max((each[..., 1].sum(axis=1) / each[..., 0].sum(axis=1)).max() for each in runs)
    return {
        "Agent": f"`{agent}`",
        "Runs locked in": locked_in(runs),
        "Second half's regret over the first's, at most": f"{growth:.0%}",
        "Locked in on the bandit without the growing term": locked_in([outcomes("bandit", agent, "fixed")]),
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--agents", nargs="+", choices=FIXED, default=list(FIXED))
    args = parser.parse_args()
    report("lock_in", map(row, args.agents), args.publish)


if __name__ == "__main__":
    main()
