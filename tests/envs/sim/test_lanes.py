"""The SIMD vectors against numpy, at each width in use."""

import numpy as np
import pytest

from hogwild_envs.jit import kernel
from hogwild_envs.sim.lanes import (
    aligned_zeros,
    lane_bits,
    larger,
    matrix_access,
    row_access,
    smaller,
    truncated,
    where,
)


@pytest.mark.parametrize("width", [8, 16, 32])
def test_vectors_compute_what_numpy_does(width):
    load, store, element = row_access(width)
    load_at, store_at, _ = matrix_access(width)

    @kernel
    def compute(given, floats, ints, wide):
        a, b = load(given, 0), load(given, 1)
        a += 1
        store(floats, 0, (2 - a) * b / element(given, 1, 3))
        store(floats, 1, where(a < b, a, 0.5))
        store(floats, 2, smaller(1.0, larger(b, a)))
        store(ints, 0, truncated(b * b * 100) >> 1 & 15)
        store_at(wide, 1, 3, load_at(wide, 0, 5))
        return lane_bits(a <= b)

    given = np.random.default_rng(width).normal(size=(2, width)).astype(np.float32)
    given[0, 1] = np.nan
    floats, ints = aligned_zeros(3, width), aligned_zeros(1, width, dtype=np.int32)
    wide = np.arange(2 * 41, dtype=np.float32).reshape(2, 41)
    wanted_wide = wide.copy()
    wanted_wide[1, 3 : 3 + width] = wide[0, 5 : 5 + width]

    bits = compute(given, floats, ints, wide)

    a, b = given[0] + 1, given[1]
    wanted = [(2 - a) * b / b[3], np.where(a < b, a, 0.5), np.minimum(1, np.maximum(a, b))]
    np.testing.assert_allclose(floats, wanted, rtol=1e-6)
    np.testing.assert_array_equal(ints[0], (b * b * 100).astype(np.int32) >> 1 & 15)
    np.testing.assert_array_equal(wide, wanted_wide)
    assert bits == sum(1 << lane for lane in np.flatnonzero(a <= b).tolist())
    assert floats.ctypes.data % 64 == ints.ctypes.data % 64 == 0
