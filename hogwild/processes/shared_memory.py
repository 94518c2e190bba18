"""What processes share without locks: atomic counters and flags, tensors, and large arrays.

An atomic operation is one instruction, so a kill cannot leave anything held. Arm lets other cores see plain
loads and stores in another order, and so may the compiler: whatever tells another process that data is
ready must be atomic.

Shared memory has no name, so it goes with the last process that holds it. A child gets it by file descriptor.
"""

import io
import math
import mmap
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.multiprocessing
from numba import types
from numba.extending import intrinsic

from hogwild_envs.jit import kernel

# Counters that different processes write lie this many int64 apart: a cache line and its prefetched twin.
STRIDE = 16

ALIGNMENT_BYTES = 128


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


class ArraySpec(NamedTuple):
    dimensions: tuple[int, ...]
    dtype: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.dimensions) * np.dtype(self.dtype).itemsize


class SharedArrays(dict[str, np.ndarray]):
    """Zeroed arrays by name. With a `folder`, they lie on its disk and not in memory.

    Unlike a shared tensor's, their pages cost nothing until they are written, and do not count against
    /dev/shm, which containers keep small.
    """

    def __init__(self, shapes: Mapping[str, ArraySpec], folder: Path | None = None) -> None:
        if folder is None:
            descriptor = os.memfd_create("hogwild")
        else:
            with tempfile.TemporaryFile(dir=folder) as file:
                descriptor = os.dup(file.fileno())
        os.ftruncate(descriptor, sum(shape.nbytes + ALIGNMENT_BYTES for shape in shapes.values()))
        self._map(shapes, descriptor)

    def __reduce__(self) -> Any:
        return _attach_arrays, (self._shapes, _Descriptor(self._descriptor))

    def _map(self, shapes: Mapping[str, ArraySpec], descriptor: int) -> None:
        self._shapes, self._descriptor = shapes, descriptor
        weakref.finalize(self, os.close, descriptor)
        memory, offset = mmap.mmap(descriptor, 0), 0
        for name, shape in shapes.items():
            self[name] = np.ndarray(shape.dimensions, shape.dtype, memory, offset)
            offset += -(-shape.nbytes // ALIGNMENT_BYTES) * ALIGNMENT_BYTES


@contextmanager
def nameless_shared_memory() -> Iterator[None]:
    """For calls of `share_memory()`, in a program that may have told torch to share by file name."""
    strategy = torch.multiprocessing.get_sharing_strategy()
    torch.multiprocessing.set_sharing_strategy("file_descriptor")
    try:
        yield
    finally:
        torch.multiprocessing.set_sharing_strategy(strategy)


def pickle_shared(value: Any) -> tuple[bytes, list[int]]:
    """Pickle `value` without the contents of its tensors and `SharedArrays`, and list their descriptors."""
    stream = io.BytesIO()
    pickler = _SharingPickler(stream)
    pickler.dump(value)
    return stream.getvalue(), pickler.descriptors


def unpickle_shared(content: bytes, descriptors: Sequence[int]) -> Any:
    """`descriptors` are this process's copies of those from `pickle_shared`. They stay open."""
    return _SharingUnpickler(io.BytesIO(content), descriptors).load()


@dataclass(frozen=True)
class _Descriptor:
    """Pickled as a place in the list of descriptors, since another process has another number for it."""

    number: int

    def __reduce__(self) -> Any:
        raise TypeError("shared memory reaches a child only through `pickle_shared`")


class _SharingPickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.descriptors: list[int] = []

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not torch.Tensor or not value.numel():
            return NotImplemented
        # The descriptor behind `share_memory()`. Torch hands it out publicly only to `multiprocessing`.
        descriptor, _ = value.untyped_storage()._share_fd_cpu_()
        view = (value.shape, value.stride(), value.storage_offset())
        return _attach_tensor, (_Descriptor(descriptor), value.dtype, *view)

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, _Descriptor):
            return None
        if value.number not in self.descriptors:
            self.descriptors.append(value.number)
        return self.descriptors.index(value.number)


class _SharingUnpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, descriptors: Sequence[int]) -> None:
        super().__init__(stream)
        self._descriptors = descriptors

    def persistent_load(self, place: int) -> int:
        return self._descriptors[place]


def _attach_tensor(descriptor: int, dtype: torch.dtype, *view: Any) -> torch.Tensor:
    return torch.frombuffer(mmap.mmap(descriptor, 0), dtype=dtype).as_strided(*view)


def _attach_arrays(shapes: Mapping[str, ArraySpec], descriptor: int) -> SharedArrays:
    arrays = SharedArrays.__new__(SharedArrays)
    arrays._map(shapes, os.dup(descriptor))
    return arrays
