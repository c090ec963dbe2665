"""The CPU time that bonuses take, as ratios to the learner and to RLeXplore in the same process.

    python benchmarks/bonus_cost.py overhead stated wrapper peer flat memory

Run it with one thread (OMP_NUM_THREADS=1). "peer" needs RLeXplore, and "flat" takes a million steps per bonus.
"""

import ctypes
import gc
import pickle
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from bonus_tasks import ROOMS, TASKS, Learner, Task
from publishing import Row, argument_parser, report
from rlexplore_callback import RLeXploreCallback
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.env_util import make_vec_env
from task_names import task_name

from sb3_explore import BonusCallback, BonusWrapper, Transitions
from sb3_explore.diagnosis import ExplorationWarning
from sb3_explore.rewards import storage
from sb3_explore.rewards.intrinsic import Host, IntrinsicReward

ROLLOUT = 2048
PEERS = {"rnd": "RND", "icm": "ICM", "e3b": "E3B", "re3": "RE3", "ngu": "PseudoCounts"}
BONUSES = ("rnd", "kernel_count", "akbx", "count", "recipe")
WHOLE_RUNS = {
    "key_corridor": 400_000,
    "acrobot": 200_000,
    "hopper": 200_000,
    "coin_dqn": 100_000,
    "pendulum_sac": 12_000,
}


class Timed(CallbackList):
    """Sums the time in a callback's hooks."""

    seconds = 0.0

    def _on_rollout_start(self) -> None:
        self.timed(super()._on_rollout_start)

    def _on_step(self) -> bool:
        return self.timed(super()._on_step)

    def _on_rollout_end(self) -> None:
        self.timed(super()._on_rollout_end)

    def timed(self, hook: Any) -> Any:
        start = time.process_time()
        result = hook()
        self.seconds += time.process_time() - start
        return result


def named(bonus: str) -> str:
    return "The default" if bonus == "recipe" else f"`{bonus}`"


def seconds_to_learn(model: PPO, rollouts: int, callback: Any = None) -> float:
    # A full collection over torch's modules takes as long as several rollouts' bonuses, and lands on whoever runs.
    gc.freeze()
    start = time.process_time()
    model.learn(rollouts * ROLLOUT, callback, reset_num_timesteps=False)
    return time.process_time() - start


def overhead(bonuses: Sequence[str] = ("recipe",)) -> Iterator[Row]:
    """A whole run's time with the callback over that of the plain learner, after a short run that compiles the code."""
    for bonus, (name, steps) in product(bonuses, WHOLE_RUNS.items()):
        task, rollouts = TASKS[name], steps // ROLLOUT
        seconds_to_learn(task.make_model(task.make_env(1), 1), min(10, rollouts // 4), BonusCallback(bonus))
        plain, ours = (
            seconds_to_learn(task.make_model(task.make_env(100), 100), rollouts, each)
            for each in (None, BonusCallback(bonus))
        )
        yield {
            "Bonus": named(bonus),
            "Task and steps": f"{task_name(name)}; {steps:,}",
            "CPU time over the plain learner's": f"{ours / plain:.2f}",
        }


def stated(bonuses: Sequence[str] = BONUSES[:-1]) -> Iterator[Row]:
    """The time in a callback with a stated weight over the rest of the same PPO run, once the code is compiled."""
    task = TASKS["rooms"]
    for bonus in bonuses:
        model, callback = task.make_model(task.make_env(0), 0), Timed([BonusCallback(bonus, 0.1)])
        seconds_to_learn(model, 17, callback)
        callback.seconds = 0
        total = seconds_to_learn(model, 16, callback)
        yield {
            "Bonus": named(bonus),
            "The callback adds to PPO": f"{callback.seconds / (total - callback.seconds):.0%}",
        }


def wrapper(bonuses: Sequence[str] = BONUSES) -> Iterator[Row]:
    """A wrapped step, training included, less a bare one, over a step of PPO with one env; and 8 wrapped envs."""

    def wrappers_over_callback(bonus: str) -> float:
        task, callback = TASKS["rooms"], BonusCallback(bonus)
        wrapped, plain = (
            task.make_model(task.make_env(0, each), 0) for each in (partial(BonusWrapper, bonus=bonus), None)
        )
        turns = [[seconds_to_learn(wrapped, 8), seconds_to_learn(plain, 8, callback)] for _ in range(4)]
        return np.divide(*np.sum(turns[1:], axis=0))

    def seconds_to_step(env: gym.Env, steps: int) -> float:
        start = time.process_time()
        for step, action in enumerate(np.random.default_rng(0).integers(4, size=steps)):
            if step % 100 == 0:
                env.reset()
            env.step(action)
        return time.process_time() - start

    make = partial(gym.make, "Explore/NineRooms-v0")
    for bonus in bonuses:
        env = BonusWrapper(make(), bonus)
        seconds_to_step(env, ROLLOUT)
        cost = seconds_to_step(env, 3 * ROLLOUT) - seconds_to_step(make(), 3 * ROLLOUT)
        stock, tuned = (seconds_to_learn(PPO("MlpPolicy", make(), **settings), 3) for settings in ({}, ROOMS.settings))
        yield {
            "Bonus": named(bonus),
            "A wrapper's step, over a default PPO step": f"{cost / stock:.2f}",
            "Over one with batches of 256": f"{cost / tuned:.2f}",
            "A run with 8 wrappers, over one with the callback": f"{wrappers_over_callback(bonus):.2f}",
        }


def peer(bonuses: Sequence[str] = tuple(PEERS)) -> Iterator[Row]:
    """All the time in our callback over the time in RLeXplore's watch and compute, both in one PPO run."""
    task = Task("gym:MountainCar-v0", Learner(PPO, 8, {"n_steps": 256, "batch_size": 2048, "n_epochs": 1}), 0)
    for bonus in bonuses:
        name = PEERS[bonus]
        # With a stated weight, the callback does what the peer does: it adds a bonus to the reward.
        ours = Timed([BonusCallback(bonus, 0.1)])
        theirs = RLeXploreCallback(name, partial(gym.make, "MountainCar-v0"))
        model = task.make_model(task.make_env(0), 0)
        seconds_to_learn(model, 3, [ours, theirs])
        ours.seconds = theirs.seconds = 0
        seconds_to_learn(model, 40, [ours, theirs])
        each = 1e6 / (40 * ROLLOUT)
        yield {
            "Bonus": named(bonus),
            "Ours, µs a transition": f"{ours.seconds * each:.0f}",
            "RLeXplore's": f"`{name}`, {theirs.seconds * each:.0f}",
            "Ratio": f"{ours.seconds / theirs.seconds:.2f}",
        }


def flat(bonuses: Sequence[str] = BONUSES) -> Iterator[Row]:
    """Time and stored size after a million steps over those after 100,000, timed in turns, on endless new states."""
    rng, space = np.random.default_rng(0), gym.spaces.Box(-np.inf, np.inf, (4,))
    ends = np.arange(ROLLOUT) >= ROLLOUT - 8

    def seconds_to_collect(reward: IntrinsicReward) -> float:
        walk = rng.standard_normal((ROLLOUT // 8 + 1, 8, 4), np.float32).cumsum(axis=0).reshape(-1, 4)
        batch = Transitions(walk[:-8], rng.integers(2, size=ROLLOUT), walk[8:], ends, ends & False)
        start = time.process_time()
        reward.collect(batch, np.zeros(ROLLOUT))
        return time.process_time() - start

    for bonus in bonuses:
        rewards = [IntrinsicReward(bonus), IntrinsicReward(bonus)]
        for reward, steps in zip(rewards, (100_000, 1_000_000), strict=True):
            reward.attach(Host(space, gym.spaces.Discrete(2), seed=0))
            reward.start_episodes(8)
            while reward.tariff.steps < steps:
                seconds_to_collect(reward)
        early, late = np.median([[seconds_to_collect(reward) for reward in rewards] for _ in range(11)], axis=0)
        sizes = [len(pickle.dumps(storage.stored(reward, None))) / 2**20 for reward in rewards]
        yield {"Bonus": named(bonus), "Time": f"{late / early:.2f}", "State, MiB": f"{sizes[0]:.1f} to {sizes[1]:.1f}"}


class Frames(gym.Env):
    """Stacks of four frames of Atari's size, in which a block moves about."""

    observation_space, action_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8), gym.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        self.place = np.array([40, 40])
        return self.step(0)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.place[action % 2] = np.clip(self.place[action % 2] + (action // 2 * 4 - 2), 0, 76)
        stack = np.zeros((4, 84, 84), np.uint8)
        stack[:, self.place[0] : self.place[0] + 8, self.place[1] : self.place[1] + 8] = 255
        return stack, 0.0, False, False, {}


def memory(bonuses: Sequence[str] = ("recipe", "rnd")) -> Iterator[Row]:
    """The peak resident size, above that without a bonus, over a rollout of 16,384 stacks. It needs Linux."""

    def peak_mb(callback: Any, n_steps: int) -> float:
        env = make_vec_env(lambda: gym.wrappers.TimeLimit(Frames(), 1000), 16)
        model = PPO("CnnPolicy", env, n_steps=n_steps, n_epochs=1, seed=0)
        callback = model._setup_learn(16 * n_steps, callback)[1]
        callback.on_training_start({"total_timesteps": 16 * n_steps, "callback": callback}, {})
        gc.collect()
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or memory that an earlier run has freed would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")
        before = kilobytes("VmRSS")
        model.collect_rollouts(model.env, callback, model.rollout_buffer, n_steps)
        return (kilobytes("VmHWM") - before) / 1000

    def kilobytes(name: str) -> int:
        return int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0])

    peak_mb(None, 4)
    control = peak_mb(None, 1024)
    for bonus in bonuses:
        peak_mb(BonusCallback(bonus), 80)  # long enough to compile all code
        added = peak_mb(BonusCallback(bonus), 1024) - control
        yield {"Bonus": named(bonus), "The rollout, MB": f"{control:.0f}", "The peak above that": f"{added:.0f}"}


def main() -> None:
    parts = {part.__name__: part for part in (overhead, stated, wrapper, peer, flat, memory)}
    parser = argument_parser(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--bonuses", nargs="+", help="instead of each part's own")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ExplorationWarning)
    if "peer" in args.parts and not PEERS.keys() >= set(args.bonuses or ()):
        parser.error(f"RLeXplore has a peer only for {', '.join(PEERS)}.")
    for part in args.parts:
        rows = parts[part](*([args.bonuses] if args.bonuses else []))
        report(f"bonus_{part}", rows, args.publish, keys=2 if part == "overhead" else 1)


if __name__ == "__main__":
    main()
