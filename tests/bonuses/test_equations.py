"""Each bonus against a plain transcription of its equation."""

import copy

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.utils import get_device

from sb3_explore.bonuses.akbx import regression_targets
from sb3_explore.bonuses.ngu import lifelong_multiplier
from sb3_explore.observations.memory import proportional_sample
from sb3_explore.representations.networks import MLP
from tests.toys import attached, path

STATES = np.random.default_rng(0).normal(size=(41, 2)).astype(np.float32)
HISTORY = path(STATES)
# An episode that comes back to two of its states.
EPISODE = path(STATES[[0, 1, 2, 1, 3, 0, 4, 1]] + np.float32(0.25))
KERNELS = {
    "gaussian": lambda z: np.exp(-(z**2) / 2),
    "quartic": lambda z: np.exp(-(z**4) / 2),
    "triangular": lambda z: max(0, 1 - z / 5),
    "cauchy": lambda z: 1 / (1 + z**2),
}
norm = np.linalg.norm


def trained(name, **kwargs):
    bonus = attached(name, **kwargs)
    bonus.update(HISTORY)
    if hasattr(bonus, "train"):
        bonus.train(3)
    return bonus


@th.no_grad()
def network(bonus, name, states):
    """A network's output on states whitened by hand."""
    whitened = np.clip((states - STATES[1:].mean(axis=0)) / STATES[1:].std(axis=0), -5, 5)
    module = bonus.representation.encoder if name == "encoder" else bonus._networks[name]
    return module([th.tensor(whitened, device=bonus.device)]).numpy(force=True).astype(np.float64)


def rnd_errors(bonus, states):
    target = "target" if "target" in bonus._networks else "encoder"
    return norm(network(bonus, "predictor", states) - network(bonus, target, states), axis=1) ** 2


def visits(batch):
    seen = [tuple(state) for state in (batch.observations[0], *batch.next_observations)]
    return np.array([seen[: index + 1].count(seen[index]) for index in range(1, len(seen))])


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize("narrow", [0, 64], ids=["with autograd", "without"])
def test_rnd(narrow, monkeypatch):
    monkeypatch.setattr("sb3_explore.bonuses.rnd._NARROW", narrow)
    bonus = trained("rnd")
    close(bonus.score(EPISODE), rnd_errors(bonus, EPISODE.next_observations))
    batch = copy.deepcopy(bonus.memory).sample(256)
    expected = rnd_errors(bonus, batch.next_observations).mean()
    bonus.train(1)
    close(bonus.diagnostics()["loss"], expected)


@pytest.mark.parametrize("net_arch", [(), (16,), (16, 8)])
def test_a_perceptrons_own_gradients_are_those_of_autograd(net_arch):
    th.manual_seed(0)
    perceptron, inputs, targets = MLP(3, net_arch, 5), th.randn(20, 3), th.randn(20, 5)
    loss = (perceptron(inputs) - targets).square().sum(dim=1).mean()
    close(perceptron.backpropagate(inputs, targets), loss.item())
    for weights in perceptron.parameters():
        close(weights.grad, th.autograd.grad(loss, weights, retain_graph=True)[0])


def test_each_of_rnds_steps_has_its_share_of_new_states(monkeypatch):
    bonus, batches = attached("rnd", recent_share=0.25, gradient_steps=20, update_every=8), []
    bonus.remember(path(np.zeros((10_000, 2), np.float32)))
    monkeypatch.setattr(bonus.memory, "add", lambda batch: None)
    monkeypatch.setattr(MLP, "backpropagate", lambda self, inputs, targets: batches.append(inputs))
    bonus.update(path(np.ones((9, 2), np.float32)))
    assert [(len(batch), int((batch[:, 0] > 0).sum())) for batch in batches] == [(256, 64)] * 20


def test_rnd_takes_the_same_step_on_a_batch_in_parts(monkeypatch):
    monkeypatch.setattr("sb3_explore.bonuses.rnd._NARROW", 0)
    whole = trained("rnd")
    monkeypatch.setattr("sb3_explore.observations.transitions._PART_VALUES", 200)
    assert [len(part) for part in whole.memory.sample(256).parts()] == [100, 100, 56]
    in_parts = trained("rnd")
    close(in_parts.diagnostics()["loss"], whole.diagnostics()["loss"])
    close(in_parts.score(EPISODE), whole.score(EPISODE))


def test_rnd_trains_only_its_predictor():
    bonus = trained("rnd")
    target, error = network(bonus, "encoder", STATES), rnd_errors(bonus, STATES).mean()
    bonus.train(30)
    assert np.array_equal(network(bonus, "encoder", STATES), target)
    assert rnd_errors(bonus, STATES).mean() < error / 2


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("features", ["raw", "random", "akbx"])
def test_kernel_count(kernel, features):
    bonus = trained("kernel_count", representation=features, kernel=kernel, bandwidth=0.4, regularization=0.3, alpha=1)
    embed = (lambda states: states) if features == "raw" else lambda states: network(bonus, "encoder", states)
    counts = [
        sum(KERNELS[kernel](norm(x - y) / 0.4) for y in embed(STATES[1:])) for x in embed(EPISODE.next_observations)
    ]
    close(bonus.score(EPISODE), 1 / (0.3 + np.array(counts)))


def test_kernel_count_over_state_action_pairs():
    bonus = trained("kernel_count", representation="raw", bandwidth=0.5, regularization=1, use_actions=True)
    counts = [
        sum(KERNELS["gaussian"](norm(state - other) / 0.5) for other in HISTORY.observations[HISTORY.actions == action])
        for state, action in zip(EPISODE.observations, EPISODE.actions, strict=True)
    ]
    close(bonus.score(EPISODE), (1 + np.array(counts)) ** -0.5)


def test_kernel_count_estimates_the_whole_sum_from_its_sample():
    states = np.random.default_rng(1).normal(size=(30_001, 2)).astype(np.float32)
    bonus = attached("kernel_count", representation="raw", bandwidth=1, regularization=1, alpha=1)
    bonus.update(path(states))
    # The mean of exp(-|x|^2 / 2) over a standard normal in two dimensions is 1/2.
    assert 1 / bonus.novelty([[0, 0]])[0] == pytest.approx(15_000, rel=0.06)


def test_episodic_kernel_count():
    bonus = trained("episodic_kernel_count", representation="raw", bandwidth=0.7, episode_size=3)
    states = np.concatenate([EPISODE.observations[:1], EPISODE.next_observations])
    counts = [sum(KERNELS["gaussian"](norm(states[t] - x) / 0.7) for x in states[:t][-3:]) for t in range(1, 8)]
    close(bonus.score(EPISODE), (1 + np.array(counts)) ** -0.5)


def test_representation_loss():
    bonus = trained("akbx", centring=0.3, shrinkage=0.2, repulsion=0.1, huber_delta=0.5, huber_power=3)
    f, successors = network(bonus, "encoder", STATES[:-1]), network(bonus, "encoder", STATES[1:])

    def huber(differences):
        return np.mean((0.5**3 + norm(differences, axis=1) ** 3) ** (1 / 3))

    expected = huber(f - successors) + 0.3 * norm(f.mean(axis=0)) ** 2 + 0.2 * np.mean(norm(f, axis=1) ** 2)
    close(bonus._trainer.representation_loss(HISTORY).item(), expected - 0.1 * huber(f - np.roll(f, 1, axis=0)))


def test_representation_stays_finite_when_a_state_repeats():
    bonus = attached("akbx", spaces.Discrete(3), huber_power=1)
    bonus.update(path(np.zeros(300, dtype=np.int64)))
    assert np.isfinite(bonus.embed(np.arange(3))).all()


@pytest.mark.parametrize(("alpha", "neighbours"), [(0.5, None), (1, None), (0.5, 4), (1, 4)])
def test_akbx(alpha, neighbours):
    settings = {"prediction_weight": lambda t: 80 / t, "error_weight": 3, "error_decay": 0.5}
    settings |= {
        "kernel": "cauchy",
        "bandwidth": 1,
        "sample_size": 16,
        "merge_repeats": False,
        "one_sided_error": False,
    }
    bonus = trained("akbx", alpha=alpha, neighbours=neighbours, regularization=2, **settings)
    batch, history = bonus._batch.T, network(bonus, "encoder", STATES[1:])
    assert len(batch) == 16
    assert all(norm(history - point, axis=1).min() < 1e-4 for point in batch)
    targets = []
    for point in network(bonus, "encoder", EPISODE.next_observations):
        nearest = np.sort(norm(batch - point, axis=1))[:neighbours]
        targets.append((2 / 40 + np.mean(1 / (1 + nearest**2))) ** -alpha)
    g = network(bonus, "predictor", EPISODE.next_observations)[:, 0]
    close(bonus.score(EPISODE), 2 * g + 3 / np.sqrt(40) * np.sqrt((g - targets) ** 2))


def test_merged_akbx_targets_follow_each_states_share_of_history():
    counts = np.array([900, 60, 30, 6, 3, 1])
    history = path([0, *np.random.default_rng(0).permutation(np.repeat(np.arange(6), counts))])
    settings = {"representation": "raw", "bandwidth": 0.1, "sample_size": 64, "regularization": 1}
    targets = {}
    for merge in (True, False):
        bonus = attached("akbx", spaces.Discrete(7), merge_repeats=merge, **settings)
        bonus.update(history)
        targets[merge] = bonus._state_targets(np.arange(7))
    close(targets[True], (np.append(counts + 1, 1) / 1000) ** -0.5)
    # The plain draw misses a visited state, and takes it for the unvisited one.
    close(targets[False][:6].max(), targets[False][6])


@pytest.mark.parametrize("one_sided", [False, True])
def test_only_the_two_sided_error_rewards_staying_put(one_sided):
    settings = {"representation": "raw", "bandwidth": 0.1, "merge_repeats": True, "one_sided_error": one_sided}
    bonus = attached("akbx", spaces.Discrete(20), **settings)
    bonus.update(path(np.arange(401) % 20))
    bonus.train(200)
    before, bonus.gradient_steps = bonus.novelty(np.arange(2)), 0
    bonus.update(path(np.zeros(1201, int)))
    g, targets = bonus._estimates(np.arange(2)).numpy(force=True), (np.array([1221, 21]) / 1600) ** -0.5
    close(bonus.novelty(np.arange(2)), [g[0] if one_sided else 2 * g[0] - targets[0], targets[1]])
    assert (bonus.novelty([0])[0] > 1.2 * before[0]) != one_sided


def test_a_proportional_sample_weighs_each_key_by_its_share_on_average():
    rng, counts = np.random.default_rng(0), np.array([200, 40, 5, 4, 3, 2, 1, 1])
    keys, totals = rng.permutation(np.repeat(np.arange(8), counts)), np.zeros(8)
    for _ in range(4000):
        rows, weights = proportional_sample(keys, 4, rng)
        assert len(set(keys[rows])) == 4
        totals[keys[rows]] += weights
    np.testing.assert_allclose(totals / 4000, counts / counts.sum(), rtol=0.12)


def test_akbx_target_is_finite_where_the_kernel_underflows():
    far = regression_targets(np.float32([[1e4]]), np.zeros((1, 5), np.float32), "gaussian", 0, 1, None)
    assert far == pytest.approx(1e8)


def test_akbx_regression_approaches_its_target_without_moving_the_embedding():
    bonus = trained("akbx", batch_size=64, learning_rate=1e-2)
    bonus._trainer.representation_loss = lambda batch: th.zeros((), requires_grad=True, device=bonus.device)
    embeddings, loss = bonus.embed(STATES), bonus.diagnostics()["regression_loss"]
    bonus.train(60)
    assert bonus.diagnostics()["regression_loss"] < loss / 10
    assert np.array_equal(bonus.embed(STATES), embeddings)


def test_counts():
    bonus = attached("count", spaces.Discrete(9))
    bonus.update(path([0, 1, 1, 2, 1]))
    close(bonus.score(path([0, 1, 2, 3])), np.array([4, 2, 1]) ** -0.5)
    close(attached("episodic_count").score(EPISODE), visits(EPISODE) ** -0.5)
    close(attached("episodic_count", first_visit=True).score(EPISODE), visits(EPISODE) == 1)


def test_ngu_multiplier_is_clipped_to_one_and_five():
    raw_factors = np.array([0.5, 3, 9])
    assert lifelong_multiplier(10 + 2 * (raw_factors - 1), 10, 2, 5).tolist() == [1, 3, 5]


def test_ngu():
    bonus = trained("ngu", neighbours=3)
    bonus._error_moments.mean = np.median(errors := rnd_errors(bonus, EPISODE.next_observations))
    f = network(bonus, "encoder", np.concatenate([EPISODE.observations[:1], EPISODE.next_observations]))
    expected, all_distances = [], []
    for t in range(1, len(f)):
        distances = np.sort(norm(f[:t] - f[t], axis=1) ** 2)[:3]
        all_distances.extend(distances)
        kernel = 1e-4 / (np.maximum(distances / np.mean(all_distances) - 0.008, 0) + 1e-4)
        factor = 1 + (errors[t - 1] - bonus._error_moments.mean) / bonus._error_moments.std
        expected.append(min(5, max(1, factor)) / (np.sqrt(kernel.sum()) + 0.001))
    close(bonus.score(EPISODE), expected)


def test_e3b():
    bonus = trained("e3b", ridge=0.2)
    f = network(bonus, "encoder", np.concatenate([EPISODE.observations[:1], EPISODE.next_observations]))
    expected = [f[t] @ np.linalg.solve(0.2 * np.eye(f.shape[1]) + f[:t].T @ f[:t], f[t]) for t in range(1, len(f))]
    close(bonus.score(EPISODE), expected)


def test_noveld():
    bonus = trained("noveld", discount=0.7)
    before, after = (np.sqrt(rnd_errors(bonus, states)) for states in (EPISODE.observations, EPISODE.next_observations))
    close(bonus.score(EPISODE), np.maximum(after - 0.7 * before, 0) * (visits(EPISODE) == 1))


@th.no_grad()
def forward(model, *inputs):
    return model(th.tensor(np.hstack(inputs), dtype=th.float32, device=get_device())).numpy(force=True)


def test_icm():
    bonus = trained("icm")
    f, successors = (
        network(bonus, "encoder", EPISODE.observations),
        network(bonus, "encoder", EPISODE.next_observations),
    )
    errors = norm(forward(bonus._networks["dynamics"], f, np.eye(2)[EPISODE.actions]) - successors, axis=1) ** 2 / 2
    logits = forward(bonus.representation.inverse.head, f, successors)
    inverse_loss = np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(7), EPISODE.actions])
    close(bonus.score(EPISODE), errors)
    close(bonus._loss(EPISODE).item(), 0.8 * inverse_loss + 0.2 * errors.mean())


def test_rides_own_loss():
    bonus = trained("ride", squared_loss=False, forward_share=100 / 101)
    f, successors = (network(bonus, "encoder", each) for each in (EPISODE.observations, EPISODE.next_observations))
    errors = norm(forward(bonus._networks["dynamics"], f, np.eye(2)[EPISODE.actions]) - successors, axis=1)
    logits = forward(bonus.representation.inverse.head, f, successors)
    inverse_loss = np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(7), EPISODE.actions])
    close(bonus._loss(EPISODE).item(), (10 * errors.mean() + 0.1 * inverse_loss) / 10.1)


def test_rectified_features():
    linear, rectified = (attached("e3b", rectify=rectify).embed(STATES) for rectify in (False, True))
    assert linear.min() < 0
    close(rectified, np.maximum(linear, 0))


def test_ride():
    bonus = trained("ride")
    impact = network(bonus, "encoder", EPISODE.next_observations) - network(bonus, "encoder", EPISODE.observations)
    close(bonus.score(EPISODE), norm(impact, axis=1) / np.sqrt(visits(EPISODE)))


def test_re3():
    bonus = trained("re3", neighbours=4, normalize=False)
    history = network(bonus, "encoder", STATES[1:])
    fourth = [np.sort(norm(history - x, axis=1))[3] for x in network(bonus, "encoder", EPISODE.next_observations)]
    close(bonus.score(EPISODE), np.log(1 + np.array(fourth)))


def test_re3_with_a_normalised_mean():
    bonus = trained("re3", neighbours=5, normalize=True)
    history = network(bonus, "encoder", STATES[1:])
    means = [
        np.sort(norm(history - x, axis=1))[:5].mean() for x in network(bonus, "encoder", EPISODE.next_observations)
    ]
    deviation = np.std([np.sort(norm(history - x, axis=1))[1:6].mean() for x in history])
    close(bonus.score(EPISODE), np.log(1 + np.array(means) / deviation))


def test_disagreement():
    bonus = trained("disagreement", ensemble_size=3)
    f = network(bonus, "encoder", EPISODE.observations)
    predictions = [forward(model, f, np.eye(2)[EPISODE.actions]) for model in bonus._networks["ensemble"]]
    close(bonus.score(EPISODE), np.var(predictions, axis=0).mean(axis=1))


def test_product_and_sum_from_plain_data():
    parts = {"lifelong": {"count": {"alpha": 1}}, "episodic": "episodic_count"}
    lifelong, episodic = 1 / np.array([4, 2, 4]), np.array([1, 1, 2]) ** -0.5
    for name, extra, expected in [
        ("product", {}, lifelong * episodic),
        ("sum", {"episodic_weight": 3}, lifelong + 3 * episodic),
    ]:
        bonus = attached(name, spaces.Discrete(9), **parts, **extra)
        bonus.update(path([0, 1, 1, 2, 1]))
        close(bonus.score(path([0, 1, 2, 1])), expected)


def test_akbx_over_pairs_learns_the_inverse_root_of_each_pairs_share():
    bonus = attached("akbx", spaces.Discrete(2), use_actions=True, representation="raw", bandwidth=0.1, error_weight=0)
    states, actions = np.arange(1001) % 2, np.isin(np.arange(1000) % 10, [0, 1, 3]).astype(int)
    bonus.update(path(states, actions))
    bonus.train(300)
    # The pairs (0, 0), (1, 0), (0, 1) and (1, 1) make up 4, 3, 1 and 2 tenths of history.
    scores = bonus.score(path([0, 1, 0, 1, 0], [0, 0, 1, 1]))
    np.testing.assert_allclose(scores, np.array([0.4, 0.3, 0.1, 0.2]) ** -0.5, rtol=0.1)
