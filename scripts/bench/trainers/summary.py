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


def rank(run: Run) -> tuple[float, float]:
    """The least is the best."""
    return seconds_to(run, GOALS[-1]), -run["curve"][-1]["spl"]


def results_table(runs: Mapping[str, Sequence[Run]], limit: float) -> str:
    """Ratios are to the first entry's median."""
    ours, rows = statistics.median(seconds_to(run, GOALS[-1]) for run in next(iter(runs.values()))), []
    for name, seeds in runs.items():
        times = [[seconds_to(run, goal) for run in seeds] for goal in GOALS]
        theirs = statistics.median(times[-1])
        ratio = f"{theirs / ours:.1f}" if theirs < math.inf else f"over {limit / ours:.1f}"
        rows.append(
            [
                name,
                len(seeds),
                spread(map(rate, seeds), ",.0f"),
                *(spread(each, ".0f").replace("inf", f"over {limit:.0f}") for each in times),
                ratio if ours < math.inf else "",
                spread(spl_at(run, min(CHECK_SECONDS, limit)) for run in seeds),
                spread((run["memory_mb"] for run in seeds), ",.0f"),
            ]
        )
    goals = [f"Seconds to {goal:.2f} SPL" for goal in GOALS]
    check = f"SPL at {min(CHECK_SECONDS, limit):.0f} s"
    return table(["Trainer", "Seeds", "Steps/s", *goals, "Times ours", check, "Memory, MB"], rows)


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
