"""The regression of one backup, ``f = argmin ||f - (r + V(s'))||^2`` over the history (Nguyen and Hu, section 2.1).

:class:`Regression` does it through a function class's own methods. Its subclasses give the same answers for tables and
fixed features, from sums that they keep up to date.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from sb3_explore.agents.lsvi._history import History, Steps, Totals
from sb3_explore.agents.lsvi._noise import fingerprints
from sb3_explore.agents.lsvi.classes import FourierClass, FunctionClass, LinearClass, TabularClass
from sb3_explore.agents.lsvi.classes._gram import evaluate, moments, select
from sb3_explore.agents.lsvi.classes.linear import FeatureClass
from sb3_explore.agents.lsvi.classes.tabular import inverse_counts


@dataclass(frozen=True, eq=False)
class Batch:
    """Observations, their hashes, and their features if the class has fixed ones. It is compared by identity."""

    observations: np.ndarray
    hashes: np.ndarray
    features: Any


class Sample(NamedTuple):
    """Weighted state-action pairs: the Z of a confidence set."""

    observations: np.ndarray
    actions: np.ndarray
    weights: np.ndarray


#: From a fitted function and a batch to (n, A) widths.
Widths = Callable[[Any, Batch], np.ndarray]


class Regression:
    """Fits any function class to a history.

    :param function_class: It is copied before each fit, and never changed.
    :param history: Its transitions so far are taken in.
    :param known: The history's states as a batch, if that has been made already.
    """

    def __init__(self, function_class: Any, history: History, known: Batch | None = None) -> None:
        self.function_class, self.history = function_class, history
        self.known = known or self.encode(history.observations)
        self._allocate()
        self._absorb(history.totals())

    def encode(self, observations: np.ndarray) -> Batch:
        """Prepare observations for ``predict`` and for widths."""
        rows = observations.reshape(len(observations), math.prod(observations.shape[1:]))
        return Batch(observations, fingerprints(np.ascontiguousarray(rows, float)), self._features(observations))

    def extend(self, steps: Steps) -> None:
        """Add transitions to the history. Plans made before this are void."""
        totals = self.history.add(steps)
        if len(self.history.observations) > len(self.known.observations):
            old, new = self.known, self.encode(self.history.observations[len(self.known.observations) :])
            features = None if new.features is None else np.concatenate([old.features, new.features])
            self.known = Batch(self.history.observations, np.concatenate([old.hashes, new.hashes]), features)
        self._absorb(totals)

    def sample(self) -> Sample:
        """Every pair seen, weighted by its count."""
        states, actions = np.nonzero(self.history.counts)
        return Sample(self.history.observations[states], actions, self.history.counts[states, actions])

    def fit(self, values: np.ndarray, baseline: float, previous: Any) -> Any:
        """The function that fits ``r + V(s') - baseline``, given V at the known states.

        :param previous: The function of the next stage, from which a network goes on training; None at the last.
        """
        observations, actions, counts = self.sample()
        targets = self.history.target_sums(values, baseline)[self.history.counts > 0] / counts
        return copy.deepcopy(previous or self.function_class).fit(observations, actions, targets, counts)

    def predict(self, function: Any, batch: Batch) -> np.ndarray:
        """f(s, a), (n, A)."""
        return function.predict(batch.observations)

    def widths(self, radius: float, cap: float, sample: Sample | None = None) -> Widths:
        """Widths up to ``cap``, measured on ``sample`` or else on the whole history.

        Stages that share a confidence set and a batch share one computation.
        """

        @cache
        def measure(function: FunctionClass) -> Callable[[Batch], np.ndarray]:
            width = self._width(function, radius, sample)
            return lambda batch: np.minimum(width(batch), cap)

        remembered = lru_cache(maxsize=1)(lambda function, batch: measure(function)(batch))
        if self.function_class.width_depends_on_fit:
            return remembered
        return lambda function, batch: remembered(self.function_class, batch)

    def _width(self, function: FunctionClass, radius: float, sample: Sample | None) -> Callable[[Batch], np.ndarray]:
        if sample is not None or function is self.function_class:
            observations, actions, weights = self.sample() if sample is None else sample
            function = copy.deepcopy(function).fit(observations, actions, None, weights)
        return lambda batch: function.width(batch.observations, radius)

    def _features(self, observations: np.ndarray) -> Any:
        return None

    def _allocate(self) -> None:
        """Make the sums that ``_absorb`` keeps."""

    def _absorb(self, totals: Totals) -> None:
        """Follow the history, which has just taken in these transitions."""


class TabularRegression(Regression):
    """On a listed space a function is its table, and the only batch is that of all states."""

    def fit(self, values: np.ndarray, baseline: float, previous: Any) -> np.ndarray:
        return self.history.target_sums(values, baseline) * self._inverse_counts

    def predict(self, function: np.ndarray, batch: Batch) -> np.ndarray:
        return function

    def _width(self, function: FunctionClass, radius: float, sample: Sample | None) -> Callable[[Batch], np.ndarray]:
        if sample is not None:
            return super()._width(function, radius, sample)
        return lambda batch: 2 * np.sqrt(radius * inverse_counts(self._counts, unseen=np.inf))

    def _absorb(self, totals: Totals) -> None:
        self._counts = self.history.counts + self.function_class.ridge
        self._inverse_counts = inverse_counts(self._counts, unseen=0.0)


class LinearRegression(Regression):
    """A function is its parameters. Features are computed once per state, and the Gram matrix follows the history."""

    function_class: FeatureClass

    def fit(self, values: np.ndarray, baseline: float, previous: Any) -> np.ndarray:
        return self.gram.solve(moments(self.known.features, self.history.target_sums(values, baseline)))

    def predict(self, function: np.ndarray, batch: Batch) -> np.ndarray:
        return evaluate(batch.features, function)

    def _width(self, function: FunctionClass, radius: float, sample: Sample | None) -> Callable[[Batch], np.ndarray]:
        if sample is not None:
            return super()._width(function, radius, sample)
        return lambda batch: 2 * np.sqrt(radius * self.gram.leverage(batch.features))

    def _features(self, observations: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self.function_class._features(self.function_class._batch(observations)))

    def _allocate(self) -> None:
        self.gram = self.function_class._empty_gram()

    def _absorb(self, totals: Totals) -> None:
        self.gram.add(*self._select(totals.pairs), totals.counts)

    def _select(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return select(self.known.features, *np.divmod(pairs, self.function_class.n_actions))


class ListedLinearRegression(LinearRegression):
    """Keeps, for each state, the sum of the features that led to it: a fit costs O(S d) however long the history."""

    def fit(self, values: np.ndarray, baseline: float, previous: Any) -> np.ndarray:
        self._factors[:-2], self._factors[-1] = values, -baseline
        sums = self._factors @ self._moments.reshape(len(self._factors), -1)
        return self.gram.solve(sums.reshape(self._moments.shape[1:]))

    def _allocate(self) -> None:
        super()._allocate()
        # Two more rows hold the sums of r * phi and of phi, so that one product gives the whole right-hand side.
        self._factors = np.ones(len(self.known.observations) + 2)
        self._moments = np.zeros((len(self._factors), *self.gram.matrix.shape[:2]))

    def _absorb(self, totals: Totals) -> None:
        vectors, blocks = self._select(totals.pairs)
        self.gram.add(vectors, blocks, totals.counts)
        np.add.at(self._moments[-2], blocks, vectors * totals.reward_sums[:, None])
        np.add.at(self._moments[-1], blocks, vectors * totals.counts[:, None])
        vectors, blocks = self._select(totals.edges.pairs)
        np.add.at(self._moments, (totals.edges.successors, blocks), vectors * totals.edges.repeats[:, None])


def regression_type(function_class: FunctionClass, listed: bool) -> type[Regression]:
    """The quickest regression for a class. A user's subclass may fit in its own way, so it gets the general one."""
    if type(function_class) in (LinearClass, FourierClass):
        return ListedLinearRegression if listed else LinearRegression
    return TabularRegression if listed and type(function_class) is TabularClass else Regression
