"""Whether to recommend the model's plan or interpolated values: each plays a few episodes, and the higher mean wins."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sb3_explore.agents.kernel._interpolation import Interpolation
from sb3_explore.state.snapshots import Stateful, snapshot

# A round begins each time that the run has grown by this factor. In it, every contender plays so many episodes.
_GROWTH, _EPISODES = 1.5, 5
# Beyond each contender's first episodes, trials take at most this share of the steps.
_SHARE = 0.25
# A contender is judged on at least the first, and at most the second number of its latest returns.
_FEWEST, _REMEMBERED = 3, 10


@dataclass
class Contender:
    """A policy on trial. Without ``values`` it is the model's plan of the moment."""

    values: Interpolation | None = None
    returns: list[float] = field(default_factory=list)
    #: The episodes that it has yet to play in this round.
    owed: int = 0

    @property
    def score(self) -> float:
        return float(np.mean(self.returns)) if len(self.returns) >= _FEWEST else -np.inf


class Trials(Stateful):
    """The model's plan, the best interpolated values so far, and the newest."""

    saved = ("_round_at", "_steps")

    def __init__(self) -> None:
        self._contenders = [Contender()]
        self._round_at = self._steps = 0
        #: Who plays the episode that is under way, if it is a trial.
        self.player: Contender | None = None

    @property
    def winner(self) -> Interpolation | None:
        """The values to recommend, or None for the model's plan, which wins a tie."""
        return max(self._contenders, key=lambda each: each.score).values

    @property
    def has_begun(self) -> bool:
        """Whether there are any interpolated values."""
        return len(self._contenders) > 1

    @property
    def _unjudged(self) -> list[Contender]:
        return [each for each in self._contenders if each.owed and len(each.returns) < _FEWEST]

    def is_round_due(self, steps: int) -> bool:
        """Whether the run has grown since the last round began, and every contender has been judged."""
        return steps >= _GROWTH * self._round_at and not self._unjudged

    def begin_round(self, steps: int, newcomer: Interpolation | None) -> None:
        """Keep the better of the interpolated values, and let all play again beside the newcomer."""
        plan, *others = self._contenders
        self._contenders = [plan, *sorted(others, key=lambda each: each.score)[-1:]]
        self._contenders += [] if newcomer is None else [Contender(newcomer)]
        for each in self._contenders:
            each.owed = _EPISODES
        self._round_at = steps

    def begin_episode(self, steps: int) -> None:
        """Choose the player, if any."""
        due = max(self._contenders, key=lambda each: each.owed)
        self.player = due if due.owed and self._steps <= _SHARE * steps else None
        if unjudged := self._unjudged:
            self.player = unjudged[-1]

    def end_episode(self, total: float, length: int) -> None:
        """Credit the player, if any, with an episode's return."""
        if (player := self.player) is not None:
            # The model's plan changes from round to round.
            kept = _EPISODES if player.values is None else _REMEMBERED
            player.returns, player.owed = [*player.returns, total][-kept:], max(0, player.owed - 1)
            self._steps += length
        self.player = None

    def state_dict(self) -> dict[str, Any]:
        contenders = [[each.values and each.values.arguments(), each.returns, each.owed] for each in self._contenders]
        return super().state_dict() | {"_contenders": snapshot(contenders)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = snapshot(state)
        contenders = [Contender(each and Interpolation(*each), *rest) for each, *rest in state.pop("_contenders")]
        super().load_state_dict(state)
        self._contenders = contenders
