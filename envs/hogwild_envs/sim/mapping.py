"""Pictures of a map around its agent, who is in the middle and faces up.

A crop has a sheet of its own that counts the free and occupied cells in blocks about a pixel wide. So a
pixel averages an area, and misses no thin wall, at the cost of blending four blocks.
"""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.jit import kernel
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Doubles, Flags, Ints, SingleRows, lean_kernel
from hogwild_envs.sim.grid import (
    CELL_M,
    TILE,
    FieldOfView,
    TiledGrids,
    as_array,
    cells_in_view,
    check_views,
    erase,
    new_field_of_view,
    new_grids,
    tile_at,
    tile_to_read,
    with_room,
    within_tile,
)

CHANNELS = 2
ONE_FREE, ONE_OCCUPIED = 1, 1 << 16  # a block holds both counts
MAX_BLOCK = 128  # cells across, so that the counts fit

ByteRows = Annotated[NDArray[np.uint8], numba.types.uint8[:, ::1]]


@dataclass(frozen=True, eq=False)
class Crop(Bundle):
    side: int  # in pixels
    block: int  # in cells
    spacing: float  # of the pixels, in blocks
    reach: int  # in blocks, to the corners
    window: Ints  # scratch: the blocks within reach
    pixels: ByteRows  # [rows, side * side * CHANNELS]


def new_crop(rows: int, side: int, width_m: float) -> Crop:
    cells = width_m / side / CELL_M
    block = min(max(round(cells), 1), MAX_BLOCK)
    reach = math.ceil(cells / block * (side - 1) / math.sqrt(2) + 0.01) + 1
    window, pixels = np.zeros((2 * reach + 1) ** 2, np.int64), np.zeros((rows, side**2 * CHANNELS), np.uint8)
    return Crop(side, block, cells / block, reach, window, pixels)


@lean_kernel
def count_cell(crop: Crop, sheets: TiledGrids, sheet: int, i: int, j: int, change: int) -> None:
    block_i, block_j = math.floor((i + 0.5) / crop.block), math.floor((j + 0.5) / crop.block)
    sheets.tiles[tile_at(sheets, sheet, block_i, block_j), within_tile(block_i, block_j)] += change


@lean_kernel
def draw(crop: Crop, sheets: TiledGrids, sheet: int, row: int, pose: Doubles) -> None:
    """Channel 0 is the share that is free. Channel 1 is full where a wall's worth of cells is occupied."""
    x, y = pose[0] / (CELL_M * crop.block) - 0.5, pose[1] / (CELL_M * crop.block) - 0.5
    first_i, first_j = math.floor(x) - crop.reach + 1, math.floor(y) - crop.reach + 1
    width, window = 2 * crop.reach, crop.window
    for j in range(width):
        done = 0
        while done < width:
            i = first_i + done
            tile, start = tile_to_read(sheets, sheet, i, first_j + j), within_tile(i, first_j + j)
            count = min(TILE - (i & (TILE - 1)), width - done)
            for k in range(count):
                counts = np.int64(sheets.tiles[tile, start + np.uint64(k)])
                # With the counts far apart, one multiplication weighs both.
                window[np.uint64(j * width + done + k)] = (counts & 0xFFFF) | (counts >> 16 << 32)
            done += count

    # Positions have 16 bits after the point, and weights 8.
    cos, sin = math.cos(pose[2]) * crop.spacing * 65536, math.sin(pose[2]) * crop.spacing * 65536
    middle = (crop.side - 1) / 2
    free_scale, wall_scale = (255 << 16) // crop.block**2 + 1, (255 << 16) // crop.block + 1
    pixels, right_x, right_y = crop.pixels[row], round(sin), round(-cos)
    for line in range(crop.side):
        u = round((x - first_i) * 65536 + (middle - line) * cos - middle * sin)
        v = round((y - first_j) * 65536 + (middle - line) * sin + middle * cos)
        for column in range(crop.side):
            at = np.uint64((v >> 16) * width + (u >> 16))
            above, one = at + np.uint64(width), np.uint64(1)
            if window[at] | window[at + one] | window[above] | window[above + one]:  # most are unknown
                across, up = (u >> 8) & 255, (v >> 8) & 255
                low = (window[at] << 8) + (window[at + one] - window[at]) * across
                high = (window[above] << 8) + (window[above + one] - window[above]) * across
                blend = (low << 8) + (high - low) * up
                free, walls = ((blend & 0xFFFFFFFF) * free_scale) >> 32, ((blend >> 32) * wall_scale) >> 32
            else:
                free = walls = 0
            pixel = np.uint64(CHANNELS * (line * crop.side + column))
            pixels[pixel], pixels[pixel + one] = min(free, 255), min(walls, 255)
            u, v = u + right_x, v + right_y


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

    def __init__(
        self,
        rows: int,
        *,
        pixels: int,
        fine_m: float,
        coarse_m: float,
        hfov_deg: float,
        range_m: float = RANGE_M,
    ) -> None:
        self._rows, self._hfov_deg, self._range_m = rows, hfov_deg, range_m
        self._sheets = new_grids(SHEETS * rows)
        self._sight = new_field_of_view(1, hfov_deg, range_m)
        self._crops = [new_crop(rows, pixels, width_m) for width_m in (fine_m, coarse_m)]
        self._shape = (rows, pixels, pixels, CHANNELS)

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
            self._sight = new_field_of_view(depths.shape[1], self._hfov_deg, self._range_m)
        row = 0
        while row < self._rows:
            self._sheets = with_room(self._sheets, SHEETS * self._sight.tiles)
            row = _update(self._sheets, self._sight, *self._crops, depths, where, chosen, row)

    def occupancy(self, row: int) -> Occupancy:
        evidence, first = as_array(self._sheets, SHEETS * row)
        return Occupancy(np.minimum(evidence, OCCUPIED).astype(np.uint8), first)


@lean_kernel
def _recount(sheets: TiledGrids, fine: Crop, coarse: Crop, row: int, i: int, j: int, change: int) -> None:
    count_cell(fine, sheets, SHEETS * row + 1, i, j, change)
    count_cell(coarse, sheets, SHEETS * row + 2, i, j, change)


@lean_kernel
def _update(
    sheets: TiledGrids,
    sight: FieldOfView,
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
        spans, hits = cells_in_view(sight, depths_m[row], poses[row])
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


LOWEST_M, HIGHEST_M = 0.2, 1.5  # points between these heights are obstacles


def nearest_obstacles(depths_m: ArrayLike, *, hfov_deg: float, camera_height_m: float) -> NDArray[np.float32]:
    """[B, W] from the [B, H, W] depths of a level camera with square pixels, in which 0 is no reading.

    A column without an obstacle is free as far as its farthest reading.
    """
    images = np.ascontiguousarray(depths_m, np.float32)
    _, height, width = images.shape
    rises = math.tan(math.radians(hfov_deg) / 2) * (height - 1 - 2 * np.arange(height)) / width
    return _nearest(images, rises.astype(np.float32), np.float32(camera_height_m))


@kernel
def _nearest(images: np.ndarray, rises: np.ndarray, eye_m: float) -> np.ndarray:
    count, height, width = images.shape
    nearest, farthest = np.full((count, width), np.inf, np.float32), np.zeros((count, width), np.float32)
    for image in range(count):
        for line in range(height):
            for column in range(width):
                depth_m = images[image, line, column]
                height_m = eye_m + depth_m * rises[line]
                if (depth_m > 0) & (height_m >= LOWEST_M) & (height_m <= HIGHEST_M):
                    nearest[image, column] = min(nearest[image, column], depth_m)
                if depth_m > farthest[image, column]:
                    farthest[image, column] = depth_m
    return np.where(nearest < np.inf, nearest, farthest)
