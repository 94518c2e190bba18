"""Which directions lead to the unknown, on the maps that agents have built. Nothing here sees a scene.

A frontier is an unknown cell beside a free one. The cost of a place is the length of the way from there to
a frontier, plus a handicap that grows as that frontier hides less. The agent is shown how the cost changes
along straight lines around it, and chooses for itself.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hogwild_driver.cost_field import STRAIGHT
from hogwild_envs.sim.bundle import Bundle, DoubleRows, Doubles, Flags, Ints, SingleRows, Singles, lean_kernel
from hogwild_envs.sim.grid import BLANK, CELL_M, TILE, TiledGrids, tile_to_read
from hogwild_envs.sim.mapping import FREE, GRIDS_PER_ROW, OCCUPIED, UNKNOWN
from hogwild_envs.sim.planning.cost_field import CostGrid, ShortRows, new_cost_grid, solve

BEARINGS_DEG = (145, 110, 80, 55, 35, 20, 10, 0, -10, -20, -35, -55, -80, -110, -145, 180)
# The handicap for hiding 1/e as much. One cost prefers the nearest frontier, and the other the widest.
HANDICAPS_M = (0.75, 4.0)
READINGS = 2 * len(BEARINGS_DEG) + 1  # of each cost
LINE_M = 2.0
HALF_NEAR_M = 5.0  # the cost at which its own reading is a half
REPLAN_STEPS = 4

SQUARE_M, SQUARES = 2 * CELL_M, TILE // 2  # plans are made on squares of four cells; so many span a tile
HALF_WINDOW = 6  # tiles from the agent's; what lies farther is ignored
SIDE = (2 * HALF_WINDOW + 1) * SQUARES
PLAIN, CRAMPED, SHUT = 2, 3, 2000  # prices
PER_M = PLAIN * STRAIGHT / SQUARE_M
UNREACHED = 9000  # less than a step at the price SHUT
DEEPEST, WIDEST = 15, 5  # in squares: a frontier that is deeper or wider than this hides no more
MOST_HIDDEN, LEAST_HIDDEN = 5 * DEEPEST**2, 3

PLAN = np.dtype(
    [
        *((name, np.int64) for name in ("steps", "first_i", "first_j", "width", "height")),  # in squares
        *((name, np.float64) for name in ("low_x", "low_y", "high_x", "high_y")),  # around where it has been
    ]
)
_BEARINGS_RAD, _HANDICAPS_M = np.radians(BEARINGS_DEG), np.array(HANDICAPS_M)
_ACROSS, _UP = np.array([1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 1, 0, -1, 1, 1, -1, -1])


@dataclass(frozen=True, eq=False)
class Frontiers(Bundle):
    """The latest plan for each of a batch of maps."""

    reach_m: float  # of a view
    plans: Any
    costs: ShortRows  # [rows × handicaps, SIDE²]; each is packed to its plan's width
    # The rest is scratch.
    squares: ShortRows
    found: Ints
    shortfalls: Doubles
    handicaps_m: Doubles
    grid: CostGrid
    turned: CostGrid


def new_frontiers(rows: int, reach_m: float) -> Frontiers:
    return Frontiers(
        reach_m,
        np.zeros(rows, PLAN),
        np.zeros((rows * len(HANDICAPS_M), SIDE**2), np.int16),
        np.zeros((SIDE, SIDE), np.int16),
        np.zeros(SIDE**2, np.int64),
        np.zeros(SIDE**2),
        np.zeros(SIDE**2),
        new_cost_grid(SIDE),
        new_cost_grid(SIDE),
    )


@lean_kernel
def show_frontiers(
    frontiers: Frontiers, grids: TiledGrids, poses: DoubleRows, rows: Flags, out: SingleRows
) -> None:
    """Call it after each update of the maps in `grids`. Zero a plan's `steps` for a new episode."""
    for row in range(len(rows)):
        if not rows[row]:
            continue
        plan, x, y = frontiers.plans[row], poses[row, 0], poses[row, 1]
        if not plan.steps:
            plan.low_x, plan.low_y, plan.high_x, plan.high_y = x, y, x, y
        plan.low_x, plan.high_x = min(plan.low_x, x), max(plan.high_x, x)
        plan.low_y, plan.high_y = min(plan.low_y, y), max(plan.high_y, y)
        if plan.steps % REPLAN_STEPS == 0:
            _replan(frontiers, grids, row, x, y)
        plan.steps += 1
        for kind in range(len(_HANDICAPS_M)):
            costs = frontiers.costs[row * len(_HANDICAPS_M) + kind]
            read_costs(plan, costs, poses[row], out[row, kind * READINGS :])


@lean_kernel
def _replan(frontiers: Frontiers, grids: TiledGrids, row: int, x: float, y: float) -> None:
    plan, margin_m = frontiers.plans[row], frontiers.reach_m + 2 * SQUARE_M
    plan.first_i, plan.width = _span(plan.low_x - margin_m, plan.high_x + margin_m, x)
    plan.first_j, plan.height = _span(plan.low_y - margin_m, plan.high_y + margin_m, y)
    _coarsen(grids, GRIDS_PER_ROW * row, plan, frontiers.squares)
    count = find_frontiers(frontiers, plan)
    for kind in range(len(_HANDICAPS_M)):
        for number in range(count):
            frontiers.handicaps_m[number] = _HANDICAPS_M[kind] * frontiers.shortfalls[number]
        spread_costs(frontiers, plan, count, frontiers.costs[row * len(_HANDICAPS_M) + kind])


@lean_kernel
def spread_costs(frontiers: Frontiers, plan: Any, count: int, out: np.ndarray) -> None:
    """Each square's cost of reaching one of the first `count` in `found`, with its handicap."""
    grid, width, height = frontiers.grid, plan.width, plan.height
    for j in range(np.uint64(height)):
        for i in range(np.uint64(width)):
            grid.costs[j, i] = UNREACHED
    for number in range(count):
        line, column = divmod(frontiers.found[number], SIDE)
        grid.costs[line, column] = round(min(PER_M * frontiers.handicaps_m[number], UNREACHED))
    if count:
        solve(grid, frontiers.turned, height, width)
    for j in range(np.uint64(height)):
        for i in range(np.uint64(width)):
            out[j * np.uint64(width) + i] = grid.costs[j, i]


@lean_kernel
def _span(low_m: float, high_m: float, agent_m: float) -> tuple[int, int]:
    """The first square and the number of squares, in whole tiles."""
    tile_m = TILE * CELL_M
    own = math.floor(agent_m / tile_m)
    first = max(math.floor(low_m / tile_m), own - HALF_WINDOW)
    return first * SQUARES, (min(math.floor(high_m / tile_m), own + HALF_WINDOW) - first + 1) * SQUARES


@lean_kernel
def _coarsen(grids: TiledGrids, grid: int, plan: Any, squares: ShortRows) -> None:
    """A square is occupied if any of its cells is, and unknown only if all are."""
    for top in range(0, plan.height, SQUARES):
        for left in range(0, plan.width, SQUARES):
            tile = tile_to_read(grids, grid, 2 * (plan.first_i + left), 2 * (plan.first_j + top))
            cells = grids.tiles[tile]
            for j in range(SQUARES):
                line = squares[top + j, left : left + SQUARES]
                if tile == BLANK:
                    line[:] = UNKNOWN
                    continue
                low, high = cells[2 * j * TILE :], cells[(2 * j + 1) * TILE :]
                for i in range(SQUARES):
                    line[i] = min(max(low[2 * i], low[2 * i + 1], high[2 * i], high[2 * i + 1]), OCCUPIED)


@lean_kernel
def _trim(plan: Any, squares: ShortRows) -> None:
    """Cut the plan down to what is known, with a border for the frontiers and one that no way enters."""
    left, right, low, high = plan.width, 0, plan.height, 0
    for j in range(plan.height):
        known = np.int16(0)
        for i in range(np.uint64(plan.width)):
            known |= squares[j, i]
        if known:
            low, high = min(low, j), j
            for i in range(left):
                if squares[j, i]:
                    left = i
                    break
            for i in range(plan.width - 1, right, -1):
                if squares[j, i]:
                    right = i
                    break
    if high < low:
        return
    left, low = max(left - 2, 0), max(low - 2, 0)
    plan.width, plan.height = min(right + 3, plan.width) - left, min(high + 3, plan.height) - low
    plan.first_i, plan.first_j = plan.first_i + left, plan.first_j + low
    for j in range(np.uint64(plan.height)):
        for i in range(np.uint64(plan.width)):
            squares[j, i] = squares[j + np.uint64(low), i + np.uint64(left)]


@lean_kernel
def find_frontiers(frontiers: Frontiers, plan: Any) -> int:
    """Trim and price the squares, and list the frontiers with the log of their shortfall from the widest."""
    _trim(plan, frontiers.squares)
    width, height = plan.width, plan.height
    squares, prices, pinches = frontiers.squares, frontiers.grid.prices, frontiers.grid.pinches
    one, count = np.uint64(1), 0
    for j in range(np.uint64(height)):
        for i in range(np.uint64(width)):
            prices[j, i] = SHUT
            pinches[j, i] = 0 if squares[j, i] == FREE else UNREACHED
    for j in range(one, np.uint64(height - 1)):
        for i in range(one, np.uint64(width - 1)):
            beside = squares[j, i - one] | squares[j, i + one] | squares[j - one, i] | squares[j + one, i]
            if squares[j, i] == FREE:
                prices[j, i] = CRAMPED if beside & OCCUPIED else PLAIN
            elif squares[j, i] == UNKNOWN and beside & FREE:
                frontiers.found[count] = np.int64(j) * SIDE + np.int64(i)
                count += 1
    kept = 0
    for number in range(count):
        line, column = divmod(frontiers.found[number], SIDE)
        hidden = _hidden(squares, width, height, column, line)
        if hidden >= LEAST_HIDDEN:
            frontiers.found[kept] = frontiers.found[number]
            frontiers.shortfalls[kept] = math.log(MOST_HIDDEN / min(hidden, MOST_HIDDEN))
            kept += 1
    return kept


@lean_kernel
def _hidden(squares: ShortRows, width: int, height: int, i: int, j: int) -> float:
    """About the unknown area in sight of a frontier, discounted if the opening is narrow."""
    area = opening = 0
    for way in range(len(_UP)):
        depth, other_i, other_j = 1, i + _ACROSS[way], j + _UP[way]
        while depth < DEEPEST:
            if not (0 <= other_i < width and 0 <= other_j < height):
                depth = DEEPEST
            elif squares[other_j, other_i] == UNKNOWN:
                depth, other_i, other_j = depth + 1, other_i + _ACROSS[way], other_j + _UP[way]
            else:
                break
        area += depth**2 - 1
    for other_j in range(max(j - 2, 1), min(j + 3, height - 1)):
        for other_i in range(max(i - 2, 1), min(i + 3, width - 1)):
            beside = squares[other_j, other_i - 1] | squares[other_j, other_i + 1]
            beside |= squares[other_j - 1, other_i] | squares[other_j + 1, other_i]
            opening += squares[other_j, other_i] == UNKNOWN and (beside & FREE) != 0
    return area * (min(opening, WIDEST) / WIDEST) ** 2


@lean_kernel
def cost_at_m(plan: Any, costs: np.ndarray, x: float, y: float) -> float:
    i, j = math.floor(x / SQUARE_M) - plan.first_i, math.floor(y / SQUARE_M) - plan.first_j
    if not (0 <= i < plan.width and 0 <= j < plan.height) or costs[j * plan.width + i] == UNREACHED:
        return math.inf
    return costs[j * plan.width + i] / PER_M


@lean_kernel
def read_costs(plan: Any, costs: np.ndarray, pose: Doubles, out: Singles) -> None:
    """For each bearing the most that the cost falls, then how far it has fallen at the line's end."""
    x, y, lines = pose[0], pose[1], len(_BEARINGS_RAD)
    here_m = cost_at_m(plan, costs, x, y)
    if here_m == math.inf:  # the agent shares its square with a wall
        for way in range(len(_UP)):
            beside_m = cost_at_m(
                plan, costs, x + 0.6 * SQUARE_M * _ACROSS[way], y + 0.6 * SQUARE_M * _UP[way]
            )
            here_m = min(here_m, beside_m + SQUARE_M)
    out[:READINGS] = 0
    if here_m == math.inf:
        return
    out[2 * lines] = HALF_NEAR_M / (HALF_NEAR_M + here_m)
    for line in range(lines):
        cos, sin = math.cos(pose[2] + _BEARINGS_RAD[line]), math.sin(pose[2] + _BEARINGS_RAD[line])
        least_m = last_m = here_m
        for step in range(1, round(LINE_M / SQUARE_M) + 1):
            cost_m = cost_at_m(plan, costs, x + step * SQUARE_M * cos, y + step * SQUARE_M * sin)
            # A greater change is a jump through the corner of a wall.
            if abs(cost_m - last_m) < 4 * SQUARE_M:
                least_m, last_m = min(least_m, cost_m), cost_m
            elif step > 1:
                break
        out[line] = min((here_m - least_m) / LINE_M, 1.0)
        out[lines + line] = min(max((here_m - last_m) / LINE_M, -1.0), 1.0)
