"""What a policy is shown, kept raw and normalised when it is used, since ``VecNormalize``'s statistics drift."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from sb3_explore.observations.batches import Observations


class PolicyInputs:
    """Takes ``VecNormalize`` out of observations in the learner's layout, and puts it back as it is now."""

    def __init__(self, model: BaseAlgorithm) -> None:
        self._normalizer: Any = model.get_vec_normalize_env()
        self._space = model.observation_space

    def raw(self, observations: Observations) -> dict[Any, np.ndarray]:
        """The raw values of those arrays in the envs' current observations that are normalised, by key."""
        raw = {}
        for key, mean, deviation in self._moments():
            shown, given = _part(observations, key), _part(self._normalizer.old_obs, key)
            # A stack of frames outside VecNormalize holds no raw ones.
            raw[key] = given.copy() if given.shape == shown.shape else (shown * deviation + mean).astype(shown.dtype)
        return raw

    def current(self, observations: Observations) -> Observations:
        """The envs' current observations before normalisation."""
        return _replaced(observations, self.raw(observations))

    def unnormalised(self, rollout: Observations, steps: Sequence[dict[Any, np.ndarray]]) -> Observations:
        """A rollout's observations, with what ``raw`` gave at each of its steps."""
        return _replaced(rollout, {key: np.array([step[key] for step in steps]) for key in steps[0]})

    def normalised(self, inputs: Observations) -> Observations:
        """A batch of raw inputs as the policy would see them now."""
        parts = {key: (_part(inputs, key) - mean) / deviation for key, mean, deviation in self._moments()}
        limit = self._normalizer.clip_obs if parts else 0
        return _replaced(inputs, {key: part.clip(-limit, limit).astype(np.float32) for key, part in parts.items()})

    def _moments(self) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """The key, the mean and the deviation of each array that is normalised."""
        if self._normalizer is None or not self._normalizer.norm_obs:
            return
        statistics = self._normalizer.obs_rms
        for key, moments in statistics.items() if isinstance(statistics, dict) else [(None, statistics)]:
            shape, own = _part(self._space, key).shape, moments.mean.shape
            if len(shape) == len(own) and not np.mod(shape, own).any():
                frames = np.floor_divide(shape, own)
                yield (
                    key,
                    np.tile(moments.mean, frames),
                    np.tile(np.sqrt(moments.var + self._normalizer.epsilon), frames),
                )


def _part(whole: Any, key: Any) -> Any:
    return whole if key is None else whole[key]


def _replaced(whole: Observations, parts: dict[Any, np.ndarray]) -> Observations:
    return whole | parts if isinstance(whole, dict) else parts.get(None, whole)
