"""Scalar arithmetic that several kernels share, on either device."""

from typing import Any

import numpy as np

from airweft.kernels.team import portable

ZERO, HALF, ONE, TWO = (np.float32(value) for value in (0, 0.5, 1, 2))
INFINITY = np.float32(np.inf)
LOW_32 = 0xFFFFFFFF


@portable
def larger(a: Any, b: Any) -> Any:
    """One vector instruction, where a float `max` is several or none because of NaN."""
    return a if a > b else b


@portable
def smaller(a: Any, b: Any) -> Any:
    return a if a < b else b


@portable
def ordered_bits(bits: Any) -> Any:
    """Maps a float32's bits to an int32 of the same order, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@portable
def pack(value: Any, index: Any) -> Any:
    """An int64 key that orders by a float32 value and then by a 32-bit index.

    An arg-max is then an integer maximum, which vectorises and which a team can share.
    """
    return (np.int64(ordered_bits(np.float32(value).view(np.int32))) << 32) | np.int64(index)


@portable
def packed_value(key: Any) -> Any:
    return np.int32(ordered_bits(np.int32(key >> 32))).view(np.float32)


@portable
def packed_index(key: Any) -> Any:
    return key & LOW_32


@portable
def scramble(value: Any) -> Any:
    """A 32-bit avalanche hash."""
    value = ((value ^ (value >> 16)) * 0x21F0AAAD) & LOW_32
    value = ((value ^ (value >> 15)) * 0x735A2D97) & LOW_32
    return value ^ (value >> 15)


@portable
def draw(seed: Any, stream: Any, counter: Any, limit: Any) -> Any:
    """A random integer below `limit`: the same on every device and in any order of work."""
    state = scramble((scramble(np.int64(seed) & LOW_32) + np.int64(stream)) & LOW_32)
    return (scramble(state ^ scramble(np.int64(counter))) * np.int64(limit)) >> 32
