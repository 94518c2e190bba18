"""The checked values in a house's JSON, and the records that Holodeck adds to it."""

import math
import re
import reprlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.reading import as_number, as_numbers, errors_about
from hogwild_envs.scenes.importers.outline import MAX_COORDINATE_M, check_extent
from hogwild_envs.scenes.scene import Floats

MAX_RECORDS = 5_000  # in one list

Record = dict[str, Any]
Vector = tuple[float, float, float]
T = TypeVar("T")

_CLEARANCE_M = 0.1  # included in each side of the outline of an object on the floor


def each_record(parent: Record, key: str, read: Callable[[Record], T]) -> list[T]:
    """`read` of each object in a list that may be absent. An error says which one it is about."""
    records = parent.get(key) or []
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise InputError(f'"{key}" is {reprlib.repr(records)}; give a list of objects.')
    if len(records) > MAX_RECORDS:
        raise InputError(f'"{key}" has {len(records):,} entries; the limit is {MAX_RECORDS:,}.')
    results = []
    for index, record in enumerate(records):
        with errors_about(f"{key}[{index}]"):
            results.append(read(record))
    return results


def vector(value: object, name: str) -> Vector:
    """Unity's x, z and y, which are the plan's x, y and z."""
    if not isinstance(value, dict):
        raise InputError(f'{name} is {reprlib.repr(value)}; write {{"x": ..., "y": ..., "z": ...}}.')
    x, y, z = (as_number(value.get(axis), f"{axis} of {name}") for axis in "xzy")
    if max(abs(x), abs(y), abs(z)) > MAX_COORDINATE_M:
        raise InputError(f"{name} is beyond the limit of {MAX_COORDINATE_M:g} m. Check its units.")
    return x, y, z


def points_of(record: Record, key: str, fewest: int, most: int) -> Floats:
    """[K, 3] in the plan frame."""
    points = record.get(key)
    if not (isinstance(points, list) and fewest <= len(points) <= most):
        raise InputError(f'"{key}" is {reprlib.repr(points)}; give from {fewest} to {most} points.')
    return np.array([vector(point, f"{key}[{index}]") for index, point in enumerate(points)])


def words_of(name: str) -> list[str]:
    """The words of a name such as DarkWood_2, in lower case."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def snake_case(name: str) -> str:
    return "_".join(words_of(name))


# Holodeck's additions. Most of its assets are in no ProcTHOR database.


def open_boundaries(house: Record) -> Floats:
    """[N, 2, 2] ends of the walls that Holodeck has taken out."""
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
