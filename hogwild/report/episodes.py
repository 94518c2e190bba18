"""The report's part on single episodes: counts by distance, scene and outcome, and pictures of a few."""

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
from hogwild.video.frames import pixel_canvas
from hogwild.video.top_down import INK, draw_trajectory
from hogwild.video.trajectory import SUCCESS, Trajectory, has_goal, kinds_of_failure, outcome
from hogwild_envs.scenes.drawing import PAPER

DISTANCE_EDGES_M = (0, 2, 4, 6, 8, 10, 15, 20, 30, 50, 100, np.inf)


@dataclass(frozen=True)
class SuccessCount:
    label: str
    episodes: int
    success: float
    ci95: list[float]
    spl: float


@dataclass(frozen=True)
class Outcomes:
    episodes: int
    by_distance: list[SuccessCount]
    by_scene: list[SuccessCount]  # worst first
    failures: dict[str, int]


def count_outcomes(rows: Sequence[Row], step_m: float) -> Outcomes | None:
    """None for a task without a goal to reach."""
    played = [row for row in rows if has_goal(row)]
    if not played:
        return None
    by_distance = [
        _count(f"{low} to {high} m" if high < np.inf else f"over {low} m", within)
        for low, high in pairwise(DISTANCE_EDGES_M)
        if (within := [row for row in played if low <= row["geodesic_m"] < high])
    ]
    scenes = defaultdict(list)
    for row in played:
        scenes[row.get("scene", "")].append(row)
    by_scene = sorted((_count(*scene) for scene in scenes.items()), key=lambda t: (t.success, t.spl))
    ends = Counter(outcome(row, step_m) for row in played)
    failures = {kind: ends[kind] for kind in kinds_of_failure(played[0])}
    return Outcomes(len(played), by_distance, by_scene, failures)


def _count(label: str, rows: Sequence[Row]) -> SuccessCount:
    successes = np.array([row["success"] for row in rows], float)
    spl = sum(row["spl"] for row in rows) / len(rows)
    return SuccessCount(label, len(rows), float(successes.mean()), interval("success", successes), spl)


PIXELS = 560
PICTURES_PER_ROLE = 3


@dataclass(frozen=True)
class EpisodePicture:
    role: str  # why the episode was chosen
    outcome: str
    is_good: bool
    caption: str
    details: list[str]
    row: Row
    data_uri: str
    marks: list[str]


def choose_episodes(rows: Sequence[Row], step_m: float, metric: str = "spl") -> list[tuple[str, int]]:
    """Roles and indices. A task without a goal to reach is ranked by `metric`."""
    chosen = _by_outcome(rows, step_m) if any(map(has_goal, rows)) else _by_rank(rows, metric)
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
    best = sorted(successes[len(successes) // 2 :], key=lambda index: -rows[index]["spl"])[:PICTURES_PER_ROLE]
    ranked = sorted(played, key=lambda index: (rows[index]["spl"], rows[index].get("soft_spl", 0)))
    typical = [index for index in _from_the_middle(ranked) if index not in best][:PICTURES_PER_ROLE]
    in_turn = zip_longest(*map(_from_the_middle, by_outcome.values()))
    failed = [index for turn in in_turn for index in turn if index is not None and index not in typical]
    return {"best": best, "typical": typical, "failed": failed[:PICTURES_PER_ROLE]}


def _by_rank(rows: Sequence[Row], metric: str) -> dict[str, list[int]]:
    ranked = sorted((k for k, row in enumerate(rows) if metric in row), key=lambda k: -rows[k][metric])
    each = min(PICTURES_PER_ROLE, len(ranked) // 3)
    best, worst = ranked[:each], ranked[len(ranked) - each :]
    typical = _from_the_middle(ranked[each : len(ranked) - each])[:PICTURES_PER_ROLE]
    return {"best": best, "typical": typical, "worst": worst}


def episode_picture(trajectory: Trajectory, role: str, metrics: Sequence[str]) -> EpisodePicture:
    row = trajectory.row
    image = _map_over_time(trajectory) if trajectory.own_maps else draw_trajectory(trajectory, PIXELS)
    if has_goal(row):
        walked = f"{row['path_m']:.1f} m walked, {row['geodesic_m']:.1f} m needed"
        details = [f"SPL {row['spl']:.2f}", f"{row['steps']} steps", walked]
        if trajectory.robot:
            details[1:] = f"{row['time_s']:.1f} s", walked.replace("walked", "driven")
    else:
        details = [f"{metric_title(name)} {compact(row[name])}" for name in metrics if name in row]
    return EpisodePicture(
        role,
        trajectory.outcome,
        trajectory.verdict[1],
        trajectory.caption,
        details,
        row,
        data_uri(image),
        _marks(trajectory),
    )


def data_uri(image: Image.Image) -> str:
    content = io.BytesIO()
    image.save(content, "WEBP", quality=85, method=1)
    return "data:image/webp;base64," + base64.b64encode(content.getvalue()).decode()


def _map_over_time(trajectory: Trajectory) -> Image.Image:
    """The map filling in: after an eighth, a quarter, a half and all of the steps."""
    sheet, side = Image.new("RGB", (PIXELS, PIXELS), PAPER), PIXELS // 2 - 2
    for index, share in enumerate((1 / 8, 1 / 4, 1 / 2, 1)):
        step = round(share * len(trajectory.actions))
        canvas = pixel_canvas(draw_trajectory(trajectory, side, step))
        canvas.text((6, -12), f"step {step}", INK, 16, "lm")
        sheet.paste(canvas.image(), (index % 2 * (PIXELS - side), index // 2 * (PIXELS - side)))
    return sheet


def _marks(trajectory: Trajectory) -> list[str]:
    """What the legend has to explain."""
    shown = {
        "start": True,
        "goal": len(trajectory.shortest_path),
        "object": len(trajectory.goal_outlines),
        "led": trajectory.row.get("history"),
        "path": True,
        "shortest": len(trajectory.shortest_path),
        "bump": "collided" in trajectory.observations[0],
        "people": trajectory.robot and len(trajectory.robot.moments[0].people),
        "fog": trajectory.own_maps,
        "mapped": trajectory.own_maps,
    }
    return [mark for mark, is_shown in shown.items() if is_shown]


def _from_the_middle(indices: list[int]) -> list[int]:
    return [indices[k] for k in sorted(range(len(indices)), key=lambda k: abs(k - len(indices) // 2))]
