"""What the first release computed and stored. `tests/release_runs.py`, run on that release, made the fixtures."""

import gzip
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from sb3_explore import Bonus, BonusWrapper
from tests import release_runs as runs

FOLDER = Path(__file__).parent / "fixtures" / "release-1"
EXPECTED = np.load(FOLDER / "expected.npz")


def assert_same(actual, key):
    # Equal to the bit on the processor that made them. Others round differently, which Adam's steps amplify.
    np.testing.assert_allclose(actual, EXPECTED[key], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("attachment", runs.ATTACHMENTS)
@pytest.mark.parametrize("case", runs.CASES)
def test_a_stated_weight_pays_what_it_did(case, attachment):
    assert_same(runs.trace(case, attachment), f"trace {case} {attachment}")


@pytest.mark.parametrize("case", runs.STORED)
def test_a_wrappers_file_opens_and_gives_the_same_next_rewards(case, tmp_path):
    (path := tmp_path / "bonus.pkl").write_bytes(gzip.decompress((FOLDER / f"{case}.pkl.gz").read_bytes()))
    steps = len(EXPECTED[f"next {case}"])
    (env := runs.wrapper(case)).load(path)
    env.save(tmp_path / "again")
    assert_same(runs.play(env, steps, seed=1), f"next {case}")
    for file in (path, tmp_path / "again"):
        rebuilt = BonusWrapper.load(file, runs.Walk(runs.STORED[case][2]))
        np.testing.assert_allclose(runs.play(rebuilt, 20, seed=1), EXPECTED[f"next {case}"][:20], 2e-3, 2e-3)


@pytest.mark.filterwarnings("ignore:After .* earlier steps")
@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_model_saved_with_the_first_recipe_resumes_with_it(name):
    assert_same(runs.resumed(FOLDER, name), f"resumed {name}")


@pytest.mark.parametrize("path", ["embedding.EmbeddingBonus", "learned.LearnedBonus", "adjacency.AdjacencyBonus"])
def test_documented_paths(path):
    module, name = path.split(".")
    assert issubclass(getattr(import_module(f"sb3_explore.bonuses.{module}"), name), Bonus)
