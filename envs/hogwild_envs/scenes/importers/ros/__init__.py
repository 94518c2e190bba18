"""ROS occupancy maps: a YAML file and an image. The plan's coordinates are the map frame's."""

import logging
import math
from pathlib import Path

import numpy as np
import shapely

from hogwild_envs.reading import errors_about
from hogwild_envs.scenes.importers.outline import (
    check_extent,
    check_room_to_walk,
    no_room_error,
    scene_from_floor,
    simplified,
    trace,
)
from hogwild_envs.scenes.importers.ros.images import read_image
from hogwild_envs.scenes.importers.ros.map_yaml import MapSettings, read_map_yaml
from hogwild_envs.scenes.importers.ros.occupancy import (
    FREE,
    Losses,
    bounding_box,
    classify,
    indoor_floor,
    without_white_outside,
)
from hogwild_envs.scenes.scene import Floats, Scene

logger = logging.getLogger("hogwild_envs")

# Outlines may move by about a cell, but by no less and no more than these.
_MIN_TOLERANCE_M = 0.02
_MAX_TOLERANCE_M = 0.08
_MARGIN_CELLS = 4  # keeps the walls around the free space when the rest is cropped away
_CURE = "Check `resolution`, `negate` and `free_thresh`; the floor should be opaque white."


def ros_scene(path: Path, name: str) -> Scene:
    def notify(message: str) -> None:
        logger.info("%s: %s.", path, message)

    settings = read_map_yaml(path)
    cell_m = settings.resolution_m
    losses: Losses = {}
    with errors_about(path):
        cells = classify(read_image(settings.image), settings, notify, losses)
        cells = without_white_outside(cells[::-1], cell_m, losses)  # the map's y runs up the image
        free = cells == FREE
        if not free.any():
            raise no_room_error(0.0, _CURE)
        rows, columns = (
            slice(max(axis.start - _MARGIN_CELLS, 0), axis.stop + _MARGIN_CELLS)
            for axis in bounding_box(free)
        )
        cells = cells[rows, columns]
        corner = np.array([columns.start, rows.start])
        box = np.array([settings.origin, settings.origin + np.array(cells.shape[::-1]) * cell_m])
        check_extent(box, "Check that `resolution` and `origin` are in metres.")

        tolerance_m = min(max(1.01 * cell_m, _MIN_TOLERANCE_M), _MAX_TOLERANCE_M)
        outline = simplified(trace(indoor_floor(cells, cell_m, losses)), tolerance_m / cell_m)
        floor = shapely.transform(outline, lambda points: _to_map_frame(points + corner, settings))
        check_room_to_walk(floor, _CURE)
        left_out = {cause: count * cell_m**2 for cause, count in losses.items()}
        return scene_from_floor(floor, name=name, source="ros", left_out=left_out)


def _to_map_frame(points_in_cells: Floats, settings: MapSettings) -> Floats:
    cos, sin = math.cos(settings.yaw_rad), math.sin(settings.yaw_rad)
    return settings.resolution_m * points_in_cells @ np.array([[cos, sin], [-sin, cos]]) + settings.origin
