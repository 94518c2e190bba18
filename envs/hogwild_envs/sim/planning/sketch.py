"""A sketch map: a coarse map and a route on it, from nothing but ranges, the goal and the last action.

It is of a fixed size, and all that is done to it can be written as tensor operations. So an exported policy
can keep one in its recurrent state; `hogwild.networks.sketch` is that twin, and gives the same numbers.
"""

import math
from dataclasses import dataclass

import numpy as np

from hogwild_driver.cost_field import DIAGONAL, MOVES, STRAIGHT, UNREACHED
from hogwild_envs.jit import kernel
from hogwild_envs.sim.body import LEFT, RIGHT
from hogwild_envs.sim.bundle import Bundle, Doubles, Flags, Ints, SingleRows, Singles, lean_kernel
from hogwild_envs.sim.mapping import ByteRows
from hogwild_envs.sim.planning.cost_field import (
    CostGrid,
    ShortRows,
    new_cost_grid,
    solve,
    span,
)
from hogwild_envs.sim.rays import Fan

SIDE = 160  # cells. The x axis runs from the start to the goal, and their midpoint is in the middle.
LEAST_CELL_M, AROUND_M = 0.16, 6.0  # cells are larger if they must be, to leave this much around both
SIGHT = 32  # cells; nothing farther is mapped
MOST_ERROR = 0.5  # cells; nor is a hit whose deviation is larger
BEHIND_M = 0.07  # a hit is put this far behind its surface, so that it seldom shares the agent's cell
JOIN = 3.0  # cells; two more obstacles are put between neighbouring hits that are this close
MARGIN = 7  # cells around the obstacles, the agent and the goal, through which a route may go
PLAN_EVERY = 6  # steps
LOOK_AHEAD = (3, 6, 12, 24)  # cells along the route
FEATURES = 2 * len(LOOK_AHEAD) + 1

# A cell's code is twice its nearness to an obstacle, plus 1 if it has been seen.
WALL = 5  # the nearness of an obstacle's own cell; it falls by 1 with each ring of cells around it
UNSEEN_PRICES = (2, 4, 6, 9, 12, 380)  # by nearness. Walls usually go on, and may be thick.
SEEN_PRICES = (2, 2, 2, 2, 3, 380)  # a wall is dear but not impossible, as the cells may hide a gap
PINCH = 2000  # of a wall, so that a route does not slip between two that touch at a corner

# The columns of `notes`. The last four are the least and greatest i and j of the obstacles.
STEPS, HEADING, BEARING, CELL_M, GOAL_I, LOW_I, LOW_J, HIGH_I, HIGH_J = range(9)
NOTES, GOAL_J = 9, SIDE // 2


@dataclass(frozen=True, eq=False)
class Sketches(Bundle):
    """The first three have a row for each agent, and are all that it remembers. No steps means no memory."""

    notes: SingleRows
    codes: ByteRows  # [agents * SIDE, SIDE], by j and i
    costs: ShortRows  # of reaching the goal
    ahead: Doubles  # unit vectors along the rays
    left: Doubles
    lengths: Doubles  # metres along each ray for one unit of its reading
    most: float  # a reading from this on is no hit
    noise: float  # the deviation of a reading, as a share of it
    turn_rad: float  # of one turn; or 0, to take each from the change in the goal's bearing
    prices: Ints  # by code
    grid: CostGrid  # scratch, for one thread
    turned: CostGrid


def new_sketches(size: int, fan: Fan, *, noise: float = 0.0, turn_rad: float = 0.0) -> Sketches:
    lengths = np.abs(fan.directions)
    unit = fan.directions / lengths
    return Sketches(
        notes=np.zeros((size, NOTES), np.float32),
        codes=np.zeros((size * SIDE, SIDE), np.uint8),
        costs=np.zeros((size * SIDE, SIDE), np.int16),
        ahead=unit.real,
        left=unit.imag,
        lengths=lengths,
        most=0.999 * fan.max_depth_m,
        noise=noise,
        turn_rad=turn_rad,
        prices=np.ravel([UNSEEN_PRICES, SEEN_PRICES], "F"),
        grid=new_cost_grid(SIDE),
        turned=new_cost_grid(SIDE),
    )


@lean_kernel
def update_sketches(
    sketches: Sketches,
    ranges: SingleRows,
    goals: SingleRows,
    actions: SingleRows,
    rows: Flags,
    out: SingleRows,
) -> None:
    """Take one step's observations, and write FEATURES numbers about each route."""
    for row in range(len(rows)):
        if not rows[row]:
            continue
        notes = sketches.notes[row]
        distance_m = np.float64(goals[row, 0])
        bearing_rad = np.float64(goals[row, 1])
        if not notes[STEPS]:
            _begin(sketches, row, distance_m, bearing_rad)
        elif sketches.turn_rad:
            notes[HEADING] += sketches.turn_rad * (np.float64(actions[row, LEFT]) - actions[row, RIGHT])
        elif np.float64(actions[row, LEFT]) + actions[row, RIGHT] > 0.5:
            notes[HEADING] += np.float64(notes[BEARING]) - bearing_rad
        notes[BEARING] = bearing_rad
        heading_rad = np.float64(notes[HEADING])
        distance = distance_m / notes[CELL_M]
        x = np.float64(notes[GOAL_I]) + 0.5 - distance * math.cos(heading_rad + bearing_rad)
        y = GOAL_J + 0.5 - distance * math.sin(heading_rad + bearing_rad)
        pose = x, y, math.cos(heading_rad), math.sin(heading_rad)
        _add_ranges(sketches, row, ranges[row], pose)
        i, j = _inside(x), _inside(y)
        if np.int64(notes[STEPS]) % PLAN_EVERY == 0:
            _plan(sketches, row, i, j)
        notes[STEPS] += 1
        _follow(sketches, row, i, j, pose, out[row])


@kernel(inline="always")
def _own(grids: np.ndarray, row: int) -> np.ndarray:
    return grids[row * SIDE : (row + 1) * SIDE]


@lean_kernel
def _inside(place: float) -> int:
    """The nearest cell that is not on the border."""
    return math.floor(min(place, SIDE - 2.0) if place > 1 else 1.0)


@lean_kernel
def _begin(sketches: Sketches, row: int, distance_m: float, bearing_rad: float) -> None:
    notes = sketches.notes[row]
    notes[HEADING] = -bearing_rad
    notes[CELL_M] = max(LEAST_CELL_M, (distance_m + 2 * AROUND_M) / SIDE)
    notes[GOAL_I] = _inside(SIDE / 2 + distance_m / notes[CELL_M] / 2)
    notes[LOW_I] = notes[HIGH_I] = notes[GOAL_I]
    notes[LOW_J] = notes[HIGH_J] = GOAL_J
    _own(sketches.codes, row).fill(0)


@lean_kernel
def _add_ranges(
    sketches: Sketches, row: int, readings: Singles, pose: tuple[float, float, float, float]
) -> None:
    (x, y, cos, sin), codes, cell_m = pose, _own(sketches.codes, row), np.float64(sketches.notes[row, CELL_M])
    last_x, last_y, was_hit = 0.0, 0.0, False
    for ray in range(len(readings)):
        ahead, left = sketches.ahead[ray], sketches.left[ray]
        dx, dy = ahead * cos - left * sin, ahead * sin + left * cos
        reach = readings[ray] * sketches.lengths[ray] / cell_m
        for step in range(1, math.ceil(min(reach, SIGHT)) if reach > 0 else 0):
            at_x, at_y = x + step * dx, y + step * dy
            if 0 <= at_x < SIDE and 0 <= at_y < SIDE:
                codes[np.uint64(at_y), np.uint64(at_x)] |= 1
        is_hit = 0 < reach < SIGHT and readings[ray] < sketches.most and reach * sketches.noise < MOST_ERROR
        if is_hit:
            reach += BEHIND_M / cell_m
            hit_x, hit_y = x + reach * dx, y + reach * dy
            is_joined = was_hit and (last_x - hit_x) ** 2 + (last_y - hit_y) ** 2 < JOIN**2
            for part in range(3 if is_joined else 1):
                _add_obstacle(
                    sketches, row, hit_x + (last_x - hit_x) * part / 3, hit_y + (last_y - hit_y) * part / 3
                )
            last_x, last_y = hit_x, hit_y
        was_hit = is_hit


@lean_kernel
def _add_obstacle(sketches: Sketches, row: int, x: float, y: float) -> None:
    if not (0 <= x < SIDE and 0 <= y < SIDE):
        return
    codes, notes, i, j = _own(sketches.codes, row), sketches.notes[row], int(x), int(y)
    if codes[j, i] >> 1 == WALL:
        return
    notes[LOW_I], notes[HIGH_I] = min(notes[LOW_I], i), max(notes[HIGH_I], i)
    notes[LOW_J], notes[HIGH_J] = min(notes[LOW_J], j), max(notes[HIGH_J], j)
    for other_j in range(max(j - WALL + 1, 0), min(j + WALL, SIDE)):
        for other_i in range(max(i - WALL + 1, 0), min(i + WALL, SIDE)):
            place = (np.uint64(other_j), np.uint64(other_i))
            nearness = WALL - max(abs(other_i - i), abs(other_j - j))
            codes[place] = max(codes[place], 2 * nearness | codes[place] & 1)


@lean_kernel
def _plan(sketches: Sketches, row: int, agent_i: int, agent_j: int) -> None:
    notes = sketches.notes[row]
    grid = sketches.grid
    codes = _own(sketches.codes, row)
    costs = _own(sketches.costs, row)
    goal_i = np.int64(notes[GOAL_I])
    first_i, width = span(notes[LOW_I], notes[HIGH_I], agent_i, goal_i, MARGIN, SIDE)
    first_j, height = span(notes[LOW_J], notes[HIGH_J], agent_j, GOAL_J, MARGIN, SIDE)
    for j in range(np.uint64(height)):
        for i in range(np.uint64(width)):
            code = codes[np.uint64(first_j) + j, np.uint64(first_i) + i]
            grid.prices[j, i], grid.pinches[j, i] = sketches.prices[code], PINCH * (code >> 1 == WALL)
            grid.costs[j, i] = UNREACHED
    grid.costs[GOAL_J - first_j, goal_i - first_i] = 0
    solve(grid, sketches.turned, height, width)
    costs.fill(UNREACHED)
    for j in range(np.uint64(height)):
        for i in range(np.uint64(width)):
            costs[np.uint64(first_j) + j, np.uint64(first_i) + i] = grid.costs[j, i]


@lean_kernel
def _follow(
    sketches: Sketches, row: int, i: int, j: int, pose: tuple[float, float, float, float], out: Singles
) -> None:
    """Write the cosine and sine of each bearing along the route, and then the logarithm of its cost."""
    (x, y, cos, sin), costs, codes = pose, _own(sketches.costs, row), _own(sketches.codes, row)
    out[FEATURES - 1] = (
        math.log(costs[j, i] * np.float64(sketches.notes[row, CELL_M]) / (2 * STRAIGHT) + 1) - 2
    )
    shown = 0
    for step in range(1, LOOK_AHEAD[-1] + 1):
        best, least, price = 0, 4 * UNREACHED, sketches.prices[codes[j, i]]
        for move in range(len(MOVES)):
            across, up = MOVES[move]
            is_pinched = move >= 4 and min(codes[j, i + across], codes[j + up, i]) >> 1 == WALL
            cost = (
                costs[j + up, i + across] + price * (STRAIGHT if move < 4 else DIAGONAL) + PINCH * is_pinched
            )
            # Ties go to straight and diagonal moves in turn, which keeps near the straight line.
            cost = 2 * cost + ((move < 4) == (step % 2 == 0))
            if cost < least:
                best, least = move, cost
        if costs[j + MOVES[best][1], i + MOVES[best][0]] < costs[j, i]:
            i, j = _inside(i + MOVES[best][0]), _inside(j + MOVES[best][1])
        if step == LOOK_AHEAD[shown]:
            dx, dy = i + 0.5 - x, j + 0.5 - y
            length = max(math.sqrt(dx * dx + dy * dy), 1.0)
            out[2 * shown] = (dx * cos + dy * sin) / length
            out[2 * shown + 1] = (dy * cos - dx * sin) / length
            shown += 1
