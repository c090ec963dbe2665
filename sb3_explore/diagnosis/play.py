"""Random play, as an untrained policy would play, with a record of all that happened."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from sb3_explore.diagnosis.fit import SpaceCheck
from sb3_explore.diagnosis.report import Finding
from sb3_explore.observations.batches import Observations, holds_arrays, leaves, map_leaves
from sb3_explore.observations.transitions import Transitions
from sb3_explore.observations.view import View

# Observations are kept until they hold this many numbers; rewards always are.
_KEPT_NUMBERS = 2**24
# One episode in this many holds each action for about `_HOLD` steps.
_HOLDS_EVERY, _HOLD = 4, 16


@dataclass(frozen=True, eq=False)
class Play:
    """The steps played, one row each. The rows of an episode are together and in order.

    :param space: The part of the observation space that holds numbers.
    :param batch: The steps whose observations were kept, or None if no observation could be read.
    :param rows: The row of each step in ``batch``.
    :param times: The number of earlier steps in each step's episode.
    :param held: Whether the step's episode held its actions.
    :param mismatches: The ways in which observations did not fit their space.
    """

    space: spaces.Space
    action_space: spaces.Space
    batch: Transitions | None
    rows: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    times: np.ndarray
    held: np.ndarray
    mismatches: list[Finding]

    @property
    def episodes(self) -> np.ndarray:
        """The number of each step's episode."""
        return np.cumsum(self.times == 0) - 1


class _Step(NamedTuple):
    env: int
    before: Observations | None
    after: Observations | None
    action: Any
    reward: float
    terminated: bool
    truncated: bool
    time: int
    held: bool


class _Player:
    """Chooses one env's actions. Holding them now and then finds what lies far off, and shows what they influence."""

    def __init__(self, space: spaces.Space, rng: np.random.Generator) -> None:
        self._space, self._rng = copy.deepcopy(space), rng
        self._space.seed(int(rng.integers(2**31)))
        self._action: Any = None
        self._episodes = self.time = 0

    @property
    def holds(self) -> bool:
        return self._episodes % _HOLDS_EVERY == _HOLDS_EVERY - 1

    def act(self, allowed: Any = None) -> Any:
        keeps = self.holds and self.time > 0 and self._rng.random() > 1 / _HOLD
        if allowed is None:
            self._action = self._action if keeps else self._space.sample()
        elif not (keeps and allowed[self._action]):
            self._action = self._space.sample(np.asarray(allowed, np.int8))
        return copy.copy(self._action)

    def advance(self, done: bool) -> None:
        self._episodes += done
        self.time = 0 if done else self.time + 1


def readable_space(env: gym.Env | VecEnv) -> spaces.Space:
    """The part of the observation space that holds numbers. An env that cannot be played is refused."""
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), spaces.Space):
            raise ValueError(f"The env has no `{name}`. Set it to a Gymnasium space in the env's constructor.")
    if not holds_arrays(env.action_space) or env.action_space.shape is None:
        raise ValueError(f"SB3 cannot act in {env.action_space}. Convert it with Gymnasium's TransformAction.")
    return View(_unnormalized(env).observation_space).space


def play(env: gym.Env | VecEnv, steps: int, seconds: float, rng: np.random.Generator) -> Play:
    """Play for ``steps`` steps or ``seconds`` seconds, whichever ends first."""
    space, env = readable_space(env), _unnormalized(env)
    check = SpaceCheck(env.observation_space)
    room = max(256, _KEPT_NUMBERS // max(1, sum(math.prod(leaf.shape) for leaf in leaves(space))))
    source = _vector_steps(env, check.read, rng) if isinstance(env, VecEnv) else _single_steps(env, check.read, rng)
    record: list[_Step] = []
    deadline = time.monotonic() + seconds
    for step in islice(source, steps):
        kept = len(record) < room and step.before is not None and step.after is not None
        record.append(step if kept else step._replace(before=None, after=None))
        if time.monotonic() > deadline:
            break
    record.sort(key=lambda step: step.env)
    _, before, after, *columns = zip(*record, strict=True)
    actions, rewards, terminated, truncated, times, held = map(np.array, columns)
    rows, batch = np.flatnonzero([each is not None for each in after]), None
    if len(rows):
        first, second = (map_leaves(lambda *x: np.stack(x), *(side[row] for row in rows)) for side in (before, after))
        batch = Transitions(first, actions[rows], second, terminated[rows], truncated[rows])
    return Play(
        space, env.action_space, batch, rows, actions, rewards, terminated, truncated, times, held, check.findings()
    )


def _unnormalized(env: gym.Env | VecEnv) -> gym.Env | VecEnv:
    """Playing through VecNormalize would change its statistics, and its drifting scale would hide the env's own."""
    if isinstance(env, VecEnv) and (normalizer := unwrap_vec_normalize(env)) is not None:
        return normalizer.venv
    return env


def _single_steps(env: gym.Env, read: Callable[[Any], Any], rng: np.random.Generator) -> Iterator[_Step]:
    player = _Player(env.action_space, rng)
    masked = isinstance(env.action_space, spaces.Discrete) and env.has_wrapper_attr("action_masks")
    before = read(_unpacked("reset", env.reset(seed=int(rng.integers(2**31))), 2)[0])
    while True:
        action = player.act(env.get_wrapper_attr("action_masks")() if masked else None)
        observation, reward, terminated, truncated, _ = _unpacked("step", env.step(copy.copy(action)), 5)
        after, ends = read(observation), (bool(terminated), bool(truncated and not terminated))
        yield _Step(0, before, after, action, _reward(reward), *ends, player.time, player.holds)
        player.advance(any(ends))
        before = read(env.reset()[0]) if any(ends) else after


def _vector_steps(env: VecEnv, read: Callable[[Any], Any], rng: np.random.Generator) -> Iterator[_Step]:
    def each(observations: Any) -> list[Any]:
        return [read(map_leaves(lambda array, row=row: array[row], observations)) for row in range(env.num_envs)]

    players = [_Player(env.action_space, rng) for _ in range(env.num_envs)]
    env.seed(int(rng.integers(2**31)))
    before = each(env.reset())
    while True:
        actions = [player.act() for player in players]
        observations, rewards, dones, infos = env.step(np.array(actions))
        current = each(observations)
        for row, (player, info) in enumerate(zip(players, infos, strict=True)):
            after, done = current[row], bool(dones[row])
            if done:
                after = read(info["terminal_observation"]) if "terminal_observation" in info else None
            timeout = done and bool(info.get("TimeLimit.truncated", False))
            outcome = _reward(rewards[row]), done and not timeout, timeout
            yield _Step(row, before[row], after, actions[row], *outcome, player.time, player.holds)
            player.advance(done)
        before = current


def _unpacked(method: str, result: Any, size: int) -> tuple[Any, ...]:
    if not (isinstance(result, tuple) and len(result) == size):
        wanted = "observation, info" if size == 2 else "observation, reward, terminated, truncated, info"
        raise ValueError(f"The env's `{method}` must return ({wanted}), as Gymnasium's API says.")
    return result


def _reward(value: Any) -> float:
    try:
        reward = float(np.asarray(value).item())
    except (TypeError, ValueError):
        reward = math.nan
    if not math.isfinite(reward):
        raise ValueError(f"The env gave the reward {value!r}. Make `step` return one finite number.")
    return reward
