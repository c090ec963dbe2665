"""From transitions to rewards: the one path through score, scaling and weight that all attachments share."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_explore import _checks
from sb3_explore.bonuses.episodes import Episodes, EpisodicBonus
from sb3_explore.bonuses.registry import BonusSpec, class_names, make_bonus
from sb3_explore.observations.batches import holds_arrays, leaves
from sb3_explore.observations.transitions import Transitions
from sb3_explore.observations.view import View
from sb3_explore.rewards import formats
from sb3_explore.rewards.options import Options, feature_probe, warn_of_other_features
from sb3_explore.rewards.scaling import make_scaling
from sb3_explore.rewards.statistics import RewardStatistics
from sb3_explore.rewards.weights import Weight
from sb3_explore.state.moments import RecentMoments
from sb3_explore.state.snapshots import restore, snapshot, unchanged_on_error

_SEED_STREAM = 0xB0
# A large rollout of images would otherwise be turned into floats all at once.
_SCORED_BYTES = 2**23


class Rewards(NamedTuple):
    """The two parts of what a learner is paid. An attachment hands them over apart, and a learner may add them."""

    task: np.ndarray
    bonus: np.ndarray


class Collected(NamedTuple):
    """What new transitions earned."""

    rewards: np.ndarray
    unweighted: np.ndarray
    episodic: np.ndarray | None


class IntrinsicReward:
    """A bonus with its scaling, weight and statistics. The arguments are those of ``BonusCallback``."""

    #: The step at which training ends, if it is known.
    last_step: int | None

    def __init__(
        self,
        bonus: BonusSpec | None = None,
        weight: Any = None,
        bonus_kwargs: dict[str, Any] | None = None,
        *,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        self._stated = Options(weight, **options).checked()
        self._seed = None if seed is None else _checks.integer("seed", seed, at_least=0)
        self._names_bonus = bonus is not None or bool(bonus_kwargs)
        self.bonus = make_bonus("recipe" if bonus is None else bonus, bonus_kwargs)
        self._default_weights = self.bonus.default_weight, self.bonus.default_off_policy_weight
        self._off_policy = False
        self._apply(self._stated)

        #: The schedule's clock: all transitions collected, over every ``learn`` and load.
        self.steps = 0
        # A bonus with declared settings checks them on loading; another would silently get the saved ones.
        given = {} if self.bonus._declares_state() and self.bonus._fields() else bonus_kwargs or {}
        self._plain_kwargs = {key: value for key, value in given.items() if type(value) in (bool, int, float, str)}
        self._queue: list[Transitions] = []
        self._queued = 0
        self._scores = RecentMoments(2048)
        self._statistics = RewardStatistics()

    @property
    def unused(self) -> bool:
        """Whether the bonus has learnt nothing, here or elsewhere."""
        return self.bonus._untouched

    @property
    def weight(self) -> float:
        """The current weight."""
        usual, off_policy = self._default_weights
        return self.weighting((self._off_policy and off_policy) or usual, self._progress())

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
        # A child of the seed: the seed itself would repeat the policy's random numbers.
        child = np.random.SeedSequence(seed if self._seed is None else self._seed, spawn_key=[_SEED_STREAM])
        self._bind = partial(self._bind_to, observation_space, action_space, default_keys, child, device)
        self._off_policy = off_policy
        self._bind()

    def plan(self, steps_left: int) -> None:
        """Say how many more steps training takes. ``total_timesteps`` overrules it."""
        extends = self.last_step is not None and self.steps >= self.last_step
        self.last_step = self.options.total_timesteps or self.steps + steps_left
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
            batch = replace(batch, episodic=self._episodes.track(batch, learn))
        scores, weight = self._score(batch), self.weight
        if learn:
            self._scaling.update(scores.reshape(-1, self._n_envs))
            self._scores.update(scores)
        # Frozen before its first step, a scaling has nothing to scale by.
        scaled = self._scaling(scores) if learn or self.steps or not self._scaling_name else np.zeros(len(batch))
        if self.steps < self.options.warmup:
            scaled = np.where(self.steps + np.arange(len(batch)) < self.options.warmup, 0, scaled)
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
        if weight == 0 or self.steps <= self.options.warmup:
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
            "format_version": formats.FORMAT_VERSION,
            "options": self.options.stored() | {"fade": self.weighting.fade or False},
            "default_weights": self._default_weights,
            "probe": feature_probe(self.view),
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
        state, before = formats.checked(state), dict(vars(self))
        try:
            self._take_up(state)
        except BaseException:
            vars(self).update(before)
            if self.unused and self.bonus._view is not self.view:
                self._bind()
            raise

    def _take_up(self, state: dict[str, Any]) -> None:
        """Only the last step changes an object that was here before."""
        options, bonus = self._stated.over(state["options"]), self.bonus
        if state["name"] != type(bonus).__name__:
            if self._names_bonus or not self.unused or state["name"] not in class_names():
                raise ValueError(f"The saved bonus is {state['name']}, not {type(bonus).__name__}. Name the same one.")
            self.bonus = make_bonus(state["name"], state["kwargs"])
        self._apply(replace(options, scaling=state["scaling"][0]) if options.scaling == "auto" else options)
        self.options = options
        if self.bonus is not bonus or (options.observation_keys, options.feature_fn) != self._viewed:
            self._bind()
        self.bonus._check_spaces(state["spaces"], "The saved bonus")
        if state["scaling"][0] != self._scaling_name:
            raise ValueError(f"The saved bonus has scaling={state['scaling'][0]!r}. Give the same.")
        if self._plain_kwargs and self._plain_kwargs != state["kwargs"]:
            raise ValueError(f"The saved bonus has other settings: {state['kwargs']}. Give the same in `bonus_kwargs`.")
        warn_of_other_features(self.view, state["probe"])
        self._default_weights = state["default_weights"] or (
            self.bonus.default_weight,
            self.bonus.default_off_policy_weight,
        )
        self.steps, self._plain_kwargs = int(state["steps"]), state["kwargs"]
        restore(self._scaling, state["scaling"][1])
        if state["bandit"] is not None and self.weighting.bandit is not None:
            restore(self.weighting.bandit, state["bandit"])
        self._queue = [] if state["queue"] is None else [Transitions(**state["queue"])]
        self._queued = sum(map(len, self._queue))
        with unchanged_on_error(self.bonus):
            self.bonus.load_state_dict(state["bonus"])
        self.bonus._untouched = False
        if self.bonus is not bonus and hasattr(self, "_n_envs"):
            self.start_episodes(self._n_envs)

    def _apply(self, options: Options) -> None:
        #: The options in force, which after loading include the saved ones.
        self.options = options
        self.weighting = Weight(options.weight, options.fade, has_total=options.total_timesteps is not None)
        scaling = self.bonus.default_scaling if options.scaling == "auto" else options.scaling
        self._scaling_name, self._scaling = make_scaling(scaling)
        self.last_step = options.total_timesteps

    def _bind_to(
        self, space: spaces.Space, actions: spaces.Space, default_keys: Any, seed: np.random.SeedSequence, device: Any
    ) -> None:
        self._viewed = keys, feature_fn = self.options.observation_keys, self.options.feature_fn
        view = View(space, keys or default_keys, feature_fn)  # type: ignore[arg-type]
        # A copy, since spawning from a seed changes it.
        self.bonus._bind(view, actions, copy.deepcopy(seed), device)
        self.view = view

    def _progress(self) -> float:
        return min(1.0, self.steps / self.last_step) if self.last_step else 0.0

    def _score(self, batch: Transitions) -> np.ndarray:
        rows = max(64, _SCORED_BYTES * len(batch) // max(1, sum(each.nbytes for each in leaves(batch.observations))))
        if len(batch) > rows:
            return np.concatenate([self._score(batch[start : start + rows]) for start in range(0, len(batch), rows)])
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
