"""Triangles as columns of voxels. A column is one 64-bit word, with a bit for each slice of height."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.jit import kernel
from hogwild_envs.scenes.scene import Floats

Columns = NDArray[np.uint64]
Slices = NDArray[np.int8]

SLICE_M = 0.0625
LEVEL = 13  # the slice whose middle is the height that the columns were made for
# The first and last bits stand for everything below and above the others.
BENEATH, OVERHEAD = np.uint64(1), np.uint64(1 << 63)


@dataclass(frozen=True, eq=False)
class TriangleSoup:
    """Triangles that need not meet or agree on their winding."""

    corners: Floats  # [T, 3, 3]
    normals: Floats  # [T, 3], of unit length
    areas_m2: Floats  # [T]

    @classmethod
    def of(cls, corners: Floats) -> Self:
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        lengths = np.linalg.norm(normals, axis=1)
        kept = lengths > 1e-12
        return cls(corners[kept], normals[kept] / lengths[kept, None], lengths[kept] / 2)

    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest x and y."""
        x, y = self.corners[..., 0], self.corners[..., 1]
        return np.array([x.min(), y.min()]), np.array([x.max(), y.max()])

    def turned(self, rotation: Floats) -> "TriangleSoup":
        corners = (self.corners.reshape(-1, 3) @ rotation.T).reshape(-1, 3, 3)
        return TriangleSoup(corners, self.normals @ rotation.T, self.areas_m2)


class VoxelGrid(NamedTuple):
    """Cell [row, column] is the square whose lower left corner is (x, y) + (column, row) * cell_m."""

    x: float
    y: float
    cell_m: float
    shape: tuple[int, int]

    @classmethod
    def rough(cls, low: Floats, high: Floats) -> Self:
        return cls._around(low, high, finest_m=0.1, most_cells=250_000)

    @classmethod
    def fine(cls, low: Floats, high: Floats) -> Self:
        return cls._around(low, high, finest_m=0.02, most_cells=1_000_000)

    @classmethod
    def _around(cls, low: Floats, high: Floats, *, finest_m: float, most_cells: int) -> Self:
        """With a margin, and set off so that walls at round coordinates run through the middles of cells."""
        cell_m = max(finest_m, float(np.sqrt(np.prod(high - low) / most_cells)))
        first = np.floor(low / cell_m) - 2.5
        columns, rows = (np.ceil(high / cell_m - first) + 2).astype(int).tolist()
        return cls(first[0] * cell_m, first[1] * cell_m, cell_m, (rows, columns))

    def cells(self, length_m: float) -> int:
        """The odd number of cells nearest to a length, and at least three."""
        return max(2 * round((length_m / self.cell_m - 1) / 2) + 1, 3)

    def to_metres(self, points: Floats) -> Floats:
        return points * self.cell_m + np.array([self.x, self.y])


def voxelise(soup: TriangleSoup, grid: VoxelGrid, level_m: float) -> Columns:
    """[3, H, W]: the voxels that any triangle touches, those that face up, and those that face down."""
    columns = np.zeros((3, *grid.shape), np.uint64)
    origin = np.array([grid.x, grid.y, level_m - (LEVEL + 0.5) * SLICE_M])
    _fill(soup.corners, soup.normals, origin, 1 / np.array([grid.cell_m, grid.cell_m, SLICE_M]), columns)
    return columns


def span(first: int, last: int) -> np.uint64:
    """The bits from `first` to `last`, inclusive."""
    return np.uint64((2 << last) - (1 << first))


def highest(columns: Columns) -> Slices:
    """-1 for an empty column."""
    tops = columns & ~(columns >> np.uint64(1))  # so that rounding to a double cannot carry
    return (np.frexp(tops.astype(np.float64))[1] - 1).astype(np.int8)


def lowest(columns: Columns) -> Slices:
    return highest(columns & (~columns + np.uint64(1)))


@kernel
def _fill(corners: Any, normals: Any, origin: Any, scale: Any, columns: Any) -> None:
    height, width = columns.shape[1:]
    triangle, half, strip, piece = np.empty((3, 3)), np.empty((8, 3)), np.empty((8, 3)), np.empty((8, 3))
    for index in range(len(corners)):
        for corner in range(3):
            for axis in range(3):
                triangle[corner, axis] = (corners[index, corner, axis] - origin[axis]) * scale[axis]
        facing = 1 if normals[index, 2] > 0.5 else 2 if normals[index, 2] < -0.5 else 0
        south, north = _extent(triangle, 3, 1)
        for row in range(max(south, 0), min(north + 1, height)):
            count = _clip(half, _clip(triangle, 3, 1, row, 1.0, half), 1, row + 1, -1.0, strip)
            west, east = _extent(strip, count, 0)
            bottom, top = _extent(strip, count, 2)
            is_uniform = west == east or bottom == top or top <= 0 or bottom >= 63
            for column in range(max(west, 0), min(east + 1, width)):
                if not is_uniform:
                    kept = _clip(half, _clip(strip, count, 0, column, 1.0, half), 0, column + 1, -1.0, piece)
                    if kept == 0:
                        continue
                    bottom, top = _extent(piece, kept, 2)
                first, last = np.uint64(min(max(bottom, 0), 63)), np.uint64(min(max(top, 0), 63))
                bits = (np.uint64(2) << last) - (np.uint64(1) << first)
                columns[0, row, column] |= bits
                columns[facing, row, column] |= bits


@kernel(inline="always")
def _extent(polygon: Any, count: int, axis: int) -> tuple[int, int]:
    """The first and last cell along an axis; the first is the greater if there are no corners."""
    low, high = 1e9, -1e9
    for corner in range(count):
        low, high = min(low, polygon[corner, axis]), max(high, polygon[corner, axis])
    return int(np.floor(low)), int(np.floor(high))


@kernel(_nrt=False)
def _clip(polygon: Any, count: int, axis: int, limit: int, side: float, out: Any) -> int:
    """Write the part of a convex polygon on one `side` of a plane, and return its number of corners."""
    written = 0
    for corner in range(count):
        after = corner + 1 if corner + 1 < count else 0
        here, there = side * (polygon[corner, axis] - limit), side * (polygon[after, axis] - limit)
        if here >= 0 and written < len(out):
            for k in range(3):
                out[written, k] = polygon[corner, k]
            written += 1
        if here * there < 0 and written < len(out):
            for k in range(3):
                out[written, k] = polygon[corner, k] + (polygon[after, k] - polygon[corner, k]) * here / (
                    here - there
                )
            written += 1
    return written
