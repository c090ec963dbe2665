import math

import numpy as np
import pytest

from sb3_explore.mdp import bounds


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (lambda: bounds.mbqvi_parameters(2, 2, 0.5, 0.6, 0.1), (math.ceil(512 / 0.36 * math.log(160)), 3)),
        (lambda: bounds.sparse_sampling_parameters(2, 0.2, 0.5, 0.1), (64, 2)),
        (lambda: bounds.sparse_sampling_policy_loss(0.5, 0.1, 0.05), 0.8),
        (lambda: bounds.planning_lower_order(math.exp(-0.5), 0.1), 100),
        (lambda: bounds.smooth_cruiser_order(0.1), 1e4),
        (lambda: bounds.regularization_gap(4, 0.5, "entropy", 3), 6 * math.log(4)),
        (lambda: bounds.regularization_gap(4, 0.5, "sqrt", 3), 12),
        (lambda: bounds.bernoulli_kl(0.5, 0.75), -math.log(0.75) / 2),
        (lambda: bounds.regret_lower_bound(6, 2, 6, [72, 288]), np.array([9, 18]) / math.sqrt(6)),
        (lambda: bounds.bpi_lower_bound(6, 2, 12, 0.5, math.exp(-3)), 72),
        (lambda: bounds.pac_mdp_lower_bound(6, 2, 12, 0.5, math.exp(-3)), 35),
        (lambda: bounds.regret_lower_order(100, 4, 9, 3600), 4 * 27 * 60),
        (lambda: bounds.regret_lower_order(16, 4, 25, 1600, stationary=True), 8 * 25 * 40),
        (lambda: bounds.bpi_lower_order(16, 4, 24, 1, math.exp(-3)), 64 * 24**3 * 3),
        (lambda: bounds.ucbvi_regret_order(2, 2, 4, 100), 320 + 80 + 512),
        (lambda: bounds.rf_express_order(2, 2, 2, 0.5, 1 / math.e), 384),
        (lambda: bounds.rf_ucrl_order(2, 2, 2, 0.5, 1 / math.e), 768),
    ],
)
def test_values_worked_by_hand(found, expected):
    assert found() == pytest.approx(expected)


def test_the_worst_case_gap_maximises_the_bound_of_the_proof():
    arms, paid, episodes = 32, 5, 1000
    gaps = np.linspace(0, 0.25, 100_001)
    regrets = episodes * paid * gaps * (1 - 1 / arms - math.sqrt(2) * gaps * math.sqrt(episodes / arms))
    assert bounds.worst_case_gap(arms, episodes) == pytest.approx(gaps[regrets.argmax()], abs=1e-5)
    assert bounds.hard_mdp_regret(arms, paid, episodes) == pytest.approx(regrets.max())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.regret_lower_bound(9, 2, 12, 1000), "n_states=10"),
        (lambda: bounds.regret_lower_bound(10, 2, 8, 1000), "at least 9"),
        (lambda: bounds.regret_lower_bound(10, 2, 12, [100, 1000]), "at least 240"),
        (lambda: bounds.bpi_lower_bound(10, 2, 12, 0.6, 0.01), "at most 0.5"),
        (lambda: bounds.bpi_lower_bound(10, 2, 12, 0.1, 0.1), "at most 0.0625"),
        (lambda: bounds.regret_lower_order(11, 2, 6, 1000), "n_actions"),
        (lambda: bounds.worst_case_gap(32, 10), "at least 61"),
        (lambda: bounds.mbqvi_parameters(2, 2, 1, 0.1, 0.1), "below 1"),
    ],
)
def test_conditions_are_checked(call, message):
    with pytest.raises(ValueError, match=message):
        call()
