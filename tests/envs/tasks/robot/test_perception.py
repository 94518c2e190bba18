import math

import numpy as np
import pytest

from envs.plans import box, room
from envs.robots import hold, profile, trips
from hogwild_envs.sim.robots.commands import command_set

FURNISHED = room(objects=[box(4, 3, yaw=0.4), box(2, 4.5, 0.3)])


def test_a_lidars_yaw_changes_nothing():
    def seen(yaw_deg):
        return trips(
            FURNISHED, (2, 3), 0.3, (7, 5), profile("turtlebot4", lidar={"yaw_deg": yaw_deg})
        ).reset()

    for part, values in seen(0).items():
        assert seen(90)[part] == pytest.approx(values, abs=1e-4)


def test_gaps_are_from_the_footprint():
    gaps = trips(room(3, 2), (1, 0.7), 0.0, (2, 1), profile("jackal")).reset()["gaps"][0]
    assert gaps[[0, 16, 47]] == pytest.approx([2 - 0.254, 1.3 - 0.215, 0.7 - 0.215], abs=0.005)
    assert gaps[32] > 4  # behind it, where it has not looked


def test_failed_beams_neither_open_walls_nor_close_doors():
    def gaps(dropout):
        robot = profile(lidar={"dropout": dropout})
        return trips(room(4, 4), (2, 2), 0.0, (3, 3), robot, count=20).reset()["gaps"]

    errors = gaps(0.15) - gaps(0)
    assert errors.min() == 0 and errors.max() < 0.2


def test_arcs_say_how_soon_each_command_would_strike():
    robot = profile("jackal")
    arcs = trips(room(), (6.5, 3), 0.0, (1, 3), robot).reset()["arcs"][0]
    seconds = dict(
        zip(map(tuple, command_set(robot.base).round(3)), 1.5 * ((arcs + 1) / 2) ** 2, strict=True)
    )
    assert seconds[2, 0] == pytest.approx((1.5 - 0.254 - 0.02) / 2, abs=0.03)
    assert seconds[1.1, 0] == pytest.approx((1.5 - 0.254 - 0.02) / 1.1, abs=0.05)
    assert seconds[0, 0] == seconds[0, 2] == seconds[-0.4, 0] == seconds[1.1, 2] == 1.5


def test_what_passes_into_the_blind_arc_is_remembered():
    run = trips(room(objects=[box(3.8, 3, 0.2)]), (3, 3), 0.0, (1, 1), profile("jackal"))
    while abs(run.poses()[0, 2]) < 3.1:
        hold(run, (0, 0.5), 1)
    assert run.task.observation["gaps"][0, 31:33].min() == pytest.approx(0.7 - 0.254, abs=0.03)


def test_the_route_leads_round_a_wall_that_it_has_seen():
    route = trips(room(walls=[(4, 0, 4, 3)]), (3, 1), 0.0, (5, 1)).reset()["route"][0]
    assert 1 < math.atan2(route[5], route[4]) < 1.6


def test_what_comes_within_the_lidars_least_range_is_remembered():
    run = trips(room(), (7, 3), 0.0, (1, 1), profile(lidar={"min_range_m": 0.5}))
    x = hold(run, (0.2, 0), 19)[-1, 0, 0]
    assert np.isinf(run.task.world.lidars.ranges_m[0, 180])
    assert run.task.observation["gaps"][0, [-1, 0]].min() == pytest.approx(8 - x - 0.105, abs=0.02)
