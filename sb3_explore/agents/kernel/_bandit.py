"""Choosing the forgetting factor online (Domingues 2022, section 4.5), with the bandit of Cheung et al. (2020)."""

import math

import numpy as np
from scipy.special import softmax

from sb3_explore.state.snapshots import Stateful


def exp3p_rate(n_arms: int, n_blocks: int) -> float:
    """EXP3.P's rate for a run of ``n_blocks`` rounds."""
    return math.sqrt(math.log(n_arms) / (n_blocks * n_arms))


def exp3p_probabilities(scores: np.ndarray, rate: float) -> np.ndarray:
    """The odds of each arm: a softmax of the scores, mixed with the uniform distribution."""
    uniform = min(1.0, 1.05 * len(scores) * rate)
    return (1 - uniform) * softmax(0.95 * rate * scores) + uniform / len(scores)


class BlockBandit(Stateful):
    """EXP3.P, with one round per block of episodes. The length of the run is unknown, so the rate falls with time."""

    saved = ("arm", "scores", "earned")

    def __init__(self, n_arms: int, block_length: int) -> None:
        self._block_length = block_length
        self.arm = n_arms // 2
        self.scores = np.zeros(n_arms)
        #: The env's rewards in this block so far.
        self.earned = 0.0

    def end_episode(self, n_episodes: int, worst: float, best: float, rng: np.random.Generator) -> None:
        """If a block has ended, score its arm and draw the next.

        :param n_episodes: The number of finished episodes.
        :param worst: The least return that an episode can have.
        :param best: The most.
        """
        n_blocks, into_block = divmod(n_episodes, self._block_length)
        if into_block:
            return
        n_arms, rate = len(self.scores), exp3p_rate(len(self.scores), n_blocks)
        gains = np.full(n_arms, rate)
        gains[self.arm] += np.clip((self.earned / self._block_length - worst) / (best - worst), 0, 1)
        self.scores += gains / exp3p_probabilities(self.scores, rate)
        self.arm = int(rng.choice(n_arms, p=exp3p_probabilities(self.scores, exp3p_rate(n_arms, n_blocks + 1))))
        self.earned = 0.0
