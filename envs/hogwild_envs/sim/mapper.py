"""Occupancy maps that agents build from their own depths and poses. Nothing here sees a scene."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.sim.bundle import DoubleRows, Flags, SingleRows, lean_kernel
from hogwild_envs.sim.crops import CHANNELS, ONE_FREE, ONE_OCCUPIED, Crop, count_cell, draw, new_crop
from hogwild_envs.sim.map_config import MapConfig
from hogwild_envs.sim.sheets import Sheets, as_array, erase, new_sheets, tile_at, with_room, within_tile
from hogwild_envs.sim.sight import Sight, check_views, look, new_sight

RANGE_M = 3.0
UNKNOWN, FREE, OCCUPIED = range(3)
# A cell holds evidence: each view through it takes one away, down to FREE, and each hit adds some.
# So what a noisy reading puts in a doorway is soon cleared, and a wall is not.
HIT_EVIDENCE, MAX_EVIDENCE = 3, 24
SHEETS = 3  # for each row: its cells, and the blocks of its two crops


class Occupancy(NamedTuple):
    """A whole map. `cells[j, i]` lies `first + (i, j)` cells along x and y from the origin of its poses."""

    cells: NDArray[np.uint8]  # UNKNOWN, FREE or OCCUPIED
    first: tuple[int, int]


class Mapper:
    """A map for each row of a batch. `fine` and `coarse`, [rows, side, side, 2], are rewritten in place."""

    def __init__(self, rows: int, config: MapConfig, *, hfov_deg: float, range_m: float = RANGE_M) -> None:
        self._rows, self._hfov_deg, self._range_m = rows, hfov_deg, range_m
        self._sheets = new_sheets(SHEETS * rows)
        self._sight = new_sight(1, hfov_deg, range_m)
        self._crops = [new_crop(rows, config.pixels, width_m) for width_m in (config.fine_m, config.coarse_m)]
        self._shape = (rows, config.pixels, config.pixels, CHANNELS)

    @property
    def fine(self) -> NDArray[np.uint8]:
        return self._crops[0].pixels.reshape(self._shape)

    @property
    def coarse(self) -> NDArray[np.uint8]:
        return self._crops[1].pixels.reshape(self._shape)

    def clear(self, rows: ArrayLike) -> None:
        erase(self._sheets, np.ascontiguousarray(rows, np.bool_).reshape(self._rows))

    def update(self, depths_m: ArrayLike, poses: ArrayLike, rows: ArrayLike) -> None:
        """Add a view to the maps of the flagged `rows`, and crop them.

        `depths_m` [rows, rays] are along the optical axis, left to right. `poses` are x, y and heading.
        """
        depths, where = np.ascontiguousarray(depths_m, np.float32), np.ascontiguousarray(poses, np.float64)
        chosen = np.ascontiguousarray(rows, np.bool_)
        check_views(depths, where, chosen, self._rows)
        if depths.shape[1] != len(self._sight.slopes):
            self._sight = new_sight(depths.shape[1], self._hfov_deg, self._range_m)
        row = 0
        while row < self._rows:
            self._sheets = with_room(self._sheets, SHEETS * self._sight.tiles)
            row = _update(self._sheets, self._sight, *self._crops, depths, where, chosen, row)

    def occupancy(self, row: int) -> Occupancy:
        evidence, first = as_array(self._sheets, SHEETS * row)
        return Occupancy(np.minimum(evidence, OCCUPIED).astype(np.uint8), first)


@lean_kernel
def _recount(sheets: Sheets, fine: Crop, coarse: Crop, row: int, i: int, j: int, change: int) -> None:
    count_cell(fine, sheets, SHEETS * row + 1, i, j, change)
    count_cell(coarse, sheets, SHEETS * row + 2, i, j, change)


@lean_kernel
def _update(
    sheets: Sheets,
    sight: Sight,
    fine: Crop,
    coarse: Crop,
    depths_m: SingleRows,
    poses: DoubleRows,
    rows: Flags,
    first_row: int,
) -> int:
    """Returns the row at which the sheets ran out of room, or else the number of rows."""
    tiles = sheets.tiles
    for row in range(first_row, len(rows)):
        if not rows[row]:
            continue
        if sheets.spare[0] < SHEETS * sight.tiles:
            return row
        spans, hits = look(sight, depths_m[row], poses[row])
        for span in range(spans):
            j, first = np.int64(sight.spans[span, 0]), np.int64(sight.spans[span, 1])
            tile, start = tile_at(sheets, SHEETS * row, first, j), within_tile(first, j)
            for k in range(sight.spans[span, 2] - first):
                evidence = tiles[tile, start + np.uint64(k)]
                if evidence != FREE:
                    tiles[tile, start + np.uint64(k)] = max(int(evidence), OCCUPIED) - 1
                    if evidence <= OCCUPIED:
                        change = ONE_FREE if evidence == UNKNOWN else ONE_FREE - ONE_OCCUPIED
                        _recount(sheets, fine, coarse, row, first + k, j, change)
        for hit in range(hits):
            i, j = np.int64(sight.hits[hit, 0]), np.int64(sight.hits[hit, 1])
            tile, cell = tile_at(sheets, SHEETS * row, i, j), within_tile(i, j)
            evidence = tiles[tile, cell]
            tiles[tile, cell] = min(int(evidence) + HIT_EVIDENCE, MAX_EVIDENCE)
            if evidence < OCCUPIED:
                _recount(sheets, fine, coarse, row, i, j, ONE_OCCUPIED - ONE_FREE * (evidence == FREE))
        draw(fine, sheets, SHEETS * row + 1, row, poses[row])
        draw(coarse, sheets, SHEETS * row + 2, row, poses[row])
    return len(rows)
