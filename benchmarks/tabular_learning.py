"""What the tabular agents learn at their defaults, judged on the exact model, with uniform random play as the control.

python benchmarks/tabular_learning.py --seeds 5
"""

import argparse
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

import sb3_explore
from sb3_explore import UCBVI, FiniteMDP, OptQL, RegretCallback
from sb3_explore.experiments.runner import results, run_jobs

FIRST_SEED = 100
#: (env, time limit, episodes)
TASKS = [("FrozenLake-v1", 100, 5000), ("CliffWalking-v1", 100, 1000), ("Explore/DeepSea-v0", 10, 1000)]
#: (scale, shift) of RiverSwim's rewards
REWARD_CHANGES = [(1, 0), (1, 1), (100, -500)]

OverSeeds = Callable[..., np.ndarray]


def recommended_value(env_id: str, limit: int, episodes: int, seed: int) -> float:
    env = gym.make(env_id, max_episode_steps=limit)
    agent = UCBVI("TabularPolicy", env, seed=seed).learn(total_episodes=episodes)
    return FiniteMDP.from_env(env).evaluate(agent.policy_table())


def river_policy(scale: float, shift: float, seed: int) -> list[list[int]]:
    env = gym.wrappers.TransformReward(gym.make("Explore/RiverSwim-v0"), lambda reward: scale * float(reward) + shift)
    return UCBVI("TabularPolicy", env, seed=seed).learn(20_000).policy_table().tolist()


def river_regret(agent: str, seed: int) -> list[float]:
    """The regret of each half of 10,000 episodes."""
    callback = RegretCallback()
    getattr(sb3_explore, agent)("TabularPolicy", "Explore/RiverSwim-v0", seed=seed).learn(200_000, callback)
    return np.reshape(callback.regrets, (2, -1)).sum(axis=1).tolist()


def coverage(agent: str, kwargs: dict[str, Any], seed: int) -> list[int]:
    """The states of nine rooms acted in within 20,000 steps, and the steps until the last of them, to the hundred."""
    model = getattr(sb3_explore, agent)("TabularPolicy", "Explore/NineRooms-v0", seed=seed, **kwargs)
    seen = [model.learn(100, reset_num_timesteps=False).visits.any(axis=1).sum() for _ in range(200)]
    return [int(seen[-1]), 100 * (int(np.argmax(seen)) + 1)]


def uniform_value(mdp: FiniteMDP, horizon: int) -> float:
    return mdp.evaluate(np.full((mdp.n_states, mdp.n_actions), 1 / mdp.n_actions), horizon)


def taxi_returns(bonus: str, blocks: int, seed: int) -> list[float]:
    """The mean return of the last 100 training episodes, after each 25,000 steps."""
    agent = UCBVI("TabularPolicy", "Taxi-v4", seed=seed, bonus=bonus)
    runs = (agent.learn(25_000, reset_num_timesteps=False) for _ in range(blocks))
    return [float(np.mean([episode["r"] for episode in run.ep_info_buffer or ()])) for run in runs]


def optql_value(stage_dependent: bool | None, steps: int, seed: int) -> float:
    agent = OptQL("TabularPolicy", "FrozenLake8x8-v1", seed=seed, stage_dependent=stage_dependent).learn(steps)
    return FiniteMDP.from_env("FrozenLake8x8-v1").evaluate(agent.policy_table())


def rooms_return(bonus: str, seed: int) -> float:
    """The mean return of 1,000 training episodes."""
    agent = UCBVI("TabularPolicy", "Explore/NineRooms-v0", seed=seed, bonus=bonus).learn(total_episodes=1000)
    return float(np.mean(agent.env.env_method("get_episode_rewards")[0]))


def values(over_seeds: OverSeeds) -> None:
    for env_id, limit, episodes in TASKS:
        mdp = FiniteMDP.from_env(env_id)
        found = over_seeds(recommended_value, env_id=env_id, limit=limit, episodes=episodes)
        print(f"{env_id}: {found.round(4)}; optimum {mdp.optimal_value(limit):.4f}", end="; ")
        print(f"uniform {uniform_value(mdp, limit):.3f}")


def river(over_seeds: OverSeeds) -> None:
    mdp = FiniteMDP.from_env("Explore/RiverSwim-v0")
    policies = [over_seeds(river_policy, scale=scale, shift=shift) for scale, shift in REWARD_CHANGES]
    for (scale, shift), tables in zip(REWARD_CHANGES, policies, strict=True):
        found = np.round([mdp.evaluate(table) for table in tables], 4)
        print(f"RiverSwim x {scale} + {shift}: {found}; same tables: {np.array_equal(tables, policies[0])}")
    print(f"RiverSwim, uniform: regret {5000 * (mdp.optimal_value(20) - uniform_value(mdp, 20)):.0f} in each half")
    halves = over_seeds(river_regret, agent="UCBVI")
    print(f"RiverSwim, UCBVI: regret {halves[:, 0].round(1)}, then {halves[:, 1].round(1)}")


def taxi(over_seeds: OverSeeds) -> None:
    for bonus, blocks in [("anytime", 6), ("empirical", 2)]:
        print(f"Taxi, {bonus}:", over_seeds(taxi_returns, bonus=bonus, blocks=blocks).round(1), sep="\n")


def lake(over_seeds: OverSeeds) -> None:
    for staged, steps in [(None, 200_000), (None, 100_000), (True, 100_000)]:
        found = over_seeds(optql_value, stage_dependent=staged, steps=steps)
        print(f"OptQL, stage_dependent={staged}, {steps:,} steps: {found.round(3)}")


def rooms(over_seeds: OverSeeds) -> None:
    for bonus in ("anytime", "empirical"):
        print(f"Nine rooms, {bonus}: {over_seeds(rooms_return, bonus=bonus).round(1)}")


def reward_free(over_seeds: OverSeeds) -> None:
    for agent in ["RFUCRL", "RFExpress"]:
        for kwargs in [{}, {"untried": "uniform"}, {"clip": True}]:
            states, steps = over_seeds(coverage, agent=agent, kwargs=kwargs).T
            print(f"{agent} {kwargs}: {states} states, the last by step {steps}")


def main() -> None:
    parts = {part.__name__: part for part in (values, river, taxi, lake, rooms, reward_free)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    def over_seeds(function: Callable[..., Any], **job: Any) -> np.ndarray:
        jobs = [{**job, "seed": FIRST_SEED + index} for index in range(arguments.seeds)]
        return np.array(results(run_jobs(function, jobs, "results/tabular", n_jobs=arguments.jobs, progress=False)))

    for part in arguments.parts:
        parts[part](over_seeds)


if __name__ == "__main__":
    main()
