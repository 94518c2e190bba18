"""Whether a process's memory keeps growing, and in which stages."""

import itertools
from collections.abc import Sequence

import numpy as np

from hogwild.metrics.tracing import COMPILING, START_UP, Snapshot

PERIODS = 5  # that a process's life is cut into; the first is warm-up
LEAST_SNAPSHOTS = 2 * PERIODS
LEAST_GROWTH_BYTES = 4 * 2**20
STEADINESS = 0.4  # each period's rise is at least this share of the mean rise
LEAST_BLAME = 0.1  # of the process's growth
MAX_SUSPECTS = 10


def growing_stages(snapshots: Sequence[Snapshot], cached_bytes: Sequence[float]) -> set[str]:
    """`cached_bytes` is what bounded caches held at each snapshot, which is not counted as growth."""
    if len(snapshots) < LEAST_SNAPSHOTS:
        return set()
    rises = _rises(np.array([snapshot.resident_bytes for snapshot in snapshots]) - cached_bytes)
    growth = rises.sum()
    if growth < LEAST_GROWTH_BYTES or rises.min() < STEADINESS * rises.mean():
        return set()
    by_stage = {
        name: _rises([snapshot.by_stage.get(name, 0) for snapshot in snapshots]).sum()
        for name in snapshots[-1].by_stage
        if name not in (COMPILING, START_UP)
    }
    suspects = sorted(
        (name for name, rise in by_stage.items() if rise >= LEAST_BLAME * growth), key=by_stage.__getitem__
    )[-MAX_SUSPECTS:]
    # A stage whose memory another frees also rises for ever, so find those that add up to the growth.
    groups = (
        group for size in range(1, len(suspects) + 1) for group in itertools.combinations(suspects, size)
    )
    return set(min(groups, key=lambda group: abs(sum(map(by_stage.__getitem__, group)) - growth), default=()))


def _rises(series: Sequence[float] | np.ndarray) -> np.ndarray:
    """From each period's median to the next, after the warm-up."""
    return np.diff([np.median(period) for period in np.array_split(np.asarray(series), PERIODS)[1:]])
