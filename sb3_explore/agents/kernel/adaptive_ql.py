"""Optimistic Q-learning on an adaptive partition (Sinclair, Banerjee and Yu 2019; Domingues 2022, section 4.7.1).

Each action has a tree of boxes on the unit cube, whose boxes hold a value for each stage; or each stage has trees of
its own. A box is stored only once it is visited, so a split costs nothing even with many coordinates. Until then its
parent, which no longer changes, stands for it.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from numba import njit
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents._overdue import headroom, overdue_share, visit_quota
from sb3_explore.agents._reading import Reader, has_stages
from sb3_explore.agents.base import EpisodicAgent
from sb3_explore.agents.kernel._arguments import NAMED_BONUSES, bonus_terms, optional
from sb3_explore.agents.kernel._backups import greedy
from sb3_explore.agents.kernel._geometry import refuse_images
from sb3_explore.agents.kernel._model import grown
from sb3_explore.kernels.metrics import bounds_scale

# Columns of the links. A corner has one bit per coordinate. Box 0 is a root, so a link of 0 means none.
_FIRST_CHILD, _SIBLING, _CORNER, _VISITS = range(4)
# Columns of the values, in the env's units: how far the optimistic Q lies below the most that can be earned, which
# stays optimistic when a larger reward turns up; and Q without a bonus.
_GAP, _PLAIN = range(2)
_MAX_COORDINATES = 62
# Boxes split no further once their values take this many bytes.
_MAX_BYTES = 500_000_000


@njit(cache=True)
def _unit_cube(point: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Scale each coordinate to [0, 1] by its low and width, or squash it if the width is NaN."""
    result = np.empty(len(point))
    for axis, x in enumerate(point):
        low, width = bounds[0, axis], bounds[1, axis]
        result[axis] = 0.5 + 0.5 * x / (1 + abs(x)) if np.isnan(width) else min(max((x - low) / width, 0.0), 1.0)
    return result


@njit(cache=True)
def _descend(links: np.ndarray, box: int, position: np.ndarray) -> tuple[int, int]:
    """The deepest stored box that holds ``position``, and the corner of its child to be, or -1 if it is a leaf.

    A box splits once its visits reach (root radius / its radius)^2.
    """
    depth = 0
    while links[box, _VISITS] >= 1 << 2 * depth:
        depth += 1
        corner = 0
        for x in position:
            corner = 2 * corner + (min(int(x * (1 << depth)), (1 << depth) - 1) & 1)
        child = links[box, _FIRST_CHILD]
        while child and links[child, _CORNER] != corner:
            child = links[child, _SIBLING]
        if not child:
            return box, corner
        box = child
    return box, -1


@njit(cache=True)
def _row(
    links: np.ndarray,
    values: np.ndarray,
    bounds: np.ndarray,
    point: np.ndarray,
    root: int,
    n: int,
    column: int,
    slot: int,
    quota: float,
) -> np.ndarray:
    """For the ``n`` trees from ``root`` on: minus the gap, or the plain Q, which is -inf for an untried action.

    A box with fewer visits than ``quota`` moves, by its overdue share, toward the most that can be earned.
    """
    position, row = _unit_cube(point, bounds), np.empty(n)
    for action in range(n):
        box = _descend(links, root + action, position)[0]
        value = values[box, column, slot]
        if column == _GAP:
            # Q forgets its early targets, so its visits count for half.
            value = overdue_share(links[box, _VISITS] / 2, quota / 2) * max(value, 0.0) - value
        row[action] = value
    return row


@njit(cache=True)
def q_learning_update(
    links: np.ndarray,
    values: np.ndarray,
    n_boxes: int,
    bounds: np.ndarray,
    point: np.ndarray,
    action: int,
    reward: float,
    next_point: np.ndarray,
    terminated: bool,
    stage: int,
    shape: tuple[int, int],
    reward_range: tuple[float, float],
    bonus: tuple[float, float],
) -> int:
    """OptQL's update (Jin et al. 2018), with the step (H + 1) / (H + n), on the leaf of ``point``.

    If boxes hold a value for each stage, all are updated, as if the transition had been seen at every stage.

    :param shape: H and the number of actions.
    :param bonus: a and b in min(a / sqrt(n) + b (H - h + 1) / n, H - h + 1).
    :return: The number of boxes, at most one more than before.
    """
    (horizon, n_actions), (low, high) = shape, reward_range
    pooled = values.shape[2] > 1
    root = 0 if pooled else stage * n_actions
    box, corner = _descend(links, root + action, _unit_cube(point, bounds))
    if corner >= 0 and n_boxes < len(links):
        parent, box, n_boxes = box, n_boxes, n_boxes + 1
        links[box, _SIBLING], links[box, _CORNER] = links[parent, _FIRST_CHILD], corner
        links[box, _VISITS], links[parent, _FIRST_CHILD] = links[parent, _VISITS], box
        values[box] = values[parent]
    following, next_position = np.zeros(n_actions, np.int64), _unit_cube(next_point, bounds)
    for each in range(n_actions if pooled or stage + 1 < horizon else 0):
        following[each] = _descend(links, each if pooled else root + n_actions + each, next_position)[0]

    links[box, _VISITS] += 1
    n = links[box, _VISITS]
    rate = (horizon + 1) / (horizon + n)
    for slot in range(values.shape[2] - 1, -1, -1):
        remaining, next_slot = horizon - (slot if pooled else stage), slot + 1 if pooled else 0
        next_gap, next_plain = high * (remaining - 1), 0.0
        if remaining > 1 and not terminated:
            next_gap, next_plain = math.inf, -math.inf
            for other in following:
                next_gap = min(next_gap, max(0.0, values[other, _GAP, next_slot]))
                next_plain = max(next_plain, values[other, _PLAIN, next_slot])
            if next_plain == -math.inf:
                next_plain = low * (remaining - 1)
        optimism = (high - low) * min(bonus[0] / math.sqrt(n) + bonus[1] * remaining / n, remaining)
        values[box, _GAP, slot] += rate * (high - reward + next_gap - optimism - values[box, _GAP, slot])
        previous = values[box, _PLAIN, slot] if n > 1 else 0.0
        values[box, _PLAIN, slot] = previous + rate * (reward + next_plain - previous)
    return n_boxes


class AdaptiveQL(EpisodicAgent):
    """The model-free baseline: cheap steps, but more of them than the kernel agents need.

    Bounded coordinates are scaled by their bounds, and unbounded ones are squashed by x / (1 + |x|).

    :param bonus: ``"mild"``, 0.05 / sqrt(n); ``"anytime"``, which is that and also returns to neglected actions; or
        ``"simplified"``, equation (4.9).
    :param bonus_scale: Multiplies the bonus's 1 / sqrt(n) term.
    :param stage_dependent: Learn each stage from its own steps only, as the paper does and as an env that changes with
        the stage needs. It is the default for the other bonuses, and where the env has a true ``stage_dependent``.
    """

    _policy_name = "KernelPolicy"
    saved = ("_links", "_values", "_n_boxes")
    _fixed = ("stage_dependent",)

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        bonus: str = "anytime",
        bonus_scale: float = 1.0,
        stage_dependent: bool | None = None,
        **kwargs: Any,
    ) -> None:
        self.bonus = _checks.choice("bonus", bonus, NAMED_BONUSES)
        self.bonus_scale = _checks.number("bonus_scale", bonus_scale, at_least=0)
        self.stage_dependent = optional(_checks.flag, "stage_dependent", stage_dependent)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def dump_logs(self) -> None:
        self.logger.record("explore/boxes", self._n_boxes)
        super().dump_logs()

    def _setup_model(self) -> None:
        if self.stage_dependent is None:
            self.stage_dependent = self.bonus != "anytime" or has_stages(self.env)
        super()._setup_model()

    def _make_reader(self) -> Reader:
        space = self.observation_space
        if not isinstance(space, spaces.Box):
            raise ValueError(
                f"AdaptiveQL partitions a Box, not {space}. Use OptQL, or Gymnasium's `FlattenObservation`."
            )
        refuse_images(space, "Reduce them with Gymnasium's `TransformObservation`", _MAX_COORDINATES)
        self._bounds = np.array([space.low.ravel(), bounds_scale(space.low, space.high)], dtype=float)
        return super()._make_reader()

    def _build(self) -> None:
        n_trees, n_slots = (self.horizon, 1) if self.stage_dependent else (1, self.horizon)
        self._n_boxes = n_trees * self.n_actions
        self._links = np.zeros((self._n_boxes, 4), np.int64)
        self._values = np.full((self._n_boxes, 2, n_slots), [[0.0], [-math.inf]])
        self._derive()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.stage_dependent = self.stage_dependent or (self.horizon > 1 and not self._is_pooled)
        self._derive()

    def _derive(self) -> None:
        """Set what follows from the boxes and the rewards seen."""
        root, _, staged, _ = bonus_terms(self.bonus, self.bonus_scale, 0.0, self.horizon)
        # A box that serves all stages adds its one bonus at each of them.
        self._bonus_terms = root / math.sqrt(self._values.shape[2]), staged
        self._range, self._is_inferred = self._hoped_range(), self._rewards.is_inferred()
        self._n_leaves = int(np.count_nonzero(self._links[: self._n_boxes, _FIRST_CHILD] == 0))

    @property
    def _is_pooled(self) -> bool:
        return self._values.shape[2] > 1

    def _hoped_range(self) -> tuple[float, float]:
        """The least and the most that a step may pay."""
        low, high = self._rewards.bounds()
        if self.bonus != "anytime":
            return low, high
        is_inferred = self._rewards.is_inferred()
        # Pooled stages settle on a lure much sooner, so the unknown has to promise more.
        hope = headroom(self.horizon, is_inferred) * (2 if is_inferred and self._is_pooled else 1)
        return low, low + (high - low) * hope

    def _plan(self) -> None:
        """Q-learning does not plan."""

    def _act(self, observation: np.ndarray, stage: int) -> int:
        return greedy(self._q_values(observation, stage, _GAP), self._rng.random())

    def _observe(
        self, observation: Any, action: int, reward: float, next_observation: Any, terminated: bool, stage: int
    ) -> None:
        if self._n_boxes == len(self._links) and 2 * self._values.nbytes <= _MAX_BYTES:
            self._links, self._values = (grown(array, 0, 2 * self._n_boxes) for array in (self._links, self._values))
        (low, high), self._range = self._range, self._hoped_range()
        if not self._is_inferred and self._rewards.is_inferred():
            self._is_inferred = True
            # Every reward so far was `low`, and `high` a guess. Gaps below it would rule out the actions tried so far.
            self._values[:, _GAP] *= max(0.0, self._range[1] - low) / (high - low)
        elif self._is_pooled and self._range != (low, high):
            # A box with many visits learns slowly, so in a wider range it keeps its place and not its gap.
            self._values[:, _GAP] *= (self._range[1] - self._range[0]) / (high - low)
        step = observation.ravel(), action, float(reward), next_observation.ravel(), bool(terminated), stage
        problem = (self.horizon, self.n_actions), self._range, self._bonus_terms
        arguments = self._links, self._values, self._n_boxes, self._bounds, *step, *problem
        new, self._n_boxes = self._n_boxes, q_learning_update(*arguments)
        if new < self._n_boxes and self._links[new, _SIBLING]:  # a first child only takes its parent's place
            self._n_leaves += 1

    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        column = _PLAIN if deterministic else _GAP
        draws = np.zeros(len(stages)) if deterministic else self._predict_rng.random(len(stages))
        batch = zip(observations, stages.tolist(), draws.tolist(), strict=True)
        return np.array([greedy(self._q_values(each, stage, column), draw) for each, stage, draw in batch])

    def _q_values(self, observation: np.ndarray, stage: int, column: int) -> np.ndarray:
        root, slot = (stage * self.n_actions, 0) if self.stage_dependent else (0, stage)
        quota = visit_quota(self._n_updates, 1, self._n_leaves) if self.bonus == "anytime" else 0.0
        trees = self._links, self._values, self._bounds
        return _row(*trees, observation.ravel(), root, self.n_actions, column, slot, quota)
