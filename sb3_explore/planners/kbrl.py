"""Kernel-based reinforcement learning on a fixed batch (Ormoneit and Sen 2002; Domingues 2022, section 4.1)."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sb3_explore import _checks
from sb3_explore.kernels.coverings import checked_points
from sb3_explore.kernels.metrics import Metric, MetricLike, checked_scale, data_scale
from sb3_explore.kernels.shapes import SHAPES

# A sample with less than this share of the largest weight is dropped, which keeps the weights sparse.
_NEGLIGIBLE = 1e-8
# Below this, the kernel has vanished, or its exponent is clipped and it no longer tells samples apart.
_VANISHED = 1e-26
_BYTES_PER_WEIGHT = 32
_PROBES = 200


class KBRL:
    """Solves Q(s, a) = sum_i w_i(s) (r_i + gamma max Q(s'_i, .)), with weights normalised over action a's samples.

    It plans when it is built. A state out of the kernel's reach takes the nearest sample of each action. An action
    with no sample is never chosen. Time grows with the square of the batch.

    :param observations: States, (n, ...).
    :param actions: Whole numbers from 0, (n,).
    :param rewards: (n,).
    :param next_observations: (n, ...).
    :param terminated: Where the transition ended the task, so that nothing follows. Nowhere, by default.
    :param gamma: The discount, below 1.
    :param bandwidth: sigma, in scaled units. By default, the median distance to the nearest other state at which the
        same action was taken.
    :param kernel: ``"gaussian"``, ``"quartic"``, ``"triangular"`` or ``"cauchy"``.
    :param metric: As for the kernel agents.
    :param scale: What each coordinate is divided by. By default, its width in the batch.
    :param tolerance: The largest error left in the values.
    :param max_memory_mb: A batch whose weights would take more is refused.
    """

    def __init__(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        next_observations: ArrayLike,
        terminated: ArrayLike | None = None,
        *,
        gamma: float = 0.99,
        bandwidth: float | None = None,
        kernel: str = "gaussian",
        metric: MetricLike = "euclidean",
        scale: ArrayLike | None = None,
        tolerance: float = 1e-6,
        max_memory_mb: float = 2000,
    ) -> None:
        self.gamma = _checks.number("gamma", gamma, at_least=0, at_most=1)
        if self.gamma == 1:
            raise ValueError("`gamma` must be below 1, or the values need not converge.")
        tolerance = _checks.number("tolerance", tolerance, above=0)
        max_memory_mb = _checks.number("max_memory_mb", max_memory_mb, above=0)
        self._shape = SHAPES[_checks.choice("kernel", kernel, SHAPES)]
        states = checked_points("observations", observations)
        next_states = checked_points("next_observations", next_observations)
        if next_states.shape != states.shape:
            raise ValueError("`observations` and `next_observations` must have the same shape.")
        actions, rewards = _column("actions", actions, len(states)), _column("rewards", rewards, len(states))
        ended = _column("terminated", np.zeros(len(states)) if terminated is None else terminated, len(states)) != 0
        if (actions < 0).any() or (actions % 1).any():
            raise ValueError(
                "`actions` must be whole numbers from 0. Discretise continuous ones with DiscretizeAction."
            )

        self._observation_shape = np.shape(observations)[1:]
        self._metric = Metric(metric, data_scale(states) if scale is None else checked_scale(scale, states.shape[1]))
        self._samples = {int(action): np.flatnonzero(actions == action) for action in np.unique(actions)}
        self._columns = {action: np.ascontiguousarray(states[rows].T) for action, rows in self._samples.items()}
        self.bandwidth = self._spacing() if bandwidth is None else _checks.number("bandwidth", bandwidth, above=0)

        probes = _spread(next_states)
        n_weights = sum(self._weights(probes, action).nnz for action in self._samples) * len(states) / len(probes)
        if (needed_mb := n_weights * _BYTES_PER_WEIGHT / 1e6) > max_memory_mb:
            raise MemoryError(
                f"The weights of this batch need about {needed_mb:,.0f} MB. Use fewer transitions or a smaller "
                f"`bandwidth`, or raise `max_memory_mb` from {max_memory_mb:g}."
            )
        weights = [self._weights(next_states, action) for action in self._samples]
        self._targets = _fixed_point(weights, rewards, self.gamma * ~ended, tolerance)

    def q_values(self, observations: ArrayLike) -> np.ndarray:
        """Q(s, a) for one observation or a batch: (..., n_actions), and -inf for an action with no sample."""
        shape = np.shape(observations)
        if self._observation_shape not in (shape, shape[1:]):
            raise ValueError(f"Expected an observation of shape {self._observation_shape} or a batch; got {shape}.")
        single = shape == self._observation_shape
        states = checked_points("observations", np.asarray(observations)[None] if single else observations)
        q_values = np.full((len(states), max(self._samples) + 1), -np.inf)
        for action in self._samples:
            q_values[:, action] = self._weights(states, action) @ self._targets
        return q_values[0] if single else q_values

    def predict(
        self, observation: ArrayLike, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, None]:
        """The greedy action, with SB3's signature, so that ``evaluate_policy`` takes the planner."""
        return self.q_values(observation).argmax(axis=-1), None

    def _spacing(self) -> float:
        gaps = []
        for columns in self._columns.values():
            for state in _spread(columns.T):
                distances = self._metric.distances(state, columns, columns.shape[1])
                gaps.append(distances.min(where=distances > 0, initial=math.inf))
        finite = [gap for gap in gaps if gap < math.inf]
        return float(np.median(finite)) if finite else 1.0

    def _weights(self, states: np.ndarray, action: int) -> sparse.csr_array:
        """The normalised weights of an action's samples at each state: (len(states), n)."""
        samples, indices, weights = self._samples[action], [], []
        for state in states:
            distances = self._metric.distances(state, self._columns[action], len(samples))
            row = self._shape((distances / self.bandwidth) ** 2)
            if row.max() < _VANISHED:
                row = (distances == distances.min()).astype(float)
            kept = np.flatnonzero(row >= _NEGLIGIBLE * row.max())
            indices.append(samples[kept])
            weights.append(row[kept] / row[kept].sum())
        starts = np.cumsum([0, *map(len, indices)])
        shape = (len(states), sum(map(len, self._samples.values())))
        return sparse.csr_array((np.concatenate(weights), np.concatenate(indices), starts), shape=shape)


def _column(name: str, values: ArrayLike, n: int) -> np.ndarray:
    values = np.asarray(values, dtype=float)
    if values.shape not in ((n,), (n, 1)) or not np.isfinite(values).all():
        raise ValueError(f"`{name}` must hold one finite number for each of the {n} observations.")
    return values.ravel()


def _spread(points: np.ndarray) -> np.ndarray:
    """A few of the points, evenly spaced."""
    return np.ascontiguousarray(points[:: math.ceil(len(points) / _PROBES)])


def _fixed_point(
    weights: list[sparse.csr_array], rewards: np.ndarray, discounts: np.ndarray, tolerance: float
) -> np.ndarray:
    """Each sample's r_i + gamma max_a Q(s'_i, a), by value iteration.

    :param weights: For each action, the weights of all the samples at each next state.
    """
    gamma, targets = discounts.max(), rewards
    error = gamma * np.abs(rewards).max() / (1 - gamma)
    while error > tolerance:
        previous, targets = targets, rewards + discounts * np.max([matrix @ targets for matrix in weights], axis=0)
        # The first bound falls even where rounding keeps the second from doing so.
        error = gamma * min(error, np.abs(targets - previous).max() / (1 - gamma))
    return targets
