import gymnasium as gym
import numpy as np
import pytest

from benchmarks.quick_minigrid import CompiledView


@pytest.mark.parametrize("name", ["MultiRoom-N4-S5", "ObstructedMaze-1Dlhb", "KeyCorridorS3R3"])
def test_the_compiled_view_is_minigrids_own(name):
    real, quick = (gym.make(f"minigrid:MiniGrid-{name}-v0") for _ in range(2))
    quick, rng = CompiledView(quick), np.random.default_rng(0)
    for seed in range(8):
        np.testing.assert_equal(quick.reset(seed=seed), real.reset(seed=seed))
        for action in rng.choice([0, 1, 2, 2, 2, 3, 4, 5, 5], size=100):
            np.testing.assert_equal(quick.step(action), real.step(action))
