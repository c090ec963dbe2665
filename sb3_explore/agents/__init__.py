"""Agents behind SB3's ``learn`` and ``predict``."""
