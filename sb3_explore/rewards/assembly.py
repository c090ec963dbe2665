"""The parts of an attachment, built from its arguments or from a saved state."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces

from sb3_explore import _checks
from sb3_explore.bonuses.base import Bonus
from sb3_explore.bonuses.registry import BonusSpec, class_names, make_bonus
from sb3_explore.observations.batches import holds_arrays
from sb3_explore.observations.transitions import Transitions
from sb3_explore.observations.view import View
from sb3_explore.rewards import formats
from sb3_explore.rewards.critic import BonusCritic
from sb3_explore.rewards.options import Options, feature_probe, warn_of_other_features
from sb3_explore.rewards.scaling import make_scaling
from sb3_explore.rewards.statistics import RewardStatistics
from sb3_explore.rewards.task_model import TaskModel
from sb3_explore.rewards.weights import Weight
from sb3_explore.state.moments import RecentMoments
from sb3_explore.state.snapshots import restore, snapshot, unchanged_on_error

_SEED_STREAM = 0xB0
#: The bonus behind the name "recipe" when neither a weight nor settings are stated, and all that have had the name.
_RECIPE, _RECIPES = "part_count", ("Recipe", "PartCount")


class Assembly:
    """A bonus with its view, scaling and weight. The arguments are those of ``BonusCallback``."""

    #: The step at which training ends, if it is known.
    last_step: int | None

    def __init__(
        self,
        bonus: BonusSpec | None = None,
        weight: Any = None,
        bonus_kwargs: dict[str, Any] | None = None,
        *,
        seed: int | None = None,
        single_env: bool = False,
        **options: Any,
    ) -> None:
        self._stated = Options(weight, **options).checked()
        self._seed = None if seed is None else _checks.integer("seed", seed, at_least=0)
        is_recipe = (bonus is None or bonus == "recipe") and not bonus_kwargs
        #: Whether the weight is left to this package, which then puts the task's reward in its canonical form.
        self.automatic = self._stated.leaves_weight_open
        self.bonus = make_bonus(_RECIPE if is_recipe and self.automatic else bonus or "recipe", bonus_kwargs)
        self.automatic &= not _states_own_weight(self.bonus)
        if self.automatic:
            self.bonus._go_automatic(single_env)
        # The saved bonuses that may take the place of this one.
        self._replaceable = () if not is_recipe else _RECIPES if bonus else tuple(class_names())
        self._default_weights = self.bonus.default_weight, self.bonus.default_off_policy_weight
        self.task: TaskModel | None = None
        self.critic: BonusCritic | None = None
        #: With an on-policy learner, from 1 to 0: how much the policy that explores still needs the bonus.
        self.need = 1.0
        self._off_policy = self._values_entropy = False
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
    def _is_replayed(self) -> bool:
        """Whether the automatic weight serves an off-policy learner, which does not normalise what it learns from."""
        return self.automatic and self._off_policy

    def uses(self, part: str) -> bool:
        """Whether a part of the recipe that can be switched is on: as stated, or else if the weight is automatic."""
        stated = getattr(self.options, part)
        return self.automatic if stated is None else stated

    def random_stream(self, part: str) -> np.random.Generator:
        """A generator for that part alone, which does not repeat itself in a resumed run."""
        key = [_SEED_STREAM + 1, self.steps, *part.encode()]
        return np.random.default_rng(np.random.SeedSequence(self._seed_sequence.entropy, spawn_key=key))

    def attach(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        seed: int | None = None,
        device: th.device | str = "cpu",
        off_policy: bool = False,
        gamma: float | None = None,
        takes_advantages: bool = False,
        values_entropy: bool = False,
        default_keys: Sequence[str] | None = None,
    ) -> None:
        """Bind the bonus to an env's spaces. One that has already learnt is only checked against them.

        :param gamma: The learner's discount, if the attachment can see it.
        :param takes_advantages: Whether the learner can be handed advantages, and so the bonus can have a critic.
        :param values_entropy: Whether the learner's values include the entropy of its policy, as SAC's do.
        """
        if not holds_arrays(action_space):
            raise ValueError(f"A bonus cannot read the action space {action_space}. Use Gymnasium's TransformAction.")
        # A child of the seed: the seed itself would repeat the policy's random numbers.
        child = np.random.SeedSequence(seed if self._seed is None else self._seed, spawn_key=[_SEED_STREAM])
        self._bind = partial(self._bind_to, observation_space, action_space, default_keys, child, device)
        self._off_policy, self._learner_gamma, self._takes_advantages = off_policy, gamma, takes_advantages
        self._values_entropy = values_entropy
        if self._is_replayed and not self.steps:
            self._apply(self.options)
        self._bind()

    def state_dict(self) -> dict[str, Any]:
        """Everything that was learnt, as builtins and NumPy arrays. Running episodes are not kept."""
        return {
            "format_version": formats.FORMAT_VERSION,
            "options": self.options.stored() | {"fade": self.weighting.fade or False},
            "default_weights": self._default_weights,
            "automatic": self.automatic,
            "task": snapshot(self.task),
            "critic": snapshot(self.critic),
            "probe": feature_probe(self.view),
            "name": type(self.bonus).__name__,
            "spaces": self.bonus._spaces(),
            # As an array, it keeps SB3 from saving this dict as JSON, which would change its types.
            "steps": np.array(self.steps),
            "kwargs": self._plain_kwargs,
            "bonus": self.bonus.state_dict(),
            "scaling": (self._scaling_name, snapshot(self._scaling)),
            "bandit": snapshot(self.weighting.bandit),
            "search": None,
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
            if not self.unused or state["name"] not in self._replaceable:
                raise ValueError(f"The saved bonus is {state['name']}, not {type(bonus).__name__}. Name the same one.")
            self.bonus = make_bonus(state["name"], state["kwargs"])
        self.automatic = state["automatic"] and options.leaves_weight_open
        self._apply(replace(options, scaling=state["scaling"][0]) if options.scaling == "auto" else options)
        self.options = options
        if self.bonus is not bonus or (options.observation_keys, options.feature_fn) != self._viewed:
            self._bind()
        self._build_helpers()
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
        for part, stored in ((self.task, state["task"]), (self.critic, state["critic"])):
            if part is not None and stored is not None:
                restore(part, stored)
        self._queue = [] if state["queue"] is None else [Transitions(**state["queue"])]
        self._queued = sum(map(len, self._queue))
        with unchanged_on_error(self.bonus):
            self.bonus.load_state_dict(state["bonus"])
        self.bonus._untouched = False

    def _apply(self, options: Options) -> None:
        #: The options in force, which after loading include the saved ones.
        self.options = options
        has_total = options.total_timesteps is not None
        # A bonus that yields by itself fades only when asked to.
        self.weighting = Weight(
            options.weight, has_total if self.automatic and options.fade is None else options.fade, has_total
        )
        scaling = self.bonus.default_scaling if options.scaling == "auto" else options.scaling
        if self._is_replayed and options.scaling == "auto":
            # A centred bonus would make ending an episode in a known place worth more than going on.
            scaling = "mean"
        self._scaling_name, self._scaling = make_scaling(scaling)
        self.last_step = options.total_timesteps

    def _bind_to(
        self, space: spaces.Space, actions: spaces.Space, default_keys: Any, seed: np.random.SeedSequence, device: Any
    ) -> None:
        self._viewed = keys, feature_fn = self.options.observation_keys, self.options.feature_fn
        view = View(space, keys or default_keys, feature_fn)  # type: ignore[arg-type]
        # A copy, since spawning from a seed changes it.
        self.bonus._bind(view, actions, copy.deepcopy(seed), device)
        self.view, self._seed_sequence, self._action_space = view, seed, actions
        if not self.steps:
            self._build_helpers()

    def _build_helpers(self) -> None:
        options = self.options
        if options.critic and not self._takes_advantages:
            raise ValueError("`critic=True` needs an on-policy learner, such as PPO. Leave it out.")
        needs_task = not self._takes_advantages and (self.automatic or options.lasting_actions)
        self.task = TaskModel(self._action_space) if needs_task else None
        self.critic = None
        if self._takes_advantages and self.uses("critic"):
            self.critic = BonusCritic(self.view.space, self.random_stream("critic"), self.bonus.device)


def _states_own_weight(bonus: Bonus) -> bool:
    """A user's class that sets a default weight has stated one, in the task's own units."""
    own = [vars(owner) for owner in type(bonus).__mro__ if not owner.__module__.startswith("sb3_explore.")]
    return any({"default_weight", "default_off_policy_weight"} & members.keys() for members in [vars(bonus), *own])
