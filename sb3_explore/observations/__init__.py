"""Observations as arrays, keys and ranges, and the transitions made of them. It knows no bonus."""
