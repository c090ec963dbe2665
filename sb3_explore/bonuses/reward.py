"""From transitions to rewards: the one path through score, scaling and weight that all attachments share."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_explore import _checks
from sb3_explore.bonuses.base import Transitions
from sb3_explore.bonuses.episodes import Episodes, EpisodicBonus
from sb3_explore.bonuses.observations import View, holds_arrays
from sb3_explore.bonuses.registry import BonusSpec, make_bonus
from sb3_explore.bonuses.scaling import RecentMoments, make_scaling
from sb3_explore.bonuses.settings import BuiltInBonus
from sb3_explore.bonuses.state import restore, snapshot
from sb3_explore.bonuses.statistics import RewardStatistics
from sb3_explore.bonuses.weights import Weight

FORMAT_VERSION = 1
_SEED_STREAM = 0xB0


def check_format(state: Any) -> None:
    """Refuse what is not a stored state that this release can read."""
    if not isinstance(state, dict) or "format_version" not in state:
        raise ValueError("This is not the saved state of a bonus. Give the file that a wrapper's save() wrote.")
    if state["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"The bonus was saved in format version {state['format_version']}, newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade sb3_explore."
        )


class Collected(NamedTuple):
    """What new transitions earned."""

    rewards: np.ndarray
    unweighted: np.ndarray
    episodic: np.ndarray | None


class IntrinsicReward:
    """A bonus with its scaling, weight and statistics. Every attachment takes these arguments.

    :param bonus: A registered name, a dotted path, ``{name: kwargs}``, a class or an instance.
    :param weight: A number, which stays constant unless ``fade`` or ``total_timesteps`` is given; an SB3 schedule
        of the remaining progress; or ``"bandit"``. By default the bonus's own weight, fading.
    :param bonus_kwargs: Arguments for the bonus's constructor.
    :param scaling: ``"mean"``, ``"standardize"``, ``"return"``, ``{name: kwargs}``, or None to leave scores as they
        are. By default the bonus's own.
    :param fade: The shares of training (start, end) between which the weight falls to zero. True means (0.5, 0.9).
    :param total_timesteps: The length of the whole training, over all calls of ``learn``, in this attachment's steps.
    :param warmup: The number of first steps in which the bonus learns but pays nothing.
    :param observation_keys: The keys of a Dict observation that the bonus sees.
    :param feature_fn: Maps a batch of observations to the array that the bonus sees. A dotted path works too.
    :param seed: By default derived from the seed of the model, or of the env.
    """

    def __init__(
        self,
        bonus: BonusSpec = "recipe",
        weight: Any = None,
        bonus_kwargs: dict[str, Any] | None = None,
        *,
        scaling: Any = "auto",
        fade: bool | Sequence[float] | None = None,
        total_timesteps: int | None = None,
        warmup: int = 0,
        observation_keys: Sequence[str] | None = None,
        feature_fn: Callable[[Any], Any] | str | None = None,
        seed: int | None = None,
    ) -> None:
        self.bonus = make_bonus(bonus, bonus_kwargs)
        self.weighting = Weight(weight, fade, has_total=total_timesteps is not None)
        self._scaling_name, self._scaling = make_scaling(self.bonus.default_scaling if scaling == "auto" else scaling)
        self._total = (
            None if total_timesteps is None else _checks.integer("total_timesteps", total_timesteps, at_least=1)
        )
        self._warmup = _checks.integer("warmup", warmup, at_least=0)
        self._keys = [observation_keys] if isinstance(observation_keys, str) else observation_keys
        self._feature_fn = _checks.imported("feature_fn", feature_fn)
        if not (feature_fn is None or callable(self._feature_fn)):
            raise TypeError(f"`feature_fn` must be a function or its dotted path; got {feature_fn!r}.")
        self._seed = None if seed is None else _checks.integer("seed", seed, at_least=0)

        #: The schedule's clock: all transitions collected, over every ``learn`` and load.
        self.steps = 0
        #: The step at which training ends, if it is known.
        self.last_step = self._total
        self._default_weight = self.bonus.default_weight
        # A built-in bonus checks its own settings on loading; another would silently get the saved ones.
        given = {} if isinstance(self.bonus, BuiltInBonus) else bonus_kwargs or {}
        self._plain_kwargs = {key: value for key, value in given.items() if type(value) in (bool, int, float, str)}
        self._queue: list[Transitions] = []
        self._queued = 0
        self._scores = RecentMoments(2048)
        self._statistics = RewardStatistics()

    @classmethod
    def for_attachment(cls, attachment: type, arguments: dict[str, Any]) -> "IntrinsicReward":
        """Build it from an attachment's arguments, naming any that is unknown."""
        known = list({**inspect.signature(attachment).parameters, **inspect.signature(cls).parameters})
        known = [name for name in known if name not in ("env", "venv", "options")]
        for name in arguments.keys() - known:
            raise TypeError(
                f"{attachment.__name__} has no argument {name!r}. {_checks.suggestion(name, known)} "
                "The bonus's own settings go in `bonus_kwargs`."
            )
        return cls(**arguments)

    @property
    def unused(self) -> bool:
        """Whether the bonus has learnt nothing, here or elsewhere."""
        return self.bonus._untouched

    @property
    def weight(self) -> float:
        """The current weight."""
        return self.weighting(self._default_weight, self._progress())

    def attach(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        seed: int | None = None,
        device: th.device | str = "cpu",
        off_policy: bool = False,
        default_keys: Sequence[str] | None = None,
    ) -> None:
        """Bind the bonus to an env's spaces. One that has already learnt is only checked against them."""
        if not holds_arrays(action_space):
            raise ValueError(f"A bonus cannot read the action space {action_space}. Use Gymnasium's TransformAction.")
        view = View(observation_space, self._keys or default_keys, self._feature_fn)
        # A child of the seed: the seed itself would repeat the policy's random numbers.
        child = np.random.SeedSequence(seed if self._seed is None else self._seed, spawn_key=[_SEED_STREAM])
        self.bonus._bind(view, action_space, child, device)
        self.view = view
        self._default_weight = (off_policy and self.bonus.default_off_policy_weight) or self.bonus.default_weight

    def plan(self, steps_left: int) -> None:
        """Say how many more steps training takes. ``total_timesteps`` overrules it."""
        extends = self.last_step is not None and self.steps >= self.last_step
        self.last_step = self._total or self.steps + steps_left
        fade = self.weighting.fade
        if steps_left and fade and self._progress() > fade[0] and (extends or self._progress() >= fade[1]):
            warnings.warn(
                f"After {self.steps:,} earlier steps, the bonus starts this learn() faded to a weight of "
                f"{self.weight:.3g}. If training takes several calls, give their sum as `total_timesteps`.",
                stacklevel=2,
            )

    def start_episodes(self, n_envs: int) -> None:
        """Say that all envs were reset."""
        self._n_envs = n_envs
        self._episodes = Episodes(self.bonus, n_envs) if isinstance(self.bonus, EpisodicBonus) else None
        self._statistics.start_episodes(n_envs)

    def collect(self, batch: Transitions, task_rewards: np.ndarray, learn: bool = True) -> Collected:
        """Score new transitions, then learn from them. Their rows go through the envs, step after step."""
        if self._episodes is not None:
            batch = replace(batch, episodic=self._episodes.track(batch))
        scores, weight = self._score(batch), self.weight
        if learn:
            self._scaling.update(scores.reshape(-1, self._n_envs))
            self._scores.update(scores)
        # Frozen before its first step, a scaling has nothing to scale by.
        scaled = self._scaling(scores) if learn or self.steps or not self._scaling_name else np.zeros(len(batch))
        if self.steps < self._warmup:
            scaled = np.where(self.steps + np.arange(len(batch)) < self._warmup, 0, scaled)
        rewards = weight * scaled
        returns = self._statistics.update(task_rewards, rewards, batch.terminated | batch.truncated)
        if learn:
            self.steps += len(batch)
            self.bonus._untouched = False
            if self.weighting.bandit is not None:
                self.weighting.bandit.update(len(batch), returns)
            self._queue.append(batch)
            self._queued += len(batch)
            if self.bonus._wants_update(self._queued):
                self.flush()
        return Collected(rewards, scaled, batch.episodic)

    def rescore(self, batch: Transitions) -> np.ndarray:
        """The reward that replayed transitions earn now. It changes nothing."""
        weight = self.weight
        if weight == 0 or self.steps <= self._warmup:
            return np.zeros(len(batch))
        return weight * self._scaling(self._score(batch))

    def flush(self) -> None:
        """Let the bonus learn from the queued transitions."""
        if self._queue:
            batch, self._queue, self._queued = Transitions.concatenate(self._queue), [], 0
            with th.inference_mode(False), th.enable_grad():
                self.bonus.update(batch)

    def logs(self) -> dict[str, float]:
        """The figures for SB3's logger."""
        figures = {"weight": self.weight, "score": self._scores.mean, "score_std": self._scores.std}
        figures |= self._statistics.figures() | self.bonus.diagnostics()
        return {f"explore/{name}": float(value) for name, value in figures.items()}

    def state_dict(self) -> dict[str, Any]:
        """Everything that was learnt, as builtins and NumPy arrays. Running episodes are not kept."""
        return {
            "format_version": FORMAT_VERSION,
            "name": type(self.bonus).__name__,
            "spaces": self.bonus._spaces(),
            # As an array, it keeps SB3 from saving this dict as JSON, which would change its types.
            "steps": np.array(self.steps),
            "kwargs": self._plain_kwargs,
            "bonus": self.bonus.state_dict(),
            "scaling": (self._scaling_name, snapshot(self._scaling)),
            "bandit": snapshot(self.weighting.bandit),
            "queue": snapshot(vars(Transitions.concatenate(self._queue))) if self._queue else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up a stored state, or refuse it before anything changes."""
        check_format(state)
        if state["name"] != type(self.bonus).__name__:
            raise ValueError(f"The saved bonus is {state['name']}, not {type(self.bonus).__name__}. Name the same one.")
        self.bonus._check_spaces(state["spaces"], "The saved bonus")
        if state["scaling"][0] != self._scaling_name:
            raise ValueError(f"The saved bonus has scaling={state['scaling'][0]!r}. Give the same.")
        if self._plain_kwargs and self._plain_kwargs != state["kwargs"]:
            raise ValueError(f"The saved bonus has other settings: {state['kwargs']}. Give the same in `bonus_kwargs`.")
        self.bonus.load_state_dict(state["bonus"])
        self.steps, self.bonus._untouched = int(state["steps"]), False
        restore(self._scaling, state["scaling"][1])
        if state["bandit"] is not None and self.weighting.bandit is not None:
            restore(self.weighting.bandit, state["bandit"])
        self._queue = [] if state["queue"] is None else [Transitions(**state["queue"])]
        self._queued = sum(map(len, self._queue))

    def _progress(self) -> float:
        return min(1.0, self.steps / self.last_step) if self.last_step else 0.0

    def _score(self, batch: Transitions) -> np.ndarray:
        scores = np.array(self.bonus.score(batch), dtype=np.float64)
        name = type(self.bonus).__name__
        if scores.shape not in ((len(batch),), (len(batch), 1)):
            raise ValueError(f"{name}.score must give an array of shape ({len(batch)},); got shape {scores.shape}.")
        if not np.isfinite(scores).all():
            raise ValueError(
                f"{name}.score gave a bonus that is not finite (NaN or infinity). "
                "Check it for a division by zero, or lower its learning rate."
            )
        return scores.ravel()
