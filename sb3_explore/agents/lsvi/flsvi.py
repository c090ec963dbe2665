"""F-LSVI: value iteration with any function class (Wang et al. 2020), and Nguyen and Hu's optimistic sampling."""

from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from sb3_explore import _checks
from sb3_explore.agents._reading import number_or_word
from sb3_explore.agents.lsvi._anytime import overdue_bonus
from sb3_explore.agents.lsvi._noise import maximum_of_normals, uniforms
from sb3_explore.agents.lsvi._planning import Bonus
from sb3_explore.agents.lsvi._regression import Batch, Sample
from sb3_explore.agents.lsvi.base import LSVIAgent
from sb3_explore.agents.lsvi.diagnostics import confidence_radius
from sb3_explore.agents.lsvi.sampling import OVERSAMPLING, measured_on, thin

RADIUS = 0.05


class FLSVI(LSVIAgent):
    """Regresses each stage's backup on the transitions of all stages, and explores by the confidence set's width w.

    :param policy: ``"LSVIPolicy"``.
    :param env: An env, a ``VecEnv`` or an id, with ``Discrete`` actions or a ``Box`` of up to three numbers.
    :param horizon: H; by default the env's time limit.
    :param seed: Seeds the agent, its function class and the env.
    :param exploration: ``"width"`` adds w to f (Nguyen and Hu, section 2.1). ``"sampling"`` adds the largest of
        ``n_samples`` normal draws, independent for each plan, stage and pair (section 4).
    :param radius: beta, for rewards whose range is 1; ``"anytime"``, which is 0.05 and also returns to neglected
        actions; or ``"theory"`` for the radius of section 3.4.
    :param n_samples: M, for sampling.
    :param noise_scale: kappa, for sampling.
    :param noise: Whether ``kappa * w`` is the draws' ``"deviation"`` or their ``"variance"``.
    :param subsampling: Measure widths on a sensitivity sample. ``"batch"`` draws it afresh for each plan;
        ``"online"`` extends it, and plans again only when it has changed.
    :param oversampling: The ratio of a pair's chance of being kept to its sensitivity.
    :param delta: The failure probability of the theoretical radius.
    :param kwargs: ``function_class``, ``feature_map`` and the other arguments of ``LSVIAgent``.
    """

    saved = ("width_sum", "_n_scored", "_sample")
    _fixed = ("subsampling",)

    def __init__(
        self,
        policy: str,
        env: GymEnv | str | None,
        horizon: int | None = None,
        seed: int | None = None,
        *,
        exploration: str = "width",
        radius: float | str = "anytime",
        n_samples: int = 4,
        noise_scale: float = 1.0,
        noise: str = "deviation",
        subsampling: str | None = None,
        oversampling: float = OVERSAMPLING,
        delta: float = 0.05,
        **kwargs: Any,
    ) -> None:
        self.exploration = _checks.choice("exploration", exploration, ["width", "sampling"])
        self.radius = number_or_word("radius", radius, ["anytime", "theory"])
        self.n_samples = _checks.integer("n_samples", n_samples, at_least=1)
        self.noise_scale = _checks.number("noise_scale", noise_scale, above=0)
        self.noise = _checks.choice("noise", noise, ["deviation", "variance"])
        self.subsampling = _checks.choice("subsampling", subsampling, [None, "batch", "online"])
        self.oversampling = _checks.number("oversampling", oversampling, above=0)
        self.delta = _checks.number("delta", delta, above=0, at_most=0.5)
        super().__init__(policy, env, horizon, seed, **kwargs)

    def dump_logs(self) -> None:
        self.logger.record("explore/width_sum", self.width_sum)
        if self.subsampling is not None:
            self.logger.record("explore/sample_size", len(self._sample.actions))
        super().dump_logs()

    def _build(self) -> None:
        super()._build()
        #: The sum of the widths at the pairs played, which Lemma 3.3 bounds.
        self.width_sum = 0.0
        self._sample = Sample(self._states[:0], np.zeros(0, np.int64), np.zeros(0))
        self._scorer: Any = None
        self._n_scored = 0
        self._widths = self._regressions[0].widths(self._radius(), self._value_range)

    def _radius(self) -> float:
        if self.radius != "theory":
            return (RADIUS if self.radius == "anytime" else float(self.radius)) * self._scale.unit**2
        radius = confidence_radius(self._class, self.horizon, self._n_planned + self.horizon, self.delta)
        # A sample's norm is only within a factor of the history's, so Wang's Algorithm 3 widens the set.
        return (radius if self.subsampling is None else 3 * radius + 2) * (self._scale.high - self._scale.low) ** 2

    def _is_due(self) -> bool:
        if self.subsampling != "online":
            return super()._is_due()
        if not super()._is_due() or self._n_scored == self._n_updates:
            return False
        steps = self._steps(self._n_scored - self._n_planned)
        observations = self._states[steps.observations] if self._listed else steps.observations
        self._scorer = self._scorer or measured_on(self._class, self._sample)
        kept = self._thinned(self._scorer, Sample(observations, steps.actions, np.ones(len(observations))), self._rng)
        self._n_scored = self._n_updates
        if len(kept.actions):
            self._sample, self._scorer = Sample(*map(np.concatenate, zip(self._sample, kept, strict=True))), None
        return len(kept.actions) > 0

    def _thinned(self, scorer: Any, points: Sample, rng: np.random.Generator) -> Sample:
        weights = thin(scorer, points, self.oversampling, rng)
        return Sample(points.observations[weights > 0], points.actions[weights > 0], weights[weights > 0])

    def _bonus(self) -> Bonus:
        if self.subsampling == "batch":
            seen = self._regressions[0].sample()
            self._sample = self._thinned(measured_on(self._class, seen), seen, np.random.default_rng(self._key))
        sample = None if self.subsampling is None else self._sample
        self._widths = self._regressions[0].widths(self._radius(), self._value_range, sample)
        bonus = self._width_bonus if self.exploration == "width" else self._sampled_bonus
        if self.radius != "anytime" or (quota := self._quota()) <= 1:
            return bonus
        single = 2 * self._radius() ** 0.5

        def with_overdue(stage: int, function: Any, batch: Batch) -> np.ndarray:
            overdue = overdue_bonus(self._widths(function, batch), single, quota, self._scale, self.horizon - stage)
            return bonus(stage, function, batch) + overdue

        return with_overdue

    def _width_bonus(self, stage: int, function: Any, batch: Batch) -> np.ndarray:
        return self._widths(function, batch)

    def _sampled_bonus(self, stage: int, function: Any, batch: Batch) -> np.ndarray:
        spread = self.noise_scale * self._widths(function, batch)
        deviation = spread if self.noise == "deviation" else np.sqrt(spread * self._scale.unit)
        return deviation * maximum_of_normals(uniforms(batch.hashes, self._key + stage, self.n_actions), self.n_samples)

    def _act(self, observation: Any, stage: int) -> int:
        batch, row, action = self._choose(observation, stage)
        function = self._played().functions[stage]
        self.width_sum += self._widths(function, batch).item(row, action)
        return action
