"""Moving steps between replays whose lanes differ, as when a run resumes with other workers."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hogwild.algorithms.common.replay.buffer import Replay
from hogwild.algorithms.common.replay.layout import BARE, UNSAFE_SLOTS
from hogwild.algorithms.common.replay.sum_tree import leaves_of, sum_up

SLOTS_AT_ONCE = 4096


class Run(NamedTuple):
    """Consecutive slots of a lane, by serial."""

    lane: int
    start: int
    stop: int


def slots_of(run: Run, length: int) -> np.ndarray:
    return run.lane * length + np.arange(run.start, run.stop) % length


def without_history(replay: Replay, run: Run, first: int) -> None:
    """Keep the steps of `run` whose frames lie before the serial `first` from being drawn."""
    slots = slots_of(run, replay.layout.length)
    reach = np.arange(run.start, run.stop) - replay.arrays["history"][slots]
    replay.arrays["kind"][slots[reach < first]] = BARE


def pour(source: Replay, target: Replay) -> None:
    """Share out `source`'s steps evenly among the lanes of an empty `target`; the oldest may not fit."""
    layout, frames = target.layout, target.layout.contents.stacked_frames
    room = layout.lanes * (layout.length - UNSAFE_SLOTS - frames)
    written = source.arrays["written"]
    sizes = np.minimum(written, source.layout.length)
    sizes = (sizes * min(1.0, room / max(1, sizes.sum()))).astype(np.int64)
    runs = [Run(lane, written[lane] - size, written[lane]) for lane, size in enumerate(sizes)]
    for run in runs:
        without_history(source, run, run.start)
    order = np.concatenate([slots_of(run, source.layout.length) for run in runs])
    cuts = np.linspace(0, len(order), layout.lanes + 1).astype(np.int64)
    for lane, (start, stop) in enumerate(pairwise(cuts)):
        # With the frames before its first step, and the observation after its last.
        first = max(0, start - frames + 1)
        taken, place = order[first : stop + 1], lane * layout.length
        _copy(source, taken, target, place)
        kinds = target.arrays["kind"][place : place + len(taken)]
        kinds[: start - first] = kinds[stop - first :] = BARE
        target.arrays["written"][lane] = len(taken)


def _copy(source: Replay, slots: np.ndarray, target: Replay, place: int) -> None:
    pairs = [(source.arrays[name], target.arrays[name]) for name in target.layout.contents.columns]
    if target.layout.priority_exponent:
        pairs.append((leaves_of(source.arrays["tree"]), leaves_of(target.arrays["tree"])))
    for start in range(0, len(slots), SLOTS_AT_ONCE):
        some = slots[start : start + SLOTS_AT_ONCE]
        for theirs, ours in pairs:
            ours[place + start : place + start + len(some)] = theirs[some]


def recount(replay: Replay) -> None:
    """Bring the counts and the tree into line with slots that were written in bulk."""
    layout, arrays = replay.layout, replay.arrays
    steps = arrays["kind"] != BARE
    arrays["held"][:, 0] = steps.reshape(layout.shards, -1).sum(1)
    if layout.priority_exponent:
        leaves = leaves_of(arrays["tree"])[: layout.slots]
        known = np.isfinite(leaves) & (leaves > 0)
        highest = arrays["highest_priority"][0] = leaves[known].max(initial=1.0)
        leaves[:] = np.where(known, leaves, highest) * steps
        sum_up(arrays["tree"])
