"""Keeping each agent's map and route up to date, and finding the waypoint to make for."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_envs.sim.bundle import Bundle, DoubleRows, Doubles, Flags, IntRows, SingleRows, lean_kernel
from hogwild_envs.sim.grid import CELL_M, erase, with_room
from hogwild_envs.sim.planning.obstacle_map import (
    SPOT_M,
    ObstacleMaps,
    clear_disc,
    clearance,
    nearness,
    new_maps,
    read_cell,
    tiles_within,
)
from hogwild_envs.sim.planning.scans import Scanner, add_scan
from hogwild_envs.sim.planning.search import BLOCKED, Search, find_path, new_search, price_at

MAX_CELLS = 2048  # of a path
MAX_AGE = 12  # updates after which a path is planned afresh, in case a better one has opened
MAX_RETREAT = 16  # cells by which a waypoint that has gone out of sight may come back along its path
MARGIN_M = 0.04  # beside the body, on the line to a waypoint
GOAL_READINGS = 20  # over about so many a noisy goal is averaged; more would let odometry's drift in

ROUTE = np.dtype(
    [
        ("cells", np.int64),  # in its path
        ("waypoint", np.int64),  # an index into those
        ("age", np.int64),
        ("updates", np.int64),  # in this episode
    ]
)
RouteRecords = Annotated[NDArray[np.void], numba.from_dtype(ROUTE)[::1]]


@dataclass(frozen=True, eq=False)
class Routes(Bundle):
    """Arrays have a row for each agent. Places are in the frame of its odometry."""

    maps: ObstacleMaps
    scanner: Scanner
    search: Search
    radius_m: float
    goal_readings: int  # how many are averaged
    tiles: int  # the most that one update can add
    records: RouteRecords
    paths: IntRows  # [agents * MAX_CELLS, 2]
    goals: DoubleRows
    only: Flags  # scratch, for erasing one map


class RoutePlanner:
    def __init__(self, rows: int, scanner: Scanner, *, radius_m: float, is_goal_noisy: bool = False) -> None:
        maps = new_maps(rows, radius_m)
        self.routes = Routes(
            maps=maps,
            scanner=scanner,
            search=new_search(maps, radius_m, scanner.noise),
            radius_m=radius_m,
            goal_readings=GOAL_READINGS if is_goal_noisy else 1,
            tiles=tiles_within(maps, scanner.range_m),
            records=np.zeros(rows, ROUTE),
            paths=np.zeros((rows * MAX_CELLS, 2), np.int32),
            goals=np.zeros((rows, 2)),
            only=np.zeros(rows, np.bool_),
        )

    def clear(self, rows: Flags) -> None:
        erase(self.routes.maps.grids, rows)
        self.routes.maps.boxes[rows], self.routes.records[rows] = 0, 0

    def update(self, readings: SingleRows, poses: DoubleRows, goals: SingleRows, rows: Flags) -> None:
        """`poses` are x, y and heading by odometry, and `goals` are distances and bearings."""
        row = 0
        while row < len(rows):
            self.make_room(self.routes.tiles)
            row = _update(self.routes, readings, poses, goals, rows, row)

    def make_room(self, tiles: int) -> None:
        """This may replace `self.routes`."""
        maps = self.routes.maps
        if (grids := with_room(maps.grids, tiles)) is not maps.grids:
            self.routes = dataclasses.replace(self.routes, maps=dataclasses.replace(maps, grids=grids))


@lean_kernel
def _update(
    routes: Routes, readings: SingleRows, poses: DoubleRows, goals: SingleRows, rows: Flags, first: int
) -> int:
    """Returns the row at which the maps ran out of room, or else the number of rows."""
    maps = routes.maps
    for row in range(first, len(rows)):
        if not rows[row]:
            continue
        if maps.grids.spare[0] < routes.tiles:
            return row
        route, pose, goal = routes.records[row], poses[row], routes.goals[row]
        route.updates += 1
        weight, angle_rad = 1 / min(route.updates, routes.goal_readings), pose[2] + goals[row, 1]
        goal[0] = (1 - weight) * goal[0] + weight * (pose[0] + goals[row, 0] * math.cos(angle_rad))
        goal[1] = (1 - weight) * goal[1] + weight * (pose[1] + goals[row, 0] * math.sin(angle_rad))
        add_scan(maps, row, routes.scanner, readings[row], pose)
        for place in (pose, goal):  # the body fits at both
            clear_disc(maps, row, place[0], place[1], routes.radius_m - SPOT_M)
        if not _follow(routes, row, pose) and not _plan(routes, row, pose):
            _forget(routes, row)  # every goal can be reached, so the map is wrong somewhere
            add_scan(maps, row, routes.scanner, readings[row], pose)
            _plan(routes, row, pose)
    return len(rows)


@lean_kernel
def _forget(routes: Routes, row: int) -> None:
    routes.only[row] = True
    erase(routes.maps.grids, routes.only)
    routes.only[row] = False


@lean_kernel
def place_on_path(routes: Routes, row: int, index: int) -> tuple[float, float]:
    """The centre of one of a path's cells, or beyond the last of them, the goal."""
    if index >= routes.records[row].cells:
        return routes.goals[row, 0], routes.goals[row, 1]
    cell = routes.paths[row * MAX_CELLS + index]
    return (cell[0] + 0.5) * CELL_M, (cell[1] + 0.5) * CELL_M


@lean_kernel
def _plan(routes: Routes, row: int, pose: Doubles) -> bool:
    route, path = routes.records[row], routes.paths[row * MAX_CELLS : (row + 1) * MAX_CELLS]
    route.cells, route.age = find_path(routes.maps, routes.search, row, pose, routes.goals[row], path), 0
    route.waypoint = _farthest_in_sight(routes, row, pose, min(2, route.cells))
    return route.cells > 0


@lean_kernel
def _follow(routes: Routes, row: int, pose: Doubles) -> bool:
    """Move the waypoint along the path. False if it is time for a new path."""
    route = routes.records[row]
    route.age += 1
    if not route.cells or route.age >= MAX_AGE:
        return False
    for index in range(row * MAX_CELLS + route.waypoint, row * MAX_CELLS + route.cells):
        if (
            price_at(routes.maps, routes.search, row, routes.paths[index, 0], routes.paths[index, 1])
            == BLOCKED
        ):
            return False
    back = 0
    while not _is_in_sight(routes, row, pose, route.waypoint - back):
        back = max(2 * back, 1)
        if back > min(MAX_RETREAT, route.waypoint):
            return False
    route.waypoint = _farthest_in_sight(routes, row, pose, route.waypoint - back)
    return True


@lean_kernel
def _farthest_in_sight(routes: Routes, row: int, pose: Doubles, index: int) -> int:
    """Along the path from `index` on, in strides that double until one fails, and then halve."""
    last, stride, is_growing = routes.records[row].cells, 1, True
    while stride and index < last:
        if _is_in_sight(routes, row, pose, min(index + stride, last)):
            index = min(index + stride, last)
        else:
            is_growing = False
        stride = 2 * stride if is_growing else stride // 2
    return index


@lean_kernel
def _is_in_sight(routes: Routes, row: int, pose: Doubles, index: int) -> bool:
    """Whether the straight line to a place on the path leaves a margin, or near its ends, as much as they."""
    maps, (x, y) = routes.maps, place_on_path(routes, row, index)
    dx, dy = x - pose[0], y - pose[1]
    length_m = math.sqrt(dx * dx + dy * dy)
    near_m, far_m = clearance(maps, row, pose[0], pose[1]) - 0.01, clearance(maps, row, x, y) - 0.01
    parts, part = math.ceil(length_m / (CELL_M / 2)), 1
    while part < parts:
        share = part / parts
        x, y = pose[0] + share * dx, pose[1] + share * dy
        if not nearness(read_cell(maps, row, math.floor(x / CELL_M), math.floor(y / CELL_M))):
            part += 3
            continue
        eased_m = min(near_m + 0.1 * share * length_m, far_m + 0.1 * (1 - share) * length_m)
        if clearance(maps, row, x, y) < min(routes.radius_m + MARGIN_M, eased_m):
            return False
        part += 1
    return True
