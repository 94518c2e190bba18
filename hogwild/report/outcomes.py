"""Navigation episodes, counted by distance, by scene and by how they ended."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hogwild.evaluation.scores import interval
from hogwild.tasks.task import Row
from hogwild.video.replay import STOPPED_EARLY, STUCK, TIMED_OUT, outcome, seeks_goal

DISTANCE_EDGES_M = (0, 2, 4, 6, 8, 10, 15, 20, 30, 50, 100, np.inf)


@dataclass(frozen=True)
class Tally:
    label: str
    episodes: int
    success: float
    ci95: list[float]
    spl: float


@dataclass(frozen=True)
class Outcomes:
    episodes: int
    by_distance: list[Tally]
    by_scene: list[Tally]  # worst first
    failures: dict[str, int]


def count_outcomes(rows: Sequence[Row], step_m: float) -> Outcomes | None:
    """None for a task without a goal to reach."""
    played = [row for row in rows if seeks_goal(row)]
    if not played:
        return None
    by_distance = [
        _tally(f"{low} to {high} m" if high < np.inf else f"over {low} m", within)
        for low, high in pairwise(DISTANCE_EDGES_M)
        if (within := [row for row in played if low <= row["geodesic_m"] < high])
    ]
    scenes = defaultdict(list)
    for row in played:
        scenes[row.get("scene", "")].append(row)
    by_scene = sorted((_tally(*scene) for scene in scenes.items()), key=lambda t: (t.success, t.spl))
    ends = Counter(outcome(row, step_m) for row in played)
    failures = {kind: ends[kind] for kind in (STOPPED_EARLY, STUCK, TIMED_OUT)}
    return Outcomes(len(played), by_distance, by_scene, failures)


def _tally(label: str, rows: Sequence[Row]) -> Tally:
    successes = np.array([row["success"] for row in rows], float)
    spl = sum(row["spl"] for row in rows) / len(rows)
    return Tally(label, len(rows), float(successes.mean()), interval("success", successes), spl)
