"""The search beside an on-policy learner. It compares returns, and reads no meaning into a reward."""
