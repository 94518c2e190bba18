"""No test on x86 can see loads and stores out of order, so these read what the compiler is told."""

import re

import numba
import numpy as np
import pytest

from hogwild.algorithms.common.replay import buffer, sum_tree
from hogwild.processes import shared_memory as atomics

KINDS, INTEGERS, FLAGS, TREE = np.ones(4, np.uint8), np.ones(4, np.int64), np.ones(4, bool), np.ones(8)
ORDERED = re.compile(r"(?:(store|load) atomic (\w+).* (release|acquire)|(fence) (acq_rel))")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "arguments", "expected"),
    [
        (buffer._advance_heads, (INTEGERS, INTEGERS), {"store i64 release", "fence acq_rel"}),
        (
            buffer._publish_steps,
            (INTEGERS, FLAGS, FLAGS, KINDS, TREE, 1.0, INTEGERS),
            {"store i8 release", "store i64 release"},
        ),
        (sum_tree.set_leaf, (TREE, 0, 1.0), {"store i64 release"}),
        (
            buffer.draw_starts,
            (TREE, TREE, KINDS, KINDS, INTEGERS, 4),
            {"load i8 acquire", "load i64 acquire"},
        ),
        (buffer.window_slots, (INTEGERS, 1, KINDS, 4), {"load i8 acquire"}),
        (buffer.are_intact, (INTEGERS, INTEGERS, INTEGERS, 4), {"fence acq_rel", "load i64 acquire"}),
        (atomics.fence, (), {"fence acq_rel"}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_steps_are_published_with_release_and_read_with_acquire(kernel, arguments, expected):
    signature = tuple(map(numba.typeof, arguments))
    code = numba.njit(signature)(kernel.py_func).inspect_llvm(signature)  # a cached kernel shows no code
    code = code.replace("atomic double", "atomic i64")  # as LLVM does for some processors
    assert expected <= {" ".join(filter(None, parts)) for parts in ORDERED.findall(code)}
