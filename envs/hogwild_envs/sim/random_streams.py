"""A random stream (SplitMix64) in the `stream` field of any record, so that each agent has its own."""

import hashlib
import math
from typing import Any

import numpy as np

from hogwild_envs.sim.bundle import lean_kernel


def stream_for(*key: int | str) -> int:
    """A starting state that depends on the key alone, in any process."""
    text = "\0".join(map(str, key)).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.sha256(text).digest()[:8])


@lean_kernel
def uniform(owner: Any) -> float:
    """A draw from [0, 1)."""
    owner.stream += np.uint64(0x9E3779B97F4A7C15)
    bits = owner.stream
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@lean_kernel
def normal(owner: Any) -> float:
    return math.sqrt(-2 * math.log(1 - uniform(owner))) * math.cos(2 * math.pi * uniform(owner))
