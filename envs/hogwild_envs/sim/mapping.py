"""Occupancy maps that agents build from their own depths and poses. Nothing here sees a scene."""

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

RANGE_M = 3.0
UNKNOWN, FREE, OCCUPIED = range(3)
# A cell holds evidence: each view through it takes one away, down to FREE, and each hit adds some.
# So what a noisy reading puts in a doorway is soon cleared, and a wall is not.
HIT_EVIDENCE, MAX_EVIDENCE = 3, 24
GRIDS_PER_ROW = 3  # for each row: its cells, and the blocks of its two crops
LOWEST_M, HIGHEST_M = 0.2, 1.5  # points between these heights are obstacles

CHANNELS = 2  # of a crop: free, and occupied
ONE_FREE, ONE_OCCUPIED = 1, 1 << 16  # a block holds both counts
MAX_BLOCK = 128  # cells across, so that the counts fit

ByteRows = Annotated[NDArray[np.uint8], numba.types.uint8[:, ::1]]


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
        self.grids = new_grids(GRIDS_PER_ROW * rows)
        self._view = new_field_of_view(1, hfov_deg, range_m)
        self._crops = [_new_crop(rows, pixels, width_m) for width_m in (fine_m, coarse_m)]
        self._shape = (rows, pixels, pixels, CHANNELS)

    @property
    def fine(self) -> NDArray[np.uint8]:
        return self._crops[0].pixels.reshape(self._shape)

    @property
    def coarse(self) -> NDArray[np.uint8]:
        return self._crops[1].pixels.reshape(self._shape)

    def clear(self, rows: ArrayLike) -> None:
        erase(self.grids, np.ascontiguousarray(rows, np.bool_).reshape(self._rows))

    def update(self, depths_m: ArrayLike, poses: ArrayLike, rows: ArrayLike) -> None:
        """Add a view to the maps of the flagged `rows`, and crop them.

        `depths_m` [rows, rays] are along the optical axis, left to right. `poses` are x, y and heading.
        """
        depths, where = np.ascontiguousarray(depths_m, np.float32), np.ascontiguousarray(poses, np.float64)
        chosen = np.ascontiguousarray(rows, np.bool_)
        check_views(depths, where, chosen, self._rows)
        if depths.shape[1] != len(self._view.slopes):
            self._view = new_field_of_view(depths.shape[1], self._hfov_deg, self._range_m)
        row = 0
        while row < self._rows:
            self.grids = with_room(self.grids, GRIDS_PER_ROW * self._view.tiles)
            row = _update(self.grids, self._view, *self._crops, depths, where, chosen, row)

    def occupancy(self, row: int) -> Occupancy:
        evidence, first = as_array(self.grids, GRIDS_PER_ROW * row)
        return Occupancy(np.minimum(evidence, OCCUPIED).astype(np.uint8), first)


@dataclass(frozen=True, eq=False)
class _Crop(Bundle):
    """Pictures of each map around its agent, who is in the middle and faces up.

    A crop has a grid of its own that counts the free and occupied cells in blocks about a pixel wide. So a
    pixel averages an area, and misses no thin wall, at the cost of blending four blocks.
    """

    side: int  # in pixels
    block: int  # in cells
    spacing: float  # of the pixels, in blocks
    reach: int  # in blocks, to the corners
    window: Ints  # scratch: the blocks within reach
    pixels: ByteRows  # [rows, side * side * CHANNELS]


def _new_crop(rows: int, side: int, width_m: float) -> _Crop:
    cells = width_m / side / CELL_M
    block = min(max(round(cells), 1), MAX_BLOCK)
    reach = math.ceil(cells / block * (side - 1) / math.sqrt(2) + 0.01) + 1
    window, pixels = np.zeros((2 * reach + 1) ** 2, np.int64), np.zeros((rows, side**2 * CHANNELS), np.uint8)
    return _Crop(side, block, cells / block, reach, window, pixels)


@lean_kernel
def _count_cell(crop: _Crop, grids: TiledGrids, grid: int, i: int, j: int, change: int) -> None:
    block_i, block_j = math.floor((i + 0.5) / crop.block), math.floor((j + 0.5) / crop.block)
    grids.tiles[tile_at(grids, grid, block_i, block_j), within_tile(block_i, block_j)] += change


@lean_kernel
def _draw_crop(crop: _Crop, grids: TiledGrids, grid: int, row: int, pose: Doubles) -> None:
    """Channel 0 is the share that is free. Channel 1 is full where a wall's worth of cells is occupied."""
    x, y = pose[0] / (CELL_M * crop.block) - 0.5, pose[1] / (CELL_M * crop.block) - 0.5
    first_i, first_j = math.floor(x) - crop.reach + 1, math.floor(y) - crop.reach + 1
    width, window = 2 * crop.reach, crop.window
    for j in range(width):
        done = 0
        while done < width:
            i = first_i + done
            tile, start = tile_to_read(grids, grid, i, first_j + j), within_tile(i, first_j + j)
            count = min(TILE - (i & (TILE - 1)), width - done)
            for k in range(count):
                counts = np.int64(grids.tiles[tile, start + np.uint64(k)])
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


@lean_kernel
def _recount(grids: TiledGrids, fine: _Crop, coarse: _Crop, row: int, i: int, j: int, change: int) -> None:
    _count_cell(fine, grids, GRIDS_PER_ROW * row + 1, i, j, change)
    _count_cell(coarse, grids, GRIDS_PER_ROW * row + 2, i, j, change)


@lean_kernel
def _update(
    grids: TiledGrids,
    view: FieldOfView,
    fine: _Crop,
    coarse: _Crop,
    depths_m: SingleRows,
    poses: DoubleRows,
    rows: Flags,
    first_row: int,
) -> int:
    """Returns the row at which the grids ran out of room, or else the number of rows."""
    tiles = grids.tiles
    for row in range(first_row, len(rows)):
        if not rows[row]:
            continue
        if grids.spare[0] < GRIDS_PER_ROW * view.tiles:
            return row
        spans, hits = cells_in_view(view, depths_m[row], poses[row])
        for span in range(spans):
            j, first = np.int64(view.spans[span, 0]), np.int64(view.spans[span, 1])
            tile, start = tile_at(grids, GRIDS_PER_ROW * row, first, j), within_tile(first, j)
            for k in range(view.spans[span, 2] - first):
                evidence = tiles[tile, start + np.uint64(k)]
                if evidence != FREE:
                    tiles[tile, start + np.uint64(k)] = max(int(evidence), OCCUPIED) - 1
                    if evidence <= OCCUPIED:
                        change = ONE_FREE if evidence == UNKNOWN else ONE_FREE - ONE_OCCUPIED
                        _recount(grids, fine, coarse, row, first + k, j, change)
        for hit in range(hits):
            i, j = np.int64(view.hits[hit, 0]), np.int64(view.hits[hit, 1])
            tile, cell = tile_at(grids, GRIDS_PER_ROW * row, i, j), within_tile(i, j)
            evidence = tiles[tile, cell]
            tiles[tile, cell] = min(int(evidence) + HIT_EVIDENCE, MAX_EVIDENCE)
            if evidence < OCCUPIED:
                _recount(grids, fine, coarse, row, i, j, ONE_OCCUPIED - ONE_FREE * (evidence == FREE))
        _draw_crop(fine, grids, GRIDS_PER_ROW * row + 1, row, poses[row])
        _draw_crop(coarse, grids, GRIDS_PER_ROW * row + 2, row, poses[row])
    return len(rows)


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
