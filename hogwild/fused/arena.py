"""A network's buffers, side by side in huge pages.

A rollout's activations fill a thousand ordinary pages, and looking those up costs a twentieth of a step.
"""

import math
import mmap
from contextlib import suppress

import numpy as np

from hogwild.fused.matmul import whole_lanes

HUGE_PAGE_BYTES, CHUNK_BYTES = 2**21, 2**24  # only the pages that are touched take memory


class Arena:
    def __init__(self) -> None:
        self._free = np.zeros(0, np.float32)

    def zeros(self, *shape: int) -> np.ndarray:
        """A float32 array that starts on a cache line."""
        size = math.prod(shape)
        if size > len(self._free):
            memory = mmap.mmap(-1, max(4 * size, CHUNK_BYTES) + HUGE_PAGE_BYTES, flags=mmap.MAP_PRIVATE)
            with suppress(OSError):  # a kernel without them
                memory.madvise(mmap.MADV_HUGEPAGE)
            chunk = np.frombuffer(memory, np.float32)
            self._free = chunk[-chunk.ctypes.data % HUGE_PAGE_BYTES // 4 :]
        array, self._free = self._free[:size], self._free[whole_lanes(size) :]
        return array.reshape(shape)
