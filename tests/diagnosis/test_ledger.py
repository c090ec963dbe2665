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
