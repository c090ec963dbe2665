"""Checking what an agent is handed: observations, rewards, the time limit and the stages of ``predict``."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from sb3_explore import _checks
from sb3_explore.state.snapshots import Stateful


class Reader(Protocol):
    """Turns observations into the form that an agent's hooks take. Compiled code trusts the result."""

    def one(self, observation: Any) -> Any:
        """One observation, which shares no memory with the env's."""

    def batch(self, observations: Any) -> tuple[np.ndarray, bool]:
        """One observation or several as a batch, and whether there were several."""


class ArrayReader:
    """Reads observations as finite float64 arrays of the space's shape."""

    def __init__(self, space: spaces.Space) -> None:
        if space.shape is None:
            raise ValueError(f"Cannot read {space} as an array. Wrap the env in Gymnasium's `FlattenObservation`.")
        self.shape = space.shape

    def one(self, observation: Any) -> np.ndarray:
        array = np.array(observation, np.float64)
        # Summing a list is several times quicker than `np.isfinite` on a few numbers.
        if array.shape != self.shape or not math.isfinite(sum(array.ravel().tolist())):
            raise ValueError(f"Observations must be finite and of shape {self.shape}; the env gave {observation!r}.")
        return array

    def batch(self, observations: Any) -> tuple[np.ndarray, bool]:
        array = np.array(observations, dtype=np.float64)
        if self.shape not in (array.shape, array.shape[1:]):
            raise ValueError(f"Expected an observation of shape {self.shape} or a batch of them; got {array.shape}.")
        if not np.isfinite(array).all():
            raise ValueError("Observations must be finite; got NaN or infinity.")
        return array.reshape(-1, *self.shape), array.shape != self.shape


class RewardRange(Stateful):
    """The range of the rewards: the one that the user stated, or else the one seen so far."""

    saved = ("ends", "has_terminated")

    def __init__(self, stated: tuple[float, float] | None) -> None:
        self.stated = stated is not None
        self.low, self.high = stated or (math.inf, -math.inf)
        self.has_terminated = False

    def admit(self, reward: float) -> None:
        """Take in a reward that lies outside [low, high]."""
        if not math.isfinite(reward):
            raise ValueError(f"The env returned the reward {reward}. Rewards must be finite.")
        if not self.stated:
            self.low, self.high = min(self.low, reward), max(self.high, reward)
        elif not self.allows(reward):
            raise ValueError(
                f"The reward {reward:g} lies outside reward_range=({self.low:g}, {self.high:g}). Widen `reward_range`. "
                "To keep what was learnt, save the agent and pass the wider range to `load`."
            )

    def allows(self, reward: float) -> bool:
        # VecEnvs round to float32.
        return not self.stated or math.isclose(reward, min(max(reward, self.low), self.high), rel_tol=1e-6)

    @property
    def ends(self) -> list[float]:
        """[low, high], or nothing before the first reward. Setting them leaves a stated range as it is."""
        return [self.low, self.high] if self.low <= self.high else []

    @ends.setter
    def ends(self, ends: list[float]) -> None:
        if not self.stated:
            self.low, self.high = ends or (math.inf, -math.inf)

    def is_inferred(self) -> bool:
        """Whether the width of :meth:`bounds` comes from the rewards seen, rather than from the user or the default."""
        return not self.stated and (self.low < self.high or (self.has_terminated and self.low != 0))

    def bounds(self) -> tuple[float, float]:
        """``low < high``, holding the zero that a terminated episode earns for each step that is left.

        A stated range always reaches up to zero, or optimism would fail until the first termination.
        """
        low, high = self.ends or (0.0, 0.0)
        if self.has_terminated:
            low = min(low, 0.0)
        if self.has_terminated or self.stated:
            high = max(high, 0.0)
        return low, high if high > low else low + 1.0


def checked_reward_range(value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    if np.shape(value) != (2,):
        raise ValueError(f"`reward_range` must be a pair (low, high); got {value!r}.")
    low = _checks.number("reward_range[0]", value[0])
    return low, _checks.number("reward_range[1]", value[1], at_least=low)


def number_or_word(name: str, value: Any, words: Sequence[str] = ("theory",)) -> float | str:
    """A positive number, or a word such as the one that asks for the paper's constant."""
    if isinstance(value, str) and value[:1].isalpha():
        return _checks.choice(name, value, words)
    return _checks.number(name, value, above=0)


def budgets(steps: int | None, episodes: int | None, horizon: int, n_envs: int) -> tuple[int, float]:
    """The most steps and the most episodes of a run, from the arguments of ``learn``."""
    if steps is not None:
        steps = _checks.integer("total_timesteps", steps, at_least=0)
    if episodes is None:
        if steps is None:
            raise TypeError("`learn` needs a budget. Pass `total_timesteps` or `total_episodes`.")
        return steps, math.inf
    episodes = _checks.integer("total_episodes", episodes, at_least=0)
    enough = math.ceil(episodes / n_envs) * n_envs * horizon
    return enough if steps is None else min(steps, enough), episodes


def resolved_horizon(horizon: int | None, env: VecEnv) -> int:
    """``horizon``, or else the env's time limit."""
    limits = [env.get_attr(name, 0)[0] for name in ("_max_episode_steps", "horizon") if env.has_attr(name)]
    limit = next((int(limit) for limit in limits if isinstance(limit, int | np.integer)), None)
    if horizon is None:
        if limit is None:
            raise ValueError(
                "The env has no time limit to take the horizon from. Pass `horizon=...` to the agent, "
                "or make the env with `max_episode_steps=...`."
            )
        return limit
    if limit is not None and horizon > limit:
        warnings.warn(
            f"horizon={horizon} is past the env's time limit of {limit}: the agent plans for steps that never come. "
            "Leave `horizon` out, or raise `max_episode_steps`.",
            stacklevel=2,
        )
    return horizon


def has_stages(env: VecEnv | None) -> bool:
    """Whether the env says that its rewards or moves depend on the stage."""
    return env is not None and env.has_attr("stage_dependent") and all(env.get_attr("stage_dependent"))


def warn_of_early_truncation(horizon: int) -> None:
    """For the limits that :func:`resolved_horizon` cannot see: the env's own, or a ``TimeLimit`` inside another."""
    warnings.warn(
        f"The env truncated an episode before horizon={horizon}, so the agent plans for steps that never come. "
        "Set `horizon` to the episodes' length. A `TimeLimit` cannot lengthen an inner one: pass `max_episode_steps` "
        "to `gym.make`.",
        stacklevel=2,
    )


def refuse_normalisation(env: VecEnv) -> None:
    if unwrap_vec_normalize(env) is not None:
        raise ValueError("VecNormalize makes observations and rewards drift, which corrupts the estimates. Remove it.")


def read_stages(
    state: tuple[np.ndarray, ...] | None, episode_start: np.ndarray | None, size: int, horizon: int
) -> np.ndarray:
    """The stage of each of ``size`` observations, from the arguments of ``predict``."""
    if state is None and (episode_start is None or not np.all(episode_start)):
        warnings.warn(
            "`predict` got no `state`, so it acts as at an episode's first step, which may be poor later on. "
            "Write `action, state = model.predict(obs, state, episode_start=done)`, with `done=True` at first.",
            stacklevel=3,
        )
    stages = np.zeros(size, np.int64) if state is None else np.array(state[0], np.int64).ravel()
    starts = np.ravel(False if episode_start is None else episode_start)
    if len(stages) != size or len(starts) not in (1, size):
        raise ValueError(f"`state` and `episode_start` must each cover the {size} observation(s).")
    return np.where(starts, 0, stages % horizon)
