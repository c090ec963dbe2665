"""The maximum over actions, plain or regularised: F(q) = max over mu of mu.q + lambda R(mu) (Domingues 2022, eq. 2.3).

Each takes action values of shape (..., A), and returns F, of shape (...), and its gradient, the maximising policy.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from sb3_explore import _checks

Maximum = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def hard_maximum(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """No regulariser."""
    return q.max(axis=-1), (np.arange(q.shape[-1]) == q.argmax(axis=-1)[..., None]).astype(float)


def entropy_maximum(q: np.ndarray, temperature: float) -> tuple[np.ndarray, np.ndarray]:
    """R is the entropy: F = lambda log sum exp(q / lambda), and the policy is the softmax."""
    best = q.max(axis=-1, keepdims=True)
    weights = np.exp((q - best) / temperature)
    total = weights.sum(axis=-1, keepdims=True)
    return (best + temperature * np.log(total))[..., 0], weights / total


def sqrt_maximum(q: np.ndarray, temperature: float) -> tuple[np.ndarray, np.ndarray]:
    """R = sum sqrt(mu): the policy is mu = (lambda / (2 (U - q)))^2, with U > max q such that it sums to one."""
    gaps = 2 * (q.max(axis=-1, keepdims=True) - q) / temperature
    level = np.ones_like(gaps[..., :1])
    # Newton's method on (sum mu)^(-1/2) = 1, which is concave and nearly linear in U, converges from below.
    for _ in range(50):
        roots = 1 / (level + gaps)
        total = (roots**2).sum(axis=-1, keepdims=True)
        if np.all(total < 1 + 1e-13):
            break
        level += total * (np.sqrt(total) - 1) / (roots**3).sum(axis=-1, keepdims=True)
    policy = roots**2 / total
    return (policy * q + temperature * np.sqrt(policy)).sum(axis=-1), policy


#: Each regulariser's F, and lambda times its smoothness L (Assumption 2.5).
_REGULARIZERS = {"entropy": (entropy_maximum, 1.0), "sqrt": (sqrt_maximum, 2.0)}


def regularized_maximum(regularizer: str, temperature: float) -> tuple[Maximum, float]:
    """F and its smoothness L, for ``"entropy"`` or ``"sqrt"`` with the weight lambda."""
    maximum, smoothness = _REGULARIZERS[_checks.choice("regularizer", regularizer, _REGULARIZERS)]
    temperature = _checks.number("temperature", temperature, above=0)
    return partial(maximum, temperature=temperature), smoothness / temperature
