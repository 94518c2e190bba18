"""What Holodeck adds to a house. Most of its assets are in no ProcTHOR database."""

import math
from typing import Any

import numpy as np

from hogwild_envs.reading import as_numbers
from hogwild_envs.scenes.importers.outline import check_extent
from hogwild_envs.scenes.importers.procthor.fields import MAX_RECORDS, Record
from hogwild_envs.scenes.scene import Floats

_CLEARANCE_M = 0.1  # included in each side of the outline of an object on the floor


def open_boundaries(house: Record) -> Floats:
    """[N, 2, 2] ends of the walls that it has taken out."""
    open_walls = house.get("open_walls")
    segments = open_walls.get("segments") if isinstance(open_walls, dict) else None
    ends = [_points(pair, 2, "open_walls") for pair in _listed(segments)[:MAX_RECORDS]]
    return np.reshape([pair for pair in ends if pair is not None], (-1, 2, 2))


def ids_on_the_floor(house: Record) -> set[str]:
    return {str(item.get("id")) for item in _listed(house.get("floor_objects")) if isinstance(item, dict)}


def id_of_support(record: Record) -> str:
    """A small object is listed beside the large ones, as in "book-0|desk-1 (study)"."""
    name = str(record.get("id"))
    return name.partition("|")[2] if name.endswith(")") else ""


def outlined_sides_m(record: Record, yaw_rad: float, *, is_on_floor: bool) -> Floats | None:
    """An object's width and depth, from the outline in centimetres that placed it."""
    corners = _points(record.get("vertices"), 4, "vertices")
    if corners is None:
        return None
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    sides_m = np.ptp(corners / 100 @ np.array([[cos, -sin], [sin, cos]]), axis=0)
    return np.maximum(sides_m - _CLEARANCE_M * is_on_floor, 0)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _points(value: object, count: int, name: str) -> Floats | None:
    if len(points := _listed(value)[:count]) < count:
        return None
    array = np.array([as_numbers(point, f"a point of {name}", ("x", "z")) for point in points])
    check_extent(array, f'Check its "{name}".')
    return array
