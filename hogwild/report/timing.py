"""Where a run's time went."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from hogwild.report.files import RunFiles


def stage_shares(run: RunFiles) -> dict[str, float]:
    """Each stage's share of the workers' working time, largest first, with rows weighted by their length."""
    stages = {name[5:]: series for name, series in run.history.series.items() if name.startswith("time/")}
    if not stages:
        return {}
    seconds = np.unique(np.concatenate([series.seconds for series in stages.values()]))
    weights = np.diff(seconds, prepend=0) + 1e-9
    shares = {
        name: float(np.average(np.interp(seconds, series.seconds, series.values, 0, 0), weights=weights))
        for name, series in stages.items()
    }
    return dict(sorted(shares.items(), key=lambda stage: -stage[1]))


def traced_stages(run: RunFiles) -> list[dict[str, Any]]:
    """The stages of --trace, summed over the workers, with the costliest first in each kind of process."""
    sums: dict[tuple[str, str], dict[str, Any]] = defaultdict(lambda: defaultdict(float))
    for stage in run.stages:
        total = sums[re.sub(r"^worker \d+$", "workers", str(stage["process"])), stage["stage"]]
        for name in ("calls", "wall_s", "cpu_s", "memory_bytes", "growing"):
            total[name] += stage[name] or 0
    rows = [{"process": process, "stage": stage, **total} for (process, stage), total in sums.items()]
    return sorted(rows, key=lambda row: (row["process"] != "workers", row["process"], -row["wall_s"]))
