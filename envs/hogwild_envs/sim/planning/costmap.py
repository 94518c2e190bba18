"""The compiled twin of `hogwild_driver.costmap`, for a batch of robots."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_driver.cost_field import DIAGONAL, MOVES, STRAIGHT, UNREACHED
from hogwild_driver.costmap import (
    DENSE_M,
    EDGE,
    FAR,
    FEATURES,
    FREE,
    KEPT_BELOW,
    KEPT_SHARE,
    LOOK_AHEAD,
    MARGIN,
    OCCUPIED,
    PINCH,
    PLAIN_PRICE,
    ROUTE_CELLS,
    SIDE,
    SPARED_SHARE,
    SPREAD,
    UNKNOWN,
    cell_and_prices,
)
from hogwild_envs.jit import kernel
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Singles, lean_kernel
from hogwild_envs.sim.mapping import ByteRows
from hogwild_envs.sim.planning.cost_field import CostGrid, ShortRows, new_cost_grid, solve, span

NOTES = np.dtype(
    [
        ("first_i", np.int64),  # the window's corner
        ("first_j", np.int64),
        *((name, np.int64) for name in ("low_i", "low_j", "high_i", "high_j")),  # around its obstacles
        ("points", np.int64),  # in the route
        ("passed", np.int64),  # the one that the robot is nearest to
        ("cost_m", np.float64),
    ]
)
Notes = Annotated[NDArray[np.void], numba.from_dtype(NOTES)[::1]]


@dataclass(frozen=True, eq=False)
class Costmaps(Bundle):
    cell_m: float
    prices: ShortRows  # by a cell's state, and by the square of its distance in cells from an obstacle
    notes: Notes
    cells: ByteRows  # [robots * SIDE, SIDE], by j and i
    routes: DoubleRows  # [robots * ROUTE_CELLS, 2], in metres
    # Scratch, for one thread:
    nearest: ByteRows
    across: ByteRows
    grid: CostGrid
    turned: CostGrid


def new_costmaps(size: int, half_width_m: float) -> Costmaps:
    cell_m, prices = cell_and_prices(half_width_m)
    return Costmaps(
        cell_m=cell_m,
        prices=prices,
        notes=np.zeros(size, NOTES),
        cells=np.zeros((size * SIDE, SIDE), np.uint8),
        routes=np.zeros((size * ROUTE_CELLS, 2)),
        nearest=np.zeros((SIDE, SIDE + 2 * SPREAD), np.uint8),
        across=np.zeros((SIDE + 2 * SPREAD, SIDE), np.uint8),
        grid=new_cost_grid(SIDE),
        turned=new_cost_grid(SIDE),
    )


@kernel(inline="always")
def own_cells(maps: Costmaps, row: int) -> ByteRows:
    return maps.cells[row * SIDE : (row + 1) * SIDE]


@lean_kernel
def _window_for(maps: Costmaps, place_m: float, goal_m: float) -> int:
    """Along one axis: the window's first cell, so that the robot has room and the goal is in it if it can."""
    towards = min(max((goal_m - place_m) / maps.cell_m / 2, -EDGE), EDGE)
    return math.floor(place_m / maps.cell_m + towards) - SIDE // 2


@lean_kernel
def begin_map(maps: Costmaps, row: int, goal_x: float, goal_y: float) -> None:
    """For a robot at (0, 0)."""
    notes = maps.notes[row]
    notes.first_i, notes.first_j = _window_for(maps, 0.0, goal_x), _window_for(maps, 0.0, goal_y)
    notes.low_i, notes.low_j, notes.high_i, notes.high_j = SIDE, SIDE, 0, 0
    notes.points = 0
    own_cells(maps, row).fill(UNKNOWN)


@lean_kernel
def follow_robot(maps: Costmaps, row: int, x: float, y: float, goal_x: float, goal_y: float) -> None:
    """Move the window, if the robot is near its edge."""
    notes, cells, old = maps.notes[row], own_cells(maps, row), maps.across
    i, j = x / maps.cell_m - notes.first_i, y / maps.cell_m - notes.first_j
    if min(i, j) >= EDGE and max(i, j) < SIDE - EDGE:
        return
    by_i, by_j = _window_for(maps, x, goal_x) - notes.first_i, _window_for(maps, y, goal_y) - notes.first_j
    for line in range(SIDE):
        for column in range(SIDE):
            old[line, column] = cells[line, column]
    notes.first_i, notes.first_j = notes.first_i + by_i, notes.first_j + by_j
    notes.low_i, notes.low_j, notes.high_i, notes.high_j = SIDE, SIDE, 0, 0
    for line in range(SIDE):
        for column in range(SIDE):
            is_kept = 0 <= line + by_j < SIDE and 0 <= column + by_i < SIDE
            cells[line, column] = old[line + by_j, column + by_i] if is_kept else UNKNOWN
            if cells[line, column] == OCCUPIED:
                _include(notes, column, line)


@lean_kernel
def _include(notes: Any, i: int, j: int) -> None:
    notes.low_i, notes.high_i = min(notes.low_i, i), max(notes.high_i, i)
    notes.low_j, notes.high_j = min(notes.low_j, j), max(notes.high_j, j)


@lean_kernel
def mark_obstacle(maps: Costmaps, row: int, x: float, y: float) -> None:
    notes = maps.notes[row]
    i, j = math.floor(x / maps.cell_m) - notes.first_i, math.floor(y / maps.cell_m) - notes.first_j
    if 0 <= i < SIDE and 0 <= j < SIDE:
        maps.cells[row * SIDE + j, i] = OCCUPIED
        _include(notes, i, j)


@lean_kernel
def clear_ray(maps: Costmaps, row: int, x: float, y: float, dx: float, dy: float, range_m: float) -> None:
    """(dx, dy) is a unit vector."""
    notes, cells = maps.notes[row], own_cells(maps, row)
    from_i, from_j = x / maps.cell_m - notes.first_i, y / maps.cell_m - notes.first_j
    for step in range(int((range_m - SPARED_SHARE * max(range_m - DENSE_M, 0.0)) / maps.cell_m) + 1):
        i, j = from_i + step * dx, from_j + step * dy
        if 0 <= i < SIDE and 0 <= j < SIDE:
            cells[np.uint64(j), np.uint64(i)] = FREE


@lean_kernel
def plan_route(maps: Costmaps, row: int, x: float, y: float, goal_x: float, goal_y: float) -> None:
    """A goal outside the window is taken to be where the straight line to it leaves."""
    notes, grid = maps.notes[row], maps.grid
    at_i, at_j = x / maps.cell_m - notes.first_i, y / maps.cell_m - notes.first_j
    to_i, to_j, share = (goal_x - x) / maps.cell_m, (goal_y - y) / maps.cell_m, 1.0
    for place, way in ((at_i, to_i), (at_j, to_j)):
        share = min(share, (SIDE - 2 - place if way > 0 else place - 2) / (abs(way) + 1e-9))
    i, j, goal_i, goal_j = int(at_i), int(at_j), int(at_i + share * to_i), int(at_j + share * to_j)
    first_i, width = span(notes.low_i, notes.high_i, i, goal_i, MARGIN, SIDE)
    first_j, height = span(notes.low_j, notes.high_j, j, goal_j, MARGIN, SIDE)
    _set_prices(maps, own_cells(maps, row)[first_j : first_j + height], first_i, width)
    route = maps.routes[row * ROUTE_CELLS : (row + 1) * ROUTE_CELLS]
    for k in range(notes.points):
        column = math.floor(route[k, 0] / maps.cell_m) - notes.first_i - first_i
        line = math.floor(route[k, 1] / maps.cell_m) - notes.first_j - first_j
        if 0 <= column < width and 0 <= line < height and grid.prices[line, column] < KEPT_BELOW:
            grid.prices[line, column] = math.ceil(KEPT_SHARE * grid.prices[line, column])
    grid.costs[goal_j - first_j, goal_i - first_i] = 0
    solve(grid, maps.turned, height, width)

    i, j = i - first_i, j - first_j
    notes.cost_m = grid.costs[j, i] * maps.cell_m / (PLAIN_PRICE * STRAIGHT)
    notes.cost_m += (1 - share) * math.hypot(goal_x - x, goal_y - y)
    notes.points = notes.passed = 0
    while notes.points < ROUTE_CELLS:
        route[notes.points, 0] = (notes.first_i + first_i + i + 0.5) * maps.cell_m
        route[notes.points, 1] = (notes.first_j + first_j + j + 0.5) * maps.cell_m
        notes.points += 1
        across, up = _next_move(grid, i, j, notes.points)
        if grid.costs[j + up, i + across] >= grid.costs[j, i]:
            break
        i, j = i + across, j + up


@lean_kernel
def _set_prices(maps: Costmaps, lines: ByteRows, first_i: int, width: int) -> None:
    """From the distances to obstacles, which are found along the lines and then across them."""
    nearest, across, grid, height = maps.nearest, maps.across, maps.grid, len(lines)
    across[: height + 2 * SPREAD].fill(FAR)
    for j in range(height):
        cells, line, out = lines[j, first_i:], nearest[j], across[j + SPREAD]
        line.fill(FAR)
        for i in range(np.uint64(width)):
            line[i + np.uint64(SPREAD)] = 0 if cells[i] == OCCUPIED else FAR
        for shift in range(1, 2 * SPREAD):
            _lower(out, line[shift:], np.uint8((shift - SPREAD) ** 2), width)
    for j in range(height):
        cells, out = lines[j, first_i:], nearest[j]
        out.fill(FAR)
        for shift in range(1, 2 * SPREAD):
            _lower(out, across[j + shift], np.uint8((shift - SPREAD) ** 2), width)
        for i in range(np.uint64(width)):
            grid.prices[np.uint64(j), i] = maps.prices[cells[i], out[i]]
            grid.pinches[np.uint64(j), i] = PINCH * (cells[i] == OCCUPIED)
        grid.costs[j].fill(UNREACHED)


@lean_kernel
def _lower(out: np.ndarray, values: np.ndarray, added: np.uint8, width: int) -> None:
    for i in range(np.uint64(min(width + 31 & -32, SIDE))):  # whole vectors leave no slow remainder
        out[i] = min(out[i], np.uint8(values[i] + added))


@lean_kernel
def _next_move(grid: CostGrid, i: int, j: int, step: int) -> tuple[int, int]:
    best, least = 0, 4 * UNREACHED
    for move in range(len(MOVES)):
        across, up = MOVES[move]
        cost = grid.costs[j + up, i + across] + grid.prices[j, i] * (STRAIGHT if move < 4 else DIAGONAL)
        cost += min(grid.pinches[j, i + across], grid.pinches[j + up, i]) * (move >= 4)
        # Ties go to straight and diagonal moves in turn, which keeps near the straight line.
        cost = 2 * cost + ((move < 4) == (step % 2 == 0))
        if cost < least:
            best, least = move, cost
    return MOVES[best]


@lean_kernel
def route_point(maps: Costmaps, row: int, ahead: int, goal_x: float, goal_y: float) -> tuple[float, float]:
    """The point so many cells beyond the robot's. A route that was not cut short ends at the goal."""
    notes = maps.notes[row]
    index = min(notes.passed + ahead, notes.points - 1)
    if index == notes.points - 1 and notes.points < ROUTE_CELLS:
        return goal_x, goal_y
    return maps.routes[row * ROUTE_CELLS + index, 0], maps.routes[row * ROUTE_CELLS + index, 1]


@lean_kernel
def show_route(
    maps: Costmaps,
    row: int,
    pose: tuple[float, float, float, float],
    goal_x: float,
    goal_y: float,
    out: Singles,
) -> None:
    """Write the cosine and sine of each bearing along the route, and then the logarithm of its cost."""
    (x, y, cos, sin), notes, least_m2 = pose, maps.notes[row], math.inf
    for index in range(min(notes.points, LOOK_AHEAD[-1])):
        point = maps.routes[row * ROUTE_CELLS + index]
        apart_m2 = (point[0] - x) ** 2 + (point[1] - y) ** 2
        if apart_m2 < least_m2:
            notes.passed, least_m2 = index, apart_m2
    for k in range(len(LOOK_AHEAD)):
        point_x, point_y = route_point(maps, row, LOOK_AHEAD[k], goal_x, goal_y)
        dx, dy = point_x - x, point_y - y
        length_m = max(math.sqrt(dx * dx + dy * dy), maps.cell_m)
        out[2 * k], out[2 * k + 1] = (dx * cos + dy * sin) / length_m, (dy * cos - dx * sin) / length_m
    out[FEATURES - 1] = math.log(notes.cost_m + 1) - 2
