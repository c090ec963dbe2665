import math

import numpy as np
import pytest

from sb3_explore import MBQVI, FiniteMDP, SmoothCruiser, SparseSampling

TRANSITIONS = np.array([[(0.9, 0.1), (0.2, 0.8)], [(0.5, 0.5), (0.1, 0.9)]])
MDP = FiniteMDP(TRANSITIONS, [(0.1, 0.0), (0.7, 1.0)])


class Counted:
    n_states = n_actions = 2
    calls = 0

    def sample(self, states, actions, rng):
        self.calls += len(actions)
        return MDP.sample(states, actions, rng)


def test_mbqvi_meets_its_accuracy_with_the_predicted_calls():
    planner = MBQVI(Counted(), 0.5, epsilon=0.1, seed=0)
    assert np.abs(planner.plan() - MDP.solve(gamma=0.5).q_values).max() < 0.1
    assert planner.model.calls == planner.n_calls == planner.calls_made == 4 * math.ceil(51200 * math.log(160))


def test_termination_ends_the_sum():
    q = MBQVI("CliffWalking-v1", 0.99, n_samples=1, n_iterations=100).plan()
    assert q[36].max() == pytest.approx(-12.2478977001)
    planner = SparseSampling("CliffWalking-v1", 0.5, width=1, depth=3)
    assert planner.plan(35).tolist() == [-1.5, -1.5, -1, -1.5]
    assert planner.calls_made == planner.n_calls - 4


def test_sparse_sampling_meets_its_accuracy_with_the_predicted_calls():
    planner = SparseSampling(Counted(), 0.2, epsilon=0.25, seed=0)
    assert np.abs(planner.plan(1) - MDP.solve(gamma=0.2).q_values[1]).max() < 0.25
    assert planner.model.calls == planner.n_calls == 2 * planner.width + (2 * planner.width) ** 2
    planner = SparseSampling(MDP, 0.9, width=40, depth=4, seed=0)
    assert planner.plan(0) == pytest.approx(MDP.solve(3, 0.9).q_values[0, 0], abs=0.25)
    assert planner.act(0) == 1


def test_states_may_be_vectors():
    class Line:
        n_actions = 2

        def sample(self, states, actions, rng):
            return states[:, 0], states + 2 * actions[:, None] - 1, np.zeros(len(states), bool)

    assert SparseSampling(Line(), 0.5, width=2, depth=3).plan([0.0, 0.0]).tolist() == [-0.5, 0.5]


def test_numbers_of_calls_are_those_computed_independently():
    assert SparseSampling(MDP, 0.2, epsilon=0.5).n_calls == 128
    assert SparseSampling(MDP, 0.5, epsilon=0.5).n_calls == pytest.approx(6e12, rel=0.1)
    rows = [(0.1, 1, 1), (0.1, 10, 1), (0.05, 10, 0.8), (0.5, 1, 0.1), (0.9, 1, 0.1)]
    calls = [SmoothCruiser(MDP, gamma, temperature=weight, epsilon=error).n_calls for gamma, weight, error in rows]
    assert calls[:3] == [1242, 68_689_192, 32_650_064]
    assert [int(math.log10(count)) for count in calls[3:]] == [58, 876]


@pytest.mark.parametrize("regularizer", ["entropy", "sqrt"])
@pytest.mark.parametrize(("temperature", "epsilon", "scale"), [(0.5, 0.6, 1), (10, 0.1, 1e-3)])
def test_smooth_cruiser_meets_its_accuracy_with_the_predicted_calls(regularizer, temperature, epsilon, scale):
    kwargs = {"regularizer": regularizer, "temperature": temperature}
    planner = SmoothCruiser(Counted(), 0.05, epsilon=epsilon, sample_scale=scale, seed=0, **kwargs)
    assert (epsilon / math.sqrt(0.05) < planner.kappa) == (temperature == 10)
    assert np.abs(planner.plan(0) - MDP.solve(gamma=0.05, **kwargs).q_values[0]).max() < epsilon
    assert planner.model.calls == planner.n_calls


@pytest.mark.parametrize("regularizer", ["entropy", "sqrt"])
def test_the_tangent_estimate_has_a_bias_under_epsilon(regularizer, monkeypatch):
    solution, rng = MDP.solve(None, 0.2, regularizer, 1.0), np.random.default_rng(0)
    planner = SmoothCruiser(MDP, 0.2, epsilon=0.01, regularizer=regularizer, seed=0)
    monkeypatch.setattr(
        planner, "_estimate_q", lambda states, e: solution.q_values[states] + rng.uniform(-e, e, (len(states), 2))
    )
    assert planner._sample_v(np.ones(20_000, int), 0.01).mean() == pytest.approx(solution.values[1], abs=0.01)


@pytest.mark.parametrize("gamma", [0.9, 0.999])
def test_a_run_past_the_budget_is_refused_before_any_call(gamma):
    model = Counted()
    with pytest.raises(ValueError, match="max_calls=100,000,000"):
        MBQVI(model, gamma, epsilon=0.01).plan()
    for planner in (SparseSampling, SmoothCruiser):
        with pytest.raises(ValueError, match="Lower `gamma`"):
            planner(model, gamma, epsilon=0.1).plan(0)
    assert model.calls == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MBQVI(MDP, 0.5), "either `epsilon`"),
        (lambda: SparseSampling(MDP, 0.5, epsilon=1, width=2), "either `epsilon`"),
        (lambda: MBQVI(MDP, 1, epsilon=1), "below 1"),
        (lambda: MBQVI("Explore/HardMDP-v0", 0.5, epsilon=1), "stationary"),
        (lambda: MBQVI("CliffWalking-v1", 0.1, epsilon=1).plan(), "max_reward"),
        (lambda: SmoothCruiser("CliffWalking-v1", 0.1, epsilon=1).plan(0), r"\[0, 1\]"),
        (lambda: SmoothCruiser(MDP, 0.1, epsilon=1, regularizer="entrophy"), "'entropy'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
