"""RiverSwim, with Osband's constants: a small sure reward downstream, and a large one against the current."""

import numpy as np

from sb3_explore import _checks
from sb3_explore.mdp import FiniteMDP, FiniteMDPEnv


class RiverSwim(FiniteMDPEnv):
    """A chain that starts at state 0. Actions: 0 left, 1 right.

    Left always works. Right moves forward with probability 0.35, stays with 0.6 and falls back with 0.05; at the start
    it moves forward with 0.6, and at the end it falls back with 0.4. Left at the start pays 0.005, right at the end 1.

    :param n_states: The chain's length, from 2 to 100,000.
    :param horizon: The episode's length.
    :param observe_stage: Observe (state, stage).
    :param render_mode: ``"rgb_array"`` or ``"ansi"``.
    """

    def __init__(
        self, n_states: int = 6, horizon: int = 20, observe_stage: bool = False, render_mode: str | None = None
    ) -> None:
        n_states = _checks.integer("n_states", n_states, at_least=2, at_most=100_000)
        back_stay_forward = np.clip(np.arange(n_states)[:, None, None] + [-1, 0, 1], 0, n_states - 1)
        probabilities = np.tile([(1, 0, 0), (0.05, 0.6, 0.35)], (n_states, 1, 1))
        probabilities[0, 1], probabilities[-1, 1] = (0, 0.4, 0.6), (0.4, 0.6, 0)
        rewards = np.zeros((n_states, 2))
        rewards[0, 0], rewards[-1, 1] = 0.005, 1
        mdp = FiniteMDP.from_outcomes(back_stay_forward, probabilities, rewards)
        super().__init__(mdp, horizon, observe_stage, render_mode)
