"""Advantage-weighted regression, the deep learner of Domingues (2022), section 5.4."""

from sb3_explore.agents.awr.algorithm import AWR

__all__ = ["AWR"]
