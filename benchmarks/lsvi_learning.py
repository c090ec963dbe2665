"""What untuned F-LSVI learns, beside epsilon-greedy: ``python benchmarks/lsvi_learning.py [--parts river ...]``."""

import argparse
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from sb3_explore import FLSVI, FiniteMDP, RegretCallback
from sb3_explore.agents.lsvi.base import LSVIAgent
from sb3_explore.agents.lsvi.epsilon_greedy import EpsilonGreedyLSVI
from sb3_explore.agents.lsvi.flsvi import RADIUS
from sb3_explore.experiments.runner import results, run_jobs
from sb3_explore.experiments.statistics import bootstrap_interval

METHODS = ("width", "sampling", "epsilon-greedy")


def make_agent(method: str, env: gym.Env, seed: int, **kwargs: Any) -> LSVIAgent:
    if method == "epsilon-greedy":
        return EpsilonGreedyLSVI("LSVIPolicy", env, seed=seed, **kwargs)
    if method == "default":
        return FLSVI("LSVIPolicy", env, seed=seed, **kwargs)
    return FLSVI("LSVIPolicy", env, seed=seed, exploration=method, radius=RADIUS, **kwargs)


def exact_value(method: str, seed: int, env: str, steps: int, horizon: int) -> dict[str, float]:
    made = gym.make(env, max_episode_steps=horizon)
    agent, mdp = make_agent(method, made, seed).learn(steps), FiniteMDP.from_env(made)
    return {"value": mdp.evaluate(agent.policy_table()), "optimum": mdp.optimal_value(horizon=horizon)}


def linear_regret(method: str, seed: int, n_states: int, episodes: int, function_class: str) -> dict[str, float]:
    # A layout per seed, so that the two sizes are not compared on one lucky instance each.
    env = gym.make("Explore/LinearMDP-v0", n_states=n_states, layout_seed=seed)
    agent, callback = make_agent(method, env, seed, function_class=function_class), RegretCallback()
    agent.learn(episodes * agent.horizon, callback)
    first, second = (float(half.sum()) for half in np.array_split(np.array(callback.regrets), 2))
    return {"regret": first + second, "first half": first, "second half": second}


def sampled_return(method: str, seed: int, env: str, steps: int) -> dict[str, float]:
    training, evaluation = Monitor(gym.make(env)), Monitor(gym.make(env))
    agent = make_agent(method, training, seed).learn(steps)
    evaluation.reset(seed=seed + 1000)
    returns, _ = evaluate_policy(agent, evaluation, n_eval_episodes=10, return_episode_rewards=True)
    played = training.get_episode_rewards()[-10:]
    return {"recommended": float(np.mean(returns)), "last 10 played": float(np.mean(played))}


def report(function: Callable[..., Any], n_seeds: int, methods: tuple[str, ...] = METHODS, **settings: Any) -> None:
    for method in methods:
        jobs = [{"method": method, "seed": seed, **settings} for seed in range(100, 100 + n_seeds)]
        runs = results(run_jobs(function, jobs, "results/lsvi", progress=False))
        columns = {name: [run[name] for run in runs] for name in runs[0]}
        print(settings, method)
        for name, column in columns.items():
            print(f"    {name}: {bootstrap_interval(column)}, from {min(column):.3f} to {max(column):.3f}", flush=True)


def river() -> None:
    report(exact_value, 10, METHODS[:2], env="Explore/RiverSwim-v0", steps=60_000, horizon=20)
    report(exact_value, 5, METHODS[2:], env="Explore/RiverSwim-v0", steps=60_000, horizon=20)


def linear() -> None:
    for n_states in (40, 400):
        report(linear_regret, 10, ("default", *METHODS[:2]), n_states=n_states, episodes=300, function_class="linear")
        report(linear_regret, 3, METHODS[2:], n_states=n_states, episodes=300, function_class="linear")
        report(linear_regret, 3, METHODS[:1], n_states=n_states, episodes=300, function_class="tabular")


def car() -> None:
    report(sampled_return, 5, env="MountainCar-v0", steps=10_000)


def others() -> None:
    report(exact_value, 3, METHODS[:2], env="FrozenLake-v1", steps=20_000, horizon=100)
    report(exact_value, 3, METHODS[:2], env="CliffWalking-v1", steps=10_000, horizon=100)
    report(sampled_return, 3, METHODS[::2], env="CartPole-v1", steps=5_000)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (river, linear, car, others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for chosen in parser.parse_args().parts:
        parts[chosen]()
