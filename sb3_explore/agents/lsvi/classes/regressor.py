"""Any regressor with scikit-learn's ``fit`` and ``predict`` as a function class."""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.optimize import brentq

from sb3_explore import _checks
from sb3_explore.agents.lsvi.classes.base import Flattener, FunctionClass
from sb3_explore.agents.lsvi.classes.linear import FeatureMap, Features, FourierClass
from sb3_explore.mdp._states import StateIndex, is_finite

_MAX_PAIRS_TO_SEARCH = 32
# In units of sqrt(radius): how far the oracle pulls a function, and so the largest one-sided width that it can find.
_PULL = 100.0
_LOG_WEIGHTS = (-14.0, 14.0)
_PRIOR_DEVIATION = 10.0


def oracle_reach(probe: Callable[[float], tuple[float, float]], radius: float) -> float:
    """The largest g(z) with ``||g||_Z^2 <= radius``, through a regression oracle (Kong et al. 2021).

    :param probe: From a weight v to g(z) and ``||g||_Z^2``, for the g that minimises ``||g||_Z^2 + v (g(z) - far)^2``.
        Both grow with v, so the answer is at the v whose norm is the radius.
    """
    at = functools.cache(lambda log_weight: probe(math.exp(log_weight)))

    def excess(log_weight: float) -> float:
        # In logarithms this is nearly a straight line, on which the root is found in a few fits.
        return math.log(max(at(log_weight)[1] / radius, 1e-30))

    lightest, heaviest = _LOG_WEIGHTS
    if excess(heaviest) <= 0:
        return at(heaviest)[0]
    if excess(lightest) >= 0:
        return at(lightest)[0]
    return at(brentq(excess, lightest, heaviest, xtol=1e-4))[0]


class RegressorClass(FunctionClass):
    """The functions that a regressor can return. Only its ``fit`` and ``predict`` are used.

    :param observation_space: Any space of arrays.
    :param action_space: A ``Discrete`` space.
    :param regressor: An instance, which is copied; or a class, or its dotted path.
    :param regressor_kwargs: Arguments for that class.
    :param feature_map: The regressor's input, as for ``LinearClass``. By default it has a block per action, which
        holds a 1 and the flattened observation.
    :param width_method: ``"search"`` finds each pair's width with some 20 weighted fits, and is exact for a linear
        space of functions. ``"ensemble"`` is a heuristic that takes ``ensemble_size`` fits in all. The default is
        ``"search"`` on a finite space of up to 32 pairs.
    :param ensemble_size: The number of random functions that the ensemble tries to fit.
    :param seed: Draws those functions, and fills in each ``random_state`` that is None.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        regressor: Any,
        regressor_kwargs: Mapping[str, Any] | None = None,
        feature_map: FeatureMap | None = None,
        width_method: str | None = None,
        ensemble_size: int = 8,
        seed: int = 0,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.ensemble_size = _checks.integer("ensemble_size", ensemble_size, at_least=1, at_most=1000)
        self._seed = _checks.integer("seed", seed, at_least=0)
        self._regressor = _instance(regressor, regressor_kwargs)
        for part in [self._regressor, *getattr(self._regressor, "get_params", dict)().values()]:
            if getattr(part, "random_state", 0) is None:
                part.random_state = self._seed % 2**32
        prefix, estimator = _last_step(self._regressor)
        self._weight_keyword = f"{prefix}sample_weight"
        self._takes_weights = "sample_weight" in inspect.signature(estimator.fit).parameters
        self._fewest_rows = getattr(estimator, "n_neighbors", 1)
        n_states = StateIndex(observation_space).n_states if is_finite(observation_space) else math.inf
        default = "search" if n_states * self.n_actions <= _MAX_PAIRS_TO_SEARCH else "ensemble"
        self.width_method = _checks.choice("width_method", width_method or default, ["search", "ensemble"])
        if self.width_method == "search" and not self._takes_weights:
            mend = "pass width_method='ensemble' (to an agent, in `function_class_kwargs`)"
            raise self._needs_weights("The search for widths needs them", mend)
        self._feature_map = None if feature_map is None else Features(feature_map, observation_space, action_space)
        if feature_map is None:
            self._flatten = Flattener(observation_space)
        if self.width_method == "ensemble":
            self._prior = FourierClass(observation_space, action_space, n_features=64, seed=self._seed)
        self._fitted: Any = None
        self.fit(np.zeros((0, *self._reader.shape)), [])

    def _needs_weights(self, reason: str, mend: str) -> TypeError:
        name = type(_last_step(self._regressor)[1]).__name__
        return TypeError(f"{name}.fit takes no `sample_weight`. {reason}: choose a regressor that does, or {mend}.")

    def _inputs(self, observations: np.ndarray) -> np.ndarray:
        """(n, A, size)."""
        if self._feature_map is not None:
            return self._feature_map(observations)
        block = np.pad(self._flatten(observations), ((0, 0), (1, 0)), constant_values=1.0)
        return np.kron(np.eye(self.n_actions), block[:, None])

    def _rows(self) -> np.ndarray:
        """The inputs of Z. They are not kept, because a plan holds a fitted copy of the class for each stage."""
        return self._inputs(self._observations)[np.arange(len(self._actions)), self._actions]

    def _regress(self, inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Any:
        """A fitted copy of the regressor; None stands for zero, where there are too few data to fit it."""
        if (len(inputs) if self._takes_weights else weights.sum()) < self._fewest_rows:
            return None
        regressor = copy.deepcopy(self._regressor)
        if self._takes_weights:
            regressor.fit(inputs, targets, **{self._weight_keyword: weights})
        else:
            repeats = weights.astype(np.int64)
            regressor.fit(inputs.repeat(repeats, axis=0), targets.repeat(repeats))
        return regressor

    def _fit(
        self, observations: np.ndarray, actions: np.ndarray, targets: np.ndarray | None, weights: np.ndarray
    ) -> None:
        if not self._takes_weights and np.any(weights % 1):
            raise self._needs_weights("Fractional weights cannot be given as repeated rows", "use whole weights")
        self._observations, self._actions, self._weights = observations, actions, weights
        self._ensemble: list[tuple[np.ndarray, Any]] = []
        if targets is not None:
            self._fitted = self._regress(self._rows(), targets, weights)

    def _predict(self, observations: np.ndarray) -> np.ndarray:
        return _outputs(self._fitted, self._inputs(observations))

    def _width(self, observations: np.ndarray, radius: float) -> np.ndarray:
        if self.width_method == "ensemble":
            return 2 * np.sqrt(radius * self._ensemble_leverage(observations))
        inputs = self._inputs(observations)
        distinct, positions = np.unique(inputs.reshape(-1, inputs.shape[2]), axis=0, return_inverse=True)
        rows = self._rows()
        widths = [self._searched_width(np.vstack([rows, row]), radius) for row in distinct]
        return np.array(widths)[positions].reshape(inputs.shape[:2])

    def _searched_width(self, inputs: np.ndarray, radius: float) -> float:
        """The reach of g = (candidate - f) upwards plus its reach downwards, at the input that follows those of Z."""

        def probe(far: float, weight: float) -> tuple[float, float]:
            targets = np.append(np.zeros(len(self._weights)), far)
            g = _outputs(self._regress(inputs, targets, np.append(self._weights, weight)), inputs)
            return g[-1], self._weights @ g[:-1] ** 2

        far = _PULL * math.sqrt(radius)
        highest, lowest = (oracle_reach(functools.partial(probe, pull), radius) for pull in (far, -far))
        return max(highest - lowest, 0.0)

    def _ensemble_leverage(self, observations: np.ndarray) -> np.ndarray:
        """The mean squared error in learning random functions from noisy values on Z (Osband et al. 2018).

        For Bayesian linear regression this is ``phi' G^-1 phi``. Far from the data it is the functions' own variance.
        """
        if not self._ensemble:
            rows = self._rows()
            rng = np.random.default_rng([self._seed, len(rows)])
            features = self._prior._features(self._observations)[:, 0]
            for _ in range(self.ensemble_size):
                truth = _PRIOR_DEVIATION * rng.standard_normal((self.n_actions, features.shape[1]))
                noise = rng.standard_normal(len(features)) / np.sqrt(self._weights)
                targets = np.einsum("ij,ij->i", features, truth[self._actions]) + noise
                self._ensemble.append((truth, self._regress(rows, targets, self._weights)))
        features, inputs = self._prior._features(observations)[:, 0], self._inputs(observations)
        return np.mean([(features @ truth.T - _outputs(fit, inputs)) ** 2 for truth, fit in self._ensemble], axis=0)


def _instance(regressor: Any, kwargs: Mapping[str, Any] | None) -> Any:
    regressor = _checks.imported("regressor", regressor)
    if not (hasattr(regressor, "fit") and hasattr(regressor, "predict")):
        raise TypeError(f"`regressor` must have scikit-learn's `fit` and `predict`; got {regressor!r}.")
    if isinstance(regressor, type):
        return regressor(**_checks.keywords(regressor, kwargs or {}))
    if kwargs:
        raise ValueError("`regressor_kwargs` go with a regressor's class. An instance already has its arguments.")
    return copy.deepcopy(regressor)


def _last_step(regressor: Any) -> tuple[str, Any]:
    """The estimator that ends a scikit-learn pipeline, and the prefix that sends it an argument of ``fit``."""
    if not hasattr(regressor, "named_steps"):
        return "", regressor
    name, step = regressor.steps[-1]
    prefix, estimator = _last_step(step)
    return f"{name}__{prefix}", estimator


def _outputs(regressor: Any, inputs: np.ndarray) -> np.ndarray:
    """Predictions for inputs along the last axis."""
    if regressor is None or not inputs.size:
        return np.zeros(inputs.shape[:-1])
    outputs = np.asarray(regressor.predict(inputs.reshape(-1, inputs.shape[-1])), dtype=np.float64)
    if not np.isfinite(outputs).all():
        raise ValueError(f"{type(regressor).__name__}.predict returned NaN or infinity.")
    return outputs.reshape(inputs.shape[:-1])
