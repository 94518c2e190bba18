"""The cost of reaching one cell from every other cell of a small grid.

Whole lines of cells are relaxed at once, in each of four directions, until nothing changes. That suits SIMD,
and its result is exact, so any other way of finding shortest paths gives the same numbers.
"""

from dataclasses import dataclass
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_driver.cost_field import DIAGONAL, STRAIGHT
from hogwild_envs.jit import kernel
from hogwild_envs.sim.bundle import Bundle, lean_kernel
from hogwild_envs.sim.lanes import any_lane, matrix_access, smaller, square_transposer

LANES, SQUARE = 16, 8
load, store, _ = matrix_access(LANES)
_transpose_square = square_transposer(SQUARE)

ShortRows = Annotated[NDArray[np.int16], numba.types.int16[:, ::1]]


@dataclass(frozen=True, eq=False)
class CostGrid(Bundle):
    prices: ShortRows
    pinches: (
        ShortRows  # a diagonal move also pays the lesser of those of the two cells that it passes between
    )
    costs: ShortRows


def new_cost_grid(side: int) -> CostGrid:
    return CostGrid(*np.zeros((3, side, side), np.int16))


@lean_kernel
def span(low: float, high: float, agent: int, goal: int, margin: int, side: int) -> tuple[int, int]:
    """The first of the lines to plan in, and their number. A route avoids the first and the last."""
    first = max(min(int(low), agent, goal) - margin, 0)
    return first, min(max(int(high), agent, goal) + margin + 1, side) - first


@lean_kernel
def solve(grid: CostGrid, turned: CostGrid, height: int, width: int) -> None:
    """Lower the costs in the first lines and columns, but for the outermost of those. `turned` is scratch."""
    _transpose(grid.prices, turned.prices, height, width)
    _transpose(grid.pinches, turned.pinches, height, width)
    _sweep(grid, height, width)
    while True:
        _transpose(grid.costs, turned.costs, height, width)
        has_changed = _sweep(turned, width, height)
        if has_changed:
            _transpose(turned.costs, grid.costs, width, height)
        if not (_sweep(grid, height, width) or has_changed):
            return


@lean_kernel
def _transpose(source: ShortRows, out: ShortRows, height: int, width: int) -> None:
    """The last square of a line overlaps the one before it."""
    if min(height, width) < SQUARE:
        for j in range(height):
            for i in range(width):
                out[i, j] = source[j, i]
        return
    for top in range(0, height, SQUARE):
        for left in range(0, width, SQUARE):
            j, i = min(top, height - SQUARE), min(left, width - SQUARE)
            _transpose_square(source, j, i, out, i, j)


@lean_kernel
def _sweep(grid: CostGrid, height: int, width: int) -> bool:
    """Up and down together, since each line has to wait for the one before it."""
    has_changed = False
    for j in range(1, height - 1):
        if width - 2 < LANES:
            has_changed |= _relax_cells(grid, j, j - 1, width)
            has_changed |= _relax_cells(grid, height - 1 - j, height - j, width)
        else:
            has_changed |= _relax(grid, j, j - 1, width) | _relax(grid, height - 1 - j, height - j, width)
    return has_changed


@kernel(_nrt=False, forceinline=True)
def _relax(grid: CostGrid, j: int, other: int, width: int) -> bool:
    """Let the cells of one line move to those of a line beside it. The last vector overlaps."""
    prices, pinches, costs = grid.prices, grid.pinches, grid.costs
    gained = load(costs, other, 0) & 0
    for first in range(1, width - 1, LANES):
        i = min(first, width - 1 - LANES)
        old, price, pinch = load(costs, j, i), load(prices, j, i), load(pinches, other, i)
        by_left = load(costs, other, i - 1) + smaller(pinch, load(pinches, j, i - 1))
        by_right = load(costs, other, i + 1) + smaller(pinch, load(pinches, j, i + 1))
        straight = load(costs, other, i) + STRAIGHT * price
        new = smaller(smaller(old, straight), smaller(by_left, by_right) + DIAGONAL * price)
        store(costs, j, i, new)
        gained = gained | (new - old)
    return any_lane(gained)


@lean_kernel
def _relax_cells(grid: CostGrid, j: int, other: int, width: int) -> bool:
    """The same for a line that is shorter than a vector."""
    prices, pinches, costs, has_changed = grid.prices, grid.pinches, grid.costs, False
    for i in range(1, width - 1):
        by_left = costs[other, i - 1] + min(pinches[other, i], pinches[j, i - 1])
        by_right = costs[other, i + 1] + min(pinches[other, i], pinches[j, i + 1])
        new = min(costs[other, i] + STRAIGHT * prices[j, i], min(by_left, by_right) + DIAGONAL * prices[j, i])
        has_changed |= new < costs[j, i]
        costs[j, i] = min(new, costs[j, i])
    return has_changed
