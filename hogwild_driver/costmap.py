"""A robot's own costmap, in the frame of its dead reckoning, and the cheapest route on it to the goal.

The map is a window of a fixed size, which moves when the robot nears its edge. A route may go through what
has not been seen. It may even go through obstacles, at a high price, as the cells can hide a gap.
"""

from __future__ import annotations

import math

import numpy as np

from hogwild_driver.cost_field import STRAIGHT, cheapest_way
from hogwild_driver.geometry import Pose

UNKNOWN, FREE, OCCUPIED = 0, 1, 2
SIDE = 192  # cells
LEAST_CELL_M = 0.1
EDGE = 40  # cells; the window moves when the robot is nearer than this to its edge
SPREAD = 7  # cells from an obstacle at which it no longer adds to the price
FAR = SPREAD**2
MARGIN = SPREAD + 3  # cells around the obstacles, the robot and the goal, through which a route may go
PLAIN_PRICE, MOST_PRICE, OBSTACLE_PRICE = 2, 200, 400
PINCH = 1900  # so that a route does not slip between two obstacles that touch at a corner
TIGHT_PRICE, TIGHT_M = 60, 0.04  # for a cell with no room to spare; it falls by e with each TIGHT_M
DOUBT_PRICE = 12  # for an unseen cell beside an obstacle, which probably goes on
# Beyond DENSE_M the rays are far apart, and may run along a wall that they would not mark again.
DENSE_M, SPARED_SHARE = 2.0, 0.1
KEPT_SHARE, KEPT_BELOW = 0.6, 40  # of a price along the last route, so that two equal ways do not take turns
ROUTE_CELLS = 48
LOOK_AHEAD = (3, 6, 12, 24)  # cells along the route
FEATURES = 2 * len(LOOK_AHEAD) + 1


def cell_and_prices(half_width_m: float) -> tuple[float, np.ndarray]:
    """A cell's side; and its price, by its state and the square of its distance in cells from an obstacle."""
    cell_m = max(LEAST_CELL_M, (half_width_m + 0.25) / (SPREAD - 1))
    apart = np.sqrt(np.arange(FAR + 1))
    tight = np.minimum(TIGHT_PRICE * np.exp((half_width_m - apart * cell_m) / TIGHT_M), MOST_PRICE)
    prices = np.zeros((3, FAR + 1))
    prices[FREE], prices[UNKNOWN] = tight, np.maximum(tight, DOUBT_PRICE * (1 - apart / SPREAD))
    prices[OCCUPIED] = OBSTACLE_PRICE
    return cell_m, np.rint(PLAIN_PRICE + prices).astype(np.int16)


class Costmap:
    """It begins with the robot at 0. Its cells are in lines along x."""

    def __init__(self, half_width_m: float, goal: complex) -> None:
        self._cell_m, self._prices = cell_and_prices(half_width_m)
        self._corner = self._window_for(0j, goal)  # in cells
        self._cells = np.full((SIDE, SIDE), UNKNOWN, np.uint8)
        self._was_marked = np.zeros((2, SIDE), bool)  # the lines and the columns that have had an obstacle
        self._route, self._cost_m = np.zeros(0, complex), 0.0

    def _window_for(self, place: complex, goal: complex) -> complex:
        """Its first cell, so that the robot has room and the goal is in it if it can be."""
        x, y = (
            math.floor(at / self._cell_m + min(max((to - at) / self._cell_m / 2, -EDGE), EDGE)) - SIDE // 2
            for at, to in ((place.real, goal.real), (place.imag, goal.imag))
        )
        return complex(x, y)

    def follow(self, place: complex, goal: complex) -> None:
        """Move the window, if the robot is near its edge."""
        at = place / self._cell_m - self._corner
        if min(at.real, at.imag) >= EDGE and max(at.real, at.imag) < SIDE - EDGE:
            return
        corner = self._window_for(place, goal)
        by = corner - self._corner
        j, i = (SIDE + min(max(int(cells), -SIDE), SIDE) for cells in (by.imag, by.real))
        self._corner, self._cells = corner, np.pad(self._cells, SIDE)[j : j + SIDE, i : i + SIDE].copy()
        self._was_marked = np.array([(self._cells == OCCUPIED).any(axis) for axis in (1, 0)])

    def mark(self, places: np.ndarray) -> None:
        lines, columns = _within(places / self._cell_m - self._corner, self._cells.shape)
        self._cells[lines, columns] = OCCUPIED
        self._was_marked[0, lines] = self._was_marked[1, columns] = True

    def clear(self, origin: complex, directions: np.ndarray, ranges_m: np.ndarray) -> None:
        lengths = (ranges_m - SPARED_SHARE * np.maximum(ranges_m - DENSE_M, 0.0)) / self._cell_m
        steps = np.arange(int(lengths.max()) + 1)
        along = (directions[:, None] * steps)[steps <= lengths[:, None]]
        self._cells[_within(origin / self._cell_m - self._corner + along, self._cells.shape)] = FREE

    def plan(self, place: complex, goal: complex) -> None:
        """A goal outside the window is taken to be where the straight line to it leaves."""
        at, way, share = place / self._cell_m - self._corner, (goal - place) / self._cell_m, 1.0
        for start, length in ((at.real, way.real), (at.imag, way.imag)):
            share = min(share, (SIDE - 2 - start if length > 0 else start - 2) / (abs(length) + 1e-9))
        to = at + share * way
        lines, columns = self._span(0, int(at.imag), int(to.imag)), self._span(1, int(at.real), int(to.real))
        first = complex(columns.start, lines.start)
        cells = self._cells[lines, columns]
        prices = self._prices.take(cells * np.uint8(FAR + 1) + _squared_distances(cells == OCCUPIED))
        kept = _within(self._route / self._cell_m - self._corner - first, prices.shape)
        prices[kept] = np.where(prices[kept] < KEPT_BELOW, np.ceil(KEPT_SHARE * prices[kept]), prices[kept])
        robot, end = ((int(end.imag) - lines.start, int(end.real) - columns.start) for end in (at, to))
        cost, way_cells = cheapest_way(prices, (cells == OCCUPIED) * np.int16(PINCH), robot, end, ROUTE_CELLS)
        self._cost_m = cost * self._cell_m / (PLAIN_PRICE * STRAIGHT) + (1 - share) * abs(goal - place)
        route = np.array([complex(column, line) for line, column in way_cells])
        self._route = (route + self._corner + first + (0.5 + 0.5j)) * self._cell_m

    def _span(self, axis: int, robot: int, goal: int) -> slice:
        needed = [*np.flatnonzero(self._was_marked[axis]).tolist(), robot, goal]
        return slice(max(min(needed) - MARGIN, 0), min(max(needed) + MARGIN + 1, SIDE))

    def route(self, place: complex, goal: complex) -> np.ndarray:
        """From its point nearest to the robot. A route that was not cut short ends at the goal."""
        route = self._route[np.abs(self._route[: LOOK_AHEAD[-1]] - place).argmin() :].copy()
        if len(self._route) < ROUTE_CELLS:
            route[-1] = goal
        return route

    def features(self, pose: Pose, goal: complex) -> np.ndarray:
        """The cosine and sine of each bearing along the route, and then the logarithm of its cost."""
        ahead = pose.to_frame(self.route(pose.place, goal).take(LOOK_AHEAD, mode="clip"))
        bearings = ahead / np.maximum(np.abs(ahead), self._cell_m)
        return np.append(bearings.view(float), math.log(self._cost_m + 1) - 2)


def _within(cells: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The lines and the columns of those places, given in cells, that are on a grid."""
    y, x = cells.imag, cells.real
    is_in = (y >= 0) & (x >= 0) & (y < shape[0]) & (x < shape[1])
    return y[is_in].astype(np.intp), x[is_in].astype(np.intp)


def _squared_distances(is_obstacle: np.ndarray) -> np.ndarray:
    """In cells, up to FAR. They are found along the lines and then across them, in one flat array."""
    height, width = is_obstacle.shape
    padded = np.full((height, width + SPREAD), FAR, np.uint8)
    padded[:, :width][is_obstacle] = 0
    nearest = padded.ravel()
    for stride in (1, width + SPREAD):
        before = nearest.copy()
        for apart in range(1, SPREAD):
            offers, by = before + np.uint8(apart**2), apart * stride
            np.minimum(nearest[by:], offers[:-by], out=nearest[by:])
            np.minimum(nearest[:-by], offers[by:], out=nearest[:-by])
    return padded[:, :width]
