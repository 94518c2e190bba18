"""Maps of obstacles against brute force, and against the rooms that were scanned."""

import math

import numpy as np
import pytest

from hogwild_envs.sim.grid import CELL_M
from hogwild_envs.sim.mapping import FREE, OCCUPIED, UNKNOWN
from hogwild_envs.sim.planning import obstacle_map as grid
from hogwild_envs.sim.planning.routes import RoutePlanner
from hogwild_envs.sim.planning.scans import add_scan, new_scanner
from hogwild_envs.sim.rays import scan_fan

FAN = scan_fan(32, 90, 10)


def empty_maps(radius_m=0.1):
    planner = RoutePlanner(2, new_scanner(FAN), radius_m=radius_m)
    planner.make_room(200)
    return planner.routes.maps


def obstacles(maps, row=0):
    out = np.zeros((5000, 2))
    return out[: grid.list_obstacles(maps, row, 0.0, 0.0, 8.0, out)]


def state_at(maps, x, y):
    cells, (i, j) = grid.as_occupancy(maps, 0)
    return np.pad(cells, 50)[math.floor(y / CELL_M) - j + 50, math.floor(x / CELL_M) - i + 50]


@pytest.mark.parametrize(("seed", "radius_m"), [(0, 0.1), (1, 0.18), (2, 0.4)])
def test_clearance_is_the_distance_to_the_nearest_obstacle_that_is_left(seed, radius_m):
    random, maps = np.random.default_rng(seed), empty_maps(radius_m)
    points, holes = random.uniform(-2, 2, (150, 2)), random.uniform(-2, 2, (6, 2))
    for x, y in points:
        grid.add_obstacle(maps, 1, x, y, 0)
    for x, y in holes:
        grid.clear_disc(maps, 1, x, y, 0.5)
    spots = np.unique((np.floor(points / grid.SPOT_M) + 0.5) * grid.SPOT_M, axis=0)
    kept = spots[np.linalg.norm(spots[:, None] - holes, axis=2).min(1) >= 0.5]
    assert 0 < len(kept) < len(spots)
    assert np.unique(obstacles(maps, 1).round(6), axis=0) == pytest.approx(kept)

    centres = (random.integers(-25, 25, (500, 2)) + 0.5) * CELL_M
    expected = np.linalg.norm(centres[:, None] - kept, axis=2).min(1).clip(max=maps.reach_m)
    assert [grid.clearance(maps, 1, x, y) for x, y in centres] == pytest.approx(expected, abs=0.002)
    assert len(obstacles(maps, 0)) == 0


def test_a_scan_marks_a_wall_without_holes_and_frees_what_is_before_it():
    maps = empty_maps()
    add_scan(maps, 0, new_scanner(FAN), np.full(32, 4.01, np.float32), np.array([1.0, 0, math.pi / 2]))
    wall = obstacles(maps)
    assert wall[:, 1] == pytest.approx(4.01, abs=grid.SPOT_M)
    assert np.diff(np.sort(wall[:, 0])).max() < 2 * CELL_M and np.ptp(wall[:, 0]) > 7.7
    assert [state_at(maps, 1.02, y) for y in (-1, 1, 4.01, 5)] == [UNKNOWN, FREE, OCCUPIED, UNKNOWN]


@pytest.mark.parametrize("reading", [10.0, 0.0, math.nan, math.inf, -1.0])
def test_a_reading_at_its_limit_or_missing_is_no_obstacle(reading):
    maps = empty_maps()
    add_scan(maps, 0, new_scanner(FAN), np.full(32, reading, np.float32), np.zeros(3))
    assert len(obstacles(maps)) == 0


@pytest.mark.parametrize(("flags", "blind_m", "left"), [(0, 0.0, 0), (grid.FELT, 0.0, 1), (0, 1.5, 1)])
def test_a_ray_clears_what_it_passes_unless_it_may_have_passed_over_it(flags, blind_m, left):
    maps = empty_maps()
    grid.add_obstacle(maps, 0, 1.05, 0.03, flags)
    add_scan(maps, 0, new_scanner(FAN, blind_m=blind_m), np.full(32, 10, np.float32), np.zeros(3))
    assert len(obstacles(maps)) == left
