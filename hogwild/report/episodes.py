"""Navigation episodes, counted by distance, by scene and by how they ended."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

import numpy as np
from PIL import Image

from hogwild.evaluation.scores import interval
from hogwild.report.labels import compact, metric_title
from hogwild.tasks.task import Row
from hogwild.video.frames import page
from hogwild.video.top_down import INK, draw_trajectory
from hogwild.video.trajectory import STOPPED_EARLY, STUCK, SUCCESS, TIMED_OUT, Trajectory, outcome, seeks_goal
from hogwild_envs.scenes.drawing import PAPER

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


PIXELS = 560
EACH = 3


@dataclass(frozen=True)
class Picture:
    role: str  # why the episode was chosen
    outcome: str
    is_good: bool
    caption: str
    details: list[str]
    row: Row
    address: str  # a data URI
    marks: list[str]


def choose_episodes(rows: Sequence[Row], step_m: float, metric: str = "spl") -> list[tuple[str, int]]:
    """Roles and indices. A task without a goal to reach is ranked by `metric`."""
    chosen = _by_outcome(rows, step_m) if any(map(seeks_goal, rows)) else _by_rank(rows, metric)
    return [(role, index) for role, indices in chosen.items() for index in indices]


def _by_outcome(rows: Sequence[Row], step_m: float) -> dict[str, list[int]]:
    """Best: the top SPL among the longer half of the successes. Typical: nearest the median SPL.

    Failed: each kind in turn, from the middle of its episodes by distance.
    """
    played = [index for index, row in enumerate(rows) if "invalid" not in row]
    by_outcome = defaultdict(list)
    for index in sorted(played, key=lambda index: rows[index]["geodesic_m"]):
        by_outcome[outcome(rows[index], step_m)].append(index)
    successes = by_outcome.pop(SUCCESS, [])
    best = sorted(successes[len(successes) // 2 :], key=lambda index: -rows[index]["spl"])[:EACH]
    ranked = sorted(played, key=lambda index: (rows[index]["spl"], rows[index]["soft_spl"]))
    typical = [index for index in _from_the_middle(ranked) if index not in best][:EACH]
    in_turn = zip_longest(*map(_from_the_middle, by_outcome.values()))
    failed = [index for turn in in_turn for index in turn if index is not None and index not in typical]
    return {"best": best, "typical": typical, "failed": failed[:EACH]}


def _by_rank(rows: Sequence[Row], metric: str) -> dict[str, list[int]]:
    ranked = sorted((k for k, row in enumerate(rows) if metric in row), key=lambda k: -rows[k][metric])
    each = min(EACH, len(ranked) // 3)
    best, worst = ranked[:each], ranked[len(ranked) - each :]
    typical = _from_the_middle(ranked[each : len(ranked) - each])[:EACH]
    return {"best": best, "typical": typical, "worst": worst}


def picture_of(walk: Trajectory, role: str, metrics: Sequence[str]) -> Picture:
    content, row = io.BytesIO(), walk.row
    (_in_stages(walk) if walk.own_maps else draw_trajectory(walk, PIXELS)).save(
        content, "WEBP", quality=85, method=1
    )
    address = "data:image/webp;base64," + base64.b64encode(content.getvalue()).decode()
    if seeks_goal(row):
        walked = f"{row['path_m']:.1f} m walked, {row['geodesic_m']:.1f} m needed"
        details = [f"SPL {row['spl']:.2f}", f"{row['steps']} steps", walked]
    else:
        details = [f"{metric_title(name)} {compact(row[name])}" for name in metrics if name in row]
    return Picture(role, walk.outcome, walk.verdict[1], walk.caption, details, row, address, _marks(walk))


def _in_stages(walk: Trajectory) -> Image.Image:
    """The map filling in: after an eighth, a quarter, a half and all of the steps."""
    sheet, side = Image.new("RGB", (PIXELS, PIXELS), PAPER), PIXELS // 2 - 2
    for place, share in enumerate((1 / 8, 1 / 4, 1 / 2, 1)):
        step = round(share * len(walk.actions))
        stage = page(draw_trajectory(walk, side, step))
        stage.text((6, -12), f"step {step}", INK, 16, "lm")
        sheet.paste(stage.image(), (place % 2 * (PIXELS - side), place // 2 * (PIXELS - side)))
    return sheet


def _marks(walk: Trajectory) -> list[str]:
    """What the legend has to explain."""
    shown = {
        "start": True,
        "goal": len(walk.shortest_path),
        "object": len(walk.goal_outlines),
        "led": walk.row.get("history"),
        "path": True,
        "shortest": len(walk.shortest_path),
        "bump": "collided" in walk.observations[0],
        "fog": walk.own_maps,
        "mapped": walk.own_maps,
    }
    return [mark for mark, is_shown in shown.items() if is_shown]


def _from_the_middle(indices: list[int]) -> list[int]:
    return [indices[k] for k in sorted(range(len(indices)), key=lambda k: abs(k - len(indices) // 2))]
