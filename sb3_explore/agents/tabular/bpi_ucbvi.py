"""Best-policy identification: BPI-UCBVI (Menard et al. 2021), and the majority vote of Domingues (2022, B.2)."""

import math
from hashlib import blake2b
from typing import Any

import numpy as np
from numba import njit
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents.tabular._counts import Arrays, expected, moments
from sb3_explore.agents.tabular._greedy import best_of
from sb3_explore.agents.tabular._stopping import StoppingAgent


@njit(cache=True, inline="always")
def thresholds(n: float, horizon: int, n_states: int, n_actions: int, delta: float) -> tuple[float, float]:
    """The radius for all of a transition's probabilities (beta / n), and that for one function of them (beta* / n)."""
    union, peeling = math.log(3.0 * n_states * n_actions * horizon / delta), math.log(8 * math.e * (n + 1))
    return (union + n_states * peeling) / n, (union + peeling) / n


@njit(cache=True)
def bracketing_backup(
    arrays: Arrays, seen: np.ndarray, low: float, width: float, delta: float, scale: float, salt: int, q: np.ndarray
) -> np.ndarray:
    """Write upper bounds into ``q``; return G_1, a bound on how far the greedy policy is from optimal at each state.

    The paper clips the upper bounds at H. Leaving ``q`` unclipped only decides among the ties that this would make.
    """
    horizon, n_states, n_actions = q.shape
    visits, means = arrays[:2]
    upper, lower, gap = np.zeros((3, n_states + 1))
    (model_radius, value_radius), gaps = np.empty((2, n_states, n_actions)), np.empty(n_actions)
    for stage in range(horizon - 1, -1, -1):
        layer, later_upper, later_lower, later_gap = stage % len(seen), upper, lower, gap
        upper, lower, gap = np.full((3, n_states + 1), float(horizon))
        lower[:] = 0.0
        upper[-1] = lower[-1] = -low / width * (horizon - stage)
        gap[-1] = 0.0
        for state in np.flatnonzero(seen[layer]):
            gaps[:] = horizon
            for action in range(n_actions):
                row = (layer * n_states + state) * n_actions + action
                if visits[row] == 0:
                    continue
                if stage == horizon - 1 or len(seen) > 1:
                    pair = thresholds(visits[row], horizon, n_states, n_actions, delta)
                    model_radius[state, action], value_radius[state, action] = pair
                (above, variance), below = moments(arrays, row, later_upper), expected(arrays, row, later_lower)
                deviation = scale * math.sqrt(variance * value_radius[state, action])
                remainder = scale * horizon**2 * model_radius[state, action]
                bonus = 3 * deviation + 14 * remainder + (above - below) / horizon
                reward = (means[row, 0] - low) / width
                q[stage, state, action] = reward + above + bonus
                lower[state] = max(lower[state], reward + below - bonus)
                gaps[action] = 6 * deviation + 36 * remainder + (1 + 3 / horizon) * expected(arrays, row, later_gap)
            best = best_of(q[stage, state], stage, state, salt)
            upper[state], gap[state] = min(horizon, q[stage, state, best]), min(horizon, gaps[best])
    return gap[:-1]


class BPIUCBVI(StoppingAgent):
    """Plays optimistically, and stops when it can show that the policy it plays is within ``epsilon`` of the best.

    Once it has stopped it recommends that policy; before, the best one in its estimated model. The guarantee needs
    rewards that are a function of the state and action, in a known range: with ``epsilon``, ``reward_range`` is (0, 1)
    unless stated.

    :param majority_vote: Recommend the policy that was played most often. Ties between actions are then always broken
        in the same way, so that a policy can recur.
    :param kwargs: ``epsilon``, the error to stop at, in the env's units; ``delta``, the probability with which the
        guarantee may fail (0.1); ``bonus_scale``, below 1 to stop sooner without it; ``replan_growth``, the share by
        which the steps must grow between two plans; and the other tabular agents'.
    """

    saved = ("_votes", "_most_votes", "_elected")
    _fixed = (*StoppingAgent._fixed, "majority_vote")

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        majority_vote: bool = False,
        **kwargs: Any,
    ) -> None:
        self.majority_vote = _checks.flag("majority_vote", majority_vote)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def _setup_model(self) -> None:
        if self.epsilon and self.reward_range is None:
            self.reward_range = (0.0, 1.0)  # bounds in units of the rewards seen so far would vouch for nothing
        super()._setup_model()

    def _build(self) -> None:
        super()._build()
        self._votes: dict[str, int] = {}
        self._most_votes = 0
        self._elected: np.ndarray | None = None

    def _backup(self) -> float:
        if not (self.majority_vote and self._salt):
            self._draw_salt()
        low, width = self._reward_scale()
        gaps = bracketing_backup(
            self._counts.arrays, self._seen, low, width, self.delta, self.bonus_scale, self._salt, self._q
        )
        return width * gaps[self._first_states].max() if self.epsilon else math.inf

    def _end_episode(self, times: int = 1) -> None:
        if not self.majority_vote:
            return
        # Only the policy just played can take the lead, so a digest of each of the others is enough.
        played = self.policy_table(deterministic=False)
        digest = blake2b(played.tobytes(), digest_size=8).hexdigest()
        votes = self._votes[digest] = self._votes.get(digest, 0) + times
        if votes >= self._most_votes:
            self._most_votes, self._elected = votes, played

    def _predict(self, observations: np.ndarray, stages: np.ndarray, deterministic: bool) -> np.ndarray:
        if deterministic and self._elected is not None and not self.stopped:
            return self._elected[stages, observations]
        return super()._predict(observations, stages, deterministic and not self.stopped)

    def _reward_scale(self) -> tuple[float, float]:
        low, width = super()._reward_scale()
        # Lower bounds must allow for a termination that has not been seen yet.
        return (0.0, low + width) if self.epsilon and low > 0 else (low, width)
