"""The agents that keep every state, and for which the theorems hold (Domingues 2022, sections 4.1 and 4.4)."""

import warnings
from typing import Any, Self

from gymnasium import spaces
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents._reading import budgets
from sb3_explore.agents.kernel._arguments import Forgetting, Region, checked_forgetting, optional, refuse_real_time
from sb3_explore.agents.kernel._base import KernelAgent
from sb3_explore.kernels.forgetting import sliding_window

# Steps times the square of the number of states. Past this, a run takes over a minute.
_SLOW_RUN = 1e12
# In those units: interpolation visits every pair of states, and the kernel only those within its reach.
_INTERPOLATION_COST = 10
# A real-time step visits each state once, however many there are.
_REAL_TIME_COST = 400


class KernelUCBVI(KernelAgent):
    """Kernel-UCBVI (Algorithms 4.1 to 4.3). A step costs time and memory of order n^2 after n steps.

    With ``stage_dependent``, n is the number of episodes. ``learn`` warns before a slow run, for which
    :class:`RSKernelUCBVI` is the agent. Distances, and so ``bandwidth`` and ``lipschitz``, are measured after
    dividing each coordinate by its ``scale``.

    :param bandwidth: sigma. By default it follows the data.
    :param kernel: ``"gaussian"``, ``"quartic"``, ``"triangular"`` or ``"cauchy"``.
    :param metric: ``"euclidean"``, ``"manhattan"``, ``"chebyshev"``, the order p of an Lp metric, or a symmetric
        function (or its dotted path) from a point (d,) and others (n, d) to n distances.
    :param scale: One number, or one for each coordinate. By default, the width of the space's bounds, or of the data
        where they are missing or loose; for a ``metric`` function, 1.
    :param feature_map: A function (or its dotted path) from an observation to the point that stands for it.
    :param regularization: beta, which is added to each count.
    :param bonus: ``"mild"``, 0.05 / sqrt(C) + beta (H - h + 1) / C; ``"anytime"``, which is that and also returns to
        neglected actions and hopes for more than the rewards seen; ``"simplified"``, equation (4.9); or the three
        kappas of (4.3), such as those of Definition C.1, which ``kernels.bounds.theory_kappas`` gives.
    :param bonus_scale: Multiplies the bonus's 1 / sqrt(C) term.
    :param lipschitz: L, in the env's units of reward, to interpolate Q by (4.6). By default Q is not interpolated.
    :param stage_dependent: One model for each stage (4.2), instead of one for all (4.4).
    :param real_time: Back up only the current state, at each step (Algorithm 4.3).
    :param plan_interval: The fewest steps between two plans; by default the horizon, which bounds the cost of a step
        when episodes are short. With 1, each episode has its own plan.
    :param min_weight: Kernel values up to this count as zero.
    :param max_memory_mb: The most that the model, and that the plans, may take.
    """

    def learn(
        self, total_timesteps: int | None = None, *args: Any, total_episodes: int | None = None, **kwargs: Any
    ) -> Self:
        steps, _ = budgets(total_timesteps, total_episodes, self.horizon, self.n_envs)
        n_states = self._states_after(steps)
        per_state = _REAL_TIME_COST if self.real_time else n_states * (_INTERPOLATION_COST if self.lipschitz else 1)
        if steps * n_states * per_state > _SLOW_RUN:
            warnings.warn(
                f"{type(self).__name__} keeps every state, about {n_states:,.0f} by the end of this run, and its cost "
                "grows with the square of their number. Expect a slow run, or use RSKernelUCBVI or RSKeRNS, whose "
                "cost stays flat.",
                stacklevel=2,
            )
        return super().learn(steps, *args, total_episodes=total_episodes, **kwargs)

    def _states_after(self, steps: int) -> float:
        """The most states that a layer will hold after this many more steps."""
        if isinstance(self.observation_space, spaces.Discrete):
            return min(int(self.observation_space.n), self._model.size + steps)
        return self._model.size + steps / (self.horizon if self.stage_dependent else 1)

    def _build(self) -> None:
        if self.real_time and self.lipschitz is None and isinstance(self.observation_space, spaces.Box):
            raise ValueError(
                "With `real_time`, a state that never comes back is only ever improved by interpolation. "
                "Pass `lipschitz`, or use RSKernelUCBVI."
            )
        super()._build()


class KeRNS(KernelUCBVI):
    """KeRNS (equation 4.7), for a world that changes. It also takes the arguments of :class:`KernelUCBVI`.

    :param forgetting: lambda: an episode of age n has the weight lambda^n. It is 0.999 unless there is a ``window``.
        With several factors, or ``"bandit"`` for a standard set, a bandit chooses among them.
    :param window: W: only the latest W episodes count, which also bounds the cost.
    :param forgetting_region: A function (or its dotted path) from a point to whether data there is forgotten: one flag,
        or one for each action (section 4.4.2). Elsewhere all is kept. By default everything is forgotten.
    :param block_length: The episodes for which the bandit keeps its choice.
    """

    saved = ("_n_expired",)
    _fixed = (*KernelUCBVI._fixed, "window")

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        forgetting: Forgetting | None = None,
        window: int | None = None,
        forgetting_region: Region | None = None,
        block_length: int = 20,
        **kwargs: Any,
    ) -> None:
        self.window = optional(_checks.integer, "window", window, at_least=1)
        self.forgetting = checked_forgetting((1 if self.window else 0.999) if forgetting is None else forgetting)
        if self.window and self.forgetting != 1:
            raise ValueError("Pass either `window` or `forgetting`: they are two kernels in time (Example 4.10).")
        if self.window and forgetting_region is not None:
            raise ValueError("A `window` drops old episodes everywhere. Use `forgetting` with `forgetting_region`.")
        self.forgetting_region = forgetting_region
        self.block_length = _checks.integer("block_length", block_length, at_least=1)
        refuse_real_time(bool(self.window) or self.forgetting != 1, kwargs)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def learn(self, total_timesteps: int | None = None, *args: Any, **kwargs: Any) -> Self:
        if self.window is not None and self.env is not None and self.window < self.n_envs:
            raise ValueError(
                f"window={self.window} counts the episodes of all {self.n_envs} envs, so steps would expire before "
                f"any plan used them. Make it at least {self.n_envs}, or use fewer envs."
            )
        return super().learn(total_timesteps, *args, **kwargs)

    def _states_after(self, steps: int) -> float:
        if self.window is None:
            return super()._states_after(steps)
        return min(super()._states_after(steps), 2 * self.window * (1 if self.stage_dependent else self.horizon))

    def _rebuild(self) -> None:
        super()._rebuild()
        self._n_expired = 0

    def _keeps_history(self) -> bool:
        return self.window is not None or super()._keeps_history()

    def _end_episode(self) -> None:
        super()._end_episode()
        if self.window is not None:
            ages = self._model.episode - self._history.episodes
            n_old = int((sliding_window(ages, self.window) == 0).sum())
            for transition in self._history.transitions(n_old):
                self._model.add(*transition, weight=-1.0)  # type: ignore[misc]
            self._history.rows = self._history.rows[n_old:]
            self._n_expired += n_old

    def _plan(self) -> None:
        # Expired states weigh nothing, but still cost time.
        if self._n_expired > len(self._history):
            self._rebuild()
        super()._plan()
