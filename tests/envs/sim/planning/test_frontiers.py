"""The ways to the unknown, on maps drawn by hand."""

import math

import numpy as np
import pytest

from hogwild_envs.sim.grid import new_grids, tile_at, with_room, within_tile
from hogwild_envs.sim.mapping import FREE, GRIDS_PER_ROW, OCCUPIED, UNKNOWN
from hogwild_envs.sim.planning.frontiers import BEARINGS_DEG, READINGS, new_frontiers, show_frontiers

LINES = len(BEARINGS_DEG)
NEAREST, WIDEST = 0, 1


def room(width, height):
    """[j, i] cells of 0.1 m, with walls two cells thick, as the squares of a plan are."""
    return np.pad(np.full((height - 4, width - 4), FREE), 2, constant_values=OCCUPIED)


def shown(cells, x, y, heading_deg=0, first=(0, 0)):
    grids = with_room(new_grids(GRIDS_PER_ROW), 200)
    for (j, i), state in np.ndenumerate(cells):
        i, j = i + first[0], j + first[1]
        grids.tiles[tile_at(grids, 0, i, j), within_tile(i, j)] = state
    out = np.full((1, 2 * READINGS), np.nan, np.float32)
    pose = np.array([[x + first[0] / 10, y + first[1] / 10, math.radians(heading_deg)]])
    show_frontiers(new_frontiers(1, 15.0), grids, pose, np.ones(1, bool), out)
    return out.reshape(2, READINGS)


def best_bearing(readings):
    return BEARINGS_DEG[(readings[:LINES] - 1e-4 * np.abs(BEARINGS_DEG)).argmax()]


def test_a_closed_room_has_no_frontier():
    assert not shown(room(60, 40), 3.1, 2.1).any()


@pytest.mark.parametrize("first", [(0, 0), (-70, -24), (3000, -500)])
@pytest.mark.parametrize(("heading_deg", "bearing_deg"), [(0, 0), (80, -80), (-35, 35), (180, 180)])
def test_the_cost_falls_towards_a_door(first, heading_deg, bearing_deg):
    cells = room(80, 42)
    cells[16:26, -2:] = FREE
    for readings in shown(cells, 3.1, 2.1, heading_deg, first):
        assert readings[BEARINGS_DEG.index(bearing_deg)] == pytest.approx(1) == readings[:LINES].max()
    facing = shown(cells, 3.1, 2.1, 0, first)[NEAREST]
    assert facing[LINES + BEARINGS_DEG.index(180)] == pytest.approx(-1)
    assert facing[-1] == pytest.approx(5 / (5 + 5.0), abs=0.02)  # it is five metres away


def test_the_way_leads_round_a_wall_and_never_through_it():
    cells = room(80, 60)
    cells[6:16, -2:] = FREE
    cells[:44, 40:42] = OCCUPIED
    readings = shown(cells, 3.1, 1.1)[NEAREST]
    assert best_bearing(readings) == 80 and readings[BEARINGS_DEG.index(0)] < 0.3


def test_a_thin_diagonal_wall_does_not_leak():
    cells = room(60, 60)
    cells[np.arange(60), np.arange(60)] = OCCUPIED
    cells[6:16, -2:] = FREE
    assert not shown(cells, 1.1, 4.1).any() and shown(cells, 4.1, 1.1).any()


def test_one_cost_prefers_a_near_corner_and_the_other_a_far_door():
    cells = room(120, 42)
    cells[16:26, -2:] = FREE
    cells[16:26, 20:28] = UNKNOWN
    readings = shown(cells, 4.1, 2.1)
    assert (abs(best_bearing(readings[NEAREST])), best_bearing(readings[WIDEST])) == (180, 0)


def test_an_agent_that_touches_a_wall_still_has_a_way():
    cells = room(80, 42)
    cells[16:26, -2:] = FREE
    cells[2, :] = OCCUPIED  # so the square that holds the agent is occupied
    assert 0 <= best_bearing(shown(cells, 3.1, 0.39)[NEAREST]) <= 55
