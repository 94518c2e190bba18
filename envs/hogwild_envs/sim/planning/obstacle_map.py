"""A map of obstacles, built from range readings, that knows how much room there is at each cell.

Whether a body fits through a gap is a matter of centimetres, and a grid that fine would be slow to search. So
a cell notes which of its 4 x 4 *spots* hold an obstacle, and how near its centre is to the nearest such spot.
"""

import math
from dataclasses import dataclass

import numpy as np

from hogwild_envs.sim.bundle import Bundle, DoubleRows, Doubles, IntRows, lean_kernel
from hogwild_envs.sim.grid import (
    CELL_M,
    TILE,
    TiledGrids,
    as_array,
    new_grids,
    tile_at,
    tile_to_read,
    within_tile,
)
from hogwild_envs.sim.lanes import first_lane
from hogwild_envs.sim.mapping import FREE, OCCUPIED, UNKNOWN, Occupancy

SPOTS_ACROSS = 4
SPOT_M = CELL_M / SPOTS_ACROSS
ROOMY_M = 0.15  # more room than this beside the body is not told apart
HALO_M = 1.1  # what has not been seen, this near to an obstacle, may well be more of it

# The bits of a cell.
SPOTS = 0xFFFF
NEARNESS_SHIFT, NEAREST = 16, 255  # 0 is out of any obstacle's reach
SEEN = 1 << 24  # a ray has passed through it
SURE = 1 << 25  # a precise reading has ended in it
FELT = 1 << 26  # the body has met something in it, which rays may pass over
CLEARED = 1 << 27  # a ray has passed where an obstacle was thought to be
HALO_SHIFT, FULL_HALO = 28, 15  # nearness again, coarse and reaching farther; it is never taken back


@dataclass(frozen=True, eq=False)
class ObstacleMaps(Bundle):
    """A map for each row of a batch."""

    grids: TiledGrids
    boxes: IntRows  # around each map's obstacles: the lowest i and j, and the highest
    reach_m: float  # of an obstacle's nearness
    reach: int  # the same in cells
    stamps: IntRows  # for each spot, the nearness that it gives to the square of cells around its own
    halo: IntRows  # that an obstacle gives to the square of cells around it


def new_maps(rows: int, radius_m: float) -> ObstacleMaps:
    reach_m = radius_m + ROOMY_M
    reach = math.ceil(reach_m / CELL_M - 0.5)
    spots = (np.arange(SPOTS_ACROSS) + 0.5) * SPOT_M
    cells = (np.arange(-reach, reach + 1) + 0.5) * CELL_M
    apart_m = abs(_square(spots)[:, None] - _square(cells))
    stamps = np.rint(NEAREST * (1 - apart_m / reach_m).clip(0))
    side = np.arange(-round(HALO_M / CELL_M), round(HALO_M / CELL_M) + 1) * CELL_M
    halo = np.ceil(FULL_HALO * (1 - np.hypot(side, side[:, None]) / HALO_M).clip(0))
    return ObstacleMaps(new_grids(rows), np.zeros((rows, 4), np.int32), reach_m, reach, stamps, halo)


def as_occupancy(maps: ObstacleMaps, row: int) -> Occupancy:
    """For pictures."""
    cells, first = as_array(maps.grids, row)
    states = np.select([cells & SPOTS != 0, cells & SEEN != 0], [OCCUPIED, FREE], UNKNOWN)
    return Occupancy(states.astype(np.uint8), first)


def _square(side: Doubles) -> np.ndarray:
    return (side + 1j * side[:, None]).ravel()


def tiles_within(maps: ObstacleMaps, range_m: float) -> int:
    """The most tiles that obstacles this near to one place can touch."""
    return (2 * (math.ceil(range_m / CELL_M) + max(maps.reach, len(maps.halo) // 2) + 1) // TILE + 2) ** 2


@lean_kernel
def read_cell(maps: ObstacleMaps, row: int, i: int, j: int) -> np.int64:
    return np.int64(maps.grids.tiles[tile_to_read(maps.grids, row, i, j), within_tile(i, j)])


@lean_kernel
def write_cell(maps: ObstacleMaps, row: int, i: int, j: int, cell: np.int64) -> None:
    maps.grids.tiles[tile_at(maps.grids, row, i, j), within_tile(i, j)] = cell


@lean_kernel
def nearness(cell: np.int64) -> np.int64:
    return cell >> NEARNESS_SHIFT & NEAREST


@lean_kernel
def spot_place(i: int, j: int, spot: int) -> tuple[float, float]:
    across, up = spot % SPOTS_ACROSS + 0.5, spot // SPOTS_ACROSS + 0.5
    return i * CELL_M + across * SPOT_M, j * CELL_M + up * SPOT_M


@lean_kernel
def clearance(maps: ObstacleMaps, row: int, x: float, y: float) -> float:
    """The distance to the nearest obstacle, up to `reach_m`, blended from the four cells around the point."""
    u, v = x / CELL_M - 0.5, y / CELL_M - 0.5
    i, j = math.floor(u), math.floor(v)
    u, v = u - i, v - j
    low = (1 - u) * nearness(read_cell(maps, row, i, j)) + u * nearness(read_cell(maps, row, i + 1, j))
    j += 1
    high = (1 - u) * nearness(read_cell(maps, row, i, j)) + u * nearness(read_cell(maps, row, i + 1, j))
    return maps.reach_m * (1 - ((1 - v) * low + v * high) / NEAREST)


@lean_kernel
def _stamp(maps: ObstacleMaps, row: int, i: int, j: int, spot: int, box: tuple[int, int, int, int]) -> None:
    """Spread a spot's nearness over those of the cells around it that lie in the box."""
    reach = maps.reach
    for other_j in range(max(j - reach, box[1]), min(j + reach, box[3]) + 1):
        line = (other_j - j + reach) * (2 * reach + 1) + reach - i
        for other_i in range(max(i - reach, box[0]), min(i + reach, box[2]) + 1):
            cell = read_cell(maps, row, other_i, other_j)
            gain = maps.stamps[spot, np.uint64(line + other_i)] - nearness(cell)
            if gain > 0:
                write_cell(maps, row, other_i, other_j, cell + (gain << NEARNESS_SHIFT))


@lean_kernel
def add_obstacle(maps: ObstacleMaps, row: int, x: float, y: float, flags: int) -> None:
    across, up = math.floor(x / SPOT_M), math.floor(y / SPOT_M)
    i, j = across // SPOTS_ACROSS, up // SPOTS_ACROSS
    spot, cell = up % SPOTS_ACROSS * SPOTS_ACROSS + across % SPOTS_ACROSS, read_cell(maps, row, i, j)
    write_cell(maps, row, i, j, cell | flags | 1 << spot)
    if not cell >> spot & 1:
        box, reach = maps.boxes[row], maps.reach
        box[0], box[1], box[2], box[3] = min(box[0], i), min(box[1], j), max(box[2], i), max(box[3], j)
        _stamp(maps, row, i, j, spot, (i - reach, j - reach, i + reach, j + reach))
        middle = len(maps.halo) // 2
        if cell >> HALO_SHIFT < maps.halo[middle, middle + 1]:  # or a neighbour's halo will do
            _add_halo(maps, row, i - middle, j - middle)


@lean_kernel
def _add_halo(maps: ObstacleMaps, row: int, first_i: int, first_j: int) -> None:
    tiles, side = maps.grids.tiles, len(maps.halo)
    for j in range(side):
        done = 0
        while done < side:
            i = first_i + done
            tile, start = tile_at(maps.grids, row, i, first_j + j), within_tile(i, first_j + j)
            count = min(TILE - (i & (TILE - 1)), side - done)
            for k in range(count):
                place, halo = start + np.uint64(k), np.int64(maps.halo[j, np.uint64(done + k)])
                cell = np.int64(tiles[tile, place])
                tiles[tile, place] = max(cell, cell & (1 << HALO_SHIFT) - 1 | halo << HALO_SHIFT)
            done += count


@lean_kernel
def remove_spots(maps: ObstacleMaps, row: int, i: int, j: int, spots: int) -> None:
    """Take these spots from a cell, and work out the nearness around it afresh."""
    cell, reach = read_cell(maps, row, i, j) & ~spots, maps.reach
    write_cell(maps, row, i, j, cell if cell & SPOTS else cell & ~(SURE | FELT) | CLEARED)
    box = (i - reach, j - reach, i + reach, j + reach)
    for other_j in range(j - reach, j + reach + 1):
        for other_i in range(i - reach, i + reach + 1):
            other = read_cell(maps, row, other_i, other_j)
            if nearness(other):
                write_cell(maps, row, other_i, other_j, other & ~(NEAREST << NEARNESS_SHIFT))
    for other_j in range(j - 2 * reach, j + 2 * reach + 1):
        for other_i in range(i - 2 * reach, i + 2 * reach + 1):
            left = read_cell(maps, row, other_i, other_j) & SPOTS
            while left:
                _stamp(maps, row, other_i, other_j, np.int64(first_lane(left)), box)
                left &= left - 1


@lean_kernel
def clear_disc(maps: ObstacleMaps, row: int, x: float, y: float, radius_m: float) -> None:
    """Remove the obstacles from a disc that is known to be free."""
    for j in range(math.floor((y - radius_m) / CELL_M), math.floor((y + radius_m) / CELL_M) + 1):
        for i in range(math.floor((x - radius_m) / CELL_M), math.floor((x + radius_m) / CELL_M) + 1):
            left, inside = read_cell(maps, row, i, j) & SPOTS, 0
            while left:
                spot = np.int64(first_lane(left))
                left &= left - 1
                spot_x, spot_y = spot_place(i, j, spot)
                inside |= ((spot_x - x) ** 2 + (spot_y - y) ** 2 < radius_m**2) << spot
            if inside:
                remove_spots(maps, row, i, j, inside)


@lean_kernel
def list_obstacles(maps: ObstacleMaps, row: int, x: float, y: float, range_m: float, out: DoubleRows) -> int:
    """Write the obstacles in the square around a point, relative to it, and return how many fitted."""
    count = 0
    for j in range(math.floor((y - range_m) / CELL_M), math.floor((y + range_m) / CELL_M) + 1):
        for i in range(math.floor((x - range_m) / CELL_M), math.floor((x + range_m) / CELL_M) + 1):
            left = read_cell(maps, row, i, j) & SPOTS
            while left and count < len(out):
                spot_x, spot_y = spot_place(i, j, np.int64(first_lane(left)))
                left &= left - 1
                out[count, 0], out[count, 1] = spot_x - x, spot_y - y
                count += 1
    return count
