"""Frontiers of an occupancy map, and routes to them through its free cells."""

import heapq
import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from hogwild_envs.jit import kernel
from hogwild_envs.sim.mapper import FREE, OCCUPIED, UNKNOWN, Occupancy
from hogwild_envs.sim.sight import CELL_M

Point = tuple[float, float]

LONGEST = 3  # frontiers to choose among
SHORTEST_CELLS = 3
NEAREST_M = 0.5  # a target is at least this far away
BORDER = 4  # unknown cells around the map, which holds the agent's surroundings
ELBOW_ROOM_M = 0.2  # a route that leaves less than this beside the body costs more
CRAMPED_COST = 3.0


def route_to_frontier(
    occupancy: Occupancy, place: Point, bumps: Sequence[Point], radius_m: float, draws: np.ndarray
) -> list[Point]:
    """Waypoints to a point that two uniform `draws` choose; none if no frontier can be reached."""
    cells, first = np.pad(occupancy.cells, BORDER), np.subtract(occupancy.first, BORDER)
    limit = np.subtract(cells.shape[::-1], 3)  # room for the agent's neighbours, and theirs
    (i, j), *bumped = np.clip(np.floor(np.array([place, *bumps]) / CELL_M).astype(int) - first, 2, limit)
    for bump_i, bump_j in bumped:
        cells[bump_j, bump_i] = OCCUPIED
    room_m = ndimage.distance_transform_edt(cells != OCCUPIED) * CELL_M - radius_m
    costs = np.where(room_m < ELBOW_ROOM_M + CELL_M / 4, CRAMPED_COST, 1.0)
    costs[(cells != FREE) | (room_m < CELL_M / 2)] = np.inf
    is_edge = (costs < np.inf) & ndimage.binary_dilation(cells == UNKNOWN)
    # The agent may stand closer to a wall than routes go, and has not seen what is beside it.
    around = np.s_[j - 1 : j + 2, i - 1 : i + 2]
    costs[around] = np.where(cells[around] == OCCUPIED, np.inf, np.minimum(costs[around], 2 * CRAMPED_COST))

    width = cells.shape[1]
    distances, parents = _spread(costs.ravel(), width, j * width + i)
    is_worth_going = (distances < np.inf) & (distances * CELL_M >= NEAREST_M)
    labels, _ = ndimage.label(is_edge & is_worth_going.reshape(cells.shape), np.ones((3, 3)))
    lengths = np.bincount(labels.ravel())[1:]
    longest = [k + 1 for k in np.argsort(-lengths, kind="stable")[:LONGEST] if lengths[k] >= SHORTEST_CELLS]
    if not longest:
        return []
    points = np.flatnonzero(labels == longest[int(draws[0] * len(longest))])
    corners = _corners(costs, parents, points[int(draws[1] * len(points))])
    return [tuple(((first + (cell % width, cell // width) + 0.5) * CELL_M).tolist()) for cell in corners]


@kernel
def _spread(costs: np.ndarray, width: int, start: int) -> tuple[np.ndarray, np.ndarray]:
    """Dijkstra's search of a flattened grid, whose outermost cells cannot be entered."""
    distances, parents = np.full(len(costs), np.inf), np.full(len(costs), -1)
    distances[start], waiting = 0.0, [(0.0, start)]
    while waiting:
        distance, cell = heapq.heappop(waiting)
        if distance > distances[cell]:
            continue
        for up in (-1, 0, 1):
            for across in (-1, 0, 1):
                other = cell + up * width + across
                offered = distance + costs[other] * (math.sqrt(2) if up and across else 1.0)
                if offered < distances[other]:
                    distances[other], parents[other] = offered, cell
                    heapq.heappush(waiting, (offered, other))
    return distances, parents


@kernel
def _corners(costs: np.ndarray, parents: np.ndarray, target: int) -> list[int]:
    """The path to `target`, pulled straight wherever that is no more cramped than the path itself."""
    width, path = costs.shape[1], [target]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    corners, here = [target][:0], len(path) - 1
    while here:
        j, i = divmod(path[here], width)
        end, allowed = here - 1, costs[path[here - 1] // width, path[here - 1] % width]
        while end:
            to_j, to_i = divmod(path[end - 1], width)
            allowed += costs[to_j, to_i]
            parts, total = max(abs(to_i - i), abs(to_j - j)), 0.0
            for part in range(1, parts + 1):
                total += costs[round(j + (to_j - j) * part / parts), round(i + (to_i - i) * part / parts)]
            if total > allowed:
                break
            end -= 1
        corners.append(path[end])
        here = end
    return corners
