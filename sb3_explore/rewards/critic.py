"""A critic of its own for the bonus, whose advantages are weighed against the task's (Burda et al. 2019)."""

import numba
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.utils import explained_variance

from sb3_explore.observations.batches import leaves
from sb3_explore.observations.encoding import width
from sb3_explore.representations.networks import MLP
from sb3_explore.representations.training import adam_step
from sb3_explore.state.moments import RecentMoments
from sb3_explore.state.snapshots import Stateful

_GAMMA, _LAMBDA = 0.99, 0.95
# Bonuses of deviation 1 times this give values of about 1, which a network learns at an ordinary rate.
_REWARD_SIZE = 0.1
_LEARNING_RATE, _BATCH_SIZE, _EPOCHS = 1e-3, 256, 3
# The size of the bonus's advantages while the task has none, for learners that do not normalise them.
_SILENT_SIZE = 0.1
_WINDOW = 2048
# A smooth function of a few coordinates cannot follow walls and doors, so up to this many get waves as further inputs.
# With more, a rollout covers too little of the space, and the critic learns its accidents.
_FEW_COORDINATES, _WAVES, _HIGHEST_FREQUENCY = 3, 64, 8.0
# A critic that fine is worth trusting over a shorter stretch, which takes much of the noise out of the advantages.
_FINE_LAMBDA, _FINE_LEARNING_RATE = 0.7, 3e-3


@numba.njit(cache=True)
def discounted_sums(values: np.ndarray, decays: np.ndarray) -> np.ndarray:
    """x[t] + decays[t] (x[t + 1] + decays[t + 1] (...)), for arrays of shape (steps, envs)."""
    sums = values.copy()
    for step in range(len(values) - 2, -1, -1):
        sums[step] += decays[step] * sums[step + 1]
    return sums


class Waves(th.nn.Module):
    """Whitened coordinates, followed by sines of them in random directions (Rahimi and Recht 2007)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        directions = th.nn.functional.normalize(th.randn(size, _WAVES), dim=0)
        self.frequencies = th.nn.Buffer(directions * _HIGHEST_FREQUENCY ** th.rand(_WAVES))
        self.phases = th.nn.Buffer(2 * th.pi * th.rand(_WAVES))

    def forward(self, points: th.Tensor) -> th.Tensor:
        return th.cat([points, th.addmm(self.phases, points, self.frequencies).sin()], dim=1)


class BonusCritic(Stateful):
    """A small network on flattened observations, apart from the policy, with a random stream of its own.

    Its rewards are centred and its values run across the ends of episodes, so that neither a goal nor a trap is worth
    anything to the bonus for ending one.
    """

    saved = ("_waves", "_network", "_optimizer", "_rng", "_inputs", "_bonuses", "_own_advantages", "_task_advantages")

    def __init__(self, space: spaces.Space, rng: np.random.Generator, device: th.device) -> None:
        self._rng, self._device = rng, device
        size = width(space)
        boxes = [leaf for leaf in leaves(space) if isinstance(leaf, spaces.Box)]
        is_fine = bool(boxes) and size <= _FEW_COORDINATES
        with th.random.fork_rng(devices=[]), th.inference_mode(False):
            th.default_generator.manual_seed(int(rng.integers(2**63)))
            self._waves = (Waves(size) if is_fine else th.nn.Identity()).to(device)
            self._network = MLP(size + is_fine * _WAVES, (64, 64), 1).to(device)
        self._lambda, rate = (_FINE_LAMBDA, _FINE_LEARNING_RATE) if is_fine else (_LAMBDA, _LEARNING_RATE)
        self._optimizer = th.optim.Adam(self._network.parameters(), rate, fused=True)
        self._whitens = is_fine or any(leaf.low.min() < 0 or leaf.high.max() != 1 for leaf in boxes)
        self._inputs = RunningMeanStd(1e-12, (size,))
        self._bonuses = RecentMoments(_WINDOW)
        # A2C's rollouts are too short to have a deviation of their own.
        self._own_advantages, self._task_advantages = RecentMoments(_WINDOW), RecentMoments(_WINDOW)
        self.explained_variance = np.nan

    def advantages(self, rows: np.ndarray, bonuses: np.ndarray) -> np.ndarray:
        """The bonus's advantages over a rollout, with deviation about 1. The critic then learns from it.

        :param rows: Flattened observations that go through the envs, step after step, up to those after the last step.
            They are overwritten.
        :param bonuses: Shape (steps, envs).
        """
        inputs = self._prepared(rows)
        with th.no_grad():
            values = self._network(inputs).cpu().numpy().reshape(-1, bonuses.shape[1])
        self._bonuses.update(bonuses.ravel())
        rewards = _REWARD_SIZE * (bonuses - self._bonuses.mean) / (self._bonuses.std or np.inf)
        errors = rewards + _GAMMA * values[1:] - values[:-1]
        advantages = discounted_sums(errors, np.full(len(errors), _GAMMA * self._lambda))
        returns = (discounted_sums(errors, np.full(len(errors), _GAMMA * _LAMBDA)) + values[:-1]).ravel()
        self.explained_variance = explained_variance(values[:-1].ravel(), returns)
        self._fit(inputs, th.tensor(returns, dtype=th.float32, device=self._device))
        self._own_advantages.update(advantages.ravel())
        return (advantages - self._own_advantages.mean) / (self._own_advantages.std or np.inf)

    def mixed(self, task: np.ndarray | None, own: np.ndarray, weight: float) -> np.ndarray:
        """The task's advantages, plus the bonus's at ``weight`` times their size.

        :param task: None while the task has said nothing, when its advantages are only its critic's error.
        """
        if task is None:
            return _SILENT_SIZE * own
        self._task_advantages.update(task.astype(np.float64).ravel())
        return task + weight * (self._task_advantages.std or _SILENT_SIZE) * own

    def _prepared(self, rows: np.ndarray) -> th.Tensor:
        if self._whitens:
            self._inputs.update(rows[:: 1 + len(rows) // _BATCH_SIZE])
            deviations = np.sqrt(self._inputs.var)
            # The floor keeps faint noise on a constant from being blown up to the size of a signal.
            rows -= self._inputs.mean.astype(np.float32)
            rows /= np.maximum(deviations, 0.1 * min(1.0, deviations.max()) + 1e-8).astype(np.float32)
            rows.clip(-5, 5, out=rows)
        return self._waves(th.from_numpy(rows).to(self._device))

    def _fit(self, inputs: th.Tensor, returns: th.Tensor) -> None:
        with th.enable_grad():
            for _ in range(_EPOCHS if len(returns) >= _BATCH_SIZE else 1):
                for rows in th.from_numpy(self._rng.permutation(len(returns))).to(self._device).split(_BATCH_SIZE):
                    self._optimizer.zero_grad()
                    values = self._network(inputs.index_select(0, rows))[:, 0]
                    th.nn.functional.mse_loss(values, returns[rows]).backward()
                    adam_step(self._optimizer)
