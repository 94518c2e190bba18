"""A storey's floor map as a Scene: its floor, the sides of what stands on it, and the tops of furniture."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers.mesh.voxels import LEVEL, SLICE_M, VoxelGrid, highest, lowest, span
from hogwild_envs.scenes.importers.mesh.walkable import STANDING, STEP, FloorMap
from hogwild_envs.scenes.importers.outline import MAX_WALLS, Mask, polygons_in, rings_of, simplified, trace
from hogwild_envs.scenes.scene import NO_INDEX, Floats, Scene, SceneObject, Walls

# The first slice above the floor of each band of height. One begins just above each of Habitat's agents.
_BANDS = (STEP + 1, 9, 15, 20, STANDING + 1, 31, 37)
_HIGHEST = 62 - LEVEL
# Surfaces lie about half a cell inside the cells that they touch. Any more would close a diagonal wall.
_INTO_CELLS = 0.3
_SPECK_M2 = 0.01  # anything smaller that floats in the air is noise
_TOP_CELL_M = 0.1
_MIN_TOP_M2 = 0.1
_MAX_TOPS = 300


def storey_scene(storey: FloorMap, yaw_rad: float, /, **labels: Any) -> Scene:
    """`yaw_rad` turns the floor map's grid back to the mesh's own axes."""
    cos, sin = np.cos(yaw_rad), np.sin(yaw_rad)

    def to_plan(cells: Floats) -> Floats:
        return storey.grid.to_metres(cells) @ np.array([[cos, sin], [-sin, cos]])

    height_m = ceiling_m(storey) or _HIGHEST * SLICE_M
    rows = _sides(storey, height_m)
    if len(rows) > MAX_WALLS:
        raise InputError(f"a storey has {len(rows):,} walls; the limit is {MAX_WALLS:,}. Crop or clean it.")
    return Scene(
        floor=tuple(to_plan(ring[:-1]) for ring in rings_of(_outline(storey.floor, is_space=True))),
        walls=Walls(
            segments=to_plan(rows[:, :4].reshape(-1, 2)).reshape(-1, 4),
            heights_m=rows[:, 4:].copy(),
            surfaces=np.full(len(rows), NO_INDEX, np.int32),
        ),
        objects=tuple(_tops(storey, to_plan, yaw_rad)),
        ceiling_m=height_m,
        **labels,
    )


def ceiling_m(storey: FloorMap) -> float | None:
    """The ceiling's height, or None if most of the floor has none within about 3 m."""
    overhead = lowest(storey.solid[storey.floor] & span(LEVEL + STANDING, 62))
    if np.mean(overhead > 0) < 0.5:
        return None
    return float(np.percentile(overhead[overhead > 0], 75) - LEVEL) * SLICE_M


def _outline(mask: Mask, *, is_space: bool) -> list[shapely.Polygon]:
    """In cells, moved out or in by _INTO_CELLS. No outline crosses another, so thin walls stay tight."""
    shape = trace(mask).buffer(_INTO_CELLS if is_space else -_INTO_CELLS, join_style="mitre", mitre_limit=2)
    return polygons_in(simplified(shape, 1.01))


def _sides(storey: FloorMap, height_m: float) -> Floats:
    """[N, 6]: the segments, in cells, around whatever fills each band of height, and their heights."""
    last = min(round(height_m / SLICE_M) - 3, _HIGHEST)  # short of an uneven ceiling
    firsts = [first for first in _BANDS if first < last]
    bands = [span(LEVEL + a, LEVEL + b - 1) for a, b in zip(firsts, [*firsts[1:], last + 1], strict=True)]

    # Full-height walls are outlined once, together with whatever they hide.
    is_wall = np.logical_and.reduce([storey.solid & band != 0 for band in bands])
    is_wall |= (
        scipy.ndimage.minimum_filter(scipy.ndimage.maximum_filter(is_wall, 5), 5) & ~storey.floor
    )  # cracks
    in_view = _touching(~is_wall, storey.floor)
    bottoms_and_tops: dict[tuple[float, ...], list[list[float]]] = {}
    for segment in _segments(_outline(in_view, is_space=True)):
        if not _is_on_border(segment, storey.grid):
            bottoms_and_tops[segment] = [[0.0, height_m]]

    clear_of_walls = scipy.ndimage.minimum_filter(in_view, 5)
    for first, band in zip(firsts, bands, strict=True):
        bits = storey.solid & band
        speck_cells = 0 if first == _BANDS[0] else _SPECK_M2 / storey.grid.cell_m**2
        filled = _touching((bits != 0) & in_view, clear_of_walls, speck_cells)
        filled |= (
            scipy.ndimage.maximum_filter(filled, 5) & is_wall & (bits != 0)
        )  # leaves no slit beside a wall
        for polygon, bottom, top in _with_heights(filled, bits, storey.floor):
            bottom_m = 0.0 if bottom <= _BANDS[0] else (bottom - 0.5) * SLICE_M
            top_m = height_m if top >= last else (top + 0.5) * SLICE_M
            for segment in _segments([polygon]):
                spans = bottoms_and_tops.setdefault(segment, [])
                if spans and spans[-1][1] >= bottom_m:
                    spans[-1][1] = max(spans[-1][1], top_m)
                else:
                    spans.append([bottom_m, top_m])
    rows = [(*segment, *heights) for segment, spans in bottoms_and_tops.items() for heights in spans]
    return np.reshape(rows, (-1, 6))


def _touching(mask: Mask, seeds: Mask, cells: float = 0) -> Mask:
    """The connected parts of `mask` that share more than so many `cells` with `seeds`."""
    parts, count = scipy.ndimage.label(mask)
    shared = np.bincount(parts[mask & seeds], minlength=count + 1)
    return (shared > cells)[parts]


def _with_heights(filled: Mask, bits: Any, floor: Mask) -> Iterator[tuple[shapely.Polygon, int, int]]:
    """Each part of a band, with its usual lowest and highest slice above the floor."""
    parts, _ = scipy.ndimage.label(filled)
    for label, window in enumerate(scipy.ndimage.find_objects(parts), 1):
        part = parts[window] == label
        columns = bits[window][
            part & ~scipy.ndimage.binary_erosion(part, iterations=2)
        ]  # its sides, not its top
        bottom, top = np.percentile(lowest(columns), 10), np.percentile(highest(columns), 75)
        # The inside of a hollow thing is never seen.
        hollows, count = scipy.ndimage.label(scipy.ndimage.binary_fill_holes(part) & ~part)
        part |= (np.bincount(hollows[floor[window]], minlength=count + 1) == 0)[hollows] & (hollows > 0)
        corner = np.array([window[1].start, window[0].start])
        for polygon in _outline(part, is_space=False):
            yield shapely.transform(polygon, corner.__add__), int(bottom) - LEVEL, int(top) - LEVEL


def _segments(polygons: list[shapely.Polygon]) -> Iterator[tuple[float, ...]]:
    for ring in rings_of(polygons):
        yield from map(tuple, np.hstack([ring[:-1], ring[1:]]).round(3).tolist())


def _is_on_border(segment: tuple[float, ...], grid: VoxelGrid) -> bool:
    x0, y0, x1, y1 = segment
    return (
        max(x0, x1) < 1
        or max(y0, y1) < 1
        or min(x0, x1) > grid.shape[1] - 1
        or min(y0, y1) > grid.shape[0] - 1
    )


def _tops(storey: FloorMap, to_plan: Callable[[Floats], Floats], yaw_rad: float) -> Iterator[SceneObject]:
    """Thin slabs over tables, beds and the like, which would otherwise look like open boxes."""
    size = max(round(_TOP_CELL_M / storey.grid.cell_m), 1)
    rows, columns = (side // size for side in storey.grid.shape)
    tops = highest(storey.solid & span(LEVEL + STEP + 1, LEVEL + STANDING + 1))
    blocks = tops[: rows * size, : columns * size].reshape(rows, size, columns, size)
    low, high = blocks.min(axis=(1, 3)), blocks.max(axis=(1, 3))
    heights = np.where((low > 0) & (high <= LEVEL + STANDING) & (high - low <= 2), high - LEVEL, -9)

    depths = scipy.ndimage.distance_transform_cdt(heights > 0)
    seeds = np.argwhere(depths > 0)[np.argsort(-depths[depths > 0], kind="stable")]
    found = 0
    for row, column in seeds.tolist():
        if heights[row, column] > 0 and found < _MAX_TOPS:
            top_m = float(heights[row, column]) * SLICE_M
            south, north, west, east = _grown_rectangle(heights, row, column)
            heights[south:north, west:east] = -9
            width_m, depth_m = (cells * size * storey.grid.cell_m for cells in (east - west, north - south))
            if width_m * depth_m >= _MIN_TOP_M2:
                found += 1
                x, y = to_plan(np.array([west + east, south + north]) * size / 2).tolist()
                yield SceneObject(
                    category="other",
                    centre=(x, y),
                    size_m=(width_m, depth_m),
                    yaw_rad=yaw_rad,
                    bottom_m=top_m - SLICE_M,
                    top_m=top_m,
                )


def _grown_rectangle(heights: Any, row: int, column: int) -> tuple[int, int, int, int]:
    """Rows and columns, as half-open ranges, of a rectangle of about one height around a cell."""

    def fits(line: Any) -> bool:
        return bool(line.size and (np.abs(line - heights[row, column]) <= 1).all())

    south, north, west, east = before = row, row + 1, column, column + 1
    while True:
        south -= fits(heights[max(south - 1, 0) : south, west:east])
        north += fits(heights[north : north + 1, west:east])
        west -= fits(heights[south:north, max(west - 1, 0) : west])
        east += fits(heights[south:north, east : east + 1])
        if (south, north, west, east) == before:
            return before
        before = south, north, west, east
