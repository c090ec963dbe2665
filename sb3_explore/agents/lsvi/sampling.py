"""Sensitivity sampling: a few weighted points whose norm stands in for that of all the data (Wang et al. 2020)."""

import copy

import numpy as np
from numpy.typing import ArrayLike

from sb3_explore import _checks
from sb3_explore.agents.lsvi._regression import Sample
from sb3_explore.agents.lsvi.classes import FunctionClass

OVERSAMPLING = 32.0
# Refitting after every point would be quadratic. Scoring against a slightly old sample only keeps a few more.
_BLOCK_SHARE = 0.05
_SMALLEST_PROBABILITY = 1e-12


def thin(scorer: FunctionClass, points: Sample, oversampling: float, rng: np.random.Generator) -> np.ndarray:
    """New weights for ``points``, 0 where one is dropped (Wang et al. 2020, Algorithm 2).

    Each copy of a point is kept with probability p and weight 1 / p, where 1 / p is the largest whole number such
    that p is at least ``oversampling`` times its sensitivity on the data that ``scorer`` was fitted to.
    """
    sensitivities = scorer.sensitivity(points.observations)[np.arange(len(points.actions)), points.actions]
    copies = np.floor(1 / np.clip(oversampling * sensitivities, _SMALLEST_PROBABILITY, 1.0))
    return copies * rng.binomial(points.weights.astype(np.int64), 1 / copies)


def measured_on(function_class: FunctionClass, sample: Sample) -> FunctionClass:
    """A copy of the class whose Z is ``sample``."""
    return copy.deepcopy(function_class).fit(sample.observations, sample.actions, None, sample.weights)


def sensitivity_sample(
    function_class: FunctionClass,
    observations: ArrayLike,
    actions: ArrayLike,
    online: bool = False,
    oversampling: float = OVERSAMPLING,
    seed: int | None = None,
) -> np.ndarray:
    """A weight for each pair, mostly 0, under which ``||f - f'||`` is about what it is on all of them.

    :param function_class: The class whose norms are to be kept. It is not changed.
    :param observations: A batch of n.
    :param actions: n actions.
    :param online: Score the pairs in order against the sample so far (Kong et al. 2021), not against all the data.
    :param oversampling: About this many pairs are kept per dimension; online, times the logarithm of n. Wang's proof
        takes ``72 * log(4 * N / delta) / epsilon^2`` for a covering number N, which keeps nearly everything.
    :param seed: Seeds the draws.
    """
    oversampling = _checks.number("oversampling", oversampling, above=0)
    points = Sample(*function_class._weighted_pairs(observations, actions, None))
    rng = np.random.default_rng(seed)
    if not _checks.flag("online", online):
        return thin(measured_on(function_class, points), points, oversampling, rng)
    weights, start = np.zeros(len(points.actions)), 0
    while start < len(weights):
        block = slice(start, start + 1 + int(_BLOCK_SHARE * start))
        scorer = measured_on(function_class, points._replace(weights=weights))
        weights[block] = thin(scorer, Sample(*(column[block] for column in points)), oversampling, rng)
        start = block.stop
    return weights
