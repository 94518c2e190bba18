"""Pictures of a map around its agent, who is in the middle and faces up.

A crop has a sheet of its own that counts the free and occupied cells in blocks about a pixel wide. So a
pixel averages an area, and misses no thin wall, at the cost of blending four blocks.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_envs.sim.bundle import Bundle, Doubles, Ints, lean_kernel
from hogwild_envs.sim.sheets import TILE, Sheets, tile_at, tile_to_read, within_tile
from hogwild_envs.sim.sight import CELL_M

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
def count_cell(crop: Crop, sheets: Sheets, sheet: int, i: int, j: int, change: int) -> None:
    block_i, block_j = math.floor((i + 0.5) / crop.block), math.floor((j + 0.5) / crop.block)
    sheets.tiles[tile_at(sheets, sheet, block_i, block_j), within_tile(block_i, block_j)] += change


@lean_kernel
def draw(crop: Crop, sheets: Sheets, sheet: int, row: int, pose: Doubles) -> None:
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
