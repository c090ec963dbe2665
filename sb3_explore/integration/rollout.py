"""The bonus in an on-policy learner's rollout buffer."""

import numba
import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer


@numba.njit(cache=True)
def advantage_increments(bonuses: np.ndarray, episode_starts: np.ndarray, decay: float) -> np.ndarray:
    """What GAE gains when bonuses are added to the rewards. It is linear in them, so no values are needed.

    :param bonuses: Shape (steps, envs).
    :param episode_starts: 1 where a step is an episode's first, of the same shape.
    :param decay: gamma times lambda.
    """
    increments = bonuses.copy()
    for step in range(len(bonuses) - 2, -1, -1):
        increments[step] += decay * (1 - episode_starts[step + 1]) * increments[step + 1]
    return increments


def add_to_rollout(buffer: RolloutBuffer, bonuses: np.ndarray) -> None:
    """Add bonuses to a full buffer, whose advantages SB3 has already computed.

    Computing them again would need the last values, which some algorithms do not show to callbacks.
    """
    bonuses = bonuses.reshape(buffer.rewards.shape)
    increments = advantage_increments(bonuses, buffer.episode_starts, buffer.gamma * buffer.gae_lambda)
    buffer.rewards += bonuses
    buffer.advantages += increments
    buffer.returns += increments
