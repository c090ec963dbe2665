"""Idling is free, moving costs, and no range is stated for the prize."""

import pytest
from kernel_far_prize import wins

from sb3_explore import AdaptiveQL


@pytest.mark.learning
@pytest.mark.parametrize(
    ("agent", "prize"),
    [("RSKernelUCBVI", 1), ("RSKernelUCBVI", 10_000), ("LSVIUCB", 100), ("FLSVI", 10_000), ("AdaptiveQL", 100)],
)
def test_the_prize_is_found(agent, prize):
    assert wins(agent, prize, seed=0)


@pytest.mark.learning
def test_adaptive_ql_learns_far_sooner_with_the_stages_pooled():
    def total(**settings):
        agent = AdaptiveQL("KernelPolicy", "Explore/TwinRooms-v0", seed=2, **settings).learn(total_episodes=3000)
        return sum(agent.get_env().env_method("get_episode_rewards")[0])

    assert total() > 1000 > 5 * total(stage_dependent=True)
