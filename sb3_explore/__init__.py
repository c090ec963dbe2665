"""Exploration for Gymnasium and Stable-Baselines3.

Importing the package registers its environments. The names below load on first use, so that the
environments, the planners and the command line do not pay for importing torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sb3_explore import envs as envs

if TYPE_CHECKING:
    from sb3_explore.agents.awr import AWR
    from sb3_explore.agents.base import EpisodicAgent
    from sb3_explore.agents.kernel import AdaptiveQL, KernelUCBVI, KeRNS, RSKernelUCBVI, RSKeRNS
    from sb3_explore.agents.lsvi import FLSVI, LSVIUCB, RLSVI
    from sb3_explore.agents.tabular import BPIUCBVI, IDS, PSRL, RFUCRL, UCBVI, UCRL2, OptQL, RFExpress
    from sb3_explore.bonuses import Bonus, Transitions, register_bonus
    from sb3_explore.callbacks import BonusCallback, BonusInfoCallback, CoverageCallback, RegretCallback
    from sb3_explore.diagnosis import diagnose
    from sb3_explore.integration.envpool import make_envpool_env
    from sb3_explore.mdp import FiniteMDP
    from sb3_explore.planners import KBRL, MBQVI, UCT, MDPGapE, SmoothCruiser, SparseSampling
    from sb3_explore.representations import Representation
    from sb3_explore.wrappers import (
        AKBXWrapper,
        BonusWrapper,
        KernelCountWrapper,
        MiniGridOneHotWrapper,
        RewardFreeWrapper,
        RNDWrapper,
        VecBonusWrapper,
        VecRewardFreeWrapper,
    )

__version__ = "0.2.0"

_EXPORTS = {
    "agents.awr": ["AWR"],
    "agents.base": ["EpisodicAgent"],
    "agents.kernel": ["AdaptiveQL", "KernelUCBVI", "KeRNS", "RSKernelUCBVI", "RSKeRNS"],
    "agents.lsvi": ["FLSVI", "LSVIUCB", "RLSVI"],
    "agents.tabular": ["BPIUCBVI", "IDS", "OptQL", "PSRL", "RFExpress", "RFUCRL", "UCBVI", "UCRL2"],
    "bonuses": ["Bonus", "Transitions", "register_bonus"],
    "callbacks": ["BonusCallback", "BonusInfoCallback", "CoverageCallback", "RegretCallback"],
    "diagnosis": ["diagnose"],
    "integration.envpool": ["make_envpool_env"],
    "mdp": ["FiniteMDP"],
    "planners": ["KBRL", "MBQVI", "MDPGapE", "SmoothCruiser", "SparseSampling", "UCT"],
    "representations": ["Representation"],
    "wrappers": [
        "AKBXWrapper",
        "BonusWrapper",
        "KernelCountWrapper",
        "MiniGridOneHotWrapper",
        "RewardFreeWrapper",
        "RNDWrapper",
        "VecBonusWrapper",
        "VecRewardFreeWrapper",
    ],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
