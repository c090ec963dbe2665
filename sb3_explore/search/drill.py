"""Training loops out of a policy in a world whose states are too many to be taught one by one."""

import numpy as np

from sb3_explore.integration.rollout import Rollout
from sb3_explore.observations.batches import map_leaves
from sb3_explore.observations.hashing import hash_rows
from sb3_explore.search.scoring import Scores

#: A drill takes this share of the steps of a call of ``learn``.
SHARE = 0.06
# The cost of a step back is in the units of the standard form, in which values are about 1.
_COST, _FIRST_PACE = 0.3, 0.5


class Drill:
    """Charges a policy for each step that leads back to an observation of the same episode, with nothing gained.

    Such a loop costs a sampling policy a few steps, which its algorithm hardly notices, and a deterministic one all.
    """

    def __init__(self, n_envs: int, steps: int) -> None:
        self._steps = self._steps_left = max(1, steps)
        # For each env, the return that its episode had when it last saw each observation.
        self._earned_at: list[dict[int, float]] = [{} for _ in range(n_envs)]

    @property
    def is_over(self) -> bool:
        return self._steps_left <= 0

    @property
    def pace(self) -> float:
        """A factor on the learning rate. It falls to 0, since any update can change which action is the likeliest."""
        return _FIRST_PACE * self._steps_left / self._steps

    def costs(self, rollout: Rollout, scores: Scores) -> np.ndarray:
        """Take in a rollout, and give each step's cost. Where the last steps lead is not known, so those are free."""
        self._steps_left -= scores.ends.size
        rows = map_leaves(lambda array: array.reshape(scores.ends.size, -1), rollout.inputs)
        states, earned = hash_rows(rows).reshape(scores.ends.shape), scores.totals - rollout.rewards
        rounding, is_return = 1e-6 * np.abs(scores.totals).max(), np.zeros(scores.ends.shape, bool)
        for step, env in np.ndindex(states.shape):
            earned_at, state = self._earned_at[env], int(states[step, env])
            is_return[step, env] = earned[step, env] <= earned_at.get(state, -np.inf) + rounding
            earned_at[state] = earned[step, env]
            if scores.ends[step, env]:
                earned_at.clear()
        return _COST * np.pad(is_return[1:], [(0, 1), (0, 0)])
