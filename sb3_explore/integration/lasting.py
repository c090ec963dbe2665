"""An off-policy learner's random actions last, where independent ones would cancel out (Dabney et al. 2021)."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_explore.integration.policies import are_stock
from sb3_explore.rewards.intrinsic import Collected
from sb3_explore.rewards.task_model import TaskModel

# A run of one random action starts at this share of the steps, and goes on with this probability.
_RUN_STARTS, _RUN_GOES_ON = 0.03, 0.93
_OVERRIDES = ("_sample_action", "_excluded_save_params")


def can_last(model: Any) -> bool:
    """gSDE is lasting noise already, and a class that chooses actions in its own way may forbid some."""
    is_plain = isinstance(model.action_space, spaces.Discrete | spaces.Box) and not getattr(model, "use_sde", False)
    return is_plain and are_stock(model._sample_action, model.predict, model.action_space.sample)


class LastingActions:
    """In the episodes that ``task`` asks for, a random action is now and then held for a run of steps."""

    def __init__(self, model: BaseAlgorithm, task: TaskModel, rng: np.random.Generator) -> None:
        self._model, self._task, self._rng = model, task, rng
        space: Any = model.action_space
        size = int(space.n) if isinstance(space, spaces.Discrete) else int(np.prod(space.shape))
        self._noise = rng.standard_normal((model.n_envs, size))
        # All envs begin plain, so that a task that needs no help is never touched.
        self._lasting, self._holding = np.zeros((2, model.n_envs), dtype=bool)
        #: Set before each step of training, so that no other use of the policy is touched.
        self.armed = False
        self._kinds: list[np.ndarray] = []

    def install(self) -> None:
        """Take part in the model's choice of actions."""
        self._kinds = []
        vars(self._model).update(
            _sample_action=self._sample_with_runs, _excluded_save_params=partial(_excluded, self._model)
        )

    def note_step(self, dones: np.ndarray) -> None:
        """Choose for the episodes that begin after this step."""
        self._kinds.append(self._lasting)
        if dones.any():
            self._lasting = np.where(dones, self._rng.random(len(dones)) < self._task.lasting_share, self._lasting)
        self.armed = True

    def note_rollout(self, collected: Collected) -> None:
        """Tell the task's model what the steps since the last call found."""
        assert collected.paid is not None
        kinds, self._kinds, self.armed = np.concatenate(self._kinds), [], False
        self._task.lasting.update(kinds, collected.scores, collected.ends, collected.paid)

    def remove(self) -> None:
        """Leave the model as it was found."""
        for name in _OVERRIDES:
            vars(self._model).pop(name, None)

    def _is_on(self) -> bool:
        armed, self.armed = self.armed, False
        return armed and bool(self._lasting.any())

    def _sample_with_runs(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, np.ndarray]:
        model: Any = self._model
        actions, stored = type(model)._sample_action(model, *args, **kwargs)
        if not self._is_on():
            return actions, stored
        draws = self._rng.random(len(actions))
        starts = ~self._holding & (draws < _RUN_STARTS)
        self._holding = self._lasting & (starts | (self._holding & (draws < _RUN_GOES_ON)))
        self._noise[starts] = self._rng.uniform(-1, 1, self._noise[starts].shape)
        space, held = model.action_space, self._noise[self._holding].clip(-1, 1)
        actions, stored = actions.copy(), stored.copy()
        if isinstance(space, spaces.Discrete):
            actions[self._holding] = stored[self._holding] = held.argmax(axis=1) + space.start
        else:
            held = held.reshape(-1, *space.shape)
            actions[self._holding] = model.policy.unscale_action(held)
            stored[self._holding] = held if model.policy.squash_output else actions[self._holding]
        return actions, stored


def _excluded(model: BaseAlgorithm) -> list[str]:
    return [*type(model)._excluded_save_params(model), *_OVERRIDES]
