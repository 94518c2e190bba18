"""Gazebo's worlds and models, of static boxes and cylinders. The plan's x and y are the world's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.reading import errors_about, read_text
from hogwild_envs.scenes.importers.gazebo.document import MAX_BYTES, parse_world
from hogwild_envs.scenes.importers.gazebo.floor import find_floor
from hogwild_envs.scenes.importers.gazebo.models import world_shapes
from hogwild_envs.scenes.importers.gazebo.obstacles import Obstacle, find_obstacles
from hogwild_envs.scenes.importers.outline import (
    CEILING_M,
    MAX_WALLS,
    check_extent,
    check_room_to_walk,
    polygons_in,
    rings_of,
    scene_from_floor,
)
from hogwild_envs.scenes.scene import NO_INDEX, Floats, Scene, SceneObject, Walls

_CURE = "Check that its poses and sizes are in metres."
_SMALL_M2 = 0.1  # neither a top nor a hollow of this area is worth drawing
_LID_M = 0.01


def gazebo_scene(path: Path, name: str) -> Scene:
    text = read_text(path, what="world", max_bytes=MAX_BYTES)
    with errors_about(path):
        floor_m, obstacles = find_obstacles(world_shapes(parse_world(text)))
        check_extent(shapely.get_coordinates([obstacle.polygon for obstacle in obstacles]), _CURE)
        floor, left_out = find_floor(obstacles)
        check_room_to_walk(floor, _CURE)
        scene = scene_from_floor(floor, name=name, source="gazebo", left_out=left_out)
        to_source, shift = scene.to_source.copy(), scene.to_source[:2, 3]
        to_source[2, 3] = floor_m
        ceiling_m = max(CEILING_M, *(obstacle.top_m for obstacle in obstacles))
        return replace(
            scene,
            walls=_walls(obstacles, shift),
            objects=tuple(_fillings(obstacles, complex(*shift), ceiling_m)),
            ceiling_m=ceiling_m,
            to_source=to_source,
        )


def _walls(obstacles: Sequence[Obstacle], shift: Floats) -> Walls:
    """The obstacles' sides, merged where they have the same heights, with the free space on their left."""
    by_heights = defaultdict(list)
    for obstacle in obstacles:
        by_heights[obstacle.bottom_m, obstacle.top_m].append(obstacle.polygon)
    segments, heights_m = [], []
    for heights, polygons in by_heights.items():
        for ring in rings_of(polygons_in(shapely.union_all(polygons))):
            outline = shapely.Polygon(ring)
            if outline.area >= _SMALL_M2 or outline.exterior.is_ccw:
                segments.append(np.hstack([ring[1:] - shift, ring[:-1] - shift]))
                heights_m += [heights] * (len(ring) - 1)
    if len(heights_m) > MAX_WALLS:
        raise InputError(f"it has {len(heights_m):,} walls; the limit is {MAX_WALLS:,}. Simplify it.")
    return Walls(
        segments=np.concatenate(segments),
        heights_m=np.array(heights_m),
        surfaces=np.full(len(heights_m), NO_INDEX, dtype=np.int32),
    )


def _fillings(obstacles: Sequence[Obstacle], shift: complex, ceiling_m: float) -> Iterator[SceneObject]:
    """Walls alone are hollow. A camera would look into a crate, and a tall body could start in a table."""
    for obstacle in obstacles:
        if obstacle.polygon.area < _SMALL_M2 or (obstacle.is_standing and obstacle.top_m >= ceiling_m):
            continue
        for rectangle in obstacle.footprint.rectangles():
            centre = complex(rectangle.centre - shift)
            yield SceneObject(
                category="other",
                centre=(centre.real, centre.imag),
                size_m=rectangle.size_m,
                yaw_rad=rectangle.yaw_rad,
                bottom_m=obstacle.top_m - _LID_M if obstacle.is_standing else obstacle.bottom_m,
                top_m=obstacle.top_m,
            )
