"""What the endings of episodes say about the rewards."""

import numpy as np
import pytest

from sb3_explore import Transitions
from sb3_explore.diagnosis.ledger import Ledger


def play(ledger, rewards, terminates, player):
    ends, rows = np.arange(len(rewards)) == len(rewards) - 1, np.zeros((len(rewards), 1))
    batch = Transitions(rows, rows, rows, ends & terminates, ends & (not terminates))
    ledger.add(batch, np.array(rewards, float), np.full(len(rewards), np.nan), [player] * len(rewards))


@pytest.mark.parametrize(("quick", "is_goal"), [([1, 1, 1, 1, 5], True), ([1, 2, 3, 4, 5], False)])
def test_a_fall_at_full_speed_is_not_taken_for_a_goal_that_pays_too_little(quick, is_goal):
    ledger = Ledger()
    for _ in range(30):
        play(ledger, [1] * 100, False, "learner")
    play(ledger, quick, True, "searcher")
    assert (ledger.conflict(ledger.of("learner"), "the learner") is not None) == is_goal


@pytest.mark.parametrize("survives", [False, True])
def test_a_point_that_is_scored_while_dying_is_not_taken_for_a_goal(survives):
    ledger, rng = Ledger(), np.random.default_rng(0)
    for _ in range(200):
        play(ledger, rng.random(rng.integers(20, 60)) < 0.05, True, "searcher")
    for _ in range(30):
        play(ledger, rng.random(300) < 0.05, not survives, "learner")
    assert ledger.reached_goal(ledger.of("searcher")).any()
    assert ledger.conflict(ledger.of("learner"), "the learner") is None


@pytest.mark.parametrize(("coin", "pits"), [(1, 0), (0.3, 50)])
def test_a_loop_outpays_a_goal_though_its_coin_is_as_large_or_most_endings_are_pits(coin, pits):
    ledger = Ledger()
    for rewards in [[0, 0, 0]] * pits + [[0, 0, 1]] * 5:
        play(ledger, rewards, True, "searcher")
    for _ in range(30):
        play(ledger, ([0] * 19 + [coin]) * 10, False, "learner")
    assert "until time runs out" in ledger.conflict(ledger.of("learner"), "the learner").message
