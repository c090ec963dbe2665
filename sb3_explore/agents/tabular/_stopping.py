"""What the agents with a stopping rule share."""

import math
from typing import Any, ClassVar

from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents.tabular.base import TabularAgent


class StoppingAgent(TabularAgent):
    """An agent that ends ``learn`` once it can vouch for an error of at most ``epsilon``.

    :param epsilon: The error to stop at. Without it the agent runs for all the steps it is given.
    :param delta: The probability with which the guarantee may fail.
    :param bonus_scale: Multiplies the confidence terms. Below 1 the agent stops sooner, without the guarantee.
    """

    _learned: ClassVar[tuple[str, ...]] = (*TabularAgent._learned, "error_bound", "_first_states")

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        epsilon: float | None = None,
        delta: float = 0.1,
        bonus_scale: float = 1.0,
        **kwargs: Any,
    ) -> None:
        self.epsilon = None if epsilon is None else _checks.number("epsilon", epsilon, above=0)
        self.delta = _checks.number("delta", delta, above=0, at_most=1)
        self.bonus_scale = _checks.number("bonus_scale", bonus_scale, above=0)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def dump_logs(self) -> None:
        if math.isfinite(self.error_bound):
            self.logger.record("explore/error_bound", self.error_bound)
        super().dump_logs()

    def _build(self) -> None:
        super()._build()
        #: What the stopping rule compared with ``epsilon`` before the latest episode; infinite without ``epsilon``.
        self.error_bound = math.inf
        self._first_states: list[int] = []

    def _update_stopping(self, error_bound: float) -> None:
        self.error_bound = float(error_bound)
        self.stopped = self.epsilon is not None and self.error_bound <= self.epsilon

    def _plan(self) -> None:
        super()._plan()
        # The papers fix the first state. Here the bound must hold at each one that has come up.
        starts = [state for state, stage in zip(self._observations, self._stages, strict=True) if stage == 0]
        self._first_states += set(starts).difference(self._first_states)
        self._update_stopping(math.inf)
