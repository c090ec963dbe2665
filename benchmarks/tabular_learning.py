"""What the tabular agents learn at their defaults, judged on the exact model, with uniform random play as the control.

python benchmarks/tabular_learning.py --seeds 5
"""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from publishing import Row, argument_parser, report, spanned

import sb3_explore
from sb3_explore import UCBVI, FiniteMDP, OptQL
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


def optql_value(staged: bool | None, steps: int, seed: int) -> float:
    agent = OptQL("TabularPolicy", "FrozenLake8x8-v1", seed=seed, stage_dependent=staged).learn(steps)
    return FiniteMDP.from_env("FrozenLake8x8-v1").evaluate(agent.policy_table())


def rooms_return(bonus: str, seed: int) -> float:
    """The mean return of 1,000 training episodes."""
    agent = UCBVI("TabularPolicy", "Explore/NineRooms-v0", seed=seed, bonus=bonus).learn(total_episodes=1000)
    return float(np.mean(agent.env.env_method("get_episode_rewards")[0]))


def values(over_seeds: OverSeeds) -> Iterator[Row]:
    def row(task: str, found: Any, mdp: FiniteMDP, limit: int) -> Row:
        return {
            "`UCBVI` on": task,
            "Value of its recommended policy": spanned(found, ".4g"),
            "Optimum": f"{mdp.optimal_value(limit):.4g}",
            "Uniform play": f"{uniform_value(mdp, limit):,.3f}",
        }

    for env_id, limit, episodes in TASKS:
        found = over_seeds(recommended_value, env_id=env_id, limit=limit, episodes=episodes)
        yield row(f"{env_id}, {episodes:,} episodes of {limit} steps", found, FiniteMDP.from_env(env_id), limit)
    mdp = FiniteMDP.from_env("Explore/RiverSwim-v0")
    for scale, shift in REWARD_CHANGES:
        found = [mdp.evaluate(table) for table in over_seeds(river_policy, scale=scale, shift=shift)]
        yield row(f"RiverSwim, 1,000 episodes, trained on rewards times {scale}, plus {shift}", found, mdp, 20)


def training(over_seeds: OverSeeds) -> Iterator[Row]:
    bonuses = {"Default": "anytime", '`bonus="empirical"`': "empirical"}
    heading = "Mean return of `UCBVI`'s training episodes"
    taxi = {label: over_seeds(taxi_returns, bonus=bonus, blocks=6) for label, bonus in bonuses.items()}
    for blocks in (2, 6):
        cells = {label: spanned(returns[:, blocks - 1], ",.1f") for label, returns in taxi.items()}
        yield {heading: f"Taxi, the last 100 at {25_000 * blocks:,} steps", **cells}
    cells = {label: spanned(over_seeds(rooms_return, bonus=bonus), ".1f") for label, bonus in bonuses.items()}
    yield {heading: "Nine rooms, the first 1,000", **cells}


def lake(over_seeds: OverSeeds) -> Iterator[Row]:
    optimum = FiniteMDP.from_env("FrozenLake8x8-v1").optimal_value(gym.spec("FrozenLake8x8-v1").max_episode_steps)
    for staged, steps in [(None, 200_000), (None, 100_000), (True, 100_000)]:
        yield {
            "`OptQL` on FrozenLake8x8": f"{steps:,} steps" + ", `stage_dependent=True`" * bool(staged),
            "Value of its recommended policy": spanned(over_seeds(optql_value, staged=staged, steps=steps), ".2f"),
            "Optimum": f"{optimum:.2f}",
        }


def reward_free(over_seeds: OverSeeds) -> Iterator[Row]:
    variants = {"Default": {}, '`untried="uniform"`': {"untried": "uniform"}, "`clip=True`": {"clip": True}}
    for agent in ["RFUCRL", "RFExpress"]:
        row: Row = {"States of nine rooms seen in 20,000 steps, of 233": f"`{agent}`"}
        for label, kwargs in variants.items():
            states, steps = over_seeds(coverage, agent=agent, kwargs=kwargs).T
            row[label] = f"All, by step {spanned(steps, ',')}" if states.min() == 233 else spanned(states, "d")
        yield row


def main() -> None:
    parts = {part.__name__: part for part in (values, training, lake, reward_free)}
    parser = argument_parser(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    def over_seeds(function: Callable[..., Any], **job: Any) -> np.ndarray:
        jobs = [{**job, "seed": FIRST_SEED + index} for index in range(arguments.seeds)]
        return np.array(results(run_jobs(function, jobs, "results/tabular", n_jobs=arguments.jobs, progress=False)))

    for part in arguments.parts:
        report(f"tabular_{part}", parts[part](over_seeds), arguments.publish)


if __name__ == "__main__":
    main()
