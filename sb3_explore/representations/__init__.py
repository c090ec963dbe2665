"""Representations map observations to the features that a bonus counts or compares. They know no bonus."""

from sb3_explore.representations.adjacency import Adjacency
from sb3_explore.representations.base import Representation
from sb3_explore.representations.fixed import Raw, Scaled
from sb3_explore.representations.inverse_dynamics import InverseDynamics
from sb3_explore.representations.random import RandomNetwork

__all__ = ["Adjacency", "InverseDynamics", "RandomNetwork", "Raw", "Representation", "Scaled"]
