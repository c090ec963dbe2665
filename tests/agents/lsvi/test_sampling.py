import numpy as np
import pytest
from gymnasium.spaces import Discrete
from scipy.linalg import eigvalsh

from sb3_explore.agents.lsvi import LinearClass, TabularClass, sensitivity_sample


@pytest.mark.parametrize("online", [False, True])
def test_a_small_sample_keeps_every_norm(online):
    points = np.random.default_rng(0).standard_normal((100_000, 16))
    points[:, -1] *= np.arange(100_000) % 25_000 == 9_999  # a direction that uniform sampling would lose
    linear = LinearClass(Discrete(100_000), Discrete(1), points[:, None])
    weights = sensitivity_sample(linear, np.arange(100_000), np.zeros(100_000), online, seed=0)
    ratios = np.sqrt(eigvalsh((points.T * weights) @ points, points.T @ points))
    assert np.mean(weights > 0) < 0.05
    assert 1 / 1.5 < ratios.min() < ratios.max() < 1.5
    assert (weights[points[:, -1] != 0] == 1).all()


def test_weights_are_whole_inverse_probabilities():
    # 1,000 copies have sensitivity 1/1000 each, so q = 0.03 and 1/p = floor(1/q) = 33. The lone point is always kept.
    states, table = np.append(np.zeros(1000), 1), TabularClass(Discrete(2), Discrete(1))
    draws = np.array([sensitivity_sample(table, states, 0 * states, oversampling=30, seed=seed) for seed in range(100)])
    assert set(draws[:, :-1].ravel()) == {0, 33} and (draws[:, -1] == 1).all()
    assert draws[:, :-1].mean() == pytest.approx(1, rel=0.05)
    assert np.isinf(table.width([0])).all()
