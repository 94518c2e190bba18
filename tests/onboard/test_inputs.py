"""The driver works out the same inputs as the simulator's compiled code."""

import math

import numpy as np
import pytest
import shapely
import tomli_w

from envs.plans import box, room
from envs.robots import L_SHAPE, profile, trips
from hogwild_driver.geometry import Footprint
from hogwild_envs.profiles import Profile, load_profile
from hogwild_envs.scenes.library import open_scenes
from hogwild_envs.tasks.core.fixed import draw_episodes
from hogwild_envs.tasks.robot.config import RobotSettings, WorldConfig
from hogwild_envs.tasks.robot.environments import RobotEpisodes
from hogwild_envs.tasks.robot.rules import RobotRules
from onboard.driving import play, sensed

FURNISHED = room(objects=[box(4, 3, yaw=0.4), box(2, 4.5, 0.3)])
ODD_LIDAR = {"arc_deg": 240, "beams": 100, "min_range_m": 0.45, "x_m": 0.2, "y_m": 0.1, "yaw_deg": 20}


def drive_comparing(driver, run, change=lambda scan: scan, steps=10**6):
    """Returns the largest of each input, for a test to see that it was not idle."""
    observation, largest = run.reset(), {}
    for _ in range(steps):
        scan, goal, velocity = sensed(run)
        command = driver.command(change(scan), goal, velocity)
        assert driver.inputs.keys() == observation.keys()
        for name, values in driver.inputs.items():
            assert values == pytest.approx(observation[name][0], abs=1e-4), name
            largest[name] = max(largest.get(name, 0), values.max())
        observation, done = run.step([command])
        if done.all() or observation["goal"][0, 0] < 0.3:
            break
    return largest


@pytest.mark.parametrize("name", ["turtlebot3", "turtlebot4", "jackal"])
def test_through_whole_episodes_among_people(driver, name):
    settings = RobotSettings(profile=load_profile(name), world=WorldConfig(people=4))
    library, threats = open_scenes("generated:robot-val:6"), 0
    for episode in draw_episodes(RobotRules, library, 4, settings=settings):
        threats += drive_comparing(driver(name), RobotEpisodes(library, [episode], settings=settings))[
            "threats"
        ]
    assert threats > 1


def test_where_the_goal_is_beyond_the_maps_window(driver):
    hall = room(34, 4, objects=[box(x, 1 + x % 3, 0.6) for x in range(4, 31, 4)])
    run = trips(hall, (1, 2), 2.0, (33, 2), profile("jackal", ideal=False))
    drive_comparing(driver("jackal"), run)
    assert run.poses()[0, 0] > 30


def test_for_an_odd_robot_whose_scanner_hangs_upside_down_and_sweeps_backwards(driver, tmp_path):
    jackal = profile("jackal", ideal=False, base={"footprint_m": L_SHAPE, "max_speed_m_s": 0.7})
    robot = Profile(jackal.base, jackal.lidar.changed(**ODD_LIDAR, upside_down=True))
    (tmp_path / "odd.toml").write_text(tomli_w.dumps({"base": vars(robot.base), "lidar": vars(robot.lidar)}))

    def mirrored(scan):
        scan.angle_min, scan.angle_increment = -scan.angle_min, -scan.angle_increment
        scan.ranges = np.where(np.isinf(scan.ranges), 0, scan.ranges).tolist()
        return scan

    run = trips(FURNISHED, (0.6, 0.6), 3.0, (7, 5), robot)
    assert drive_comparing(driver(str(tmp_path / "odd.toml")), run, mirrored, 150)["speeds"] > 0.5


@pytest.mark.parametrize("beams", [160, 500, 1440])
def test_a_scanner_with_other_beams_gives_nearly_the_same(driver, beams):
    def inputs(**lidar):
        own = driver()
        play(trips(FURNISHED, (2, 3), 0.3, (7, 5), profile(lidar=lidar)), own.command, steps=1)
        return own.inputs

    usual, other = inputs(), inputs(beams=beams)
    assert np.median(abs(other["gaps"] - usual["gaps"])) < 0.02
    assert other["arcs"] == pytest.approx(usual["arcs"], abs=0.1)


def test_the_goals_bearing_makes_good_a_gyro_that_reads_high(driver):
    own, run = driver(), trips(FURNISHED, (1, 1), 0.0, (7, 5))

    def turning(scan, goal, velocity):
        own.command(scan, goal, (velocity[0], 1.2 * velocity[1]))
        return 0, 1

    play(run, turning, steps=30)
    turning(*sensed(run))
    assert own._perception.pose.facing == pytest.approx(np.exp(1j * run.poses()[0, 2]), abs=0.05)


@pytest.mark.parametrize("corners", [L_SHAPE, L_SHAPE[::-1], (*L_SHAPE, L_SHAPE[0])])
def test_a_footprints_gaps_are_shapelys(corners):
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (2000, 2))
    expected = shapely.distance(shapely.Polygon(corners), shapely.points(points))
    assert Footprint(0, corners).gaps(points @ (1, 1j)) == pytest.approx(expected, abs=1e-12)
    assert Footprint(0, corners).reach_m == pytest.approx(math.hypot(0.3, 0.2))
