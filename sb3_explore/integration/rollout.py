"""The bonus in an on-policy learner's rollout buffer."""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer

from sb3_explore.rewards.critic import discounted_sums


def withhold_rewards(buffer: RolloutBuffer, rewards: np.ndarray) -> None:
    """Keep these rewards out of the buffer's next step, which then holds only the values that SB3 adds at timeouts.

    Taking large rewards out again later would leave rounding errors as large as what takes their place.
    """

    def add(observations: Any, actions: Any, with_values: np.ndarray, *args: Any, **kwargs: Any) -> None:
        del buffer.add
        buffer.add(observations, actions, with_values - rewards, *args, **kwargs)

    vars(buffer)["add"] = add


def add_to_rollout(buffer: RolloutBuffer, rewards: np.ndarray) -> None:
    """Add to the rewards of a full buffer, whose advantages SB3 has already computed.

    Computing them again would need the last values, which some algorithms do not show to callbacks. GAE is linear in
    the rewards, so what it gains needs no values.
    """
    rewards = rewards.reshape(buffer.rewards.shape)
    increments = discounted_sums(
        rewards, buffer.gamma * buffer.gae_lambda * (1.0 - buffer.episode_starts[1:].astype(float))
    )
    buffer.rewards += rewards
    buffer.advantages += increments
    buffer.returns += increments
