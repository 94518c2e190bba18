"""The check's page: a table of the conditions, and pictures of the failures."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hogwild.acceptance.config import NOMINAL, CheckConfig
from hogwild.acceptance.trips import ARRIVED, CONTACT, POLICY, Trip
from hogwild.report.episodes import PIXELS, data_uri
from hogwild.report.page import template
from hogwild.runs.folder import REPORT
from hogwild.tasks.navigation.task import NavigationEpisodes
from hogwild.video import top_down
from hogwild_envs.scenes.drawing import draw_scene

MOST_PICTURES = 18
AROUND_M = 1.0  # of the scene, that a picture shows around the two paths


def write_page(
    out: Path,
    config: CheckConfig,
    scores: dict[str, Any],
    trips: Sequence[Trip],
    episodes: NavigationEpisodes,
) -> None:
    failures = [trip for trip in trips if trip.driver == POLICY and trip.outcome != ARRIVED]
    pictures = [
        (trip, episodes.episodes[trip.episode], data_uri(draw_trip(trip, episodes)))
        for trip in _most_telling(failures)[:MOST_PICTURES]
    ]
    page = template("check.html").render(
        config=config,
        scores=scores,
        nominal=scores["conditions"][NOMINAL][POLICY],
        failures=len(failures),
        pictures=pictures,
        written=time.strftime("%Y-%m-%d %H:%M %Z"),
    )
    REPORT.write(out, page.encode(errors="backslashreplace"))


def _most_telling(failures: Sequence[Trip]) -> list[Trip]:
    """Each episode's first failure of each kind comes before its others, and contacts before the rest."""
    alike = defaultdict(list)
    for trip in sorted(failures, key=lambda trip: (trip.outcome != CONTACT, trip.condition != NOMINAL)):
        alike[trip.episode, trip.outcome].append(trip)
    in_turn = [trip for turn in zip_longest(*alike.values()) for trip in turn if trip]
    return sorted(in_turn, key=lambda trip: trip.condition != NOMINAL)


def draw_trip(trip: Trip, episodes: NavigationEpisodes) -> Image.Image:
    scene, weight = episodes.scene_of(trip.episode), top_down.line_weight(PIXELS)
    points = np.concatenate([trip.poses[:, :2], trip.route])
    canvas = draw_scene(scene, pixels=PIXELS, around=[points.min(0) - AROUND_M, points.max(0) + AROUND_M])
    top_down.draw_shortest_path(canvas, trip.route, weight)
    canvas.line(trip.poses[:, :2], top_down.PATH, 2.2 * weight)
    top_down.draw_start_marker(canvas, trip.poses[0, :2], weight)
    top_down.draw_goal_marker(canvas, trip.route[-1], weight)
    top_down.draw_footprint(canvas, episodes.settings.profile.base, trip.poses[-1], trip.outcome == CONTACT)
    return canvas.image()
