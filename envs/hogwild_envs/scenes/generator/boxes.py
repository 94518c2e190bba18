"""The generator's geometry: axis-aligned boxes, their outline, and where they may stand in a room.

Building coordinates are multiples of 1/64 m. Floats add those exactly, so edges can be compared
with `==` and no tolerance is needed.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hogwild_envs.scenes.scene import Floats

Point = tuple[float, float]
# Corners in order, the inside on the left. Each has the label of the edge that starts at it.
Ring = list[tuple[Point, int]]

# The sides of a box. Something that stands against side k faces k quarter turns from +y.
SOUTH, EAST, NORTH, WEST = range(4)

PASSAGE_M = 0.6
_TRIES = 8


def round_length(length_m: float) -> float:
    return round(length_m * 64) / 64


class Box(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def area_m2(self) -> float:
        return (self.x1 - self.x0) * (self.y1 - self.y0)

    def extent(self, axis: int) -> float:
        return self[axis + 2] - self[axis]

    def between(self, axis: int, low: float, high: float) -> "Box":
        """This box with another range along `axis`."""
        return Box(self.x0, low, self.x1, high) if axis else Box(low, self.y0, high, self.y1)

    def grown(self, margin_m: float) -> "Box":
        return Box(self.x0 - margin_m, self.y0 - margin_m, self.x1 + margin_m, self.y1 + margin_m)

    def overlaps(self, other: "Box") -> bool:
        return self.x0 < other.x1 and other.x0 < self.x1 and self.y0 < other.y1 and other.y0 < self.y1

    def corners(self) -> list[Point]:
        """Anticlockwise; side k runs from corner k to the next."""
        return [(self.x0, self.y0), (self.x1, self.y0), (self.x1, self.y1), (self.x0, self.y1)]


def trace_rings(tiles: Iterable[tuple[Box, int]]) -> list[Ring]:
    """The boundary of labelled boxes that neither overlap nor meet at a corner alone."""
    lines: dict[tuple[int, float], list[tuple[float, float, int]]] = defaultdict(list)
    for (x0, y0, x1, y1), label in tiles:
        lines[SOUTH, y0].append((x0, x1, label))
        lines[EAST, x1].append((y0, y1, label))
        lines[NORTH, y1].append((x0, x1, label))
        lines[WEST, x0].append((y0, y1, label))

    edges: dict[Point, tuple[Point, int, int]] = {}
    for (side, level), spans in lines.items():
        covers = lines.get((side ^ 2, level))
        for low, high, label in _uncovered(spans, sorted(covers)) if covers else spans:
            start, end = (low, high) if side in (SOUTH, EAST) else (high, low)
            if side % 2:
                edges[level, start] = (level, end), side, label
            else:
                edges[start, level] = (end, level), side, label

    rings = []
    while edges:
        point = next(iter(edges))
        walk = []
        while point in edges:
            following, side, label = edges.pop(point)
            walk.append((point, side, label))
            point = following
        rings.append([(step[0], step[2]) for k, step in enumerate(walk) if step[1:] != walk[k - 1][1:]])
    return rings


def _uncovered(
    spans: list[tuple[float, float, int]], covers: list[tuple[float, float, int]]
) -> list[tuple[float, float, int]]:
    parts = []
    for low, high, label in spans:
        for cover_low, cover_high, _ in covers:
            if cover_low < high and low < cover_high:
                if low < cover_low:
                    parts.append((low, cover_low, label))
                low = cover_high
        if low < high:
            parts.append((low, high, label))
    return parts


class HouseFrame:
    """The turn from the axes that a house is built on to the plan frame."""

    def __init__(self, yaw_rad: float) -> None:
        self.yaw_rad = yaw_rad
        self._cos, self._sin = math.cos(yaw_rad), math.sin(yaw_rad)

    def point(self, x: float, y: float) -> tuple[float, float]:
        return self._cos * x - self._sin * y, self._sin * x + self._cos * y

    def points(self, points: ArrayLike) -> Floats:
        """[K, 2] in and out."""
        array = np.array(points, dtype=np.float64)
        if self.yaw_rad:
            # Not a matrix product, whose rounding depends on the row: shared corners must stay equal.
            x, y = array.T
            array = np.stack([self._cos * x - self._sin * y, self._sin * x + self._cos * y], axis=1)
        return array


class CellSpace:
    """Where things may stand in a cell without cutting any of its doors off.

    Only things against the same wall may touch; all others keep a passage between them, and to the
    walls that they face. No chain of obstacles can then cross the cell, so no path search is needed.
    """

    def __init__(self, floor: Box) -> None:
        self.floor = floor
        self.keep_clear: list[Box] = []
        self._taken: list[tuple[Box, tuple[int, ...]]] = []

    def claim(self, box: Box, against: tuple[int, ...] = ()) -> bool:
        """Take `box`, which stands against these sides, if it is in nothing's way."""
        x0, y0, x1, y1 = box
        for other in self.keep_clear:
            if x0 < other[2] and other[0] < x1 and y0 < other[3] and other[1] < y1:
                return False
        for (left, bottom, right, top), sides in self._taken:
            gap_m = max(left - x1, x0 - right, bottom - y1, y0 - top)
            if gap_m < 0 or (gap_m < PASSAGE_M and not any(side in sides for side in against)):
                return False
        self._taken.append((box, against))
        return True

    def claim_by_wall(
        self,
        random: Random,
        width_m: float,
        depth_m: float,
        preferred_side: int | None = None,
        from_corner_m: float = 0.0,
    ) -> tuple[Box, int] | None:
        """Find a place against a wall; the box, and the side that it stands against."""
        x0, y0, x1, y1 = self.floor
        for attempt in range(_TRIES):
            side = int(random.random() * 4) if preferred_side is None or attempt > 3 else preferred_side
            start, length_m, across_m = (y0, y1 - y0, x1 - x0) if side % 2 else (x0, x1 - x0, y1 - y0)
            spare_m = length_m - width_m - 2 * from_corner_m
            if spare_m < 0 or across_m < depth_m + PASSAGE_M:
                continue
            share = 1.5 * random.random() - 0.25  # overshooting puts a third of things in corners
            start += from_corner_m + (0.0 if share < 0 else spare_m if share > 1 else spare_m * share)
            if side == SOUTH:
                box = Box(start, y0, start + width_m, y0 + depth_m)
            elif side == EAST:
                box = Box(x1 - depth_m, start, x1, start + width_m)
            elif side == NORTH:
                box = Box(start, y1 - depth_m, start + width_m, y1)
            else:
                box = Box(x0, start, x0 + depth_m, start + width_m)
            if self.claim(box, (side,)):
                return box, side
        return None

    def claim_in_the_open(self, random: Random, width_m: float, depth_m: float) -> tuple[Box, int] | None:
        """Find a place with a passage all round; the box, and its quarter turns."""
        x0, y0, x1, y1 = self.floor.grown(-PASSAGE_M)
        for _ in range(_TRIES):
            turns = int(random.random() * 4)
            size_x, size_y = (depth_m, width_m) if turns % 2 else (width_m, depth_m)
            if size_x <= x1 - x0 and size_y <= y1 - y0:
                x, y = random.uniform(x0, x1 - size_x), random.uniform(y0, y1 - size_y)
                if self.claim(box := Box(x, y, x + size_x, y + size_y)):
                    return box, turns
        return None
