"""Grids of uint32 without edges, which hold only the tiles that have been written to.

Nobody knows beforehand how far an agent will go, or which way. Cell (i, j) of a sheet is found through
the sheet's directory of tiles, which wraps around after `TILE * TILES_ACROSS` cells.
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
    directory: IndexRows  # [sheets, TILES_ACROSS²]
    tiles: IndexRows  # [tiles, TILE²]
    owners: Ints  # each tile's sheet, or UNUSED
    places: Indices  # and its place in that sheet's directory
    spare: Ints  # how many tiles are unused, then their numbers


def new_grids(count: int) -> TiledGrids:
    directory, tiles = np.zeros((count, TILES_ACROSS**2), np.uint32), np.zeros((1, TILE**2), np.uint32)
    return TiledGrids(directory, tiles, np.full(1, UNUSED), np.zeros(1, np.uint32), np.zeros(1, np.int64))


def with_room(sheets: TiledGrids, tiles: int) -> TiledGrids:
    """Use the sheets returned, in which that many more tiles can be written to."""
    left, size = sheets.spare[0], len(sheets.tiles)
    if left >= tiles:
        return sheets
    added = max(tiles, size // 2)
    spare = np.zeros(size + added, np.int64)
    # The old ones go on top, so that fresh memory is touched last.
    spare[: 1 + added + left] = left + added, *range(size, size + added), *sheets.spare[1 : 1 + left]
    pool = np.zeros((size + added, TILE**2), np.uint32)
    pool[:size] = sheets.tiles
    owners = np.append(sheets.owners, np.full(added, UNUSED))
    return TiledGrids(sheets.directory, pool, owners, np.pad(sheets.places, (0, added)), spare)


def as_array(sheets: TiledGrids, sheet: int) -> tuple[NDArray[np.uint32], tuple[int, int]]:
    """The cells [j, i] of the smallest box around all that are not zero, and the box's first (i, j)."""
    numbers = np.flatnonzero(sheets.owners == sheet)
    if not len(numbers):
        return np.zeros((1, 1), np.uint32), (0, 0)
    places = np.stack(np.divmod(sheets.places[numbers].astype(np.int64), TILES_ACROSS))
    places = (places + TILES_ACROSS // 2) % TILES_ACROSS - TILES_ACROSS // 2
    low = places.min(axis=1)
    height, width = places.max(axis=1) - low + 1
    blocks = np.zeros((height, TILE, width, TILE), np.uint32)
    blocks[places[0] - low[0], :, places[1] - low[1]] = sheets.tiles[numbers].reshape(-1, TILE, TILE)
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
def tile_to_read(sheets: TiledGrids, sheet: int, i: int, j: int) -> int:
    return sheets.directory[np.uint64(sheet), _place(i, j)]


@lean_kernel
def tile_at(sheets: TiledGrids, sheet: int, i: int, j: int) -> int:
    """The tile in which to write cell (i, j). There must be room for one more."""
    place = _place(i, j)
    if sheets.directory[np.uint64(sheet), place] == BLANK:
        tile = sheets.spare[sheets.spare[0]]
        sheets.spare[0] -= 1
        sheets.directory[sheet, place], sheets.owners[tile], sheets.places[tile] = tile, sheet, place
    return sheets.directory[np.uint64(sheet), place]


@lean_kernel
def erase(sheets: TiledGrids, rows: Flags) -> None:
    """Each of `rows` owns an equal run of sheets."""
    each = len(sheets.directory) // len(rows)
    for tile in range(len(sheets.owners)):
        sheet = sheets.owners[tile]
        if sheet != UNUSED and rows[sheet // each]:
            sheets.directory[sheet, sheets.places[tile]], sheets.owners[tile] = BLANK, UNUSED
            for cell in range(TILE * TILE):
                sheets.tiles[tile, cell] = 0
            sheets.spare[0] += 1
            sheets.spare[sheets.spare[0]] = tile


CELL_M = 0.1
JOIN_M = 0.35  # neighbouring rays that end closer together than this are taken to meet one surface
DENT_M = 0.001  # a hit lies this far behind its surface, so that rounding does not decide its cell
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
    """Kernels do not check their indices."""
    if depths_m.ndim != 2 or len(depths_m) != count or poses.shape != (count, 3) or rows.shape != (count,):
        raise InputError(
            f"The depths, poses and rows have shapes {depths_m.shape}, {poses.shape} and {rows.shape}; "
            f"give [{count}, rays], [{count}, 3] and [{count}]."
        )
    if not np.abs(poses).max() < 1e8:
        raise InputError("A pose is not a finite number; give x and y in metres, and a heading in radians.")


@lean_kernel
def _cross(sight: FieldOfView, ax: float, ay: float, bx: float, by: float) -> None:
    """Note where an edge crosses the lines through the cells' centres."""
    first, end = math.ceil(min(ay, by) - 0.5), math.ceil(max(ay, by) - 0.5)
    if first == end:
        return
    slope, crossings = (bx - ax) / (by - ay), sight.crossings
    for j in range(first, end):
        i, line = math.ceil(ax + (j + 0.5 - ay) * slope - 0.5), np.uint64(j + sight.reach)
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
def _list_spans(sight: FieldOfView, eye_i: int, eye_j: int) -> int:
    count, crossings, spans = 0, sight.crossings, sight.spans
    for line in range(len(crossings)):
        for pair in range(crossings[line, 0] >> 1):
            i = eye_i + crossings[line, np.uint64(2 * pair + 1)]
            end = eye_i + crossings[line, np.uint64(2 * pair + 2)]
            while i < end:
                span, stop = np.uint64(count), min(end, (i | (TILE - 1)) + 1)
                spans[span, 0], spans[span, 1], spans[span, 2] = eye_j + line - sight.reach, i, stop
                count, i = count + 1, stop
        crossings[line, 0] = 0
    return count


@lean_kernel
def cells_in_view(sight: FieldOfView, depths_m: Singles, pose: Doubles) -> tuple[int, np.int64]:
    """Fill in `sight.spans` and `sight.hits`, and return their lengths. A depth of 0 or NaN shows nothing."""
    eye_i, eye_j = math.floor(pose[0] / CELL_M), math.floor(pose[1] / CELL_M)
    eye_x, eye_y = pose[0] / CELL_M - eye_i, pose[1] / CELL_M - eye_j
    cos, sin = math.cos(pose[2]) / CELL_M, math.sin(pose[2]) / CELL_M
    x, y, last_m, last_x, last_y, was_hit, hits = eye_x, eye_y, 0.0, 0.0, 0.0, False, np.int64(0)
    for ray in range(len(depths_m)):
        is_hit = 0 < depths_m[ray] < sight.range_m
        depth_m = depths_m[ray] + DENT_M if is_hit else sight.range_m if depths_m[ray] > 0 else 0.0
        ray_x, ray_y = cos - sin * sight.slopes[ray], sin + cos * sight.slopes[ray]
        end_x, end_y = eye_x + depth_m * ray_x, eye_y + depth_m * ray_y
        gap2 = (end_x - x) ** 2 + (end_y - y) ** 2
        if gap2 > (JOIN_M / CELL_M) ** 2:  # between the two rays, only what is nearer than both is known
            if depth_m > last_m:
                step_x, step_y = eye_x + last_m * ray_x, eye_y + last_m * ray_y
            else:
                step_x, step_y = eye_x + depth_m * last_x, eye_y + depth_m * last_y
            _cross(sight, x, y, step_x, step_y)
            x, y = step_x, step_y
        elif is_hit and was_hit and gap2 > HIT_SPACING**2:
            parts = math.ceil(math.sqrt(gap2) / HIT_SPACING)
            for part in range(1, parts):
                i, j = math.floor(x + (end_x - x) * part / parts), math.floor(y + (end_y - y) * part / parts)
                hits = _add_hit(sight.hits, hits, eye_i + i, eye_j + j)
        if is_hit:
            hits = _add_hit(sight.hits, hits, eye_i + math.floor(end_x), eye_j + math.floor(end_y))
        _cross(sight, x, y, end_x, end_y)
        x, y, last_m, last_x, last_y, was_hit = end_x, end_y, depth_m, ray_x, ray_y, is_hit
    _cross(sight, x, y, eye_x, eye_y)
    return _list_spans(sight, eye_i, eye_j), hits
