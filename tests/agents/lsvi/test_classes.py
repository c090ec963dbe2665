import numpy as np
import pytest
import torch as th
from gymnasium.spaces import Box, Discrete
from scipy.optimize import minimize
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from sb3_explore.agents.lsvi import FourierClass, LinearClass, NetworkClass, RegressorClass, TabularClass
from sb3_explore.agents.lsvi.classes._gram import Gram

STATES, ACTIONS, PLANE = Discrete(5), Discrete(2), Box(-1, 1, (2,), np.float64)
ALL = np.arange(5)
FEATURES = np.random.default_rng(0).standard_normal((5, 2, 3))


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    return rng.integers(5, size=60), rng.integers(2, size=60), rng.standard_normal(60), rng.uniform(0.5, 2, 60)


def optimised_width(query, rows, weights, ridge, radius):
    """The definition: the largest gap at the query between two members of the confidence set."""
    d = len(query)
    inside = [
        {"type": "ineq", "fun": lambda x, p=part: radius - weights @ (rows @ x[p]) ** 2 - ridge * x[p] @ x[p]}
        for part in (slice(d), slice(d, None))
    ]
    return -minimize(lambda x: query @ (x[d:] - x[:d]), np.zeros(2 * d), constraints=inside, tol=1e-12).fun


@pytest.mark.parametrize("name", ["tabular", "linear", "fourier"])
def test_closed_form_widths_equal_a_numerical_optimisation(name, data):
    states, actions, targets, weights = data
    if name == "tabular":
        function_class, features = TabularClass(STATES, ACTIONS), np.eye(10).reshape(5, 2, 10)
    elif name == "linear":
        function_class, features = LinearClass(STATES, ACTIONS, FEATURES, ridge=0.5), FEATURES
    else:
        function_class = FourierClass(STATES, ACTIONS, n_features=3, ridge=0.5)
        features = np.kron(np.eye(2), function_class._features(ALL))
    widths = function_class.fit(states, actions, targets, weights).width(ALL, radius=3)
    for pair in np.ndindex(5, 2):
        expected = optimised_width(features[pair], features[states, actions], weights, function_class.ridge, 3)
        assert widths[pair] == pytest.approx(expected, rel=1e-4)


def test_linear_fit_is_ridge_regression(data):
    states, actions, targets, weights = data
    reference = Ridge(0.3, fit_intercept=False).fit(FEATURES[states, actions], targets, weights)
    linear = LinearClass(STATES, ACTIONS, lambda s, a: FEATURES[s, a], ridge=0.3).fit(*data)
    np.testing.assert_allclose(linear.predict(ALL), FEATURES @ reference.coef_)


def test_one_hot_features_give_the_tabular_estimate(data):
    states, actions, targets, weights = data
    cells = [(states == s) & (actions == a) for s, a in np.ndindex(5, 2)]
    means = np.reshape([np.average(targets[cell], weights=weights[cell]) for cell in cells], (5, 2))
    counts = np.reshape([weights[cell].sum() for cell in cells], (5, 2))
    for function_class in (
        TabularClass(STATES, ACTIONS),
        LinearClass(STATES, ACTIONS, np.eye(10).reshape(5, 2, 10), 1e-9),
    ):
        np.testing.assert_allclose(function_class.fit(*data).predict(ALL), means, rtol=1e-7)
        np.testing.assert_allclose(function_class.sensitivity(ALL), np.minimum(1 / counts, 1), rtol=1e-7)


@pytest.mark.parametrize("radius", [1e-3, 40])
def test_the_oracles_width_equals_the_linear_one(radius, data):
    oracle = RegressorClass(STATES, ACTIONS, LinearRegression(fit_intercept=False), feature_map=FEATURES).fit(*data)
    linear = LinearClass(STATES, ACTIONS, FEATURES, ridge=1e-9).fit(*data)
    np.testing.assert_allclose(oracle.width(ALL, radius), linear.width(ALL, radius), rtol=1e-3)
    np.testing.assert_allclose(oracle.predict(ALL), linear.predict(ALL), rtol=1e-6)


def test_the_oracle_finds_a_trees_tabular_width_and_its_blind_spots():
    tree = RegressorClass(Discrete(2), ACTIONS, DecisionTreeRegressor()).fit([0, 1], [0, 1], [3, 4], [4, 25])
    widths = tree.width([0, 1])
    np.testing.assert_allclose(np.diag(widths), [2 / 2, 2 / 5], rtol=1e-3)
    assert min(widths[0, 1], widths[1, 0]) > 100


def test_a_pipeline_hands_the_weights_to_its_last_step():
    pipeline = make_pipeline(StandardScaler(), make_pipeline(DecisionTreeRegressor()))
    tree = RegressorClass(Discrete(1), ACTIONS, pipeline).fit([0, 0, 0], [0, 0, 1], [0, 4, 9], [1, 3, 25])
    np.testing.assert_allclose(tree.predict([0]), [[3, 9]])
    np.testing.assert_allclose(tree.width([0]), [[2 / 2, 2 / 5]], rtol=1e-3)


def test_a_regressor_without_weights_sees_repeated_rows():
    neighbours = RegressorClass(STATES, ACTIONS, KNeighborsRegressor(3), width_method="ensemble")
    assert neighbours.fit([0, 1], [0, 0], [3.0, 9.0], [2, 5]).predict([0])[0, 0] == pytest.approx(5)
    with pytest.raises(TypeError, match="Fractional weights"):
        neighbours.fit([0], [0], [1.0], [0.5])


@pytest.mark.parametrize(
    "make",
    [FourierClass, NetworkClass, lambda *spaces: RegressorClass(*spaces, DecisionTreeRegressor(min_samples_leaf=5))],
)
def test_widths_are_larger_away_from_the_data(make):
    points = np.random.default_rng(0).uniform(-1, -0.4, (300, 2))
    function_class = make(PLANE, ACTIONS).fit(points, np.zeros(300), np.sin(3 * points[:, 0]))
    near, far = function_class.width(points[:20]), function_class.width(-points[:20])
    assert 2 * near[:, 0].mean() < min(far[:, 0].mean(), near[:, 1].mean())
    np.testing.assert_allclose(function_class.predict(points)[:, 0], np.sin(3 * points[:, 0]), atol=0.15)


def test_fourier_features_approximate_the_gaussian_kernel():
    points = np.array([[0, 0], [2, 0], [4, 8.0]])  # half-ranges of 10 make these distances 0.2 and sqrt(0.8)
    features = FourierClass(Box(-10, 10, (2,)), Discrete(1), 2000, bandwidth=0.5)._features(points)[:, 0]
    np.testing.assert_allclose(features @ features[0], np.exp(-np.array([0, 0.04, 0.8]) / 0.5), atol=0.06)


def test_a_network_trains_a_copy_of_its_hidden_layers_and_spares_the_global_generator():
    th.manual_seed(0)
    layers = th.nn.Sequential(th.nn.Linear(2, 6), th.nn.Tanh())
    before, generator = layers[0].weight.clone(), th.get_rng_state()
    points = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    targets, errors = np.abs(points[:, 0] - points[:, 1]), []
    for steps in (0, 100):
        network = NetworkClass(PLANE, ACTIONS, network=layers, gradient_steps=steps, learning_rate=0.01)
        errors.append(np.mean((network.fit(points, np.zeros(300), targets).predict(points)[:, 0] - targets) ** 2))
    NetworkClass(PLANE, ACTIONS)
    assert errors[1] < errors[0] / 2
    assert th.equal(before, layers[0].weight) and th.equal(generator, th.get_rng_state())


def test_fitting_without_targets_keeps_the_function(data):
    linear = LinearClass(STATES, ACTIONS, FEATURES).fit(*data)
    values, widths = linear.predict(ALL), linear.width(ALL)
    linear.fit(data[0][:5], data[1][:5])
    np.testing.assert_array_equal(linear.predict(ALL), values)
    assert (linear.width(ALL) > widths).all()


def test_rank_one_updates_track_the_inverse():
    rng, gram = np.random.default_rng(0), Gram(2, 6, ridge=0.01)
    vectors, blocks, weights = rng.standard_normal((1500, 6)), rng.integers(2, size=1500), rng.uniform(1, 3, 1500)
    for end in range(3, 1501, 3):
        gram.add(*(column[end - 3 : end] for column in (vectors, blocks, weights)))
        if end in (9, 999, 1500):
            own = vectors[:end] * (blocks[:end] == 1)[:, None]
            expected = np.linalg.inv(0.01 * np.eye(6) + (own.T * weights[:end]) @ own)
            np.testing.assert_allclose(gram.inverse[1], expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LinearClass(STATES, ACTIONS, lambda s, a: np.ones(2 + s)).predict(ALL), r"\(1, 0\).*shape \(3,\)"),
        (lambda: LinearClass(STATES, ACTIONS, lambda s, a: np.ones((2, 2))), "must always be a vector"),
        (lambda: LinearClass(STATES, ACTIONS, lambda s, a: [np.inf if s else 1]).predict(ALL), "must be finite"),
        (lambda: LinearClass(STATES, ACTIONS, FEATURES * np.nan), "must be finite"),
        (lambda: LinearClass(STATES, ACTIONS, FEATURES[:4]), "array of shape"),
        (lambda: LinearClass(STATES, ACTIONS, lambda s, a: np.ones(10**6)), "limit of 4,096"),
        (lambda: FourierClass(PLANE, ACTIONS, n_features=10**9), "limit of 4,096"),
        (lambda: FourierClass(PLANE, Discrete(100), n_features=4000), "Gram matrices"),
        (lambda: NetworkClass(Box(0, 255, (84, 84), np.uint8), ACTIONS), "limit of 4,096"),
        (lambda: TabularClass(PLANE, ACTIONS), "'fourier'"),
        (lambda: TabularClass(Discrete(10**9), ACTIONS), "at most 10,000,000"),
        (lambda: TabularClass(STATES, ACTIONS).fit([0], [2], [1]), "from 0 to 1"),
        (lambda: TabularClass(STATES, ACTIONS).fit([0], [0], [np.nan]), "`targets`"),
        (lambda: TabularClass(STATES, ACTIONS).fit([0], [0], [1], [-1]), "negative"),
        (lambda: RegressorClass(STATES, ACTIONS, KNeighborsRegressor()), "sample_weight.*width_method='ensemble'"),
        (lambda: RegressorClass(STATES, ACTIONS, object()), "`fit` and `predict`"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
