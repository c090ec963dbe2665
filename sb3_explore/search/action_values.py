"""What it is worth to hold a continuous action at an end or the middle of its range, by Q-learning from a memory."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch as th
from torch import nn

from sb3_explore.observations.hashing import hash_rows
from sb3_explore.representations.training import adam_step
from sb3_explore.search.returns import FEWEST, record_level
from sb3_explore.state.snapshots import Stateful

LEVELS = 3
_BYTES = 2**23
_WIDTH, _LEARNING_RATE, _BATCH_SIZE, _TARGET_EVERY = 128, 1e-3, 256, 50
# The largest rewards are scaled to this, so that values are about 1.
_REWARD_SIZE = 0.2
# Rewards that stand out fill this share of a batch. Until so many are known, rare states get a bonus of this share.
_STANDING_OUT, _ENOUGH, _BONUS = 0.1, 20, 0.3
_CELLS_PER_DEVIATION = 1.5
# The levels' values differ far less than the states' do, and their outputs are scaled by this.
_DIFFERENCE = 0.3
# A coordinate's middle and spread are measured on up to this many states. The spread is at least this many deviations.
_MEASURED, _LEAST_SPREAD = 4096, 0.25
# The quartiles of a normal distribution are this many deviations apart.
_NORMAL_QUARTILES = 1.35


class Holds(NamedTuple):
    """A row for each time that an action was held."""

    states: np.ndarray
    levels: np.ndarray
    #: The discounted sum of its rewards, and the discount on what follows, which is 0 after a termination.
    rewards: np.ndarray
    discounts: np.ndarray
    successors: np.ndarray


class ActionValues(Stateful):
    """Each coordinate of the action has a value for each level, and an action's is their mean (Seyde et al. 2023).

    :param size: The number of coordinates in a state, and ``action_size`` that in an action.
    """

    saved = ("seen", "_memory", "_network", "_target", "_optimizer", "_mean", "_deviation", "updates", "_rng")

    def __init__(self, size: int, action_size: int, rng: np.random.Generator) -> None:
        self._rng, self._capacity = rng, _BYTES // (4 * (2 * size + action_size + 2))
        self._memory = Holds(*(np.zeros((0, *shape), np.float32) for shape in ([size], [action_size], [], [], [size])))
        self._waiting: list[Holds] = []
        #: The number of holds that were ever added.
        self.seen = 0
        with th.random.fork_rng(devices=[]), th.inference_mode(False):
            th.default_generator.manual_seed(int(rng.integers(2**63)))
            layers = nn.Linear(size, _WIDTH), nn.LayerNorm(_WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
            self._network = nn.Sequential(*layers, last := nn.Linear(_WIDTH, 1 + LEVELS * action_size))
            last.weight.data *= 0.1
            self._target = copy.deepcopy(self._network)
        self._optimizer = th.optim.Adam(self._network.parameters(), _LEARNING_RATE, fused=True)
        self._mean, self._deviation, self.updates = np.zeros(size, np.float32), np.ones(size, np.float32), 0

    def add(self, holds: Holds) -> None:
        """Keep them, in the place of the oldest if need be."""
        self._waiting.append(holds)
        self.seen += len(holds.rewards)

    def state_dict(self) -> dict[str, Any]:
        self._merge()
        return super().state_dict()

    def best_levels(self, states: np.ndarray) -> np.ndarray:
        """For each state, the best level of each coordinate of the action."""
        with th.no_grad():
            return _values(self._network, self._whitened(states)).argmax(dim=2).numpy()

    def fit(self, steps: int, contrast: float = 1.0) -> None:
        """Take gradient steps.

        :param contrast: A factor on what each level is worth less than the best one (Baird 1999). It changes neither
            which is best nor its value (Bellemare et al. 2016).
        """
        self._merge()
        before, levels, rewards, discounts, after = self._memory
        self._mean, self._deviation = _middle_and_spread(after)
        states, successors, chosen = self._whitened(before), self._whitened(after), th.tensor(levels).long()[..., None]
        stand_out = np.flatnonzero(rewards > record_level(rewards))
        rewards = rewards / (np.partition(np.abs(rewards), -FEWEST)[-FEWEST] or np.abs(rewards).max() or 1)
        if len(stand_out) < _ENOUGH:
            rewards += _BONUS * _rarities(successors.numpy())
        gains, decays = th.tensor(_REWARD_SIZE * rewards), th.tensor(discounts)
        batches = self._rng.integers(len(rewards), size=(steps, _BATCH_SIZE))
        if len(stand_out):
            favoured = batches[:, : int(_STANDING_OUT * _BATCH_SIZE)]
            favoured[:] = self._rng.choice(stand_out, favoured.shape)
        for rows in th.from_numpy(batches):
            with th.no_grad():
                targets = gains[rows] + decays[rows] * _values(self._target, successors[rows]).amax(dim=2).mean(dim=1)
                if contrast > 1:
                    known = _values(self._target, states[rows])
                    lacks = known.amax(dim=2, keepdim=True) - known.gather(2, chosen[rows])
                    targets -= (1 - 1 / contrast) * lacks.mean(dim=(1, 2))
            with th.enable_grad():
                values = _values(self._network, states[rows]).gather(2, chosen[rows]).mean(dim=(1, 2))
                self._optimizer.zero_grad()
                nn.functional.smooth_l1_loss(values, targets).backward()
            adam_step(self._optimizer)
            self.updates += 1
            if self.updates % _TARGET_EVERY == 0:
                self._target.load_state_dict(self._network.state_dict())

    def _merge(self) -> None:
        columns, self._waiting = zip(self._memory, *self._waiting, strict=True), []
        self._memory = Holds(*(np.concatenate(each, dtype=np.float32)[-self._capacity :] for each in columns))

    def _whitened(self, states: np.ndarray) -> th.Tensor:
        """Far states are drawn in, but stay apart."""
        return th.from_numpy(np.arcsinh((states - self._mean) / np.where(self._deviation, self._deviation, 1)))


def _middle_and_spread(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By quartiles, so that a few episodes in which a joint spins on do not blur the states where control is fine."""
    low, middle, high = np.quantile(states[:: 1 + len(states) // _MEASURED], [0.25, 0.5, 0.75], axis=0)
    spread = np.maximum((high - low) / _NORMAL_QUARTILES, _LEAST_SPREAD * states.std(axis=0))
    return middle.astype(np.float32), spread.astype(np.float32)


def _values(network: nn.Module, states: th.Tensor) -> th.Tensor:
    """The first output is what all the levels share (Wang et al. 2016)."""
    outputs = network(states)
    return outputs[:, :1, None] + _DIFFERENCE * outputs[:, 1:].unflatten(1, (-1, LEVELS))


def _rarities(states: np.ndarray) -> np.ndarray:
    _, cells, counts = np.unique(
        hash_rows(np.floor(_CELLS_PER_DEVIATION * states)), return_inverse=True, return_counts=True
    )
    return counts[cells] ** -0.5
