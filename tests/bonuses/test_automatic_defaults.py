"""The defaults that a bonus has only with an automatic weight, and what wins over them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import BonusCallback, BonusWrapper, VecBonusWrapper
from sb3_explore.bonuses import E3B
from tests import release_runs
from tests.toys import Counter, small_ppo


@pytest.mark.parametrize("spec", [lambda: "e3b", lambda: E3B, E3B, lambda: {"product": {"episodic": "e3b"}}])
@pytest.mark.parametrize(("weight", "size"), [(None, 128), (0.1, 32)])
def test_a_stated_weight_keeps_the_declared_defaults(spec, weight, size):
    bonus = BonusWrapper(Counter(), spec(), weight).bonus
    features = getattr(bonus, "episodic", bonus).embed(np.float32([[0], [1]]))
    assert features.shape == (2, size)
    assert (features.min() >= 0) == (weight is None)


def test_stated_settings_and_subclasses_are_left_alone():
    class Mine(E3B):
        pass

    bonus = BonusWrapper(Counter(), "e3b", bonus_kwargs={"embedding_dim": 32, "ridge": 0.1}).bonus
    assert (bonus.n_features, bonus.ridge, bonus.rectify) == (32, 0.1, True)
    assert BonusWrapper(Counter(), {"e3b": {"representation": {"random": {"embedding_dim": 5}}}}).bonus.n_features == 5
    assert BonusWrapper(Counter(), Mine).bonus.n_features == 32


def test_only_a_wrapper_around_one_env_learns_faster():
    bonuses = [
        BonusWrapper(Counter(), "akbx"),
        VecBonusWrapper(make_vec_env(Counter, 2), "akbx"),
        BonusCallback("akbx"),
    ]
    assert [each.bonus.learning_rate for each in bonuses] == [3e-3, 1e-3, 1e-3]


@pytest.mark.parametrize("name", ["e3b", "ride", "re3", "rnd", "akbx", "kernel_count"])
def test_a_file_from_before_a_setting_existed_keeps_its_behaviour(name, tmp_path):
    stored = Path(release_runs.__file__).parent / "fixtures" / "release-1"
    (path := tmp_path / "bonus.pkl").write_bytes(gzip.decompress((stored / f"{name}.pkl.gz").read_bytes()))
    automatic, stated = BonusWrapper(release_runs.Walk(), name), BonusWrapper(release_runs.Walk(), name, 1)
    assert automatic.bonus._settings() != stated.bonus._settings()
    automatic.load(path)
    stated.load(path)
    assert automatic.bonus._settings() == stated.bonus._settings()
    points = np.float32([[0, 0], [1, -2]])
    np.testing.assert_array_equal(automatic.bonus.novelty(points), stated.bonus.novelty(points))


@pytest.mark.parametrize("name", ["e3b", "ride", "re3", "akbx_thesis"])
def test_a_model_resumes_with_the_defaults_that_it_had(name, tmp_path):
    first = BonusCallback(name, bonus_kwargs={"gradient_steps": 1})
    small_ppo(Counter()).learn(32, first).save(tmp_path / "model")
    PPO.load(tmp_path / "model", Counter()).learn(0, second := BonusCallback())
    assert second.bonus._settings() == first.bonus._settings()
    points = np.float32([[0], [7]])
    np.testing.assert_array_equal(second.bonus.novelty(points), first.bonus.novelty(points))
