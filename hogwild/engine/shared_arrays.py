"""Large arrays that a parent shares with its children.

Unlike a shared tensor's, their pages cost nothing until they are written, and do not count against
/dev/shm, which containers keep small. They have no name, and so go with the last process that holds them.
"""

import math
import mmap
import os
import tempfile
import weakref
from collections.abc import Mapping
from multiprocessing.reduction import DupFd
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ALIGNMENT = 128  # bytes


class Shape(NamedTuple):
    dimensions: tuple[int, ...]
    dtype: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.dimensions) * np.dtype(self.dtype).itemsize


class SharedArrays(dict[str, np.ndarray]):
    """Zeroed arrays by name. With a `folder`, they lie on its disk and not in memory."""

    def __init__(self, shapes: Mapping[str, Shape], folder: Path | None = None) -> None:
        if folder is None and hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("hogwild")
        else:
            with tempfile.TemporaryFile(dir=folder) as file:
                descriptor = os.dup(file.fileno())
        os.ftruncate(descriptor, sum(shape.nbytes + ALIGNMENT for shape in shapes.values()))
        self._map(shapes, descriptor)

    def __reduce__(self) -> Any:
        return _attached, (self._shapes, DupFd(self._descriptor))

    def _map(self, shapes: Mapping[str, Shape], descriptor: int) -> None:
        self._shapes, self._descriptor = shapes, descriptor
        weakref.finalize(self, os.close, descriptor)
        memory, offset = mmap.mmap(descriptor, 0), 0
        for name, shape in shapes.items():
            self[name] = np.ndarray(shape.dimensions, shape.dtype, memory, offset)
            offset += -(-shape.nbytes // ALIGNMENT) * ALIGNMENT


def _attached(shapes: Mapping[str, Shape], descriptor: Any) -> SharedArrays:
    arrays = SharedArrays.__new__(SharedArrays)
    arrays._map(shapes, descriptor.detach())
    return arrays
