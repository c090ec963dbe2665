"""The finaliser of SplitMix64, on which all hashes here are built."""

import numba
import numpy as np


@numba.njit(cache=True, inline="always")
def scramble(key: int | np.integer) -> np.uint64:
    """A bijection of 64-bit words, in which each bit of the result depends on every bit of the key."""
    bits = np.uint64(key)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@numba.njit(cache=True)
def mix(state: int | np.integer, word: int | np.integer) -> np.uint64:
    """Stir ``word`` into a hash."""
    return scramble((np.uint64(state) ^ np.uint64(word)) + np.uint64(0x9E3779B97F4A7C15))
