"""Planners on a generative model, or on a fixed batch."""

from sb3_explore.planners.base import GenerativeModel
from sb3_explore.planners.kbrl import KBRL
from sb3_explore.planners.mbqvi import MBQVI
from sb3_explore.planners.mdp_gape import MDPGapE
from sb3_explore.planners.smooth_cruiser import SmoothCruiser
from sb3_explore.planners.sparse_sampling import SparseSampling
from sb3_explore.planners.uct import UCT

__all__ = ["KBRL", "MBQVI", "UCT", "GenerativeModel", "MDPGapE", "SmoothCruiser", "SparseSampling"]
