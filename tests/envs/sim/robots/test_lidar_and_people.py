import math

import numpy as np
import pytest
import shapely

from envs.plans import box, room
from envs.robots import hold, profile, trips
from hogwild_envs.sim.robots.lidar import beam_angles
from hogwild_envs.sim.robots.people import FASTEST_M_S, FIRST_GAP_M, PERSON_RADIUS_M

FURNISHED = room(9, 6, objects=[box(5, 4, yaw=0.4), box(2, 1.5, 0.3)])


def scans(run):
    return run.task.world.lidars.ranges_m


@pytest.mark.parametrize("name", ["turtlebot3", "turtlebot4", "jackal"])
def test_every_beam_meets_the_scene_or_a_person_from_the_mounting_pose(name):
    robot = profile(name, lidar={"y_m": 0.04})
    run, lidar = trips(FURNISHED, (3, 3), 0.7, (8, 1), robot, world={"people": 5}), robot.lidar
    outlines = [
        shapely.LinearRing(ring) for ring in (FURNISHED.floor[0], *(o.footprint() for o in FURNISHED.objects))
    ]
    people = [shapely.Point(x, y).buffer(PERSON_RADIUS_M, 256).exterior for x, y, _ in run.moment(0).people]
    eye = 3 + 3j + complex(lidar.x_m, lidar.y_m) * np.exp(0.7j)
    ends = eye + lidar.sight_m * np.exp(1j * (0.7 + beam_angles(lidar)))
    rays = shapely.linestrings([[(eye.real, eye.imag), (end.real, end.imag)] for end in ends])

    def ranges(things):
        hits = shapely.intersection(rays, shapely.union_all(things))
        return np.nan_to_num(shapely.distance(shapely.Point(eye.real, eye.imag), hits), nan=np.inf)

    assert scans(run)[0] == pytest.approx(ranges(outlines + people), abs=2e-3)
    assert np.isinf(scans(run)).any() and (ranges(outlines) > scans(run)[0] + 0.1).any()


def test_noise_and_dropouts_have_the_profiles_sizes():
    def scanned(**lidar):
        return scans(trips(room(4, 4), (2, 2), 0.0, (3, 3), profile(lidar=lidar), count=50))

    errors = scanned(noise_m=0.03, dropout=0.15) - scanned()
    assert np.isinf(errors).mean() == pytest.approx(0.15, abs=0.015)
    assert errors[np.isfinite(errors)].std() == pytest.approx(0.03, rel=0.05)
    assert len({tuple(np.isinf(row)) for row in errors}) > 45


def test_what_is_too_near_gives_no_return():
    run = trips(room(), (0.3, 3), math.pi, (5, 3), profile(lidar={"min_range_m": 0.5, "x_m": 0}))
    assert np.isinf(scans(run)[0, 180]) and scans(run)[0, 240] == pytest.approx(0.6, abs=1e-4)


def test_people_begin_at_a_distance_and_walk_on_the_floor():
    run = trips(FURNISHED, (3, 3), 0.0, (8, 1), count=20, world={"people": 3, "giving_way": 1})
    places = []
    for _ in range(100):
        places.append(np.array([run.moment(row).people[:, :2] for row in range(20)]))
        hold(run, (0, 0), 1)
    assert np.linalg.norm(places[0] - (3, 3), axis=-1).min() > FIRST_GAP_M
    speeds = np.linalg.norm(np.diff(places, axis=0), axis=-1) / 0.2
    assert 0.3 < speeds.mean() < speeds.max() <= FASTEST_M_S + 1e-9
    floor = FURNISHED.floor_shape() - shapely.MultiPolygon(
        [shapely.Polygon(o.footprint()) for o in FURNISHED.objects]
    )
    assert shapely.contains_xy(floor, np.reshape(places, (-1, 2))).all()


@pytest.mark.parametrize("robot", ["turtlebot3", "jackal"])
def test_only_those_who_do_not_give_way_walk_into_a_standing_robot(robot):
    def contacts(giving_way):
        run = trips(
            room(6, 4),
            (3, 2),
            0.0,
            (5, 2),
            profile(robot),
            count=40,
            world={"people": 3, "giving_way": giving_way},
        )
        hold(run, (0, 0))
        return sum(row["contact"] for row in run.results())

    assert contacts(1) == 0 and contacts(0) > 20


def test_a_fast_robot_does_not_pass_through_a_person():
    robot = profile("jackal", base={"max_speed_m_s": 5, "acceleration_m_s2": 100, "control_hz": 2})
    run = trips(room(30, 8), (2, 3), 0.0, (28, 3), robot, world={"people": 1})
    person = run.task.world.bases.crowds.people[0, 0]
    person["x"], person["y"], person["pause_s"], person["walk_s"] = 11, 3, 100, 1
    assert hold(run, (5, 0))[-1, 0, 0] == pytest.approx(11 - PERSON_RADIUS_M - 0.254, abs=0.002)
