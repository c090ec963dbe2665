"""Finite models, dynamic programming and bounds."""

from sb3_explore.mdp.env import FiniteMDPEnv
from sb3_explore.mdp.finite import FiniteMDP, Solution

__all__ = ["FiniteMDP", "FiniteMDPEnv", "Solution"]
