import numpy as np
import pytest
from scipy.optimize import brentq, minimize
from scipy.special import rel_entr

from sb3_explore import UCT, FiniteMDP, MDPGapE
from sb3_explore.planners.mdp_gape import kl_upper_bound

#: Action 0 pays more at once, and action 1 more in all.
DETOUR = FiniteMDP([[(1, 0), (0.1, 0.9)], [(0, 1), (0, 1)]], [(0.2, 0.0), (1.0, 0.1)])


def test_on_one_level_uct_is_ucb1():
    means, visits = np.array([0.2, 0.5, 0.6]), np.ones(3)
    for pulls in range(3, 200):
        visits[np.argmax(means + np.sqrt(2 * np.log(pulls) / visits))] += 1
    pulled = []

    class Arms:
        n_actions = 3

        def sample(self, states, actions, rng):
            pulled.extend(actions)
            return means[actions], states, np.zeros(len(actions), bool)

    assert UCT(Arms(), 0.9, n_rollouts=200, depth=1, seed=0).plan(0) == pytest.approx(means)
    assert np.bincount(pulled).tolist() == visits.tolist()


def test_uct_approaches_the_optimal_values():
    planner, truth = UCT(DETOUR, 0.9, n_rollouts=1000, depth=3, bonus_scale=0.3, seed=0), DETOUR.solve(3, 0.9)
    assert planner.plan(0)[1] == pytest.approx(truth.q_values[0, 0, 1], abs=0.1)
    assert planner.calls_made == planner.n_calls == 3000
    assert UCT(DETOUR, 0.9, n_rollouts=100, depth=3, seed=0).act(0) == truth.q_values[0, 0].argmax() == 1


def test_the_kl_bound_is_the_constrained_maximum():
    bernoulli = brentq(lambda q: rel_entr([0.7, 0.3], [1 - q, q]).sum() - 0.1, 0.3, 1 - 1e-12)
    assert kl_upper_bound(np.array([0.7, 0.3]), np.array([0.0, 1.0]), 0.1) == pytest.approx(bernoulli)
    values = np.array([0.2, 1.0, 1.7])
    for estimate, radius in [((0.5, 0.3, 0.2), 0.05), ((0.6, 0.4, 0.0), 0.01), ((0.6, 0.4, 0.0), 0.5)]:
        constraints = [
            {"type": "eq", "fun": lambda p: p.sum() - 1},
            {"type": "ineq", "fun": lambda p, e=estimate, r=radius: r - rel_entr(e, p).sum()},
        ]
        best = minimize(lambda p: -p @ values, np.ones(3) / 3, bounds=[(1e-9, 1)] * 3, constraints=constraints)
        assert kl_upper_bound(np.array(estimate), values, radius) == pytest.approx(-best.fun, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_mdp_gape_brackets_the_optimal_values_and_names_the_best_action(seed):
    planner, truth = MDPGapE(DETOUR, 0.9, epsilon=0.3, depth=3, seed=seed), DETOUR.solve(3, 0.9).q_values[0, 0]
    lower, upper = planner.plan(0)
    assert np.all((lower <= truth) & (truth <= upper))
    assert planner.error_bound == max(upper[0] - lower[1], 0) <= 0.3 < truth[1] - truth[0]


def test_mdp_gape_costs_less_where_the_gap_is_wider():
    calls = []
    for gap in (0.2, 0.8):
        planner = MDPGapE(FiniteMDP(np.ones((1, 2, 1)), [(0.1, 0.1 + gap)]), 0.5, epsilon=0.05, depth=1, seed=0)
        assert planner.act(0) == 1
        calls.append(planner.calls_made)
    assert calls[0] > 5 * calls[1]


def test_limits():
    with pytest.warns(UserWarning, match="reached max_calls=30"):
        MDPGapE(DETOUR, 0.9, epsilon=0.1, depth=3, max_calls=30).plan(0)
    with pytest.raises(ValueError, match="more than n_successors=1"):
        MDPGapE(DETOUR, 0.9, epsilon=0.1, depth=3, n_successors=1, seed=0).plan(0)
    with pytest.raises(ValueError, match="rewards in"):
        MDPGapE("CliffWalking-v1", 0.5, epsilon=0.5).plan(36)
    with pytest.raises(ValueError, match="past max_calls"):
        UCT(DETOUR, 0.9, max_calls=10).plan(0)
