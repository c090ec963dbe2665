"""The recommended way to attach a bonus: one callback, and the env is left alone."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from sb3_explore import _checks
from sb3_explore.bonuses.base import Bonus
from sb3_explore.bonuses.registry import BonusSpec
from sb3_explore.bonuses.reward import Collected, IntrinsicReward
from sb3_explore.callbacks.checkpoint import carries_state, resume_from, save_with
from sb3_explore.callbacks.replay import BonusReplay
from sb3_explore.callbacks.rollout import add_to_rollout
from sb3_explore.callbacks.steps import RawSteps


class BonusCallback(BaseCallback):
    """Adds an exploration bonus to what an on- or off-policy SB3 algorithm learns from.

    Logged returns and evaluations stay the task's own, and the bonus is saved inside the model's zip.

    :param bonus: A registered name, a dotted path, ``{name: kwargs}``, a class or an instance.
    :param weight: A number, an SB3 schedule or ``"bandit"``. By default the bonus's own weight, which fades to zero.
    :param bonus_kwargs: Arguments for the bonus's constructor.
    :param replay: For off-policy learners: ``"rescore"`` samples with the bonus as it is now, or use the value
        ``"stored"`` at collection. The weight is the current one either way.
    :param resume: Take up the bonus state that the model carries, if this callback's bonus is unused.
    :param verbose: As in SB3.
    :param options: ``scaling``, ``fade``, ``total_timesteps``, ``warmup``, ``observation_keys``, ``feature_fn`` and
        ``seed``, which all attachments share.
    """

    def __init__(
        self,
        bonus: BonusSpec = "recipe",
        weight: Any = None,
        bonus_kwargs: dict[str, Any] | None = None,
        *,
        replay: str = "rescore",
        resume: bool = True,
        verbose: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(verbose)
        self._rescore = _checks.choice("replay mode", replay, ["rescore", "stored"]) == "rescore"
        self._resume = _checks.flag("resume", resume)
        arguments = {"bonus": bonus, "weight": weight, "bonus_kwargs": bonus_kwargs, **options}
        self._reward = IntrinsicReward.for_attachment(BonusCallback, arguments)
        self._replay: BonusReplay | None = None
        self._trained: Any = None
        self._pending: list[tuple[np.ndarray, int]] = []

    @property
    def bonus(self) -> Bonus:
        """The bonus itself."""
        return self._reward.bonus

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
            default_keys=keys,
        )
        if self._resume and self._reward.unused:
            resume_from(model, self._reward)

    def _on_training_start(self) -> None:
        if sum(isinstance(callback, BonusCallback) for callback in _flattened(self.locals.get("callback"))) > 1:
            raise ValueError(
                "There are two bonus callbacks, and a model carries one bonus. "
                "Keep one; bonus='sum' and bonus='product' combine two bonuses."
            )
        model, reward = self.model, self._reward
        if reward.steps and not carries_state(model):
            warnings.warn(
                f"This BonusCallback brings {reward.steps:,} steps of experience from another model. "
                "For an independent run, make a new one.",
                stacklevel=2,
            )
        reward.plan(self.locals["total_timesteps"] - model.num_timesteps)
        self._steps_before = reward.steps
        if self.locals.get("reset_num_timesteps", True) or self._trained != (model, model.env):
            reward.start_episodes(model.n_envs)
        self._trained = (model, model.env)
        self._steps.start(reward.view)
        self._pending = []
        off_policy = isinstance(model, OffPolicyAlgorithm)
        self._replay = BonusReplay(model, reward, self._steps, self._rescore) if off_policy else None  # type: ignore[arg-type]
        save_with(model, reward)

    def _on_rollout_start(self) -> None:
        if self._replay is not None:
            vars(self.model)["replay_buffer"] = self._replay.buffer

    def _on_step(self) -> bool:
        row = 0 if self._replay is None else self._replay.buffer.pos
        self._steps.record(self.locals)
        self._pending.append((self._steps.task_rewards(self.locals), row))
        return True

    def _on_rollout_end(self) -> None:
        collected = self._collect()
        if self._replay is None:
            add_to_rollout(self.model.rollout_buffer, collected.rewards)  # type: ignore[attr-defined]
        else:
            vars(self.model)["replay_buffer"] = self._replay
        for key, value in self._reward.logs().items():
            self.logger.record(key, value)

    def _on_training_end(self) -> None:
        self._on_rollout_start()
        self._steps.stop()
        if self._pending:
            self._collect()
        if self._reward.steps > self._steps_before:
            self._reward.flush()

    def _collect(self) -> Collected:
        (task_rewards, rows), self._pending = zip(*self._pending, strict=True), []
        collected = self._reward.collect(self._steps.recorder.take(), np.concatenate(task_rewards))
        if self._replay is not None:
            self._replay.store(list(rows), collected)
        return collected


def _flattened(callback: Any) -> Iterator[Any]:
    if isinstance(callback, CallbackList):
        for child in callback.callbacks:
            yield from _flattened(child)
    else:
        yield callback
