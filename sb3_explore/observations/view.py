"""The part of an env's observations that a bonus sees."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_explore import _checks
from sb3_explore.observations.batches import Observations, as_batch, holds_arrays


class View:
    """The part of an env's observations that a bonus sees; calling it gives a clean batch in ``space``.

    :param space: The env's observation space.
    :param keys: The keys to keep of a Dict space. By default, all that hold numbers.
    :param feature_fn: Maps a batch of the kept observations to one array with a row each.
    """

    def __init__(
        self, space: spaces.Space, keys: Sequence[str] | None = None, feature_fn: Callable[[Any], Any] | None = None
    ) -> None:
        #: Whether observations that differ for the learner also differ here.
        self.is_whole = not keys and feature_fn is None
        if isinstance(space, spaces.Dict):
            known = space.spaces
            keys = keys or [key for key, part in known.items() if holds_arrays(part)] or list(known)
            space = spaces.Dict({key: known[_checks.choice("observation key", key, known)] for key in keys})
        elif keys:
            raise ValueError(f"`observation_keys` needs a Dict observation space; this one is {space}.")
        if not holds_arrays(space):
            raise ValueError(f"A bonus cannot read {space}. Convert it with Gymnasium's TransformObservation.")
        self.space = self.kept = space
        self.feature_fn = feature_fn
        if feature_fn is not None:
            features = np.asarray(feature_fn(as_batch(space, copy.deepcopy(space).sample())))
            if features.shape[:1] != (1,):
                raise ValueError(f"`feature_fn` must give a row per observation; one gave shape {features.shape}.")
            if features.dtype == np.uint8:
                self.space = spaces.Box(0, 255, features.shape[1:], np.uint8)
            else:
                # Double precision keeps large whole numbers, such as ids, apart.
                dtype = np.float32 if features.dtype == np.float32 else np.float64
                self.space = spaces.Box(-np.inf, np.inf, features.shape[1:], dtype)

    def __call__(self, observations: Any) -> Observations:
        batch = as_batch(self.kept, observations)
        return batch if self.feature_fn is None else as_batch(self.space, self.feature_fn(batch))
