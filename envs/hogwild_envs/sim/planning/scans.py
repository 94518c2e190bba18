"""Adding a fan of ranges to a map of obstacles: clearing what the rays pass, and marking what they hit."""

import math
from dataclasses import dataclass

import numpy as np

from hogwild_envs.sim.bundle import Bundle, Doubles, Singles, lean_kernel
from hogwild_envs.sim.grid import CELL_M, HIT_SPACING
from hogwild_envs.sim.lanes import first_lane
from hogwild_envs.sim.planning.obstacle_map import (
    CLEARED,
    FELT,
    SEEN,
    SPOT_M,
    SPOTS,
    SURE,
    ObstacleMaps,
    add_obstacle,
    read_cell,
    remove_spots,
    spot_place,
    write_cell,
)
from hogwild_envs.sim.rays import Fan

RANGE_M = 10.0
MOST_ERROR_M = 0.35  # a reading whose deviation is larger is not mapped
SHORT_M = 0.08  # a ray clears nothing this near its end, where it may graze the surface that it hits
NEIGHBOURS, SAME_DEVIATIONS = 2, 4.0  # either side of a noisy reading, and how far off they may be
CLOSE_M = 0.2  # hits this near each other are joined,
APART_M, IN_LINE_M = 0.55, 0.04  # and so are ones this far apart, if a third is this near their line


@dataclass(frozen=True, eq=False)
class Scanner(Bundle):
    """A range sensor as its owner knows it, and scratch memory for one thread."""

    ahead: Doubles  # unit vectors along the rays, in order of their angle
    left: Doubles
    lengths: Doubles  # metres along each ray for one unit of its reading
    least: float  # readings up to this are no reading
    most: float  # and from this on, no hit
    noise: float  # the deviation of a reading, as a share of it
    blind_m: float  # nearer than this, it may look over a low obstacle
    range_m: float  # nothing farther is mapped
    ranges_m: Doubles


def new_scanner(fan: Fan, *, noise: float = 0.0, least: float = 0.0, blind_m: float = 0.0) -> Scanner:
    lengths = np.abs(fan.directions)
    most = 0.999 * fan.max_depth_m * (1 - min(3 * noise, 0.5))
    range_m = min(RANGE_M, MOST_ERROR_M / noise) if noise else RANGE_M
    unit = fan.directions / lengths
    return Scanner(unit.real, unit.imag, lengths, least, most, noise, blind_m, range_m, np.zeros(fan.rays))


@lean_kernel
def add_scan(maps: ObstacleMaps, row: int, scanner: Scanner, readings: Singles, pose: Doubles) -> None:
    _find_ranges(scanner, readings)
    x, y, cos, sin = pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2])
    for ray in range(len(readings)):
        ahead, left = scanner.ahead[ray], scanner.left[ray]
        dx, dy = ahead * cos - left * sin, ahead * sin + left * cos
        free_m = min(scanner.ranges_m[ray] * (1 - scanner.noise) - SHORT_M, scanner.range_m)
        _clear_ray(maps, row, x, y, dx, dy, scanner.blind_m, free_m)

    last_x = last_y = 0.0
    for ray in range(len(readings)):
        if not _is_hit(scanner, readings, ray):
            continue
        ahead_m, left_m = _end(scanner, ray)
        hit_x, hit_y = x + ahead_m * cos - left_m * sin, y + ahead_m * sin + left_m * cos
        add_obstacle(maps, row, hit_x, hit_y, SURE if scanner.noise * scanner.ranges_m[ray] < SPOT_M else 0)
        if ray and _is_hit(scanner, readings, ray - 1) and _is_one_surface(scanner, ray):
            _join(maps, row, hit_x, hit_y, last_x - hit_x, last_y - hit_y)
        last_x, last_y = hit_x, hit_y


@lean_kernel
def _join(maps: ObstacleMaps, row: int, x: float, y: float, dx: float, dy: float) -> None:
    """Guess at the surface between two hits, except where rays have shown better."""
    parts = math.ceil(math.hypot(dx, dy) / (HIT_SPACING * CELL_M))
    for part in range(1, parts):
        at_x, at_y = x + dx * part / parts, y + dy * part / parts
        if not read_cell(maps, row, math.floor(at_x / CELL_M), math.floor(at_y / CELL_M)) & (SPOTS | CLEARED):
            add_obstacle(maps, row, at_x, at_y, 0)


@lean_kernel
def _find_ranges(scanner: Scanner, readings: Singles) -> None:
    """Noisy readings are averaged with each pair of neighbours that seems to lie on the same surface.

    It is their inverses that are averaged, as those change evenly along a flat wall.
    """
    for ray in range(len(readings)):
        reading = np.float64(readings[ray])
        if not reading > scanner.least:
            scanner.ranges_m[ray] = 0
            continue
        total, count = 1 / reading, 1
        pairs = min(NEIGHBOURS, ray, len(readings) - 1 - ray) if scanner.noise else 0
        for apart in range(1, pairs + 1):
            one, other = 1 / np.float64(readings[ray - apart]), 1 / np.float64(readings[ray + apart])
            if not max(abs(one * reading - 1), abs(other * reading - 1)) < SAME_DEVIATIONS * scanner.noise:
                break
            total, count = total + one + other, count + 2
        scanner.ranges_m[ray] = count / total * scanner.lengths[ray]


@lean_kernel
def _is_hit(scanner: Scanner, readings: Singles, ray: int) -> bool:
    return readings[ray] < scanner.most and 0 < scanner.ranges_m[ray] < scanner.range_m


@lean_kernel
def _end(scanner: Scanner, ray: int) -> tuple[float, float]:
    return scanner.ranges_m[ray] * scanner.ahead[ray], scanner.ranges_m[ray] * scanner.left[ray]


@lean_kernel
def _is_one_surface(scanner: Scanner, ray: int) -> bool:
    """Whether a ray and the one before it end close together, or in line with a third."""
    (ax, ay), (bx, by) = _end(scanner, ray - 1), _end(scanner, ray)
    gap_m = math.hypot(bx - ax, by - ay)
    if gap_m < CLOSE_M:
        return True
    if gap_m < APART_M:
        for third in (ray - 2, ray + 1):
            if 0 <= third < len(scanner.ranges_m):
                x, y = _end(scanner, third)
                if abs((bx - ax) * (y - ay) - (by - ay) * (x - ax)) < IN_LINE_M * gap_m:
                    return True
    return False


@lean_kernel
def _clear_ray(
    maps: ObstacleMaps, row: int, x: float, y: float, dx: float, dy: float, blind_m: float, free_m: float
) -> None:
    for step in range(1, math.ceil(free_m / CELL_M)):
        i, j = math.floor(x / CELL_M + step * dx), math.floor(y / CELL_M + step * dy)
        cell = read_cell(maps, row, i, j)
        if not cell & SEEN:
            write_cell(maps, row, i, j, cell | SEEN)
        if cell & SPOTS and not cell & FELT:
            width_m = SPOT_M / 2 if cell & SURE else CELL_M / 2
            left, passed = cell & SPOTS, 0
            while left:
                spot = np.int64(first_lane(left))
                left &= left - 1
                spot_x, spot_y = spot_place(i, j, spot)
                along_m, aside_m = (
                    (spot_x - x) * dx + (spot_y - y) * dy,
                    (spot_y - y) * dx - (spot_x - x) * dy,
                )
                passed |= (blind_m < along_m < free_m and abs(aside_m) < width_m) << spot
            if passed:
                remove_spots(maps, row, i, j, passed)
