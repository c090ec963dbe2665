"""Gymnasium and VecEnv wrappers."""

from sb3_explore.wrappers.bonus import AKBXWrapper, BonusWrapper, KernelCountWrapper, RNDWrapper
from sb3_explore.wrappers.minigrid import MiniGridOneHotWrapper
from sb3_explore.wrappers.reward_free import RewardFreeWrapper, VecRewardFreeWrapper
from sb3_explore.wrappers.vec_bonus import VecBonusWrapper

__all__ = [
    "AKBXWrapper",
    "BonusWrapper",
    "KernelCountWrapper",
    "MiniGridOneHotWrapper",
    "RNDWrapper",
    "RewardFreeWrapper",
    "VecBonusWrapper",
    "VecRewardFreeWrapper",
]
