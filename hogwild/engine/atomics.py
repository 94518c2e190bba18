"""Lock-free counters in shared memory. One instruction each, so a kill cannot leave one held."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from hogwild_envs.jit import kernel

# Counters that different processes write lie this many int64 apart: a cache line and its prefetched twin.
STRIDE = 16


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


@intrinsic
def _fetch_add(_: Any, counters: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, counters, values[0], values[1])
        return builder.atomic_rmw("add", address, values[2], "seq_cst")

    return types.int64(counters, types.intp, types.int64), generate


@intrinsic
def _compare_exchange(_: Any, counters: Any, index: Any, expected: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, counters, values[0], values[1])
        return builder.extract_value(builder.cmpxchg(address, values[2], values[3], "seq_cst"), 1)

    return types.boolean(counters, types.intp, types.int64, types.int64), generate


@kernel
def atomic_add(counters: np.ndarray, index: int, amount: int) -> int:
    """Add to a counter and return its new value. Earlier writes are visible to whoever sees that."""
    return _fetch_add(counters, index, amount) + amount


@kernel
def swap_if_equal(counters: np.ndarray, index: int, expected: int, new: int) -> bool:
    return _compare_exchange(counters, index, expected, new)
