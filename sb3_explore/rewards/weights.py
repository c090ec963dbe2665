"""The weight of the bonus over the course of training."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sb3_explore import _checks
from sb3_explore.state.snapshots import Stateful

_DEFAULT_FADE = (0.5, 0.9)


class WeightBandit(Stateful):
    """Sliding-window UCB over multiples of a weight, judged by the task's return (Domingues 2022, section 5.4.4).

    One policy serves all arms, so an arm is held for a block of steps and credited with the episodes that end in it.

    :param arms: The multiples to choose from. Ties go to the earlier one.
    :param block: The least number of steps for which an arm is held.
    :param window: The number of past blocks that count.
    :param exploration: The size of the optimism, with returns rescaled to [0, 1] over the window.
    """

    saved = ("multiple", "_history", "_steps", "_episodes", "_total")

    def __init__(
        self, arms: Sequence[float] = (1, 3, 0.3, 0), block: int = 8192, window: int = 16, exploration: float = 0.5
    ) -> None:
        self._arms = _checks.sequence("arms", arms, lambda name, arm: _checks.number(name, arm, at_least=0))
        self._block = _checks.integer("block", block, at_least=1)
        self._window = _checks.integer("window", window, at_least=len(self._arms))
        self._exploration = _checks.number("exploration", exploration, at_least=0)
        self.multiple = self._arms[0]
        self._history: list[tuple[float, float]] = []
        self._steps = self._episodes = 0
        self._total = 0.0

    def update(self, steps: int, returns: Sequence[float]) -> None:
        """Take in some more steps, and the task returns of the episodes that ended in them."""
        self._steps += steps
        self._episodes += len(returns)
        self._total += sum(returns)
        if self._steps >= self._block and self._episodes:
            self._history = [*self._history, (self.multiple, self._total / self._episodes)][-self._window :]
            self._steps, self._episodes, self._total = 0, 0, 0.0
            self.multiple = self._choose()

    def _choose(self) -> float:
        played, returns = np.array(self._history).T
        if len(returns) > 1 and np.ptp(returns) == 0:
            # The task has said nothing yet, and a turn without a bonus would only waste steps.
            return self._arms[0]
        gains = (returns - returns.min()) / (np.ptp(returns) or 1)

        def index(arm: float) -> float:
            own = gains[played == arm]
            return own.mean() + self._exploration / np.sqrt(len(own)) if len(own) else np.inf

        return max(self._arms, key=index)


class Weight:
    """Reads the ``weight`` and ``fade`` arguments of an attachment, and gives the weight at each point of training."""

    def __init__(self, weight: Any, fade: Any, has_total: bool) -> None:
        self.bandit: WeightBandit | None = None
        self.schedule: Callable[[float], float] | None = None
        self._constant: float | None = None
        name, kwargs = _checks.split_spec("weight", weight)
        if name == "bandit":
            self.bandit = WeightBandit(**_checks.keywords(WeightBandit, kwargs))
        elif callable(weight):
            self.schedule = weight
        elif weight is not None:
            self._constant = _checks.number("weight", weight, at_least=0)
        #: Whether the user asked for something that needs the length of training.
        self.follows_progress = self.schedule is not None or fade not in (None, False)
        if fade is None:
            fade = weight is None or (has_total and self._constant is not None)
        self.fade = (_DEFAULT_FADE if fade else None) if isinstance(fade, bool) else _checked_fade(fade)

    def __call__(self, default: float, progress: float) -> float:
        """The weight when the share ``progress`` of training is done, given the bonus's default."""
        if self.schedule is not None:
            weight = _checks.number("weight", self.schedule(1 - progress), at_least=0)
        elif self.bandit is not None:
            weight = default * self.bandit.multiple
        else:
            weight = default if self._constant is None else self._constant
        if self.fade is None:
            return weight
        start, end = self.fade
        return weight * min(1.0, max(0.0, (end - progress) / (end - start)))


def _checked_fade(fade: Any) -> tuple[float, float]:
    if not isinstance(fade, list | tuple):
        raise ValueError(f"`fade` must be True, False, or two shares of training, like (0.5, 0.9); got {fade!r}.")
    shares = _checks.sequence("fade", fade, lambda name, share: _checks.number(name, share, at_least=0, at_most=1))
    if len(shares) != 2 or shares[0] >= shares[1]:
        raise ValueError(f"`fade` must be True, False, or the rising shares of training (start, end); got {fade!r}.")
    return shares[0], shares[1]
