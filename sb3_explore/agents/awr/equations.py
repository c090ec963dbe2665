"""The mathematics of advantage-weighted regression (Peng et al. 2019)."""

import numpy as np
from numba import njit


@njit(cache=True)
def lambda_returns(
    rewards: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gamma: float,
    td_lambda: float,
) -> np.ndarray:
    """TD(lambda) returns, R_t = r_t + gamma ((1 - lambda) V(s_{t+1}) + lambda R_{t+1}).

    Nothing follows a termination. After a truncation, and after the last step, R_{t+1} is V(s_{t+1}).
    All arrays are (steps, envs), oldest step first.
    """
    returns = np.empty(rewards.shape, np.float32)
    n_steps, n_envs = rewards.shape
    for step in range(n_steps - 1, -1, -1):
        for env in range(n_envs):
            future = next_values[step, env]
            if terminated[step, env]:
                future = 0.0
            elif step + 1 < n_steps and not truncated[step, env]:
                future += td_lambda * (returns[step + 1, env] - future)
            returns[step, env] = rewards[step, env] + gamma * future
    return returns


def advantage_weights(advantages: np.ndarray, temperature: float, max_weight: float) -> np.ndarray:
    """The regression weights min(exp(A / beta), cap), with the advantages A standardised over the buffer."""
    standardised = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    return np.exp(np.minimum(standardised / temperature, np.log(max_weight))).astype(np.float32)
