import gymnasium as gym
import numpy as np
import pytest
from minigrid.wrappers import FullyObsWrapper, OneHotPartialObsWrapper, RGBImgPartialObsWrapper

from sb3_explore import MiniGridOneHotWrapper


@pytest.mark.parametrize("colours", [False, True])
def test_the_view_equals_minigrids_own_encoding(colours):
    ours = MiniGridOneHotWrapper(gym.make("MiniGrid-KeyCorridorS3R3-v0"), colours).reset(seed=0)[0]
    theirs = OneHotPartialObsWrapper(gym.make("MiniGrid-KeyCorridorS3R3-v0")).reset(seed=0)[0]["image"]
    assert np.array_equal(ours, (theirs if colours else np.delete(theirs, range(11, 17), axis=2)).ravel())


def test_other_observations_are_refused():
    with pytest.raises(ValueError, match="symbolic view"):
        MiniGridOneHotWrapper(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="renders"):
        MiniGridOneHotWrapper(RGBImgPartialObsWrapper(gym.make("MiniGrid-Empty-5x5-v0"))).reset()


def test_a_view_of_the_whole_grid_tells_all_four_directions_apart():
    env = MiniGridOneHotWrapper(FullyObsWrapper(gym.make("minigrid:MiniGrid-Empty-5x5-v0")))
    env.reset(seed=0)
    assert len({env.step(0)[0].tobytes() for _ in range(4)}) == 4
