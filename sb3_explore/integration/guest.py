"""Rollouts of other policies on a model's env, between its own, with nothing on the model replaced."""

import copy
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from sb3_explore.integration.policies import freeze_alike, give_weights

_POSITION = ("num_timesteps", "_last_obs", "_last_episode_starts", "_last_lstm_states")


class Guests(BaseCallback):
    """Lends the model's env and its empty rollout buffer to a shallow copy of the model that has another policy.

    The callbacks of ``learn`` get every hook of such a rollout, and their ``model`` stays the user's.

    :param learn: The ``locals`` of the model's ``learn``.
    """

    def __init__(self, model: Any, learn: Mapping[str, Any]) -> None:
        super().__init__()
        self._host, self._company, self._log_interval = model, learn["callback"], learn.get("log_interval")
        self._options = {name: learn[name] for name in ("use_masking",) if name in learn}
        self._rollouts = 0

    def play(self, policy: Any, trains: bool, mirrors: bool, is_cut_short: bool, pace: float = 1.0) -> bool:
        """Collect one rollout, from the start of one of the host's. Returns False if it was stopped before its end.

        :param mirrors: The policy is a copy of the host's, which is to end up as if it had made the update itself.
        :param is_cut_short: Stop the rollout with one step to go.
        :param pace: A factor on the learning rate.
        """
        host = self._host
        self._stop_at = host.num_timesteps + (host.n_steps - 1) * host.n_envs if is_cut_short else np.inf
        # A copy for each rollout, since a callback may change the host's settings at any time.
        self.model = guest = copy.copy(host)
        for name, value in vars(host).items():
            if callable(value) and callable(getattr(type(host), name, None)):
                delattr(guest, name)  # a method that was replaced on the host would act on the host
        guest.policy, guest.ep_info_buffer, guest.ep_success_buffer = policy, deque(maxlen=0), deque(maxlen=0)
        guest.lr_schedule = lambda progress: pace * host.lr_schedule(progress)
        guest._logger = host.logger if mirrors else Logger(None, [])
        if not guest.collect_rollouts(host.env, self, host.rollout_buffer, host.n_steps, **self._options):
            move_past_step(host, self.locals)
            return False
        for model in (host, guest):
            model._update_current_progress_remaining(host.num_timesteps, host._total_timesteps)
        self._rollouts += 1
        if self._log_interval and self._rollouts % self._log_interval == 0:
            host.dump_logs()
        if mirrors:
            give_weights(policy, host.policy, is_alike=True)  # a callback may have written to them
        if trains:
            before = dict(vars(guest))
            freeze_alike(policy, host.policy)
            guest.train()
        if trains and mirrors:
            vars(host).update({name: new for name, new in vars(guest).items() if new is not before.get(name)})
        return True

    def start_next_rollout(self) -> None:
        """Leave the buffer and the callbacks as ``play`` found them."""
        self._host.rollout_buffer.reset()
        self._company.on_rollout_start()

    def update_locals(self, locals_: dict[str, Any]) -> None:
        self.locals = locals_
        self._hand_back()
        self._company.update_locals(locals_ | {"self": self._host, "callback": self._company})

    def _on_step(self) -> bool:
        return self._company.on_step() and self.num_timesteps < self._stop_at

    def _on_rollout_end(self) -> None:
        self._hand_back()
        self._company.on_rollout_end()

    def _hand_back(self) -> None:
        guest = vars(self.model)
        vars(self._host).update({name: guest[name] for name in _POSITION if name in guest})


def move_past_step(model: Any, step: Mapping[str, Any]) -> None:
    """When a callback stops a rollout, SB3 leaves the model at the observations before the last step."""
    model._last_obs, model._last_episode_starts = step["new_obs"], step["dones"]


class OwnEpisodes:
    """Keeps ``rollout/ep_rew_mean`` to the learner's episodes. SB3 would count any that ends in its rollout."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._kept = copy.copy(model)
        self._kept.ep_info_buffer, self._kept.ep_success_buffer = map(copy.copy, _buffers(model))

    def add(self, info: dict[str, Any]) -> None:
        """Take in the last ``info`` of an episode that was the learner's."""
        type(self._kept)._update_info_buffer(self._kept, [info], np.ones(1, bool))

    def show(self) -> None:
        """Put them in the place of those that SB3 has collected."""
        for shown, kept in zip(_buffers(self._model), _buffers(self._kept), strict=True):
            shown.clear()
            shown.extend(kept)


def _buffers(model: Any) -> tuple[deque[Any], deque[Any]]:
    return model.ep_info_buffer, model.ep_success_buffer
