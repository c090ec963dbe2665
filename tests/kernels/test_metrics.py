import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sb3_explore.kernels.coverings import covering_dimension, covering_number, greedy_net
from sb3_explore.kernels.forgetting import exponential_discount, sliding_window
from sb3_explore.kernels.metrics import Metric, bounds_scale, data_scale
from sb3_explore.kernels.shapes import SHAPES

POINTS = np.random.default_rng(0).random((300, 3))


@pytest.mark.parametrize(
    "metric, p", [("euclidean", 2), ("manhattan", 1), ("chebyshev", math.inf), (math.inf, math.inf), ("3.5", 3.5)]
)
def test_lp_metrics_agree_with_scipy(metric, p):
    scale, point = np.array([1.0, 0.2, 5.0]), np.array([0.3, 0.6, 2.0])
    expected = cdist([point / scale], POINTS[:200] / scale, "minkowski", p=p)[0]
    arguments = point, POINTS.T.copy(), 200
    np.testing.assert_allclose(Metric(metric, scale).distances(*arguments), expected)
    assert Metric(metric, scale).nearest(*arguments) == (expected.argmin(), pytest.approx(expected.min()))


def test_scales():
    largest = np.finfo(np.float32).max
    np.testing.assert_array_equal(bounds_scale([-1, 3, -np.inf, -largest], [3, 3, 0, largest]), [4, 1, np.nan, np.nan])
    sample = np.column_stack([np.linspace(0, 2, 5000), np.full(5000, 7.0), np.zeros(5000)])
    sample[0] = 1e6, 7, 0.25
    np.testing.assert_allclose(data_scale(sample), [2, 1, 0.25], rtol=0.01)


@pytest.mark.parametrize(
    "name, at_two", [("gaussian", math.exp(-2)), ("quartic", math.exp(-8)), ("triangular", 0.6), ("cauchy", 0.2)]
)
def test_shapes(name, at_two):
    np.testing.assert_allclose(SHAPES[name](np.array([0.0, 4.0])), [1, at_two])
    assert (np.diff(SHAPES[name](np.linspace(0, 100, 500))) <= 0).all()


def test_kernels_in_time():
    np.testing.assert_array_equal(sliding_window(np.arange(4), 2), [1, 1, 0, 0])
    np.testing.assert_array_equal(exponential_discount(np.arange(3), 0.5), [1, 0.5, 0.25])


def test_a_greedy_net_covers_and_is_separated():
    net = greedy_net(POINTS, 0.25, Metric("euclidean", np.ones(3)))
    assert cdist(POINTS, net).min(axis=1).max() <= 0.25 < (cdist(net, net) + np.eye(len(net))).min()


def test_covering_numbers_and_dimensions_of_known_sets():
    assert covering_number(np.arange(100), 4.5) == covering_number(np.arange(100), 0.45, scale=10) == 20
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 3000)
    circle = np.column_stack([np.cos(angles), np.sin(angles), np.cos(angles)])
    assert covering_dimension(circle, [0.05, 0.1, 0.2]) == pytest.approx(1, abs=0.15)
    assert covering_dimension(np.random.default_rng(0).random((8000, 2)), [0.04, 0.08]) == pytest.approx(2, abs=0.25)


def test_bad_input():
    with pytest.raises(ValueError, match="finite"):
        covering_number([[0.0, np.nan]], 0.1)
    with pytest.raises(ValueError, match="two different radii"):
        covering_dimension(POINTS, [0.1, 0.1])
