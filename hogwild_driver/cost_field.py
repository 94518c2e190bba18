"""The cheapest way across a small grid of prices.

The whole grid is relaxed at once, by leaps of 8, 4, 2 and 1 cells in each direction, which takes numpy few
calls. The result is exact, so the simulator's planner finds the same way.
"""

from __future__ import annotations

import numpy as np

MOVES = ((1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))
STRAIGHT, DIAGONAL = 5, 7  # a move costs its length times the price of the cell that it leaves
UNREACHED = 28_000  # costs stop here, so that one more move fits in 16 bits
LEAPS = 1, 2, 4, 8


def cheapest_way(
    prices: np.ndarray, pinches: np.ndarray, start: tuple[int, int], goal: tuple[int, int], most: int
) -> tuple[int, list[tuple[int, int]]]:
    """Its cost, and its first `most` cells. A cell is a line and a column, and no way uses the outermost.

    A diagonal move also pays the lesser of the `pinches` of the two cells that it passes between.
    """
    width = prices.shape[1]
    steps, tolls = [up * width + across for across, up in MOVES], _tolls(prices, pinches)
    way = [start[0] * width + start[1]]
    costs = _costs(steps, tolls, way[0], goal[0] * width + goal[1]).data
    moves = [(step, toll.data, move >= 4) for move, (step, toll) in enumerate(zip(steps, tolls))]
    while len(way) < most:
        # Ties go to straight and diagonal moves in turn, which keeps near the straight line.
        cell, shuns_diagonal = way[-1], len(way) % 2 == 1
        offers = [
            2 * (costs[cell + step] + toll[cell]) + (kind == shuns_diagonal) for step, toll, kind in moves
        ]
        to = cell + steps[offers.index(min(offers))]
        if costs[to] >= costs[cell]:
            break
        way.append(to)
    return costs[way[0]], [divmod(cell, width) for cell in way]


def _tolls(prices: np.ndarray, pinches: np.ndarray) -> list[np.ndarray]:
    """For each move, what it costs from each cell of the flattened grid."""
    straight, diagonal = np.full((2, *prices.shape), UNREACHED, np.uint16)
    straight[1:-1, 1:-1], diagonal[1:-1, 1:-1] = STRAIGHT * prices[1:-1, 1:-1], DIAGONAL * prices[1:-1, 1:-1]
    width, flat, tolls = prices.shape[1], pinches.astype(np.uint16).ravel(), [straight.ravel()] * 4
    for across, up in MOVES[4:]:
        beside, above = (flat[width + by : len(flat) - width + by] for by in (across, up * width))
        tolls.append(diagonal.flatten())
        tolls[-1][width:-width] += np.minimum(beside, above)
    return tolls


def _costs(steps: list[int], tolls: list[np.ndarray], start: int, goal: int) -> np.ndarray:
    """From each cell to the goal. Those that are dearer than the start's may be too high."""
    size = len(tolls[0])
    costs, most, offers = np.full((3, size), UNREACHED, np.uint16)
    costs[goal], leaps = 0, []
    for step, toll in zip(steps, tolls):
        for by in (step * cells for cells in LEAPS):
            here, there = (
                (slice(None, -by), slice(by, None)) if by > 0 else (slice(-by, None), slice(None, by))
            )
            leaps.append((costs[here], costs[there], toll[here], offers[here]))
            toll, half = toll.copy(), toll
            toll[here] += half[there]
            np.minimum(toll, most, out=toll)
    while True:
        before = costs.copy()
        for own, onward, toll, offer in reversed(leaps):
            np.minimum(own, np.add(onward, toll, out=offer), out=own)
        if not ((costs != before) & (costs <= costs[start])).any():
            return costs
