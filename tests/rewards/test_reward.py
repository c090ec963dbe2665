"""Scaling, weights, episodic memory and the registry."""

import pickle
import sys

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import Bonus, BonusCallback, BonusWrapper, Transitions, VecBonusWrapper, register_bonus
from sb3_explore.bonuses import RND, bonus_names, make_bonus, registry
from sb3_explore.rewards import storage
from sb3_explore.rewards.intrinsic import Host, IntrinsicReward
from sb3_explore.rewards.weights import WeightBandit
from tests.toys import RAW, Constant, Counter, Recording, attached, path

LINE = spaces.Box(-1e9, 1e9, (1,), np.float64)


def engine(bonus, n_envs=1, space=LINE, **options):
    reward = IntrinsicReward(bonus, **options)
    reward.attach(Host(space, spaces.Discrete(2), seed=0))
    reward.start_episodes(n_envs)
    return reward


def rewards(reward, scores):
    """What a recording bonus earns when it gives these scores."""
    states = np.reshape(scores, (-1, 1)).astype(np.float64)
    never = np.zeros(len(states), dtype=bool)
    batch = Transitions(states, never.astype(int), states, never, never)
    return reward.collect(batch, np.zeros(len(states))).rewards.reshape(np.shape(scores))


def test_return_scaling_sums_each_env_on_its_own():
    scores = np.random.default_rng(0).random((7, 3)) * [1, 5, 20]
    sums = [sum(0.9 ** (t - k) * scores[k, env] for k in range(t + 1)) for env in range(3) for t in range(7)]
    for order in ([0, 1, 2], [2, 0, 1]):
        reward = engine(Recording(), 3, weight=1, scaling={"return": {"gamma": 0.9}})
        np.testing.assert_allclose(rewards(reward, scores[:, order]), scores[:, order] / np.std(sums))
    stepwise = engine(Recording(), 3, weight=1, scaling={"return": {"gamma": 0.9}})
    np.testing.assert_allclose([rewards(stepwise, row) for row in scores][-1], scores[-1] / np.std(sums))


def test_mean_and_standard_scaling():
    scores = np.random.default_rng(0).random(100) * 1e-6
    np.testing.assert_allclose(
        rewards(engine(Recording(), weight=2, scaling="mean"), scores), 2 * scores / scores.mean()
    )
    standard = rewards(engine(Recording(), weight=1, scaling="standardize"), scores)
    np.testing.assert_allclose(standard, (scores - scores.mean()) / scores.std())
    assert rewards(engine(Recording(), weight=1, scaling="mean"), np.eye(1, 200)[0]).max() == 100


@pytest.mark.parametrize("scaling", ["mean", "standardize", "return"])
@pytest.mark.parametrize("score", [0.0, 0.1])
def test_equal_scores_are_not_blown_up(scaling, score):
    reward = engine(Recording(), weight=1, scaling=scaling)
    assert max(abs(rewards(reward, [score])[0]) for _ in range(20)) <= 10


def test_scaling_follows_a_score_that_shrinks():
    reward = engine(Recording(), weight=1, scaling="mean")
    rewards(reward, np.full(2048, 100.0))
    assert [rewards(reward, np.ones(2048)) for _ in range(60)][-1].mean() == pytest.approx(1, rel=0.05)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0.1, 0.1, 0.075, 0.025, 0]),
        ({"weight": "2e-1"}, [0.2] * 6),
        ({"weight": 2, "total_timesteps": "5e1"}, [2, 2, 0.5, 0, 0, 0]),
        ({"weight": 2, "fade": [0, 0.8]}, [2, 1.5, 1, 0.5, 0, 0]),
        ({"fade": False}, [0.1] * 6),
        ({"weight": lambda remaining: remaining}, [1, 0.8, 0.6, 0.4, 0.2, 0]),
    ],
)
def test_weight_over_training(options, expected):
    reward = engine(Constant(1), scaling=None, **options)
    reward.tariff.plan(100)
    np.testing.assert_allclose([rewards(reward, np.ones(20))[0] for _ in range(6)], expected, atol=1e-12)


def test_the_bandit_follows_the_best_arm_when_it_changes():
    bandit, rng = WeightBandit(block=10), np.random.default_rng(0)
    for best in (3, 0):
        played = []
        for _ in range(80):
            played.append(bandit.multiple)
            bandit.update(10, [(bandit.multiple == best) + rng.normal(scale=0.05)])
        assert played[-50:].count(best) > 35


def test_the_bandit_keeps_exploring_while_the_task_is_silent():
    reward = engine(Constant(1), scaling=None, weight={"bandit": {"block": 5}})
    batch = path(np.zeros((6, 1)), ends=[4])
    paid = [reward.collect(batch, np.zeros(5)).rewards[0] for _ in range(20)]
    assert paid == pytest.approx([0.1, 0.3] + [0.1] * 18)


@pytest.mark.parametrize("steps_at_once", [1, 2, 6])
def test_episodic_memory_is_per_env_and_clears_after_the_last_step(steps_at_once):
    before = np.array([[0, 0], [1, 1], [0, 2], [0, 1], [1, 2], [1, 0]])
    after = np.array([[1, 1], [0, 2], [1, 1], [1, 2], [1, 0], [0, 1]])
    ends = np.zeros((6, 2), dtype=bool)
    ends[2, 0] = True
    batch = Transitions(before.ravel(), before.ravel() * 0, after.ravel(), ends.ravel() & False, ends.ravel())
    reward = engine("episodic_count", 2, spaces.Discrete(3), **RAW)
    size = 2 * steps_at_once
    visits = [reward.collect(batch[start : start + size], np.zeros(size)).episodic for start in range(0, 12, size)]
    assert np.concatenate(visits).reshape(6, 2).T.tolist() == [[1, 2, 2, 1, 2, 2], [1, 1, 2, 2, 2, 3]]


@pytest.mark.parametrize(("score", "message"), [([1, np.nan], "not finite"), ([1], r"shape \(2,\)")])
def test_a_bad_score_is_refused_before_anything_is_learnt(score, message):
    bonus = Recording()
    bonus.score = lambda batch: score
    reward = engine(bonus)
    with pytest.raises(ValueError, match=message):
        rewards(reward, [1, 2])
    assert (reward.tariff.steps, bonus.updates) == (0, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bonus": "rdn"}, "Did you mean 'rnd'"),
        ({"bonus": "no.such.Bonus"}, "cannot import"),
        ({"bonus": "tests.toys.Counter"}, "subclass or instance of sb3_explore.Bonus"),
        ({"bonus": Constant(), "bonus_kwargs": {"value": 1}}, "already built"),
        ({"bonus": "rnd", "bonus_kwargs": {"learnig_rate": 1}}, "Did you mean 'learning_rate'"),
        ({"bonus": "rnd", "bonus_kwargs": "dict(a=1)"}, "mapping"),
        ({"bonus": "rnd", "bonus_kwargs": {"net_arch": [10**7]}}, "at most 16384"),
        ({"bonus": "akbx", "bonus_kwargs": {"kernel": "gausian"}}, "Did you mean 'gaussian'"),
        ({"bonus": "kernel_count", "bonus_kwargs": {"bandwidth": 0}}, "above 0"),
        ({"bonus": "product", "bonus_kwargs": {"lifelong": "e3b"}}, "without episodic memory"),
        ({"wieght": 1}, "Did you mean 'weight'"),
        ({"alpha": 1}, "go in `bonus_kwargs`"),
        ({"weight": -1}, "at least 0"),
        ({"weight": float("nan")}, "finite"),
        ({"scaling": "standardise"}, "Did you mean 'standardize'"),
        ({"fade": [0.9, 0.5]}, "rising"),
        ({"replay": "fresh"}, "rescore"),
        ({"feature_fn": 3}, "function"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BonusCallback(**arguments)


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="Set `memory_size`"):
        attached("rnd", memory_size=10**10)
    with pytest.raises(ValueError, match="limit is 50,000"):
        attached("rnd", spaces.Discrete(10**9))
    assert attached("state_count", spaces.Discrete(10**9)).novelty([5]) == 1


@pytest.mark.parametrize(("observations", "message"), [([[1, 2, 3]], "shape"), ([[0, np.inf]], "not finite")])
def test_bad_queries(observations, message):
    with pytest.raises(ValueError, match=message):
        attached("rnd").novelty(observations)


def test_a_state_outside_its_space_is_refused():
    with pytest.raises(ValueError, match="outside Discrete"):
        attached("rnd", spaces.Discrete(3)).novelty([-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 7}, "Upgrade sb3_explore"),
        ({"name": "ICM"}, "saved bonus is ICM"),
        ({"spaces": "Discrete(3) and Discrete(2)"}, r"Discrete\(3\)"),
        ({"bonus": engine("rnd", bonus_kwargs={"embedding_dim": 3}).bonus.state_dict()}, "'embedding_dim': 3"),
    ],
)
def test_other_state_is_refused_and_nothing_changes(change, message):
    saved, reward = engine("rnd"), engine("rnd", bonus_kwargs={"embedding_dim": 64})
    rewards(saved, np.arange(300))
    before = pickle.dumps(storage.stored(reward, None))
    with pytest.raises(ValueError, match=message):
        storage.take_up(reward, storage.current(storage.stored(saved, None) | change))
    assert pickle.dumps(storage.stored(reward, None)) == before


def test_names_paths_and_text_numbers(monkeypatch):
    monkeypatch.setattr(registry, "_BONUSES", dict(registry._BONUSES))
    register_bonus("five")(Constant)
    assert isinstance(make_bonus("five"), Constant)
    assert make_bonus({"tests.toys.Constant": {"value": 2}}).value == 2
    assert make_bonus(RND, {"learning_rate": "1e-3", "batch_size": "1e2"}).batch_size == 100
    with pytest.raises(ValueError, match="already registered"):
        register_bonus("rnd", Constant)


def test_an_installed_package_adds_a_name(tmp_path, monkeypatch):
    (tmp_path / "plugin_bonus.py").write_text("from sb3_explore import Bonus\nclass Mine(Bonus): pass")
    (info := tmp_path / "plugin-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[sb3_explore.bonuses]\nmine = plugin_bonus:Mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "mine" in bonus_names()
    assert isinstance(make_bonus("mine"), Bonus)
    del sys.modules["plugin_bonus"]


@pytest.mark.parametrize("name", bonus_names())
def test_a_name_is_one_bonus_with_one_set_of_defaults(name):
    attachments = [
        BonusCallback(name),
        BonusCallback(name, 0.1),
        BonusCallback(name, scaling="mean"),
        BonusWrapper(Counter(), name),
        VecBonusWrapper(make_vec_env(Counter, 2), name),
    ]
    for attachment in attachments:
        assert (type(attachment.bonus), attachment.bonus._settings()) == (
            type(make_bonus(name)),
            make_bonus(name)._settings(),
        )


@pytest.mark.parametrize(
    "arguments", [{}, {"weight": 0.1}, {"bonus_kwargs": {"table_size": 2**20}}, {"bonus": "recipe"}]
)
def test_the_default_bonus_is_the_same_whatever_is_stated(arguments):
    assert type(BonusCallback(**arguments).bonus) is type(make_bonus("part_count"))
