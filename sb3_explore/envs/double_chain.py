"""DoubleChain: a start in the middle of a chain, with one far end worth reaching and the other not."""

import numpy as np

from sb3_explore import _checks
from sb3_explore.mdp import FiniteMDP, FiniteMDPEnv


class DoubleChain(FiniteMDPEnv):
    """Actions: 0 left, 1 right. A move past an end stays put. A step that stays at the right end pays 1.

    :param n_states: The chain's length, from 2 to 100,000. The start is state ``n_states // 2``.
    :param horizon: The episode's length.
    :param slip: The probability that a move is reversed.
    :param observe_stage: Observe (state, stage).
    :param render_mode: ``"rgb_array"`` or ``"ansi"``.
    """

    def __init__(
        self,
        n_states: int = 31,
        horizon: int = 20,
        slip: float = 0.05,
        observe_stage: bool = False,
        render_mode: str | None = None,
    ) -> None:
        n_states = _checks.integer("n_states", n_states, at_least=2, at_most=100_000)
        slip = _checks.number("slip", slip, at_least=0, at_most=1)
        states = np.arange(n_states)[:, None, None]
        meant_and_reversed = np.clip(states + np.array([(-1, 1), (1, -1)]), 0, n_states - 1)
        rewards = (states == n_states - 1) & (meant_and_reversed == states)
        mdp = FiniteMDP.from_outcomes(meant_and_reversed, [1 - slip, slip], rewards, start=n_states // 2)
        super().__init__(mdp, horizon, observe_stage, render_mode)
