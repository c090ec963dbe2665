"""The recommended way to attach a bonus: one callback, and the env is left alone."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from sb3_explore import _checks
from sb3_explore.bonuses.base import Bonus
from sb3_explore.bonuses.registry import BonusSpec
from sb3_explore.diagnosis.report import Report
from sb3_explore.diagnosis.watch import RunWatch
from sb3_explore.integration.checkpoint import carries_state, resume_from, save_with
from sb3_explore.integration.feeds import OffPolicyFeed, OnPolicyFeed
from sb3_explore.integration.lasting import LastingActions, can_last
from sb3_explore.integration.rare_actions import has_discrete_actions
from sb3_explore.integration.rehearsal import can_rehearse
from sb3_explore.integration.replay import BonusReplay
from sb3_explore.integration.steps import RawSteps
from sb3_explore.integration.value_guard import can_guard
from sb3_explore.rewards.intrinsic import Collected, IntrinsicReward
from sb3_explore.rewards.options import SETTINGS_HINT


class BonusCallback(BaseCallback):
    """Adds an exploration bonus to what an on- or off-policy SB3 algorithm learns from.

    Logged returns and evaluations stay the task's own, and the bonus is saved inside the model's zip.

    :param bonus: A registered name, a dotted path, ``{name: kwargs}``, a class or an instance. By default the one
        that the model was saved with, or else the recipe.
    :param weight: A number, an SB3 schedule or ``"bandit"``: the learner then gets task + weight x bonus. By default
        the weight is automatic: it does not depend on the task's units, and falls as more episodes are rewarded.
    :param bonus_kwargs: Arguments for the bonus's constructor.
    :param replay: For off-policy learners: ``"rescore"`` samples with the bonus as it is now, or use the value
        ``"stored"`` at collection. The weight is the current one either way.
    :param resume: Take up the bonus state that the model carries, if this callback's bonus is unused. Arguments that
        are left out then take their saved values.
    :param verbose: As in SB3.
    :param scaling: ``"mean"``, ``"standardize"``, ``"return"``, ``{name: kwargs}``, or None to leave scores as they
        are. By default the bonus's own.
    :param fade: The shares of training (start, end) between which the weight falls to zero. True means (0.5, 0.9).
    :param total_timesteps: The length of the whole training, over all calls of ``learn``, for a weight that fades.
    :param warmup: The number of first steps in which the bonus learns but adds nothing.
    :param observation_keys: The keys of a Dict observation that the bonus sees.
    :param feature_fn: Maps a batch of observations to the array that the bonus sees. A dotted path works too.
    :param seed: By default derived from the model's seed.
    :param critic: Give the bonus a critic of its own, with an on-policy learner. ``weight`` is then the size of its
        advantages beside the task's. This and the next four are on by default, unless a weight is stated.
    :param rehearse: Imitate the rare episodes that the task rewarded, with PPO, A2C and MaskablePPO.
    :param lasting_actions: Let random actions last for several steps, in as many episodes as that finds more in.
    :param guard_values: Keep the values of DQN and QR-DQN within what the rewards allow, and widen the gaps between
        them. It needs an automatic weight.
    :param rare_actions: Keep every discrete action in the policy until the task is learnt. It needs the bonus's critic.
    """

    @_checks.suggesting(SETTINGS_HINT)
    def __init__(
        self,
        bonus: BonusSpec | None = None,
        weight: Any = None,
        bonus_kwargs: dict[str, Any] | None = None,
        *,
        replay: str | None = None,
        resume: bool = True,
        verbose: int = 0,
        scaling: Any = "auto",
        fade: bool | Sequence[float] | None = None,
        total_timesteps: int | None = None,
        warmup: int = 0,
        observation_keys: Sequence[str] | None = None,
        feature_fn: Callable[[Any], Any] | str | None = None,
        seed: int | None = None,
        critic: bool | None = None,
        rehearse: bool | None = None,
        lasting_actions: bool | None = None,
        guard_values: bool | None = None,
        rare_actions: bool | None = None,
    ) -> None:
        if isinstance(bonus, dict) and isinstance(weight, dict) and "self" in bonus:
            raise TypeError("learn() was given the class BonusCallback. Add the brackets: callback=BonusCallback().")
        super().__init__(verbose)
        self._resume = _checks.flag("resume", resume)
        self._reward = IntrinsicReward(
            bonus,
            weight,
            bonus_kwargs,
            replay=replay,
            scaling=scaling,
            fade=fade,
            total_timesteps=total_timesteps,
            warmup=warmup,
            observation_keys=observation_keys,
            feature_fn=feature_fn,
            seed=seed,
            critic=critic,
            rehearse=rehearse,
            lasting_actions=lasting_actions,
            guard_values=guard_values,
            rare_actions=rare_actions,
        )
        self._watch = RunWatch(self._reward)
        self._feed: Any = None
        self._lasting: LastingActions | None = None
        self._trained: Any = None

    @property
    def bonus(self) -> Bonus:
        """The bonus itself."""
        return self._reward.bonus

    def report(self, coordinates: Sequence[int | str] | None = None) -> Report:
        """How the run has gone so far. Print it, or ``save`` it as a page with maps and curves.

        :param coordinates: The two coordinates of the heat maps, by number or by name. By default the slowest two.
        """
        return self._watch.report(coordinates)

    def _init_callback(self) -> None:
        model = self.model
        if not isinstance(model, OnPolicyAlgorithm | OffPolicyAlgorithm):
            raise TypeError(
                f"BonusCallback cannot reach {type(model).__name__}, which learns from neither a rollout buffer nor a "
                "replay buffer. Use an on- or off-policy algorithm, such as PPO or DQN."
            )
        if self.parent is not None:
            raise ValueError(
                f"Inside {type(self.parent).__name__}, BonusCallback would miss most steps. "
                "Give it to learn() directly, or in a list."
            )
        if isinstance(model, OffPolicyAlgorithm) and isinstance(model.replay_buffer, BonusReplay):
            model.replay_buffer = model.replay_buffer.buffer
        self._steps = RawSteps(model)
        keys = None
        if isinstance(getattr(model, "replay_buffer", None), HerReplayBuffer):
            # HER relabels the goal, and a new goal is not a new state.
            keys = [key for key in self._steps.observation_space.keys() if key != "desired_goal"]  # type: ignore[attr-defined]  # noqa: SIM118
        self._reward.attach(
            self._steps.observation_space,
            self._steps.action_space,
            seed=model.seed,
            device=model.device,
            off_policy=isinstance(model, OffPolicyAlgorithm),
            gamma=model.gamma,
            takes_advantages=isinstance(model, OnPolicyAlgorithm),
            values_entropy=hasattr(model, "log_ent_coef"),
            default_keys=keys,
        )
        if self._resume and self._reward.unused:
            resume_from(model, self._reward)
        _check_parts(model, self._reward)

    def _on_training_start(self) -> None:
        _check_company(list(_flattened(self.locals.get("callback"))))
        model, reward = self.model, self._reward
        if reward.steps and not carries_state(model):
            warnings.warn(
                f"This BonusCallback brings {reward.steps:,} steps of experience from another model. "
                "For an independent run, make a new one.",
                stacklevel=2,
            )
        reward.plan(self.locals["total_timesteps"] - model.num_timesteps)
        self._steps_before = reward.steps
        is_same_run = self._trained == (model, model.env)
        self._trained = (model, model.env)
        self._steps.start(reward.view)
        self._watch.start(model, continues=is_same_run and not self.locals.get("reset_num_timesteps", True))
        self._pending: list[tuple[np.ndarray, np.ndarray]] = []
        self._pieces: list[Collected] = []
        feed: Any = OffPolicyFeed if isinstance(model, OffPolicyAlgorithm) else OnPolicyFeed
        self._feed = feed(model, reward, self._steps, self._feed if is_same_run else None)
        if self.locals.get("reset_num_timesteps", True) or not is_same_run:
            reward.start_episodes(model.n_envs)
            self._feed.start_episodes()
            self._lasting = None
        if reward.task is not None and reward.uses("lasting_actions") and can_last(model):
            self._lasting = self._lasting or LastingActions(model, reward.task, reward.random_stream("lasting"))
            self._lasting.install()
        save_with(model, reward)

    def _on_rollout_start(self) -> None:
        self._feed.before_rollout()
        if self._lasting is not None:
            self._lasting.armed = True

    def _on_step(self) -> bool:
        step = self.locals
        self._steps.record(step)
        self._pending.append((self._steps.task_rewards(step), self._steps.offered_rewards(step)))
        self._reward.note_episodes(step["infos"], step["dones"])
        self._feed.note_step(step)
        if self._lasting is not None:
            self._lasting.note_step(step["dones"])
        if isinstance(self.model, OnPolicyAlgorithm) and self._steps.recorder.is_full(self.model.n_steps):
            self._score_pending()
        return True

    def _on_rollout_end(self) -> None:
        self._feed.after_rollout(self._collect())
        for key, value in self._reward.logs().items():
            self.logger.record(key, value)

    def _on_training_end(self) -> None:
        self._steps.stop()
        self._feed.finish(self._collect() if self._pending or self._pieces else None)
        if self._lasting is not None:
            self._lasting.remove()
        if self._reward.steps > self._steps_before:
            self._reward.flush()
            self._watch.finish()

    def _score_pending(self) -> None:
        (task, offered), self._pending = map(np.concatenate, zip(*self._pending, strict=True)), []
        batch = self._steps.recorder.take()
        self._pieces.append(collected := self._reward.collect(batch, task, offered=offered))
        self._watch.observe(batch, task, offered, collected)
        self._feed.note_batch(batch)

    def _collect(self) -> Collected:
        if self._pending:
            self._score_pending()
        collected, self._pieces = self._reward.joined(self._pieces), []
        if self._lasting is not None:
            self._lasting.note_rollout(collected)
        return collected


def _check_parts(model: Any, reward: IntrinsicReward) -> None:
    for part, possible, needs in (
        ("rehearse", can_rehearse(model), "an on-policy learner that is neither recurrent nor TRPO"),
        ("lasting_actions", can_last(model), "Discrete or Box actions, and no gSDE"),
        ("guard_values", can_guard(model) and reward.automatic, "DQN or QR-DQN, and no stated weight"),
        ("rare_actions", has_discrete_actions(model) and reward.critic, "discrete actions, and the bonus's critic"),
    ):
        if getattr(reward.options, part) and not possible:
            raise ValueError(f"`{part}=True` needs {needs}. Leave it out.")


def _check_company(callbacks: list[Any]) -> None:
    if sum(isinstance(callback, BonusCallback) for callback in callbacks) > 1:
        raise ValueError(
            "There are two bonus callbacks, and a model carries one bonus. "
            "Keep one; bonus='sum' and bonus='product' combine two bonuses."
        )
    if any(owner.__name__ == "ParallelTrainCallback" for callback in callbacks for owner in type(callback).__mro__):
        raise ValueError(
            "RL Zoo's ParallelTrainCallback trains a copy of the model, which BonusCallback cannot reach. "
            "Leave it out, or use VecBonusWrapper instead of the callback."
        )


def _flattened(callback: Any) -> Iterator[Any]:
    if isinstance(callback, CallbackList):
        for child in callback.callbacks:
            yield from _flattened(child)
    else:
        yield callback
