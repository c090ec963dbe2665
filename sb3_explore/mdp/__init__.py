"""Finite models, dynamic programming and bounds."""
