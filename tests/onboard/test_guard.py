"""In closed loop, under a policy that would drive into things."""

import math

import numpy as np
import pytest

from envs.plans import box, room
from envs.robots import profile, trips
from onboard.driving import HALT, STILL, play, sensed, wish

ROBOTS = ["turtlebot3", "turtlebot4", "jackal"]
BLOCKED = room(12, 6, walls=[(6, 1, 6, 5)])


def charge(monkeypatch, own, name, change=lambda scan, run: None, start_x=3.0, steps=130):
    """At the wall at x = 6. Returns the run, and the gap that is left."""
    robot = profile(name, ideal=False, base={"variation": 0})
    wish(monkeypatch, own, (robot.base.max_speed_m_s, 0.0))
    run = trips(BLOCKED, (start_x, 3), 0.0, (11, 3), robot)

    def command(scan, goal, velocity):
        change(scan, run)
        return own.command(scan, goal, velocity)

    play(run, command, steps)
    return run, run.task.world.bases.states[0]["gap_m"]


def ahead(run, half_deg=40):
    lidar = run.task.settings.profile.lidar
    return np.cos(np.add(lidar.angles_rad, math.radians(lidar.yaw_deg))) > math.cos(math.radians(half_deg))


@pytest.mark.parametrize("name", ROBOTS)
def test_it_stops_short_of_a_wall(driver, monkeypatch, name):
    run, gap_m = charge(monkeypatch, own := driver(name), name)
    assert not run.done.any() and 0.005 < gap_m < 0.2 and own.status in ("braking", "stuck")
    run, _ = charge(monkeypatch, driver(name, guard=False), name)
    assert run.results()[0]["contact"]


@pytest.mark.parametrize("failed", [0, math.nan, math.inf])
@pytest.mark.parametrize("name", ROBOTS)
def test_a_wall_that_goes_dark_is_still_there(driver, monkeypatch, name, failed):
    def darken(scan, run):
        scan.ranges[ahead(run) & (run.poses()[0, 0] > 4.6)] = failed

    run, _ = charge(monkeypatch, driver(name), name, darken, steps=200)
    assert not run.done.any() and run.poses()[0, 0] > 5


@pytest.mark.parametrize("name", ROBOTS)
def test_a_dark_wall_outlasts_a_new_goal_but_not_being_carried_off(driver, monkeypatch, name):
    def darken(scan, run):
        scan.ranges[ahead(run) & (run.poses()[0, 0] > 4.6)] = 0
        return scan

    run, _ = charge(monkeypatch, own := driver(name), name, darken, steps=100)
    for _ in range(2):
        own.reset()
        play(run, lambda scan, *others: own.command(darken(scan, run), *others), 30)
        assert not run.done.any()
    own.reset()
    elsewhere = trips(room(30, 2), (1, 1), 0.0, (29, 1), profile(name))
    assert own.command(*sensed(elsewhere))[0] > 0.2


def test_a_patch_that_vanishes_blocks_at_once_and_until_it_returns(driver, monkeypatch):
    own, run = driver(), trips(BLOCKED, (4, 3), 0.0, (11, 3), profile(ideal=False))
    wish(monkeypatch, own, (0.22, 0.0))
    play(run, own.command, 3)
    for is_covered, expected in ((True, HALT), (True, HALT), (False, (0.22, 0.0))):
        scan, goal, velocity = sensed(run)
        scan.ranges[ahead(run, 20) & is_covered] = 0
        assert own.command(scan, goal, velocity) == expected
        run.step([expected])


def test_what_was_never_seen_does_not_block(driver, monkeypatch):
    own, run = (
        driver(),
        trips(room(20, 2), (1, 1), 0.0, (19, 1), profile(ideal=False, lidar={"dropout": 0.3})),
    )
    wish(monkeypatch, own, (0.22, 0.0))
    steps_m = abs(np.diff(play(run, own.command, 15)))
    assert steps_m[3:].min() > 0.035


def test_it_does_not_take_a_person_who_has_left_for_a_wall(driver):
    arrivals = 0
    for seed in range(6):
        robot, world = profile(ideal=False), {"people": 6, "giving_way": 1.0}
        run = trips(room(16, 16, objects=[box(8, 10)]), (6, 8), 0.0, (10, 8), robot, seed=seed, world=world)
        play(run, driver().command)
        arrivals += run.results()[0]["success"]
    assert arrivals == 6


@pytest.mark.parametrize("name", ROBOTS)
def test_something_too_near_to_measure_blocks(driver, monkeypatch, name):
    own, run = driver(name), trips(BLOCKED, (3, 3), 0.0, (11, 3), profile(name))
    wish(monkeypatch, own, (0.2, 0.0))
    scan, goal, _ = sensed(run)
    scan.ranges[ahead(run, 3)] = -math.inf
    assert own.command(scan, goal, STILL) == HALT


def test_a_long_robot_does_not_swing_its_corner_into_a_wall(driver, monkeypatch):
    own, run = driver("jackal"), trips(room(), (3, 0.27), 0.0, (7, 5), profile("jackal"))
    wish(monkeypatch, own, (0.0, -2.0))
    play(run, own.command, 40)
    assert not run.done.any()


def test_it_looks_before_it_backs_into_its_blind_arc(driver, monkeypatch):
    own, scene = driver("jackal"), room(objects=[box(3.4, 3, 0.2)])
    wish(monkeypatch, own, (-0.4, 0.0), (0.0, -0.8))
    run = trips(scene, (4, 3), 0.0, (7, 5), profile("jackal"))
    places = play(run, own.command, 30)
    assert not run.done.any() and run.poses()[0, 2] < -1.4 and abs(places[-1] - places[0]) > 0.3


def test_it_takes_the_policys_next_choice_where_the_first_is_blocked(driver, monkeypatch):
    own, run = driver(), trips(BLOCKED, (3, 3), 0.0, (11, 3))
    wish(monkeypatch, own, (0.1, 0.0), (0.22, 0.2), HALT, (-0.1, 0.0))
    scan, goal, _ = sensed(run)
    scan.ranges[ahead(run)] = -math.inf
    assert own.command(scan, goal, STILL) == (-0.1, 0.0)
