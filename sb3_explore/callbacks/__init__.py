"""SB3 callbacks."""

from sb3_explore.callbacks.bonus import BonusCallback
from sb3_explore.callbacks.bonus_info import BonusInfoCallback
from sb3_explore.callbacks.coverage import CoverageCallback
from sb3_explore.callbacks.regret import RegretCallback

__all__ = ["BonusCallback", "BonusInfoCallback", "CoverageCallback", "RegretCallback"]
