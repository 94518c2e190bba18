"""From the curves of a race to its table and its plot."""

import math
import statistics
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from common import spread, table

GOALS = (0.60, 0.70)
CHECK_SECONDS = 300

Run = Mapping[str, Any]  # its "curve" and "memory_mb"


def _column(run: Run, name: str) -> list[float]:
    return [point[name] for point in run["curve"]]


def seconds_to(run: Run, spl: float) -> float:
    """When the curve, drawn straight between its points, first gets there; infinite if it never does."""
    points = [(point["seconds"], point["spl"]) for point in run["curve"]]
    for (early, low), (late, high) in pairwise([(points[0][0], 0.0), *points]):
        if high >= spl:
            return early + (late - early) * (spl - low) / (high - low)
    return math.inf


def spl_at(run: Run, seconds: float) -> float:
    return float(np.interp(seconds, _column(run, "seconds"), _column(run, "spl")))


def rate(run: Run) -> float:
    first, *_, last = run["curve"]
    return (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"])


def lasts(run: Run, seconds: float) -> bool:
    return run["curve"][-1]["seconds"] >= seconds


def _times(seconds: Sequence[float]) -> str:
    return spread(seconds, ".1f").replace("inf", "never") if min(seconds) < math.inf else "never"


def results_table(runs: Mapping[str, Sequence[Run]], limit: float) -> str:
    """The last goal is the best SPL that a peer has after five minutes. Each side's best row counts."""
    check = min(CHECK_SECONDS, limit)
    ours = [name for name in runs if name.startswith("hogwild")]
    peers = [name for name in runs if name not in ours]
    late = {
        name: [spl_at(run, check) for run in seeds]
        for name, seeds in runs.items()
        if name in ours or lasts(seeds[0], check)
    }
    goals = [*GOALS, *sorted(statistics.median(late[name]) for name in peers if name in late)[-1:]]
    times = {
        name: [[seconds_to(run, goal) for run in seeds] for goal in goals] for name, seeds in runs.items()
    }
    rows = [
        [
            name,
            len(seeds),
            spread(map(rate, seeds), ",.0f"),
            *(_times(each) for each in times[name][: len(GOALS)]),
            # A peer that was stopped early was not given the time for the last goal.
            *(_times(each) if name in late else "" for each in times[name][len(GOALS) :]),
            spread(late[name]) if name in late else "",
            spread((run["memory_mb"] for run in seeds), ",.0f"),
        ]
        for name, seeds in runs.items()
    ]
    header = ["Trainer", "Seeds", "Steps/s", *(f"Seconds to {goal:.3f} SPL" for goal in goals)]
    lines = [table([*header, f"SPL at {check:.0f} s, or at its end", "Memory, MB"], rows)]
    for index, goal in enumerate(goals if peers else ()):
        mine, theirs = (min(statistics.median(times[name][index]) for name in side) for side in (ours, peers))
        ratio = f"{theirs / mine:.1f}" if theirs < math.inf else f"over {limit / mine:.1f}"
        lines.append(f"To {goal:.3f} SPL, the best peer takes {ratio} times as long.")
    return "\n\n".join(lines)


def plot(runs: Mapping[str, Sequence[Run]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    for colour, (name, seeds) in enumerate(runs.items()):
        for index, run in enumerate(seeds):
            x, y = _column(run, "seconds"), _column(run, "spl")
            axes.plot(x, y, f"C{colour}.-", markersize=3, linewidth=1, label=None if index else name)
    for goal in GOALS:
        axes.axhline(goal, color="grey", linestyle=":", linewidth=0.8)
    axes.set(xscale="log", xlabel="Seconds since the command", ylabel="SPL on HouseExpo", ylim=(0, 1))
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=130)
