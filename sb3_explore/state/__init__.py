"""Settings that are checked, and learnt state that is saved and loaded whole or not at all."""
