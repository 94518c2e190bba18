"""Unbounded grids of cells, and which of those cells a row of depths shows.

Nobody knows beforehand how far an agent will go, or which way, so a grid holds only the tiles that have
been written to. Cell (i, j) is found through the grid's directory of tiles, which wraps around after
`TILE * TILES_ACROSS` cells.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.errors import InputError
from hogwild_envs.sim.bundle import (
    Bundle,
    Doubles,
    Flags,
    IndexRows,
    Indices,
    IntRows,
    Ints,
    Singles,
    lean_kernel,
)

TILE_BITS, TILE = 5, 32
TILES_ACROSS = 128
BLANK = 0  # the tile that stands for all those never written to
UNUSED = -1


@dataclass(frozen=True, eq=False)
class TiledGrids(Bundle):
    """Several grids of uint32, which share one pool of tiles."""

    directory: IndexRows  # [grids, TILES_ACROSS²]
    tiles: IndexRows  # [tiles, TILE²]
    owners: Ints  # each tile's grid, or UNUSED
    places: Indices  # and its place in that grid's directory
    spare: Ints  # how many tiles are unused, then their numbers


def new_grids(count: int) -> TiledGrids:
    directory, tiles = np.zeros((count, TILES_ACROSS**2), np.uint32), np.zeros((1, TILE**2), np.uint32)
    return TiledGrids(directory, tiles, np.full(1, UNUSED), np.zeros(1, np.uint32), np.zeros(1, np.int64))


def with_room(grids: TiledGrids, tiles: int) -> TiledGrids:
    """The same grids, or a larger copy to use in their place, with at least that many unused tiles."""
    left, size = grids.spare[0], len(grids.tiles)
    if left >= tiles:
        return grids
    added = max(tiles, size // 2)
    spare = np.zeros(size + added, np.int64)
    # The old ones go on top, so that fresh memory is touched last.
    spare[: 1 + added + left] = left + added, *range(size, size + added), *grids.spare[1 : 1 + left]
    pool = np.zeros((size + added, TILE**2), np.uint32)
    pool[:size] = grids.tiles
    owners = np.append(grids.owners, np.full(added, UNUSED))
    return TiledGrids(grids.directory, pool, owners, np.pad(grids.places, (0, added)), spare)


def as_array(grids: TiledGrids, grid: int) -> tuple[NDArray[np.uint32], tuple[int, int]]:
    """The cells [j, i] of the smallest box around all that are not zero, and the box's first (i, j)."""
    numbers = np.flatnonzero(grids.owners == grid)
    if not len(numbers):
        return np.zeros((1, 1), np.uint32), (0, 0)
    places = np.stack(np.divmod(grids.places[numbers].astype(np.int64), TILES_ACROSS))
    places = (places + TILES_ACROSS // 2) % TILES_ACROSS - TILES_ACROSS // 2
    low = places.min(axis=1)
    height, width = places.max(axis=1) - low + 1
    blocks = np.zeros((height, TILE, width, TILE), np.uint32)
    blocks[places[0] - low[0], :, places[1] - low[1]] = grids.tiles[numbers].reshape(-1, TILE, TILE)
    cells = blocks.reshape(height * TILE, width * TILE)
    js, columns = np.flatnonzero(cells.any(axis=1)), np.flatnonzero(cells.any(axis=0))
    first = int(low[1] * TILE + columns[0]), int(low[0] * TILE + js[0])
    return cells[js[0] : js[-1] + 1, columns[0] : columns[-1] + 1], first


@lean_kernel
def _place(i: int, j: int) -> np.uint64:
    mask = TILES_ACROSS - 1
    return np.uint64(((j >> TILE_BITS) & mask) * TILES_ACROSS + ((i >> TILE_BITS) & mask))


@lean_kernel
def within_tile(i: int, j: int) -> np.uint64:
    return np.uint64((j & (TILE - 1)) * TILE + (i & (TILE - 1)))


@lean_kernel
def tile_to_read(grids: TiledGrids, grid: int, i: int, j: int) -> int:
    return grids.directory[np.uint64(grid), _place(i, j)]


@lean_kernel
def tile_at(grids: TiledGrids, grid: int, i: int, j: int) -> int:
    """The tile in which to write cell (i, j). There must be room for one more."""
    place = _place(i, j)
    if grids.directory[np.uint64(grid), place] == BLANK:
        tile = grids.spare[grids.spare[0]]
        grids.spare[0] -= 1
        grids.directory[grid, place], grids.owners[tile], grids.places[tile] = tile, grid, place
    return grids.directory[np.uint64(grid), place]


@lean_kernel
def erase(grids: TiledGrids, rows: Flags) -> None:
    """Empty the grids of the flagged `rows`. Each row owns an equal run of grids."""
    each = len(grids.directory) // len(rows)
    for tile in range(len(grids.owners)):
        grid = grids.owners[tile]
        if grid != UNUSED and rows[grid // each]:
            grids.directory[grid, grids.places[tile]], grids.owners[tile] = BLANK, UNUSED
            for cell in range(TILE * TILE):
                grids.tiles[tile, cell] = 0
            grids.spare[0] += 1
            grids.spare[grids.spare[0]] = tile


# The cells in view. The ends of the rays and the eye make a polygon, which is filled a line of cells at a
# time. Marching along each ray would leave holes between them far away, and visit near cells many times.

CELL_M = 0.1
JOIN_M = 0.35  # neighbouring rays that end closer together than this are taken to meet one surface
HIT_DEPTH_M = 0.001  # a hit lies this far behind its surface, so that rounding does not decide its cell
HIT_SPACING = 0.7  # in cells, along a surface


@dataclass(frozen=True, eq=False)
class FieldOfView(Bundle):
    """A sensor's geometry, and scratch memory for one thread."""

    range_m: float
    reach: int  # in cells, along the outermost ray
    tiles: int  # the most that one view touches
    slopes: Doubles  # how far left each ray goes for each metre ahead
    crossings: IntRows  # for each line of cells: how often the polygon crosses it, then where, in order
    spans: IntRows  # j, first i, and the i after the last; each lies in one tile
    hits: IntRows  # i, j; a cell may be listed again


def new_field_of_view(rays: int, hfov_deg: float, range_m: float) -> FieldOfView:
    """For the pixel centres of a pinhole camera, left to right."""
    edge = math.tan(math.radians(hfov_deg) / 2)
    reach = math.ceil(range_m * math.hypot(1, edge) / CELL_M) + 2
    lines, across = 2 * reach + 1, 2 * reach // TILE + 2
    return FieldOfView(
        range_m=range_m,
        reach=reach,
        tiles=across**2,
        slopes=edge * (1 - (2 * np.arange(rays) + 1) / rays),
        crossings=np.zeros((lines, 2 * rays + 2), np.int32),
        spans=np.zeros((lines * (rays + across), 3), np.int32),
        hits=np.zeros((rays * (math.ceil(JOIN_M / CELL_M / HIT_SPACING) + 1), 2), np.int32),
    )


def check_views(depths_m: np.ndarray, poses: np.ndarray, rows: np.ndarray, count: int) -> None:
    """Refuse arrays of the wrong shape, as kernels do not check their indices."""
    if depths_m.ndim != 2 or len(depths_m) != count or poses.shape != (count, 3) or rows.shape != (count,):
        raise InputError(
            f"The depths, poses and rows have shapes {depths_m.shape}, {poses.shape} and {rows.shape}; "
            f"give [{count}, rays], [{count}, 3] and [{count}]."
        )
    if not np.abs(poses).max() < 1e8:
        raise InputError("A pose is not a finite number; give x and y in metres, and a heading in radians.")


@lean_kernel
def _cross(view: FieldOfView, ax: float, ay: float, bx: float, by: float) -> None:
    """Note where an edge crosses the lines through the cells' centres."""
    first, end = math.ceil(min(ay, by) - 0.5), math.ceil(max(ay, by) - 0.5)
    if first == end:
        return
    slope, crossings = (bx - ax) / (by - ay), view.crossings
    for j in range(first, end):
        i, line = math.ceil(ax + (j + 0.5 - ay) * slope - 0.5), np.uint64(j + view.reach)
        crossings[line, 0] += 1
        place = np.int64(crossings[line, 0])
        while place > 1 and crossings[line, np.uint64(place - 1)] > i:
            crossings[line, np.uint64(place)] = crossings[line, np.uint64(place - 1)]
            place -= 1
        crossings[line, np.uint64(place)] = i


@lean_kernel
def _add_hit(hits: IntRows, count: int, i: int, j: int) -> int:
    last = np.uint64(max(count - 1, 0))
    is_new = (count == 0) | (hits[last, 0] != i) | (hits[last, 1] != j)
    hits[np.uint64(count), 0], hits[np.uint64(count), 1] = i, j
    return count + is_new


@lean_kernel
def _list_spans(view: FieldOfView, eye_i: int, eye_j: int) -> int:
    count, crossings, spans = 0, view.crossings, view.spans
    for line in range(len(crossings)):
        for pair in range(crossings[line, 0] >> 1):
            i = eye_i + crossings[line, np.uint64(2 * pair + 1)]
            end = eye_i + crossings[line, np.uint64(2 * pair + 2)]
            while i < end:
                span, stop = np.uint64(count), min(end, (i | (TILE - 1)) + 1)
                spans[span, 0], spans[span, 1], spans[span, 2] = eye_j + line - view.reach, i, stop
                count, i = count + 1, stop
        crossings[line, 0] = 0
    return count


@lean_kernel
def cells_in_view(view: FieldOfView, depths_m: Singles, pose: Doubles) -> tuple[int, np.int64]:
    """Fill in `view.spans` and `view.hits`, and return their lengths. A depth of 0 or NaN shows nothing."""
    eye_i, eye_j = math.floor(pose[0] / CELL_M), math.floor(pose[1] / CELL_M)
    eye_x, eye_y = pose[0] / CELL_M - eye_i, pose[1] / CELL_M - eye_j
    cos, sin = math.cos(pose[2]) / CELL_M, math.sin(pose[2]) / CELL_M
    x, y, last_m, last_x, last_y, was_hit, hits = eye_x, eye_y, 0.0, 0.0, 0.0, False, np.int64(0)
    for ray in range(len(depths_m)):
        is_hit = 0 < depths_m[ray] < view.range_m
        depth_m = depths_m[ray] + HIT_DEPTH_M if is_hit else view.range_m if depths_m[ray] > 0 else 0.0
        ray_x, ray_y = cos - sin * view.slopes[ray], sin + cos * view.slopes[ray]
        end_x, end_y = eye_x + depth_m * ray_x, eye_y + depth_m * ray_y
        gap2 = (end_x - x) ** 2 + (end_y - y) ** 2
        if gap2 > (JOIN_M / CELL_M) ** 2:  # between the two rays, only what is nearer than both is known
            if depth_m > last_m:
                step_x, step_y = eye_x + last_m * ray_x, eye_y + last_m * ray_y
            else:
                step_x, step_y = eye_x + depth_m * last_x, eye_y + depth_m * last_y
            _cross(view, x, y, step_x, step_y)
            x, y = step_x, step_y
        elif is_hit and was_hit and gap2 > HIT_SPACING**2:
            parts = math.ceil(math.sqrt(gap2) / HIT_SPACING)
            for part in range(1, parts):
                i, j = math.floor(x + (end_x - x) * part / parts), math.floor(y + (end_y - y) * part / parts)
                hits = _add_hit(view.hits, hits, eye_i + i, eye_j + j)
        if is_hit:
            hits = _add_hit(view.hits, hits, eye_i + math.floor(end_x), eye_j + math.floor(end_y))
        _cross(view, x, y, end_x, end_y)
        x, y, last_m, last_x, last_y, was_hit = end_x, end_y, depth_m, ray_x, ray_y, is_hit
    _cross(view, x, y, eye_x, eye_y)
    return _list_spans(view, eye_i, eye_j), hits
