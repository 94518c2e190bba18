"""The robot in MuJoCo, against what can be worked out by hand."""

import cmath
import math

import numpy as np
import pytest

from envs.plans import box, room
from envs.robots import L_SHAPE, profile, trips
from hogwild.acceptance.config import CONDITIONS, NOMINAL
from hogwild.acceptance.onboard import SimulatedRobot
from hogwild.acceptance.physics import Walls
from hogwild_driver.geometry import Pose

FURNISHED = room(objects=[box(4, 3, yaw=0.4), box(2, 4.5, 0.3), box(3, 1, bottom=1, top=2)])
HALL = room(60, 60, corner=(5000, -3000))
MIDDLE = 5030 - 2970j


def simulated(robot, condition=NOMINAL, scene=HALL, place=MIDDLE, heading=0.0):
    start = Pose(complex(place), cmath.rect(1, heading))
    return SimulatedRobot(robot, CONDITIONS[condition], Walls(scene, robot.base.height_m), start, seed=0)


def hold(own, command, steps):
    scans = []
    while len(scans) < steps and not own.base.touched:
        own.drive(command)
        scans.append(own.scan.ranges)
    return np.array(scans)


@pytest.mark.parametrize("name", ["turtlebot3", "turtlebot4", "jackal"])
def test_its_scan_is_our_simulators(name):
    robot = profile(name)
    ours = trips(FURNISHED, (2, 2), 0.6, (7, 5), robot).task.world.lidars.ranges_m[0]
    theirs = simulated(robot, scene=FURNISHED, place=2 + 2j, heading=0.6).scan.ranges
    assert theirs[ours < np.inf] == pytest.approx(ours[ours < np.inf], abs=1e-3)
    assert not ((theirs > 0) & (theirs < robot.lidar.sight_m) & np.isinf(ours)).any()


@pytest.mark.parametrize(
    ("condition", "late_s", "acceleration"),
    [(NOMINAL, 0.05, 0.9), ("later", 0.2, 0.9), ("weaker", 0.05, 0.225)],
)
def test_it_sets_off_as_late_and_as_gently_as_it_should(condition, late_s, acceleration):
    own = simulated(profile("turtlebot4", base={"latency_s": 0.1}), condition)
    hold(own, (0.26, 0), 60)  # which crosses a window's edge
    driven_m = 0.26 * (12 - late_s) - 0.26**2 / (2 * acceleration)
    assert own.base.pose.place - MIDDLE == pytest.approx(driven_m, abs=0.01)
    assert own.velocity == pytest.approx((0.26, 0), abs=0.002)


@pytest.mark.parametrize(("name", "skids"), [("turtlebot3", False), ("jackal", True)])
def test_it_turns_as_fast_as_it_is_told(name, skids):
    own = simulated(profile(name, base={"skid_steer": skids}))
    hold(own, (0, 1), 10)
    before = own.base.pose.facing
    hold(own, (0, 1), round(1 / own._profile.base.period_s))
    assert cmath.phase(own.base.pose.facing / before) == pytest.approx(1, abs=0.05)
    assert abs(own.believed.facing - own.base.pose.facing) < 0.02


@pytest.mark.parametrize(
    ("robot", "left_m", "ahead_m"),
    [
        (profile("turtlebot3"), 0.0, 0.105),
        (profile("jackal"), 0.1, 0.254),
        (profile("jackal", base={"footprint_m": L_SHAPE, "max_speed_m_s": 0.5}), 0.1, 0.3),
        (profile("jackal", base={"footprint_m": L_SHAPE, "max_speed_m_s": 0.5}), -0.1, 0.1),
    ],
)
def test_it_touches_a_thin_post_where_its_footprint_does(robot, left_m, ahead_m):
    own = simulated(robot, scene=room(12, 6, objects=[box(7.01, 3 + left_m, 0.02)]), place=2 + 3j)
    hold(own, (speed := robot.base.max_speed_m_s, 0), 200)
    assert own.base.touched
    assert own.base.pose.place.real == pytest.approx(7 - ahead_m, abs=0.003 + 0.02 * speed)


def test_it_passes_close_by_without_touching():
    own = simulated(profile("jackal"), scene=room(12, 6, objects=[box(5, 3.725)]), place=2 + 3j)
    hold(own, (1, 0), 60)
    assert not own.base.touched and own.base.pose.place.real > 7


def faulty_scans(condition, command=(0, 0), steps=1500):
    robot = profile(lidar={"noise_m": 0.001, "x_m": 0})
    scans = hold(simulated(robot, condition, room(4, 4), 2 + 2j), command, steps)
    return np.where(np.isfinite(scans) & (scans > 0), scans, np.nan)


def test_the_lidars_faults_are_as_they_are_described():
    assert not np.isnan(faulty_scans(NOMINAL, steps=5)).any()
    assert np.isnan(faulty_scans("dropouts", steps=20)).mean() == pytest.approx(0.3, abs=0.02)
    assert faulty_scans("noisy", steps=50).std(axis=0).mean() == pytest.approx(0.021, abs=0.002)
    lost = np.isnan(faulty_scans("blinded")).sum(axis=1)
    assert (lost > 0).mean() == pytest.approx(0.2, abs=0.07) and set(lost) <= {0, 59, 60, 61}
    repeats = (np.diff(faulty_scans("frozen"), axis=0) == 0).all(axis=1)
    assert repeats.mean() == pytest.approx(0.1, abs=0.05)


def test_a_sweep_while_turning_squeezes_the_room():
    def corners_apart_deg(condition):
        scan = faulty_scans(condition, (0, 2), 10)[-1]
        corners = [k for k in range(10, 350) if scan[k] == scan[k - 10 : k + 11].max() > 2.6]
        return np.diff(corners).mean()

    assert corners_apart_deg(NOMINAL) == pytest.approx(90, abs=1)
    assert corners_apart_deg("smeared") == pytest.approx(90 / (1 + 0.4 / math.tau), abs=1.5)
