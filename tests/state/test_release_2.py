"""Files that the second release wrote, with what its bonuses then said of four observations."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env

from sb3_explore import BonusCallback, BonusWrapper
from tests.release_runs import Walk, play

FOLDER = Path(__file__).parents[1] / "fixtures" / "release-2"
EXPECTED = np.load(FOLDER / "expected.npz")


def unpacked(case, folder):
    (path := folder / "bonus.pkl").write_bytes(gzip.decompress((FOLDER / f"{case}.pkl.gz").read_bytes()))
    return path


def assert_knows(bonus, case):
    np.testing.assert_allclose(bonus.novelty(EXPECTED["points"]), EXPECTED[case], rtol=1e-4)


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("default", None),
        ("recipe-stated", "recipe"),
        ("kernel_count-features", "kernel_count"),
        ("product-features", "product"),
    ],
)
def test_a_wrappers_file_opens_whole(case, name, tmp_path):
    (built := BonusWrapper(Walk(), name)).load(path := unpacked(case, tmp_path))
    for wrapper in (built, BonusWrapper.load(path, Walk())):
        assert_knows(wrapper.bonus, case)
        assert wrapper._reward.tariff.steps == 200
        assert np.isfinite(play(wrapper, 100)).all()
        wrapper.save(tmp_path / "again")
        again = BonusWrapper.load(tmp_path / "again", Walk())
        assert np.array_equal(again.bonus.novelty(EXPECTED["points"]), wrapper.bonus.novelty(EXPECTED["points"]))


def test_a_function_in_a_file_is_given_again_or_trusted(tmp_path):
    with pytest.raises(ValueError, match="trusted=True"):
        BonusWrapper.load(path := unpacked("feature_fn", tmp_path), Walk())
    (wrapper := BonusWrapper(Walk(), "count", feature_fn=np.round)).load(path)
    assert_knows(wrapper.bonus, "feature_fn")
    if sys.version_info[:2] == (3, 11):  # the file holds that version's bytecode
        assert_knows(BonusWrapper.load(path, Walk(), trusted=True).bonus, "feature_fn")


def test_an_off_policy_model_keeps_its_counts_and_goes_on_with_the_search():
    model = DQN.load(FOLDER / "dqn-default.zip", make_vec_env(Walk, 2), device="cpu")
    model.load_replay_buffer(FOLDER / "dqn-default-buffer.pkl")
    model.learn(0, callback := BonusCallback(), reset_num_timesteps=False)
    assert_knows(callback.bonus, "dqn")
    model.learn(1024, callback, reset_num_timesteps=False)
    assert callback._feed.logs()["scout_share"] > 0
