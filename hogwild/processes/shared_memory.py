"""What processes share without locks: atomic counters and flags, and large arrays.

An atomic operation is one instruction, so a kill cannot leave anything held. Arm lets other cores see plain
loads and stores in another order, and so may the compiler: whatever tells another process that data is
ready must be atomic.
"""

import math
import mmap
import os
import sys
import tempfile
import weakref
from collections.abc import Mapping
from multiprocessing.reduction import DupFd
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from hogwild_envs.jit import kernel

# Counters that different processes write lie this many int64 apart: a cache line and its prefetched twin.
STRIDE = 16

ALIGNMENT_BYTES = 128  # bytes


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


@intrinsic
def store_release(_: Any, array: Any, index: Any, value: Any) -> Any:
    """In a kernel, for a contiguous vector: whoever acquires the value also sees all earlier writes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1])
        builder.store_atomic(values[2], address, "release", array.dtype.bitwidth // 8)

    return types.none(array, types.intp, array.dtype), generate


@intrinsic
def load_acquire(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, for a contiguous vector: no later read comes before this one."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1])
        return builder.load_atomic(address, "acquire", array.dtype.bitwidth // 8)

    return array.dtype(array, types.intp), generate


@intrinsic
def _fence(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.fence("acq_rel")

    return types.none(), generate


@kernel
def fence() -> None:
    """Earlier reads come before all that follows, and earlier writes before later writes."""
    _fence()


@kernel
def atomic_add(counters: np.ndarray, index: int, amount: int) -> int:
    """Add to a counter and return its new value. Earlier writes are visible to whoever sees that."""
    return _fetch_add(counters, index, amount) + amount


@kernel
def swap_if_equal(counters: np.ndarray, index: int, expected: int, new: int) -> bool:
    return _compare_exchange(counters, index, expected, new)


class Shape(NamedTuple):
    dimensions: tuple[int, ...]
    dtype: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.dimensions) * np.dtype(self.dtype).itemsize


class SharedArrays(dict[str, np.ndarray]):
    """Zeroed arrays by name. With a `folder`, they lie on its disk and not in memory.

    Unlike a shared tensor's, their pages cost nothing until they are written, and do not count against
    /dev/shm, which containers keep small. They have no name, and so go with the last process that holds them.
    """

    def __init__(self, shapes: Mapping[str, Shape], folder: Path | None = None) -> None:
        if folder is None and sys.platform == "linux":
            descriptor = os.memfd_create("hogwild")
        else:
            with tempfile.TemporaryFile(dir=folder) as file:
                descriptor = os.dup(file.fileno())
        os.ftruncate(descriptor, sum(shape.nbytes + ALIGNMENT_BYTES for shape in shapes.values()))
        self._map(shapes, descriptor)

    def __reduce__(self) -> Any:
        return _attached, (self._shapes, DupFd(self._descriptor))

    def _map(self, shapes: Mapping[str, Shape], descriptor: int) -> None:
        self._shapes, self._descriptor = shapes, descriptor
        weakref.finalize(self, os.close, descriptor)
        memory, offset = mmap.mmap(descriptor, 0), 0
        for name, shape in shapes.items():
            self[name] = np.ndarray(shape.dimensions, shape.dtype, memory, offset)
            offset += -(-shape.nbytes // ALIGNMENT_BYTES) * ALIGNMENT_BYTES


def _attached(shapes: Mapping[str, Shape], descriptor: Any) -> SharedArrays:
    arrays = SharedArrays.__new__(SharedArrays)
    arrays._map(shapes, descriptor.detach())
    return arrays
