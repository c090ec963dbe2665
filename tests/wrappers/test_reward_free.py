import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from sb3_explore import BonusCallback, BonusWrapper, RewardFreeWrapper, VecBonusWrapper, VecRewardFreeWrapper
from tests.toys import RAW, Constant, Counter, same_weights, small_ppo


@pytest.mark.parametrize("wrap", [RewardFreeWrapper, lambda env: VecRewardFreeWrapper(DummyVecEnv([lambda: env]))])
def test_the_task_reward_is_logged_and_has_no_effect(wrap):
    models = [small_ppo(wrap(Counter(reward=reward))).learn(128, BonusCallback("rnd")) for reward in (1, -3)]
    assert same_weights(*models)
    assert [model.ep_info_buffer[-1]["r"] for model in models] == [5, -15]


def test_either_order_with_a_bonus_wrapper_pays_the_bonus_alone():
    def venv():
        return DummyVecEnv([Counter])

    for env in (
        DummyVecEnv([lambda: RewardFreeWrapper(BonusWrapper(Counter(), Constant, **RAW))]),
        DummyVecEnv([lambda: BonusWrapper(RewardFreeWrapper(Counter()), Constant, **RAW)]),
        VecRewardFreeWrapper(VecBonusWrapper(venv(), Constant, **RAW)),
        VecBonusWrapper(VecRewardFreeWrapper(venv()), Constant, **RAW),
    ):
        env.reset()
        _, (reward,), _, (info,) = env.step(np.zeros(1, dtype=int))
        assert (reward, info["extrinsic_reward"], info["intrinsic_reward"]) == (5, 1, 5)


def test_outside_vec_normalize_it_is_refused():
    with pytest.raises(ValueError, match="The order must be"):
        VecRewardFreeWrapper(VecNormalize(DummyVecEnv([Counter])))
