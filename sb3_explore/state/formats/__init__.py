"""The formats of the stored state of bonuses and agents, how they are read, and every migration between them."""
