"""The compiled A* against a plain Dijkstra over the same prices."""

import heapq
import itertools
import math

import numpy as np
import pytest

from hogwild_envs.sim.grid import CELL_M
from hogwild_envs.sim.planning.obstacle_map import add_obstacle
from hogwild_envs.sim.planning.routes import MAX_CELLS, RoutePlanner
from hogwild_envs.sim.planning.scans import new_scanner
from hogwild_envs.sim.planning.search import BLOCKED, DIAGONAL, HALF_WINDOW, STRAIGHT, find_path, price_at
from hogwild_envs.sim.rays import scan_fan


def mapped(walls, radius_m=0.1):
    planner = RoutePlanner(1, new_scanner(scan_fan(8, 90, 10)), radius_m=radius_m)
    planner.make_room(200)
    for x0, y0, x1, y1 in walls:
        for x, y in np.linspace((x0, y0), (x1, y1), 2 + round(math.hypot(x1 - x0, y1 - y0) / 0.02)):
            add_obstacle(planner.routes.maps, 0, x, y, 0)
    return planner.routes


def path_between(routes, start, goal):
    path = np.zeros((MAX_CELLS, 2), np.int32)
    return path[
        : find_path(routes.maps, routes.search, 0, np.array(start, float), np.array(goal, float), path)
    ]


def step_cost(routes, cell, other):
    def price(i, j):
        return int(price_at(routes.maps, routes.search, 0, i, j))

    if price(*other) == BLOCKED:
        return math.inf
    if cell[0] == other[0] or cell[1] == other[1]:
        return STRAIGHT * price(*other)
    is_pinched = price(cell[0], other[1]) == price(other[0], cell[1]) == BLOCKED
    return math.inf if is_pinched else DIAGONAL * price(*other)


def least_cost(routes, start, end):
    queue, done = [(0, start)], set()
    while queue:
        cost, cell = heapq.heappop(queue)
        if cell == end:
            return cost
        if cell not in done and max(map(abs, cell)) < 45 and cost < math.inf:
            done.add(cell)
            for across, up in set(itertools.product((-1, 0, 1), repeat=2)) - {(0, 0)}:
                other = cell[0] + across, cell[1] + up
                heapq.heappush(queue, (cost + step_cost(routes, cell, other), other))
    return math.inf


@pytest.mark.parametrize("seed", range(4))
def test_a_path_costs_what_dijkstra_finds(seed):
    routes = mapped(np.random.default_rng(seed).uniform(-1.8, 1.8, (5, 4)))
    cells = [tuple(cell) for cell in path_between(routes, (-2.3, 0.1), (2.3, -0.4)).tolist()]
    assert math.dist((np.array(cells[-1]) + 0.5) * CELL_M, (2.3, -0.4)) < 0.2
    cost = sum(step_cost(routes, *pair) for pair in itertools.pairwise(cells))
    assert cost == least_cost(routes, cells[0], cells[-1]) < math.inf


@pytest.mark.parametrize("angle_deg", [0, 20, 45])
@pytest.mark.parametrize("radius_m", [0.02, 0.1, 0.3])
def test_no_path_leaves_a_closed_room_of_thin_walls(angle_deg, radius_m):
    corners = 2 * np.exp(1j * np.radians(angle_deg + 90 * np.arange(5)))
    walls = [(a.real, a.imag, b.real, b.imag) for a, b in itertools.pairwise(corners)]
    assert len(path_between(mapped(walls, radius_m), (0, 0), (4, 1))) == 0
    assert len(path_between(mapped(walls[1:], radius_m), (0, 0), (4, 1))) > 0


@pytest.mark.parametrize(("gap_m", "is_taken"), [(0.3, False), (0.5, True)])
def test_a_gap_is_taken_only_if_the_body_fits(gap_m, is_taken):
    routes = mapped([(0, gap_m / 2, 0, 4), (0, -gap_m / 2, 0, -4)], radius_m=0.18)
    assert (abs(path_between(routes, (-1, 0), (1, 0))[:, 1]).max() < 10) == is_taken


def test_a_goal_beyond_the_window_is_made_for():
    path = path_between(mapped([]), (0, 0), (-3000, 1500))
    assert path[-1] / HALF_WINDOW == pytest.approx((-1, 0.5), abs=0.02)
