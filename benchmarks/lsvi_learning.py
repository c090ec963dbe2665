"""What untuned F-LSVI learns, beside epsilon-greedy: ``python benchmarks/lsvi_learning.py [--parts linear]``."""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from publishing import Row, argument_parser, report
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_explore import FLSVI, FiniteMDP, RegretCallback
from sb3_explore.agents.lsvi.base import LSVIAgent
from sb3_explore.agents.lsvi.epsilon_greedy import EpsilonGreedyLSVI
from sb3_explore.agents.lsvi.flsvi import RADIUS
from sb3_explore.experiments.runner import results, run_jobs
from sb3_explore.experiments.statistics import bootstrap_interval

METHODS = {"Width": "width", "Sampling": "sampling", "Control": "epsilon-greedy"}
#: (env, steps, seeds, horizon); the value is exact where there is a horizon.
TASKS = [
    ("Explore/RiverSwim-v0", 60_000, 5, 20),
    ("FrozenLake-v1", 20_000, 3, 100),
    ("CliffWalking-v1", 10_000, 3, 100),
    ("MountainCar-v0", 10_000, 5, None),
    ("CartPole-v1", 5000, 3, None),
]
#: The method, its function class and its seeds.
LINEAR = {
    'Width, with the default `radius="anytime"`': ("default", "linear", 10),
    "Width": ("width", "linear", 10),
    "Sampling": ("sampling", "linear", 10),
    "Width, on a table without the features": ("width", "tabular", 3),
    "Control": ("epsilon-greedy", "linear", 3),
}


def make_agent(method: str, env: gym.Env, seed: int, **kwargs: Any) -> LSVIAgent:
    if method == "epsilon-greedy":
        return EpsilonGreedyLSVI("LSVIPolicy", env, seed=seed, **kwargs)
    if method == "default":
        return FLSVI("LSVIPolicy", env, seed=seed, **kwargs)
    return FLSVI("LSVIPolicy", env, seed=seed, exploration=method, radius=RADIUS, **kwargs)


def recommended_value(method: str, seed: int, env: str, steps: int, horizon: int | None) -> float:
    made = gym.make(env, max_episode_steps=horizon)
    agent = make_agent(method, made, seed).learn(steps)
    if horizon:
        return FiniteMDP.from_env(made).evaluate(agent.policy_table())
    evaluation = Monitor(gym.make(env))
    evaluation.reset(seed=seed + 1000)
    return evaluate_policy(agent, evaluation, n_eval_episodes=10)[0]


def linear_regret(method: str, seed: int, n_states: int, episodes: int, function_class: str) -> list[float]:
    """The regret of each half of the run."""
    # A layout per seed, so that the two sizes are not compared on one lucky instance each.
    env = gym.make("Explore/LinearMDP-v0", n_states=n_states, layout_seed=seed)
    agent, callback = make_agent(method, env, seed, function_class=function_class), RegretCallback()
    agent.learn(episodes * agent.horizon, callback)
    return [half.sum() for half in np.array_split(np.array(callback.regrets), 2)]


def over_seeds(function: Callable[..., Any], n_seeds: int, **job: Any) -> np.ndarray:
    jobs = [job | {"seed": seed} for seed in range(100, 100 + n_seeds)]
    return np.array(results(run_jobs(function, jobs, "results/lsvi", progress=False)))


def values() -> Iterator[Row]:
    for env, steps, n_seeds, horizon in TASKS:
        row: Row = {"Env": env, "Steps": f"{steps:,}", "Seeds": n_seeds}
        for label, method in METHODS.items():
            found = over_seeds(recommended_value, n_seeds, method=method, env=env, steps=steps, horizon=horizon)
            row[label] = bootstrap_interval(found)
        yield row | {"Optimum": f"{FiniteMDP.from_env(env).optimal_value(horizon):.4g}" if horizon else ""}


def linear() -> Iterator[Row]:
    for label, (method, function_class, n_seeds) in LINEAR.items():
        row: Row = {"Method": label, "Seeds": n_seeds}
        for n_states in (40, 400):
            job = {"method": method, "function_class": function_class, "n_states": n_states, "episodes": 300}
            halves = over_seeds(linear_regret, n_seeds, **job)
            row[f"{n_states} states"] = f"{bootstrap_interval(halves.sum(axis=1))} ({halves[:, 1].mean():,.1f})"
        yield row


def main() -> None:
    parts = {part.__name__: part for part in (values, linear)}
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    for part in args.parts:
        report(f"lsvi_{part}", parts[part](), args.publish)


if __name__ == "__main__":
    main()
