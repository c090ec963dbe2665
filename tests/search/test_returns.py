"""Episodes' returns, whom they count for, and how they are compared."""

import numpy as np
import pytest
from scipy import stats

from sb3_explore.episodes import EpisodeTracker
from sb3_explore.search.returns import gap, lead, record_level
from sb3_explore.search.scoring import Scorer
from sb3_explore.search.standings import Standings


def test_the_tracker_adds_up_each_envs_episode_however_the_rows_arrive():
    rng = np.random.default_rng(0)
    values, ends, expected, running = (
        rng.normal(size=(2, 60)),
        rng.random(60) < 0.2,
        np.zeros((2, 60)),
        np.zeros((2, 3)),
    )
    for row in range(60):
        running[:, row % 3] += values[:, row]
        expected[:, row] = running[:, row % 3]
        running[:, row % 3] *= not ends[row]
    tracker = EpisodeTracker(3, 2)
    sums = [tracker.add(ends[rows], *values[:, rows]) for rows in np.split(np.arange(60), [3, 30])]
    np.testing.assert_allclose(np.hstack(sums), expected)


def test_the_gap_is_welchs_statistic():
    first, second = np.random.default_rng(0).normal([[1], [0]], [[1], [3]], (2, 12))
    assert gap(first, second[:7]) == pytest.approx(stats.ttest_ind(first, second[:7], equal_var=False).statistic)


def test_one_outsized_return_does_not_hide_a_gap_or_make_one():
    low, high = np.random.default_rng(0).normal([[0], [2]], 1, (2, 64))
    assert gap(np.append(high, -1e4), np.append(low, 1e4)) > 8


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_comparisons_depend_on_neither_units_nor_rounding(scale):
    bar, half_better = np.full(64, -scale), -scale * np.tile([0.5, 2], 32)
    assert abs(gap(bar * (1 + 1e-7), bar)) < 1
    assert (lead(half_better, bar), lead(bar * (1 - 1e-7), bar)) == (0.5, 0)
    assert -scale * (1 - 1e-7) < record_level(bar) < -scale * 0.999


def test_a_lead_counts_only_what_exceeds_the_bars_own_luck():
    def successes(share):
        return 1.0 * (np.arange(100) < 100 * share)

    assert [lead(successes(share), successes(0.2)) for share in (0.1, 0.2, 0.6, 1)] == pytest.approx([0, 0, 0.5, 1])


def scored(scorer, dones):
    """The returns of episodes that pay 1 a step."""
    for step in np.array(dones, bool).T:
        scorer.note_step(step)
    return scorer.score(np.ones(np.shape(dones)).T).returns.tolist()


def test_an_episode_that_spans_two_turns_counts_for_nobody():
    scorer = Scorer(np.ones(1))
    assert scored(scorer, [[0, 1, 0]]) == [2]
    scorer.change_player()
    assert scored(scorer, [[0, 0, 1, 1]]) == [1]


def test_short_episodes_wait_for_a_long_one_that_began_before_them():
    scorer = Scorer(np.ones(2))
    assert scored(scorer, [[1, 1, 1], [0, 0, 0]]) == []
    assert sorted(scored(scorer, [[0, 0], [0, 1]])) == [1, 1, 1, 5]


@pytest.mark.parametrize("mean_length", [15, 200])
def test_the_latest_returns_are_not_those_of_the_longest_episodes(mean_length):
    rng, scorer, returns, latest = np.random.default_rng(0), Scorer(np.ones(16)), [], []
    for _ in range(150):
        returns += scored(scorer, rng.random((16, 128)) < 1 / mean_length)
        latest += returns[-16:]
    assert np.mean(latest) == pytest.approx(mean_length, rel=0.2)


@pytest.mark.parametrize(("length", "expected"), [(100, 0.25), (2500, 1.0)])
def test_the_lead_leaves_out_episodes_of_long_ago(length, expected):
    standings = Standings()
    standings.note_returns(np.zeros(16), 16 * length, is_learners=True, is_scouts=False)
    for earned in (0, 0, 0, 1):
        standings.note_returns(np.full(16, earned), 16 * length, is_learners=False, is_scouts=True)
    assert standings.lead == expected


@pytest.mark.parametrize(("length", "follows"), [(50, False), (800, True)])
def test_a_learner_that_mostly_fails_follows_only_if_its_successes_are_far_apart(length, follows):
    standings = Standings()
    standings.note_returns(np.tile([0.0, 0, 0, 1], 16), 64 * length, is_learners=True, is_scouts=False)
    assert standings.mostly_fails
    assert standings.has_little_to_lose == follows


def test_a_searcher_that_plays_as_the_learner_does_is_seldom_unmatched():
    rng, standings = np.random.default_rng(0), Standings()
    unmatched = []
    for _ in range(400):
        standings.note_returns(rng.exponential(size=512), 512, is_learners=True, is_scouts=False)
        unmatched.append(standings.is_unmatched(rng.exponential(size=32)))
    # The best of all 544 is as likely to be any one of them.
    assert np.mean(unmatched) == pytest.approx(32 / 544, abs=0.03)


def after_turns(turns):
    standings = Standings()
    for returns in turns:
        standings.note_returns(np.asarray(returns, float), 2048, is_learners=True, is_scouts=False)
        standings.note_turn()
    return standings


@pytest.mark.parametrize("start", [0.0, 0.5])
def test_returns_that_stay_exactly_the_same_show_a_stall(start):
    assert after_turns([np.full(16, start), *np.full((40, 16), 0.5)]).promise < 0.01


def test_noisy_returns_take_many_episodes_to_show_a_stall():
    rng = np.random.default_rng(0)
    few, many = (
        np.mean([after_turns(rng.normal(10, 2, (16, episodes))).promise for _ in range(100)]) for episodes in (2, 256)
    )
    assert few == pytest.approx(0.5, abs=0.1)
    # A fiftieth of the range below the mean is 1.5 standard errors of a difference, so this is Phi(-1.5 / sqrt(2)).
    assert many == pytest.approx(0.15, abs=0.05)


def test_a_learner_that_succeeds_in_two_episodes_of_five_is_not_stuck_low_and_each_success_is_a_record():
    standings = after_turns([[0, 1, 0, 1, 0]] * 40)
    assert not standings.is_improving and not standings.is_stuck_low
    assert 0 < standings.record_level < 1
    assert after_turns([[0, 1, 0, 0, 0]] * 40).is_stuck_low


@pytest.mark.parametrize(("successes", "parts"), [(1, False), (7, True)])
def test_a_learner_that_mostly_fails_follows_for_longer_than_a_few_turns(successes, parts):
    standings = after_turns([np.arange(10) < successes] * 10)
    standings.follow(np.tile(np.arange(10) < successes + 1, 2).astype(float))
    for _ in range(12):
        standings.note_returns(1.0 * (np.arange(10) < successes + 1), 2048, is_learners=True, is_scouts=True)
        standings.note_turn()
    assert standings.should_part() == parts


def test_returns_that_are_higher_but_spread_out_are_undecided_until_there_are_more():
    standings, shown = after_turns([[18, 20, 22, 20]] * 8), np.array([30.0] * 5 + [600.0] * 3)
    assert standings.is_undecided(shown) and not standings.is_find(shown)
    assert standings.is_find(np.tile(shown, 3)) and not standings.is_undecided(np.tile(shown, 3))
    assert not standings.is_undecided(np.array([18.0, 20, 22, 20]))
