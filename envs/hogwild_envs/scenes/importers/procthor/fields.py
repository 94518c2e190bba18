"""The values in a house's JSON, checked."""

import re
import reprlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.reading import as_number, naming
from hogwild_envs.scenes.importers.outline import MAX_COORDINATE_M
from hogwild_envs.scenes.scene import Floats

MAX_RECORDS = 5_000  # in one list

Record = dict[str, Any]
Vector = tuple[float, float, float]
T = TypeVar("T")


def each_record(parent: Record, key: str, read: Callable[[Record], T]) -> list[T]:
    """`read` of each object in a list that may be absent. An error says which one it is about."""
    records = parent.get(key) or []
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise InputError(f'"{key}" is {reprlib.repr(records)}; give a list of objects.')
    if len(records) > MAX_RECORDS:
        raise InputError(f'"{key}" has {len(records):,} entries; the limit is {MAX_RECORDS:,}.')
    results = []
    for index, record in enumerate(records):
        with naming(f"{key}[{index}]"):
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
