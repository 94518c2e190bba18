"""Axis-aligned boxes, and the outline of a set of them.

Building coordinates are multiples of 1/64 m. Floats add those exactly, so edges can be compared
with `==` and no tolerance is needed.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

Point = tuple[float, float]
# Corners in order, the inside on the left. Each has the label of the edge that starts at it.
Ring = list[tuple[Point, int]]

# The sides of a box. Something that stands against side k faces k quarter turns from +y.
SOUTH, EAST, NORTH, WEST = range(4)


def snap(length_m: float) -> float:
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
