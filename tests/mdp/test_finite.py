import itertools

import gymnasium as gym
import numpy as np
import pytest
from scipy import optimize, sparse, special

from sb3_explore import FiniteMDP
from sb3_explore.mdp.regularizers import entropy_maximum, sqrt_maximum


def random_arrays(*stages, n_states=4, n_actions=3):
    rng = np.random.default_rng(0)
    shape = (*stages, n_states, n_actions)
    return rng.dirichlet(np.full(n_states, 0.3), shape), rng.normal(size=shape)


@pytest.mark.parametrize(
    ("env_id", "criterion", "expected"),
    [
        ("Explore/NineRooms-v0", {"horizon": 100}, "43.0321830744"),
        ("Explore/NineRooms-v0", {"gamma": 0.99}, "56.4405"),
        ("FrozenLake-v1", {"horizon": 20}, "0.1991327008"),
        ("FrozenLake-v1", {"horizon": 100}, "0.7441902878"),
        ("FrozenLake-v1", {"gamma": 0.99}, "0.5420259320"),
        ("CliffWalking-v1", {"horizon": 20}, "-13.0000000000"),
        ("CliffWalking-v1", {"horizon": 100}, "-13.0000000000"),
        ("CliffWalking-v1", {"gamma": 0.99}, "-12.2478977001"),
        ("Explore/RiverSwim-v0", {"horizon": 20}, "3.3972639592"),
        ("Explore/RiverSwim-v0", {"horizon": 100}, "37.5029466061"),
        ("Explore/RiverSwim-v0", {"gamma": 0.99}, "37.8547011401"),
    ],
)
def test_optimal_values_are_those_of_pymdptoolbox_and_rlberry(env_id, criterion, expected):
    mdp = FiniteMDP.from_env(env_id)
    known = pytest.approx(float(expected), abs=10.0 ** -len(expected.split(".")[1]))
    assert mdp.optimal_value(**criterion) == known
    assert mdp.evaluate(mdp.optimal_policy(**criterion), **criterion) == known


def test_stage_dependent_values_equal_plain_numpy():
    p, r = random_arrays(5)
    rng = np.random.default_rng(1)
    actions, odds = rng.integers(3, size=(5, 4)), rng.dirichlet(np.ones(3), (5, 4))
    best = fixed = mixed = np.zeros(4)
    for h in reversed(range(5)):
        best = (r[h] + 0.9 * p[h] @ best).max(axis=1)
        fixed = (r[h] + 0.9 * p[h] @ fixed)[np.arange(4), actions[h]]
        mixed = ((r[h] + 0.9 * p[h] @ mixed) * odds[h]).sum(axis=1)
    mdp = FiniteMDP(p, r, start=[0.25] * 4)
    assert mdp.optimal_value(gamma=0.9) == pytest.approx(best.mean())
    assert mdp.policy_values(actions, gamma=0.9)[0] == pytest.approx(fixed)
    assert mdp.evaluate(odds, gamma=0.9) == pytest.approx(mixed.mean())


def test_the_discounted_optimum_is_the_best_of_all_policies():
    p, r = random_arrays()
    states = np.arange(4)
    policies = itertools.product(range(3), repeat=4)
    values = [np.linalg.solve(np.eye(4) - 0.999 * p[states, policy], r[states, policy]) for policy in policies]
    assert FiniteMDP(sparse.csr_array(p.reshape(12, 4)), r).solve(gamma=0.999).values == pytest.approx(
        np.max(values, 0)
    )


@pytest.mark.parametrize(("maximum", "bonus"), [(entropy_maximum, special.entr), (sqrt_maximum, np.sqrt)])
@pytest.mark.parametrize("temperature", [0.05, 3])
def test_regularised_maxima_equal_a_numerical_optimisation(maximum, bonus, temperature):
    q = np.array([0.3, 0.1])
    found = optimize.minimize_scalar(
        lambda x: -q @ [x, 1 - x] - temperature * (bonus(x) + bonus(1 - x)), bounds=(0, 1), options={"xatol": 1e-10}
    )
    value, policy = maximum(q, temperature)
    assert (value, *policy) == pytest.approx((-found.fun, found.x, 1 - found.x), abs=1e-6)


@pytest.mark.parametrize("regularizer", ["entropy", "sqrt"])
def test_the_regularised_solution_is_the_limit_of_its_operator(regularizer):
    mdp, values = FiniteMDP(*random_arrays()), np.zeros(4)
    for _ in range(60):
        values = mdp.bellman(values, 0.6, regularizer, 0.5)
    assert mdp.solve(None, 0.6, regularizer, 0.5).values == pytest.approx(values)
    assert mdp.solve(60, 0.6, regularizer, 0.5).values[0] == pytest.approx(values)


def test_equal_values_go_to_the_earlier_reward():
    mdp = FiniteMDP.from_env(gym.make("FrozenLake-v1", is_slippery=False))
    assert mdp.evaluate(mdp.optimal_policy(100)[0], horizon=6) == 1


def test_the_generative_model_and_the_env_draw_from_the_table():
    p, r = random_arrays()
    mdp = FiniteMDP(p, r, start=2)
    rewards, successors, terminated = mdp.sample(np.full(4000, 2), 1, np.random.default_rng(0))
    env = mdp.as_env(horizon=1)
    env.reset(seed=0)
    steps = [(env.step(1), env.reset())[0] for _ in range(4000)]
    for drawn in (successors, [step[0] for step in steps]):
        assert np.bincount(drawn, minlength=4) / 4000 == pytest.approx(p[2, 1], abs=0.03)
    assert set(rewards) == {r[2, 1]} and not terminated.any()
    assert {step[1:4] for step in steps} == {(r[2, 1], False, True)}


def test_other_rewards_come_from_wrappers_or_arrays():
    env = gym.wrappers.TransformReward(gym.make("Explore/RiverSwim-v0"), lambda reward: 2 * reward + 1)
    mdp = FiniteMDP.from_env(env)
    assert mdp.optimal_value(20) == pytest.approx(2 * 3.3972639592 + 20)
    assert mdp.with_rewards(np.eye(6)[0]).optimal_value(7) == 7
    assert mdp.with_rewards(np.arange(3)[:, None, None] * np.ones((6, 2))).optimal_value() == pytest.approx(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p, r: FiniteMDP(0.9 * p, r), "sum to 0.9, not 1. Divide"),
        (lambda p, r: FiniteMDP(p * np.nan, r), "not negative"),
        (lambda p, r: FiniteMDP(p.transpose(1, 0, 2), r), r"\(S, A, S\)"),
        (lambda p, r: FiniteMDP(p, p[..., :3]), r"or \(S, A, S\), with S=4"),
        (lambda p, r: FiniteMDP(p, r * np.inf), "finite"),
        (lambda p, r: FiniteMDP(p, r, start=[1, 1, 0, 0]), "sum to one"),
        (lambda p, r: FiniteMDP.from_outcomes(np.full((2, 2, 1), 2), 1, 0), "from 0 to 1"),
        (lambda p, r: FiniteMDP.from_env("CartPole-v1"), "`P` table"),
        (lambda p, r: FiniteMDP(p, r).solve(), "horizon"),
        (lambda p, r: FiniteMDP(p, r).solve(10**9), "limit"),
        (lambda p, r: FiniteMDP(p, r).evaluate([0, 0, 0, 3], 5), "below 3"),
        (lambda p, r: FiniteMDP(p, r).evaluate(np.zeros((2, 4), int), 5), "2 stages"),
        (lambda p, r: FiniteMDP(p, r).sample(-1, 0, np.random.default_rng(0)), "below 4"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(*random_arrays())
