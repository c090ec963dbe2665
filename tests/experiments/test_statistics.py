import numpy as np
import pytest
import scipy.stats

from sb3_explore.experiments.statistics import bootstrap_difference, bootstrap_interval, interquartile_mean


def test_the_interquartile_mean_drops_both_tails_of_each_column():
    scores = np.array([[1000, 3, 4, -1000, 5, 6, 2, 7], [0, 0, 0, 0, 1, 1, 1, 1]]).T
    assert interquartile_mean(scores).tolist() == [4.5, 0.5]
    assert interquartile_mean([1, 2, 6]) == 3


def test_the_interval_is_scipys():
    scores = np.random.default_rng(0).exponential(size=30)
    reference = scipy.stats.bootstrap(
        [scores], lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis=axis), method="percentile", rng=1
    )
    assert bootstrap_interval(scores)[1:] == pytest.approx(reference.confidence_interval, rel=0.04)


def test_the_interval_of_a_difference_covers_the_truth_about_95_times_in_100():
    rng = np.random.default_rng(0)
    estimates = [bootstrap_difference(rng.normal(1, 1, 20), rng.normal(0, 1, 16)) for _ in range(200)]
    assert 0.9 <= np.mean([low < 1 < high for _, low, high in estimates]) <= 0.99


def test_one_seed_gives_no_interval():
    assert str(bootstrap_interval([2.5])) == "2.5"
    assert str(bootstrap_difference([1, 3], [1])) == "1"
    assert str(bootstrap_interval([1, 3])) == "2 [1, 3]"


@pytest.mark.filterwarnings("error")
def test_a_point_that_one_run_lacks_is_missing_and_leaves_the_others_alone():
    curves = np.random.default_rng(0).random((9, 3))
    whole = np.array(bootstrap_interval(curves))
    assert whole[0] == pytest.approx(scipy.stats.trim_mean(curves, 0.25))
    curves[4, 0] = whole[:, 0] = np.nan
    np.testing.assert_array_equal(bootstrap_interval(curves), whole)
