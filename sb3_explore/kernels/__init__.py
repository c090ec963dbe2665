"""Metrics, kernels and coverings."""
