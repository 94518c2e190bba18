"""Grids of uint32 without edges, which hold only the tiles that have been written to.

Nobody knows beforehand how far an agent will go, or which way. Cell (i, j) of a sheet is found through
the sheet's directory of tiles, which wraps around after `TILE * TILES_ACROSS` cells.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.sim.bundle import Bundle, Flags, IndexRows, Indices, Ints, lean_kernel

TILE_BITS, TILE = 5, 32
TILES_ACROSS = 128
BLANK = 0  # the tile that stands for all those never written to
UNUSED = -1


@dataclass(frozen=True, eq=False)
class Sheets(Bundle):
    directory: IndexRows  # [sheets, TILES_ACROSS²]
    tiles: IndexRows  # [tiles, TILE²]
    owners: Ints  # each tile's sheet, or UNUSED
    places: Indices  # and its place in that sheet's directory
    spare: Ints  # how many tiles are unused, then their numbers


def new_sheets(count: int) -> Sheets:
    directory, tiles = np.zeros((count, TILES_ACROSS**2), np.uint32), np.zeros((1, TILE**2), np.uint32)
    return Sheets(directory, tiles, np.full(1, UNUSED), np.zeros(1, np.uint32), np.zeros(1, np.int64))


def with_room(sheets: Sheets, tiles: int) -> Sheets:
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
    return Sheets(sheets.directory, pool, owners, np.pad(sheets.places, (0, added)), spare)


def as_array(sheets: Sheets, sheet: int) -> tuple[NDArray[np.uint32], tuple[int, int]]:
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
def tile_to_read(sheets: Sheets, sheet: int, i: int, j: int) -> int:
    return sheets.directory[np.uint64(sheet), _place(i, j)]


@lean_kernel
def tile_at(sheets: Sheets, sheet: int, i: int, j: int) -> int:
    """The tile in which to write cell (i, j). There must be room for one more."""
    place = _place(i, j)
    if sheets.directory[np.uint64(sheet), place] == BLANK:
        tile = sheets.spare[sheets.spare[0]]
        sheets.spare[0] -= 1
        sheets.directory[sheet, place], sheets.owners[tile], sheets.places[tile] = tile, sheet, place
    return sheets.directory[np.uint64(sheet), place]


@lean_kernel
def erase(sheets: Sheets, rows: Flags) -> None:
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
