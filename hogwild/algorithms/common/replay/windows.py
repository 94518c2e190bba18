"""Compiled choice of windows: runs of steps that stay within one episode and behind the write head."""

import numpy as np

from hogwild.algorithms.common.replay.layout import BARE, STEP, UNSAFE_SLOTS
from hogwild.algorithms.common.replay.sum_tree import find_leaf, set_leaf
from hogwild.engine.atomics import fence, load_acquire
from hogwild_envs.jit import kernel

GOLDEN_RATIO = 0.6180339887498949  # steps of it spread the retries evenly over 0-1
MOST_TRIES = 100_000


@kernel
def serial_at(written: np.ndarray, length: int, slot: int) -> int:
    newest = load_acquire(written, slot // length) - 1
    return newest - (newest - slot) % length


@kernel
def _is_safe(written: np.ndarray, length: int, slot: int, serial: int) -> bool:
    return serial >= max(0, load_acquire(written, slot // length) + UNSAFE_SLOTS - length)


@kernel
def draw_starts(
    shares: np.ndarray,
    tree: np.ndarray,
    kind: np.ndarray,
    history: np.ndarray,
    written: np.ndarray,
    length: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slots, serials and priorities of steps, one for each of `shares`; uniform if `tree` is empty."""
    slots, serials = np.empty(len(shares), np.int64), np.empty(len(shares), np.int64)
    priorities = np.ones(len(shares))
    ends = np.cumsum(np.minimum(written, length))
    for row, share in enumerate(shares):
        for attempt in range(MOST_TRIES + 1):
            if attempt == MOST_TRIES or not ends[-1]:
                raise LookupError("the replay holds no step to learn from")
            if len(tree):
                slot = min(find_leaf(tree, share), len(kind) - 1)
                priorities[row] = load_acquire(tree, len(tree) // 2 + slot)
            else:
                place = int(share * ends[-1])
                lane = np.searchsorted(ends, place, side="right")
                slot = lane * length + place - (ends[lane - 1] if lane else 0)
            serial = serial_at(written, length, slot)
            is_step = load_acquire(kind, slot) != BARE
            usable = is_step and _is_safe(written, length, slot, serial - history[slot])
            if usable and priorities[row] > 0:
                slots[row], serials[row] = slot, serial
                break
            if len(tree):
                set_leaf(tree, slot, 0.0)
            share = (share * 1021 + GOLDEN_RATIO) % 1.0
    return slots, serials, priorities


@kernel
def walk(starts: np.ndarray, steps: int, kind: np.ndarray, length: int) -> tuple[np.ndarray, ...]:
    """[steps + 1, B] slots, the last repeating; [steps, B], which steps are real; [B], which terminate."""
    slots = np.empty((steps + 1, len(starts)), np.int64)
    real, terminal = np.zeros((steps, len(starts)), np.bool_), np.zeros(len(starts), np.bool_)
    for row, slot in enumerate(starts):
        going = True
        for t in range(steps):
            slots[t, row], here = slot, load_acquire(kind, slot)
            going = real[t, row] = going and here != BARE
            if going and here == STEP:
                slot += 1 if (slot + 1) % length else 1 - length
            elif going:
                terminal[row], going = True, False
        slots[steps, row] = slot
    return slots, real, terminal


@kernel
def are_intact(starts: np.ndarray, oldest_read: np.ndarray, written: np.ndarray, length: int) -> bool:
    """Whether no writer has come near any window, each of which was read from the given serial on."""
    fence()  # the windows are read before the write heads are
    intact = True
    for row, slot in enumerate(starts):
        intact &= _is_safe(written, length, slot, oldest_read[row])
    return intact


@kernel
def reprioritise(
    tree: np.ndarray,
    slots: np.ndarray,
    serials: np.ndarray,
    values: np.ndarray,
    written: np.ndarray,
    length: int,
) -> float:
    """Skips steps that have been overwritten since, and values that are not finite. Returns the highest."""
    highest = 0.0
    for row, slot in enumerate(slots):
        if np.isfinite(values[row]) and _is_safe(written, length, slot, serials[row]):
            set_leaf(tree, slot, values[row])
            highest = max(highest, values[row])
    return highest
