import math

import numpy as np
import pytest

from sb3_explore.kernels import bounds

SIZES = {"n_pairs": 36, "n_states": 9, "bandwidth": 0.1, "lipschitz": 2}


def test_the_kappas_give_the_bonus_of_definition_c_1():
    t, h, sigma, beta, slope, count = 100, 5, 0.25, 0.5, 3.0, 7.0
    constants = {"bandwidth": sigma, "regularization": beta, "lipschitz": slope, "delta": 0.06}
    k1, k2, k3 = bounds.theory_kappas(
        t, h, dimension=1, n_actions=2, reward_lipschitz=1, transition_lipschitz=2, **constants
    )
    # An interval is covered by 1 / (2 r) balls.
    theta_r, theta_p = (math.log(n * 2 * (n * t / sigma**2 / 2) * math.sqrt(1 + t / beta) / 0.01) for n in (1, h))
    bias = sum(
        math.exp(-0.5) / (2 * beta**1.5) * math.sqrt(2 * theta)
        + 4 * math.exp(-0.5) / beta
        + 2 * constant * slope * (1 + math.sqrt(math.log(t / beta + math.e)))
        for theta, constant in ((theta_r, 1), (theta_p, 2))
    )
    expected = math.sqrt(2 * theta_r / count) + math.sqrt(2 * h**2 * theta_p / count) + beta * (1 + h) / count
    assert k1 * h / math.sqrt(count) + k2 * beta * h / count == pytest.approx(expected)
    assert k3 == pytest.approx(bias * sigma)


def test_theorems_4_7_and_4_14():
    np.testing.assert_allclose(bounds.kernel_ucbvi_regret([0, 100], 2, **SIZES), [2592, 240 + 40 + 2592])
    assert bounds.kernel_ucbvi_regret(100, 2, real_time=True, **SIZES) == pytest.approx(2872 + 36)


def test_theorems_4_12_and_4_16():
    forgetting = math.exp(-0.25)
    settings = SIZES | {"forgetting": forgetting, "window": 8, "variation": 3}
    expected = min(3600 + 3600, 1200 + 64_800) + 48 + 800 * math.exp(-2) / (1 - forgetting) + 40
    assert bounds.kerns_regret(100, 2, **settings) == pytest.approx(expected)
    assert bounds.kerns_regret(100, 2, radius=0.05, **settings) == pytest.approx(expected + 80 + 400)


def growth(regret):
    return math.log(regret(1e60) / regret(1e50)) / math.log(1e10)


@pytest.mark.parametrize("d", [1, 2])
def test_corollary_4_8_gives_its_rate(d):
    def regret(t):
        sigma = bounds.stationary_bandwidth(t, d)
        return bounds.kernel_ucbvi_regret(t, 3, n_pairs=sigma**-d, n_states=sigma**-d, bandwidth=sigma, lipschitz=1)

    assert growth(regret) == pytest.approx(2 * d / (2 * d + 1), abs=0.005)


@pytest.mark.parametrize("d, bound, rate", [(0, 1, 2 / 3), (0, 2, 2 / 3), (1, 1, 4 / 5), (1, 2, 3 / 4), (2, 2, 5 / 6)])
def test_table_4_1(d, bound, rate):
    t = 10**6
    bandwidth, forgetting, window = bounds.kerns_tuning(t, 3, d, 1.0, bound)
    assert -math.log(forgetting) == pytest.approx(t**-rate / (3 if d and bound == 2 else 1))
    assert bandwidth == pytest.approx(t ** (rate - 1) if d else 0)
    assert forgetting**window <= (1 - forgetting) / t < forgetting ** (window - 1)
    faster = math.log(bounds.kerns_tuning(t, 3, d, 64.0, bound).forgetting) / math.log(forgetting)
    assert faster == pytest.approx(8 if d and bound == 2 else 16)


def test_variation():
    rewards = np.array([[[0, 0], [0, 0]], [[0.1, -0.3], [0.2, 0]], [[0.1, -0.3], [0, 0]]])
    assert bounds.variation(rewards) == pytest.approx(0.7)
    assert bounds.variation(rewards, np.full((2, 2, 5), 0.01), lipschitz=10) == pytest.approx(1.1)


def test_conditions_are_checked():
    with pytest.raises(ValueError, match="`variation` below 10 "):
        bounds.kerns_tuning(100, 3, 1, 50, bound=2)
    with pytest.raises(ValueError, match="`dimension`"):
        bounds.stationary_bandwidth(100, 0)
    with pytest.raises(ValueError, match="`forgetting` below 1"):
        bounds.kerns_regret(100, 2, forgetting=1, window=1, variation=0, **SIZES)
