"""Random choices that are pure functions of a key.

They hash counters with SplitMix64 instead of calling NumPy's generators, whose draws may change
between versions. So an episode is the same everywhere, and thousands are drawn in one call.
"""

import zlib

import numpy as np


def root_key(seed: int, stream: str) -> np.ndarray:
    return fold(np.array([seed], np.uint64), stream)


def fold(keys: np.ndarray, salt: str | np.ndarray) -> np.ndarray:
    """New keys, independent for each salt. An array of salts broadcasts against the keys."""
    numbers = np.array([zlib.crc32(salt.encode())]) if isinstance(salt, str) else salt
    return _mix(_mix(keys) ^ numbers.astype(np.uint64))


def split(keys: np.ndarray, count: int) -> np.ndarray:
    """`count` keys from each one: `[*keys.shape, count]`."""
    return fold(keys[..., None], np.arange(count))


def uniform(keys: np.ndarray, count: int) -> np.ndarray:
    """`count` numbers strictly between 0 and 1 for each key."""
    return ((split(keys, count) >> np.uint64(12)) + 0.5) / 2**52


def permutation(keys: np.ndarray, count: int) -> np.ndarray:
    """An order of `range(count)` for each key: `[*keys.shape, count]`."""
    return np.argsort(split(keys, count), axis=-1)


def choose(keys: np.ndarray, population: int | np.ndarray, count: int) -> np.ndarray:
    """`count` different numbers below `population`, in random order, for each key.

    Floyd's algorithm: its cost does not grow with the population.
    """
    tops = np.broadcast_to(population, keys.shape)[..., None] - count + np.arange(count)
    chosen = (split(fold(keys, "members"), count) % (tops + 1).astype(np.uint64)).astype(np.int64)
    for slot in range(1, count):
        taken = (chosen[..., :slot] == chosen[..., slot, None]).any(axis=-1)
        chosen[..., slot] = np.where(taken, tops[..., slot], chosen[..., slot])
    return np.take_along_axis(chosen, permutation(fold(keys, "order"), count), axis=-1)


def _mix(keys: np.ndarray) -> np.ndarray:
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
