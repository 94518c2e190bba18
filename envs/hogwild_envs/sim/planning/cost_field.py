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
from hogwild_envs.sim.bundle import Bundle, lean_kernel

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
    for j in range(np.uint64(height)):
        for i in range(np.uint64(width)):
            out[i, j] = source[j, i]


@lean_kernel
def _sweep(grid: CostGrid, height: int, width: int) -> bool:
    has_changed = False
    for j in range(1, height - 1):
        has_changed |= _relax(grid, np.uint64(j), np.uint64(j - 1), width)
    for j in range(height - 2, 0, -1):
        has_changed |= _relax(grid, np.uint64(j), np.uint64(j + 1), width)
    return has_changed


@lean_kernel
def _relax(grid: CostGrid, j: np.uint64, other: np.uint64, width: int) -> bool:
    """Let the cells of one line move to those of a line beside it. The casts keep the lanes at 16 bits."""
    prices, pinches, costs = grid.prices, grid.pinches, grid.costs
    short, one, gained = np.int16, np.uint64(1), np.int16(0)
    for left in range(np.uint64(width - 2)):
        i, right = left + one, left + one + one
        by_left = short(costs[other, left] + min(pinches[other, i], pinches[j, left]))
        by_right = short(costs[other, right] + min(pinches[other, i], pinches[j, right]))
        straight = short(costs[other, i] + STRAIGHT * prices[j, i])
        new = min(costs[j, i], straight, short(min(by_left, by_right) + DIAGONAL * prices[j, i]))
        costs[j, i], gained = new, short(gained | (costs[j, i] ^ new))
    return gained != 0
