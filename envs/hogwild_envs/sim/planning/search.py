"""A* over a map of obstacles, through the unknown as well as through what has been seen."""

import math
from dataclasses import dataclass

import numpy as np

from hogwild_envs.sim.bundle import Bundle, Doubles, IndexRows, Indices, IntRows, lean_kernel
from hogwild_envs.sim.grid import CELL_M
from hogwild_envs.sim.planning.obstacle_map import (
    FULL_HALO,
    HALO_SHIFT,
    NEAREST,
    SEEN,
    ObstacleMaps,
    nearness,
    read_cell,
)

STRAIGHT, DIAGONAL = 12, 17  # the lengths of steps between cells
PLAIN, BLOCKED = 8, 0  # prices: a step costs its length times the price of the cell that it enters
SQUEEZE_M = 0.01  # a map's clearances are only about this exact, so a gap this much too narrow is tried
SQUEEZE_PER_NOISE_M = 0.4  # and noise makes walls thicker
CRAMPED_M, CRAMPED_PRICE = 0.15, 3.0  # less room than this adds up to so many times the plain price
DOUBT_PRICE = 5.0  # and so does an unseen cell, deep in an obstacle's halo
HALF_WINDOW = 500  # cells from the agent; a farther goal is taken to lie at the edge
MAX_ENTRIES = 2**20
BUCKETS = 8192  # more than a step can add to an estimate

_ACROSS, _UP = np.array([1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 1, 0, -1, 1, 1, -1, -1])
_START, _CLOSED = 8, 16  # in a node's state, beside the direction by which it was entered
_UNREACHED = 2**31


@dataclass(frozen=True, eq=False)
class Search(Bundle):
    """Prices, and scratch memory for one thread."""

    prices: IndexRows  # by the halo of an unseen cell (0 if it is seen), and by nearness
    ends_m: float  # a path begins and ends at a cell this near, which cannot be beyond a wall
    nodes: IndexRows  # for each cell of the window: the search that last met it, its cost, price and state
    entries: IndexRows  # of the queue: a node, and the next entry in its bucket
    buckets: Indices  # the newest entry with each estimate
    searches: Indices  # [1]: how many there have been


def new_search(maps: ObstacleMaps, radius_m: float, noise: float) -> Search:
    squeeze_m = SQUEEZE_M + SQUEEZE_PER_NOISE_M * noise
    least_m = max(radius_m - squeeze_m, 0.72 * CELL_M)  # over half a diagonal, or a thin wall would leak
    clearances_m = maps.reach_m * (1 - np.arange(NEAREST + 1) / NEAREST)
    cramped = CRAMPED_PRICE * (1 - (clearances_m - least_m) / CRAMPED_M).clip(0) ** 2
    doubt = DOUBT_PRICE * np.linspace(0, 1, FULL_HALO + 1)[:, None] ** 2
    return Search(
        prices=np.where(clearances_m < least_m, BLOCKED, np.rint(PLAIN * (1 + cramped + doubt))),
        ends_m=max(0.95 * (radius_m + least_m), CELL_M),
        nodes=np.zeros(((2 * HALF_WINDOW + 1) ** 2, 4), np.uint32),
        entries=np.zeros((MAX_ENTRIES, 2), np.uint32),
        buckets=np.zeros(BUCKETS, np.uint32),
        searches=np.zeros(1, np.uint32),
    )


@lean_kernel
def price_at(maps: ObstacleMaps, search: Search, row: int, i: int, j: int) -> int:
    cell = read_cell(maps, row, i, j)
    return search.prices[np.uint64(0 if cell & SEEN else cell >> HALO_SHIFT), np.uint64(nearness(cell))]


@lean_kernel
def _octile(across: int, up: int) -> int:
    return STRAIGHT * max(abs(across), abs(up)) + (DIAGONAL - STRAIGHT) * min(abs(across), abs(up))


@lean_kernel
def find_path(
    maps: ObstacleMaps, search: Search, row: int, start: Doubles, goal: Doubles, path: IntRows
) -> int:
    """Write the cheapest path's cells from the start on, as many as fit. Returns their number; 0 if none."""
    x, y = start[0] / CELL_M, start[1] / CELL_M
    goal_x, goal_y = goal[0] / CELL_M - x, goal[1] / CELL_M - y
    share = min(1.0, (HALF_WINDOW - 4) / max(abs(goal_x), abs(goal_y), 1.0))
    goal_x, goal_y = x + share * goal_x, y + share * goal_y
    start_i, start_j, goal_i, goal_j = math.floor(x), math.floor(y), math.floor(goal_x), math.floor(goal_y)

    # The window holds all the obstacles, with a way around them. Its outermost cells are never expanded.
    box, margin = maps.boxes[row], max(maps.reach, len(maps.halo) // 2) + 3
    first_i = max(min(box[0], start_i, goal_i) - margin, start_i - HALF_WINDOW)
    first_j = max(min(box[1], start_j, goal_j) - margin, start_j - HALF_WINDOW)
    width = min(max(box[2], start_i, goal_i) + margin, start_i + HALF_WINDOW) - first_i + 1
    height = min(max(box[3], start_j, goal_j) + margin, start_j + HALF_WINDOW) - first_j + 1

    nodes, entries, buckets, ends2 = (
        search.nodes,
        search.entries,
        search.buckets,
        (search.ends_m / CELL_M) ** 2,
    )
    search.searches[0] += 1
    number, used, waiting = search.searches[0], 1, 0
    buckets.fill(0)
    lowest = max(PLAIN * (_octile(goal_i - start_i, goal_j - start_j) - DIAGONAL), 0)

    def meet(i: int, j: int) -> np.uint64:
        node = np.uint64((j - first_j) * width + i - first_i)
        if nodes[node, 0] != number:
            nodes[node, 0], nodes[node, 1], nodes[node, 3] = number, _UNREACHED, 0
            nodes[node, 2] = price_at(maps, search, row, i, j)
        return node

    def push(node: np.uint64, i: int, j: int, cost: int, way: int, entry: int, least: int) -> None:
        nodes[node, 1], nodes[node, 3] = cost, way
        bucket = np.uint64(max(cost + PLAIN * _octile(goal_i - i, goal_j - j), least) & (BUCKETS - 1))
        entries[np.uint64(entry), 0] = (j - first_j) << 16 | (i - first_i)
        entries[np.uint64(entry), 1], buckets[bucket] = buckets[bucket], entry

    for j in range(start_j - 1, start_j + 2):
        for i in range(start_i - 1, start_i + 2):
            apart2, node = (i + 0.5 - x) ** 2 + (j + 0.5 - y) ** 2, meet(i, j)
            if (apart2 < ends2 and nodes[node, 2] != BLOCKED) or (i == start_i and j == start_j):
                push(node, i, j, round(PLAIN * STRAIGHT * math.sqrt(apart2)), _START, used, lowest)
                used, waiting = used + 1, waiting + 1

    while waiting and used < len(entries) - len(_UP):
        bucket = np.uint64(lowest & (BUCKETS - 1))
        entry = buckets[bucket]
        if not entry:
            lowest += 1
            continue
        buckets[bucket], waiting = entries[entry, 1], waiting - 1
        column, line = np.int64(entries[entry, 0] & 0xFFFF), np.int64(entries[entry, 0] >> 16)
        node, i, j = np.uint64(line * width + column), first_i + column, first_j + line
        if nodes[node, 3] & _CLOSED or not (0 < column < width - 1 and 0 < line < height - 1):
            continue
        nodes[node, 3] |= _CLOSED
        if (i + 0.5 - goal_x) ** 2 + (j + 0.5 - goal_y) ** 2 < ends2:
            return _trace_back(search, width, column, line, first_i, first_j, path)
        is_open = 0
        for way in range(len(_UP)):
            other_i, other_j = i + _ACROSS[way], j + _UP[way]
            other = meet(other_i, other_j)
            price = np.int64(nodes[other, 2])
            is_open |= (price != BLOCKED) << way
            # A diagonal step between two blocked cells would pass through a thin wall.
            if price == BLOCKED or (way >= 4 and not is_open & (1 << way - 4 | 1 << (way - 3) % 4)):
                continue
            cost = int(np.int64(nodes[node, 1]) + price * (STRAIGHT if way < 4 else DIAGONAL))
            if cost < nodes[other, 1] and not nodes[other, 3] & _CLOSED:
                push(other, other_i, other_j, cost, way, used, lowest)
                used, waiting = used + 1, waiting + 1
    return 0


@lean_kernel
def _trace_back(
    search: Search, width: int, last_column: int, last_line: int, first_i: int, first_j: int, path: IntRows
) -> int:
    count = 0
    for is_writing in (False, True):  # the first pass counts the cells
        column, line, place = last_column, last_line, count
        while True:
            place, count = place - 1, count + (not is_writing)
            if is_writing and place < len(path):
                path[place, 0], path[place, 1] = first_i + column, first_j + line
            way = np.int64(search.nodes[line * width + column, 3]) & ~_CLOSED
            if way == _START:
                break
            column, line = column - _ACROSS[way], line - _UP[way]
    return min(count, len(path))
