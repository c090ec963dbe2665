"""RLeXplore's bonuses at their defaults, attached correctly, so that methods are compared and not glue.

Install it beside SB3: pip install --no-deps rllte-core==1.0.1 termcolor pynvml==11.5.0
"""

import time
from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from sb3_explore.integration.rollout import add_to_rollout
from sb3_explore.integration.steps import RawSteps
from sb3_explore.observations.encoding import flatten
from sb3_explore.observations.view import View

FIELDS = ("observations", "actions", "rewards", "terminateds", "truncateds", "next_observations")
OFF_POLICY_CHUNK = 256


class RLeXploreCallback(BaseCallback):
    """Gives it true successors and one-hot states, and adds its bonus to the advantages or the stored rewards.

    :param make_env: For the 2,560 random steps in each env with which its RND first measures the observations. They
        are not counted against the budget. Without it, the first rollout serves instead.
    """

    def __init__(self, name: str, make_env: Any = None) -> None:
        super().__init__()
        self.name, self.make_env = name, make_env
        #: CPU time inside its ``watch`` and ``compute`` alone.
        self.seconds = 0.0

    def _on_training_start(self) -> None:
        from rllte.xplore import reward

        peer = getattr(reward, self.name)
        if self.make_env is None:
            self.peer = type(self.name, (peer,), {"init_normalization": lambda _: None})(self.training_env)
        else:
            spare = make_vec_env(lambda: gym.wrappers.FlattenObservation(self.make_env()), self.model.n_envs, 0)
            self.peer = peer(spare)
        self.steps = RawSteps(self.model)
        self.steps.start(View(self.steps.observation_space))
        self.pending: list[list[th.Tensor]] = []

    def _on_step(self) -> bool:
        self.steps.record(self.locals)
        batch, space = self.steps.recorder.take(), self.steps.observation_space
        before, after = flatten(space, batch.observations), flatten(space, batch.next_observations)
        ends = batch.terminated.astype(np.float32), batch.truncated.astype(np.float32)
        step = [th.tensor(array) for array in (before, batch.actions, self.locals["rewards"], *ends, after)]
        self.timed(self.peer.watch, *step)
        self.pending.append(step)
        return True

    def _on_rollout_end(self) -> None:
        model: Any = self.model
        on_policy = isinstance(model, OnPolicyAlgorithm)
        if not on_policy and len(self.pending) < OFF_POLICY_CHUNK:
            return
        samples = dict(zip(FIELDS, map(th.stack, zip(*self.pending, strict=True)), strict=True))
        bonuses = self.timed(self.peer.compute, samples).numpy().astype(np.float64)
        if on_policy:
            add_to_rollout(model.rollout_buffer, bonuses)
        else:
            model.replay_buffer.rewards[model.replay_buffer.pos - len(bonuses) + np.arange(len(bonuses))] += bonuses
        self.pending = []

    def timed(self, function: Any, *args: Any) -> Any:
        start = time.process_time()
        result = function(*args)
        self.seconds += time.process_time() - start
        return result
