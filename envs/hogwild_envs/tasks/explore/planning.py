"""Frontiers of an occupancy map, and routes to them through its free cells."""

import heapq
import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from hogwild_envs.jit import kernel
from hogwild_envs.sim.grid import CELL_M
from hogwild_envs.sim.mapping import FREE, OCCUPIED, UNKNOWN, Occupancy

Point = tuple[float, float]

BORDER = 4  # unknown cells around the map, which hold the agent's surroundings
ELBOW_ROOM_M = 0.2  # a route that leaves less than this beside the body costs more
CRAMPED_COST = 3.0
SHORT_CELLS, LONG_CELLS = 3, 30  # shorter frontiers are passed over, and longer ones promise no more
WINDOW_CELLS = 31  # in which the unknown around a point is measured
NEAREST_M = 0.5  # a target is at least this far away
TURN_M_PER_RAD = 1.4  # about as far as the agent could walk in the steps that turning takes
TRIP_M = 2.0  # added to every route, so that the very nearest frontier does not always win


def route_to_frontier(
    occupancy: Occupancy, pose: tuple[float, float, float], bumps: Sequence[Point], radius_m: float
) -> list[Point]:
    """Waypoints to the frontier that promises most for the steps it takes; none if none can be reached."""
    cells, first = np.pad(occupancy.cells, BORDER), np.subtract(occupancy.first, BORDER)
    limit = np.subtract(cells.shape[::-1], 3)  # room for the agent's neighbours, and theirs
    (i, j), *bumped = np.clip(np.floor(np.array([pose[:2], *bumps]) / CELL_M).astype(int) - first, 2, limit)
    for bump_i, bump_j in bumped:
        cells[bump_j, bump_i] = OCCUPIED
    room_m = ndimage.distance_transform_edt(cells != OCCUPIED) * CELL_M - radius_m
    costs = np.where(room_m < ELBOW_ROOM_M + CELL_M / 4, CRAMPED_COST, 1.0)
    costs[(cells != FREE) | (room_m < CELL_M / 2)] = np.inf
    is_unknown = cells == UNKNOWN
    is_frontier = (costs < np.inf) & ndimage.binary_dilation(is_unknown)
    # The agent may stand closer to a wall than routes go, and has not seen what is beside it.
    around = np.s_[j - 1 : j + 2, i - 1 : i + 2]
    costs[around] = np.where(cells[around] == OCCUPIED, np.inf, np.minimum(costs[around], 2 * CRAMPED_COST))

    width = cells.shape[1]
    distances, parents = _spread(costs.ravel(), width, j * width + i)
    points = np.flatnonzero(is_frontier.ravel() & (distances < np.inf))
    labels = ndimage.label(is_frontier, np.ones((3, 3)))[0].ravel()[points]
    lengths, way_m = np.bincount(labels)[labels], distances[points] * CELL_M
    unknown = ndimage.uniform_filter(is_unknown.astype(np.float32), WINDOW_CELLS, mode="constant", cval=1)
    turn_rad = abs(np.angle((points % width - i + 1j * (points // width - j)) * np.exp(-1j * pose[2])))
    promise = np.minimum(lengths, LONG_CELLS) * unknown.ravel()[points]
    worth = promise / (TRIP_M + way_m + TURN_M_PER_RAD * turn_rad)
    worth *= (lengths >= SHORT_CELLS) & (way_m >= NEAREST_M)
    if not worth.any():
        return []
    rows, columns = np.divmod(_corners(costs, parents, points[np.argmax(worth)]), width)
    xs, ys = ((first[0] + columns + 0.5) * CELL_M).tolist(), ((first[1] + rows + 0.5) * CELL_M).tolist()
    return list(zip(xs, ys, strict=True))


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
