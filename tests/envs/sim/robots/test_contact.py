"""Gaps and contact, against shapely."""

import math

import numpy as np
import pytest
import shapely
from shapely import affinity

from envs.plans import room
from envs.robots import L_SHAPE, hold, profile, trips
from hogwild_driver.robot import MARGIN_M, NEVER
from hogwild_envs.sim.rays import build_tree
from hogwild_envs.sim.robots.base import TOUCH_M
from hogwild_envs.sim.robots.commands import command_set, fill_contact_times
from hogwild_envs.sim.robots.footprint import clearance, footprint_of, moved_pose

SHAPES = {
    "disc": {"radius_m": 0.2, "footprint_m": ()},
    "rectangle": {},
    "concave": {"footprint_m": L_SHAPE},
}
INSTANT = {"acceleration_m_s2": 100, "turn_acceleration_rad_s2": 200}
each_shape = pytest.mark.parametrize("shape", SHAPES)


def gap(base, pose, obstacles):
    x, y, heading = pose
    core = shapely.Polygon(base.footprint_m) if base.footprint_m else shapely.Point(0, 0)
    placed = affinity.translate(affinity.rotate(core, heading, (0, 0), use_radians=True), x, y)
    return max(placed.distance(obstacles) - base.radius_m, 0)


def along_arc(pose, speed, turn, seconds):
    x, y, heading = pose
    chord = speed * (np.exp(1j * turn * seconds) - 1) / (1j * turn) if turn else speed * seconds
    place = complex(x, y) + chord * np.exp(1j * heading)
    return place.real, place.imag, heading + turn * seconds


def sticks(random, count, low, high, length):
    starts = random.uniform(low, high, (count, 2))
    return np.hstack([starts, starts + random.normal(0, length, (count, 2)) * random.random((count, 1)) ** 2])


@each_shape
def test_clearance_is_the_distance_to_the_nearest_segment(shape):
    random, base = np.random.default_rng(0), profile("jackal", base=SHAPES[shape]).base
    segments = sticks(random, 150, 40, 54, 1.5)
    tree, lines, footprint = (
        build_tree(segments),
        shapely.MultiLineString(list(segments.reshape(-1, 2, 2))),
        footprint_of(base),
    )
    found, expected = [], []
    for x, y, heading in random.uniform((40, 40, -4), (54, 54, 4), (500, 3)):
        found.append(clearance(tree, footprint, (x, y, math.cos(heading), math.sin(heading)), 0.5))
        expected.append(min(gap(base, (x, y, heading), lines), 0.5))
    assert found == pytest.approx(expected, abs=2e-4)
    assert min(expected.count(0), expected.count(0.5)) > 20


def test_a_pose_moves_along_an_arc():
    assert moved_pose((1, 2, 0, 1), math.pi / 2, 0, math.pi / 2) == pytest.approx((0, 3, -1, 0))
    assert moved_pose((1, 2, 0, 1), 3, 1, 0) == pytest.approx((0, 5, 0, 1))


@each_shape
def test_contact_ends_an_episode_where_a_fine_sweep_first_touches(shape):
    """The twin follows the base's speeds in steps of a millisecond, and measures the gap at each."""
    random, robot = (
        np.random.default_rng(1),
        profile("jackal", base=SHAPES[shape] | INSTANT | {"control_hz": 40}),
    )
    contacts = 0
    for _ in range(12):
        walls = [
            wall
            for wall in sticks(random, 60, 1, 5, 0.3)
            if gap(robot.base, (3, 3, 0), shapely.LineString(wall.reshape(2, 2))) > 0.3
        ]
        scene = room(6, 6, walls=walls)
        lines = shapely.MultiLineString(list(scene.walls.segments.reshape(-1, 2, 2)))
        run = trips(scene, (3, 3), 0.0, (3, 3.05), robot, success_m=1e-6)
        speed, turn = random.uniform(-1.2, 1.2), random.uniform(-2.5, 2.5)
        poses = hold(run, (speed, turn), 60)[:, 0]
        pose, gaps = (3, 3, 0), []
        for step in range(25 * (len(poses) - 1)):
            share = 0.5 if step < 25 else 1  # of the speeds, which it reaches in the first period
            pose = along_arc(pose, share * speed, share * turn, 0.001)
            gaps.append(gap(robot.base, pose, lines))
        if run.done[0]:
            contacts += 1
            assert run.results()[0]["contact"] == 1
            assert gap(robot.base, poses[-1], lines) < TOUCH_M + 2e-4
            assert min(gaps[:-25], default=1) > 0 and min(gaps[-25:]) < 2 * TOUCH_M
        else:
            assert min(gaps) > 0 and poses[-1, :2] == pytest.approx(pose[:2], abs=1e-6)
            least_m = run.task.world.bases.states["least_gap_m"][0]
            assert least_m == pytest.approx(min(*gaps, 0.5), abs=0.025)
    assert 4 <= contacts < 12


@each_shape
@pytest.mark.parametrize("control_hz", [2, 10, 50])
@pytest.mark.parametrize("obstacle", [(12, 0.5, 12, 5.5), (12, 3.1, 12.001, 3.1)], ids=["sheet", "wire"])
def test_nothing_is_passed_through_at_any_speed(shape, control_hz, obstacle):
    base = SHAPES[shape] | INSTANT | {"max_speed_m_s": 5, "control_hz": control_hz}
    run = trips(room(30, 8, walls=[obstacle]), (2, 3), 0.0, (28, 3), profile("jackal", base=base))
    x = hold(run, (5, 0))[-1, 0, 0]
    front = {"disc": 0.2 if obstacle[1] < 3 else math.sqrt(0.03), "rectangle": 0.254, "concave": 0.3}[shape]
    assert x == pytest.approx(12 - front, abs=2 * TOUCH_M)
    assert run.results()[0]["contact"] == 1


def test_a_corner_strikes_what_the_side_clears():
    scene = room(walls=[(3, 3.32, 3.001, 3.32)])
    for robot, contact in (profile("jackal"), True), (profile("jackal", base=SHAPES["disc"]), False):
        run = trips(scene, (3, 2.995), 0.0, (6, 3), robot)
        hold(run, (0, 2), 30)
        assert run.done[0] == contact


def test_the_edge_of_the_floor_is_a_wall():
    scene = room()
    scene.walls.heights_m[:] = 0.01  # so low that they block nothing
    run = trips(scene, (7, 3), 0.0, (1, 3))
    assert run.reset()["gaps"][0, 0] == pytest.approx(1 - 0.105, abs=0.005)
    assert hold(run, (0.2, 0))[-1, 0, 0] == pytest.approx(8 - 0.105, abs=2 * TOUCH_M)


@each_shape
def test_times_to_contact_follow_a_fine_sweep(shape):
    base, random = profile("jackal", base=SHAPES[shape]).base, np.random.default_rng(2)
    commands, points = command_set(base)[::4].copy(), random.uniform((-0.6, -0.8), (1.5, 0.8), (8, 2))
    times = np.zeros((len(points), len(commands)), np.uint8)
    fill_contact_times(footprint_of(base), commands, 1.5, points, times)
    seconds = np.linspace(0, 1.5, NEVER + 1)
    for point, row in zip(shapely.points(points), times, strict=True):
        for command, found in zip(commands, row, strict=True):
            gaps = np.array([gap(base, along_arc((0, 0, 0), *command, t), point) for t in seconds])
            margin = min(MARGIN_M, gaps[0] / 2)
            soonest, latest = (
                np.argmax([*(gaps[:-1] <= max(m, 0)), True]) for m in (margin + 0.008, margin - 0.005)
            )
            assert soonest - 1 <= found <= latest + 1
    assert 0.05 < (times < NEVER).mean() < 0.9
