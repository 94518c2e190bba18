import numpy as np
import pytest
from scipy import ndimage, sparse

from hogwild_driver.cost_field import DIAGONAL, MOVES, STRAIGHT
from hogwild_driver.costmap import FAR, MARGIN, PINCH, PLAIN_PRICE, SIDE
from hogwild_envs.sim.mapping import FREE, OCCUPIED, UNKNOWN
from hogwild_envs.sim.planning import costmap


def begun(goal, obstacles=(), half_width_m=0.1):
    maps = costmap.new_costmaps(2, half_width_m)
    costmap.begin_map(maps, 1, *goal)
    for x, y in obstacles:
        costmap.mark_obstacle(maps, 1, x, y)
    return maps


def planned(maps, goal):
    costmap.plan_route(maps, 1, 0.0, 0.0, *goal)
    return maps.routes[costmap.ROUTE_CELLS :][: maps.notes["points"][1]]


def least_cost(maps, start, goal):
    """Dijkstra's search, on prices from an exact distance transform."""
    cells, first = maps.cells[SIDE:], np.array(maps.notes[1][["first_j", "first_i"]].item())
    apart = np.minimum(ndimage.distance_transform_edt(cells != OCCUPIED) ** 2, FAR).round().astype(int)
    prices, is_wall = maps.prices[cells, apart].astype(int), cells == OCCUPIED
    ends = np.floor(np.array([start, goal])[:, ::-1] / maps.cell_m).astype(int) - first
    used = np.vstack([np.argwhere(is_wall), ends])
    j, i = np.mgrid[tuple(map(slice, used.min(0) - MARGIN + 1, used.max(0) + MARGIN))].reshape(2, -1)
    links = []
    for across, up in MOVES:
        pinch = PINCH * (is_wall[j, i + across] & is_wall[j + up, i]) if across and up else 0
        cost = prices[j, i] * (DIAGONAL if across and up else STRAIGHT) + pinch
        links.append((cost, j * SIDE + i, (j + up) * SIDE + i + across))
    costs, sources, targets = np.concatenate(links, axis=1)
    graph = sparse.csr_array((costs, (sources, targets)), (SIDE**2, SIDE**2))
    start, goal = ends @ (SIDE, 1)
    return sparse.csgraph.dijkstra(graph, indices=start)[goal]


@pytest.mark.parametrize("seed", range(8))
def test_the_routes_cost_is_dijkstras(seed):
    random = np.random.default_rng(seed)
    goal = tuple(random.uniform(-4, 4, 2))
    starts, ways = random.uniform(-3, 3, (2, 14, 1, 2))
    obstacles = (starts + np.linspace(0, 0.7, 40)[:, None] * ways).reshape(-1, 2)
    maps = begun(goal, obstacles, half_width_m=random.uniform(0.05, 0.25))
    for angle in random.uniform(0, 7, 10):
        costmap.clear_ray(maps, 1, 0.0, 0.0, np.cos(angle), np.sin(angle), 0.8)
    planned(maps, goal)
    found = maps.notes["cost_m"][1] / maps.cell_m * PLAIN_PRICE * STRAIGHT
    assert found == pytest.approx(least_cost(maps, (0, 0), goal))
    assert not maps.cells[:SIDE].any()


@pytest.mark.parametrize(("half_width_m", "crossing"), [(0.1, 0.0), (0.3, 1.5)])
def test_a_route_takes_the_nearest_gap_that_the_robot_fits(half_width_m, crossing):
    wall = [(1.05, y) for y in np.arange(-5, 5, 0.05) if abs(y) > 0.27 and abs(y - 1.5) > 0.6]
    maps = begun((2.0, 0.0), wall, half_width_m)
    maps.cells[maps.cells == UNKNOWN] = FREE
    route = planned(maps, (2.0, 0.0))
    assert route[np.abs(route[:, 0] - 1.05).argmin(), 1] == pytest.approx(crossing, abs=0.2)


def test_a_route_does_not_slip_through_a_diagonal_wall():
    wall = [(0.55 + k / 10, 0.55 - k / 10) for k in range(-35, 36)]
    route = planned(begun((1.0, 1.0), wall, 0.05), (1.0, 1.0))
    assert np.abs(route[:, 0] - route[:, 1]).max() > 4


def test_a_goal_beyond_the_window_is_made_for_in_a_straight_line():
    maps = begun((300.0, -100.0))
    assert planned(maps, (300.0, -100.0))[-1, 0] > 4
    assert maps.notes["cost_m"][1] == pytest.approx(np.hypot(300, 100), rel=0.01)


def test_the_window_follows_the_robot_and_keeps_what_is_still_in_it():
    maps = begun((1.0, 0.0), [(6.05, 1.05), (-8.0, 0.0)])
    costmap.clear_ray(maps, 1, 5.05, 0.05, 1.0, 0.0, 0.95)
    costmap.follow_robot(maps, 1, 7.0, 0.0, 9.0, 0.0)
    cells, (first_i, first_j) = maps.cells[SIDE:], maps.notes[1][["first_i", "first_j"]].item()
    assert (np.argwhere(cells == OCCUPIED) + np.array([first_j, first_i])).tolist() == [[10, 60]]
    assert cells[-first_j, 49 - first_i : 61 - first_i].tolist() == [UNKNOWN, *[FREE] * 10, UNKNOWN]
