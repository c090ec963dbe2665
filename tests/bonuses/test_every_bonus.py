"""What holds for all the built-in bonuses."""

import pickle
import random
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.utils import get_device

from sb3_explore.bonuses import make_bonus
from sb3_explore.rewards import storage
from sb3_explore.rewards.intrinsic import Host, IntrinsicReward
from tests.toys import BUILT_IN, attached, frozen, path, random_transitions, small_settings

FIXTURES = Path(__file__).parents[1] / "fixtures" / "bonuses"
PLANE, TWO = spaces.Box(-9, 9, (2,)), spaces.Discrete(2)
SPACES = [
    (spaces.Box(-np.inf, np.inf, (2, 3), np.float64), spaces.Box(-2, 3, (2,))),
    (spaces.Discrete(5, start=-2), spaces.MultiDiscrete([2, 3])),
    (spaces.MultiDiscrete([3, 4]), spaces.MultiBinary(3)),
    (spaces.MultiBinary([2, 3]), spaces.Box(-1, 1, (2, 2))),
    (spaces.Box(0, 255, (7, 7, 3), np.uint8), TWO),
    (spaces.Dict(frame=spaces.Box(0, 255, (36, 40, 1), np.uint8), room=TWO, place=PLANE), TWO),
    (spaces.Tuple([TWO, spaces.Box(0, 1, (2, 36, 36))]), TWO),
]


def running(name, observation_space=PLANE, action_space=TWO, seed=0, **settings):
    reward = IntrinsicReward(name, 1, small_settings(name) | settings)
    reward.attach(Host(observation_space, action_space, seed, get_device()))
    reward.start_episodes(1)
    return reward


def feed(reward, batch, size=20):
    pieces = [batch[start : start + size] for start in range(0, len(batch), size)]
    return np.concatenate([reward.collect(piece, np.zeros(len(piece))).rewards for piece in pieces])


def walk(size, seed=0):
    states = np.random.default_rng(seed).normal(scale=0.2, size=(size + 1, 2)).cumsum(axis=0).astype(np.float32)
    return path(states, ends=range(29, size, 30))


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_space_works_and_queries_change_nothing(name):
    for observation_space, action_space in SPACES:
        reward, batch = (
            running(name, observation_space, action_space),
            random_transitions(observation_space, action_space, 40),
        )
        assert np.isfinite(feed(reward, batch)).all()
        before = frozen(reward.bonus)
        scores, novelty = reward.bonus.score(batch), reward.bonus.novelty(batch.observations)
        assert scores.shape == novelty.shape == (40,)
        assert np.isfinite(novelty).all()
        assert np.array_equal(reward.bonus.score(batch), scores)
        assert frozen(reward.bonus) == before


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"akbx_thesis"}))
@pytest.mark.parametrize("discrete", [True, False])
def test_novelty_is_higher_where_less_visited(name, discrete):
    rng = np.random.default_rng(0)
    states = rng.integers(4, size=2049) if discrete else rng.normal(scale=0.3, size=(2049, 2)).astype(np.float32)
    bonus = attached(name, spaces.Discrete(9) if discrete else PLANE)
    for start in range(0, 2048, 256):
        bonus.update(path(states[start : start + 257]))
    if hasattr(bonus, "train"):
        bonus.train(20)
    visited, unvisited = bonus.novelty([1, 8] if discrete else [[0, 0], [3, -3]])
    assert visited < unvisited


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_resumed_bonus_goes_on_exactly_as_the_original(name):
    original, resumed = running(name), running(name, seed=1)
    feed(original, walk(330), size=5)
    storage.take_up(resumed, pickle.loads(pickle.dumps(storage.stored(original, None))))
    assert np.array_equal(feed(resumed, walk(300, seed=1)), feed(original, walk(300, seed=1)))


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"part_count", "state_count"}))  # newer names
def test_state_stored_in_format_1_opens(name):
    stored = pickle.loads((FIXTURES / f"{name}-v1.pkl").read_bytes())
    reward = IntrinsicReward("state_count" if name == "recipe" else name, 1, stored["bonus_kwargs"])
    reward.attach(Host(PLANE, TWO))
    storage.take_up(reward, storage.current(stored["state"]))
    assert reward.tariff.steps == 300
    np.testing.assert_allclose(reward.bonus.novelty(stored["observations"]), stored["novelty"], rtol=1e-3, atol=1e-5)
    reward.start_episodes(1)
    assert np.isfinite(feed(reward, walk(40))).all()


@pytest.mark.parametrize("name", BUILT_IN)
def test_global_random_state_and_threads_are_left_alone(name):
    def global_state():
        return pickle.dumps(
            (random.getstate(), np.random.get_state(), th.get_rng_state().numpy(), th.get_num_threads())
        )

    before = global_state()
    with th.inference_mode():
        feed(running(name), walk(60))
    assert global_state() == before


OTHER_VALUES = {
    "net_arch": [5], "embedding_dim": 3, "learning_rate": 0.05, "batch_size": 9, "update_every": 70,
    "gradient_steps": 3, "memory_size": 12, "recent_share": 0.9, "centring": 5, "shrinkage": 5, "repulsion": 5,
    "huber_delta": 0.1, "huber_power": 1, "alpha": 0.9, "kernel": "triangular", "regularization": 7, "neighbours": 2,
    "prediction_weight": 2, "error_weight": 3, "prediction_decay": 1, "error_decay": 1,
    "bandwidth": 0.3, "use_actions": True, "sample_size": 5, "episode_size": 2, "hashing": "exact",
    "bits": 3, "table_size": 16, "max_multiplier": 1, "ridge": 3, "discount": 0.9,
    "forward_share": 0.9, "ensemble_size": 2, "resolution": 0.6, "lifelong": "rnd", "episodic": "e3b",
    "episodic_weight": 4, "trajectory_length": 4,
}  # fmt: skip


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_setting_has_an_effect(name):
    def outcome(setting, **changed):
        # A table's size shows only where states repeat, and whitening only on what is not whitened anyway.
        discrete = setting in ("table_size", "whiten")
        batch = path(np.random.default_rng(0).integers(60, size=301), ends=[99, 199]) if discrete else walk(300)
        reward = running(name, spaces.Discrete(60) if discrete else PLANE, **changed)
        batch = batch[:100] if hasattr(reward.bonus, "net_arch") else batch
        return np.append(feed(reward, batch), reward.bonus.novelty(batch.observations))

    settings = [
        field.name
        for field in fields(make_bonus(name))
        # Small objects need images, and have a test of their own.
        if (name, field.name) != ("episodic_kernel_count", "use_actions") and field.name != "small_objects"
    ]
    if name == "re3":  # its own representation learns nothing
        assert not np.array_equal(*(outcome(None, representation="akbx", learning_rate=rate) for rate in (0.1, 0.2)))
        settings = set(settings) - {"learning_rate", "batch_size", "gradient_steps", "recent_share"}
    if "one_sided_error" in settings:  # it shows once g has overshot its target
        assert not np.array_equal(*(outcome(None, learning_rate=0.3, one_sided_error=each) for each in (False, True)))
        settings = set(settings) - {"one_sided_error"}
    if "merge_repeats" in settings:  # it shows where states repeat, and for AKBX only if all of B counts
        others = {"sample_size": 8} | ({"neighbours": None} if name == "akbx_thesis" else {})
        assert not np.array_equal(*(outcome("table_size", merge_repeats=each, **others) for each in (False, True)))
        settings = set(settings) - {"merge_repeats"}
    usual = {setting: outcome(setting) for setting in (None, "table_size")}
    for setting in settings:
        default = getattr(make_bonus(name), setting)
        value = (
            not default
            if isinstance(default, bool)
            else np.sign
            if setting == "representation"
            else OTHER_VALUES[setting]
        )
        changed = outcome(setting, **{setting: value})
        assert not np.array_equal(changed, usual["table_size" if setting in ("table_size", "whiten") else None]), (
            setting
        )
