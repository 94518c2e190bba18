import numpy as np
import pytest

from envs.plans import box, room
from envs.robots import hold, profile, trips
from hogwild_envs.sim.robots.commands import command_set


def meeting(x, y, heading, pace, robot=None):
    """A robot at (3, 5) that faces +x, and one person who takes no notice of it."""
    run = trips(room(14, 10), (3, 5), 0.0, (12, 5), robot or profile(ideal=False), world={"people": 1})
    person = run.task.world.bases.crowds.people[0, 0]
    place = trips(room(14, 10), (x, y), 0.0, (1, 1)).batch.agents[0]
    person["triangle"], person["x"], person["y"] = place["triangle"], x, y
    person["heading_rad"], person["pace_m_s"], person["walk_s"] = heading, pace, 100
    person["pause_s"] = person["gives_way"] = 0
    return run


@pytest.mark.parametrize("command", [(0, 0), (0.2, 0), (0.1, 0.5)])
def test_a_walkers_place_and_velocity_are_found_from_a_moving_robot(command):
    run = meeting(5, 3.5, np.pi / 2, 1.0)
    hold(run, command, 8)
    tracks = run.task.world.percepts.movers.tracks[0]
    (track,) = tracks[(tracks["is_used"] > 0) & (tracks["seen_s"] > 1)]
    assert (track["x"], track["y"]) == pytest.approx((2, 0.1), abs=0.2)
    assert (track["speed_x"], track["speed_y"]) == pytest.approx((0, 1), abs=0.25)


def test_someone_who_would_graze_its_left_makes_the_right_the_safer_side():
    run = meeting(6, 5.25, np.pi, 1.0, profile())
    hold(run, (0, 0), 6)
    threats = dict(
        zip(map(tuple, command_set(profile().base)), run.task.observation["threats"][0], strict=True)
    )
    assert threats[0.22, -2] < 0.3 and threats[0.22, 2] > threats[0, 0] > 1


def test_someone_who_walks_away_is_no_threat():
    run = meeting(4.5, 5, 0, 1.0)
    hold(run, (0, 0), 6)
    assert not run.task.observation["threats"].any()


def test_posts_are_no_threat_to_a_robot_that_drives_among_them():
    posts = [box(x, y, 0.25) for x in range(2, 8) for y in (2.3, 3.7)]
    run, threats = trips(room(9, 6, objects=posts), (1, 3), 0.0, (8, 3), profile(ideal=False), count=5), []
    for _ in range(60):
        hold(run, (0.2, 0), 1)
        threats.append(run.task.observation["threats"].max(1))
    assert run.task.world.percepts.movers.tracks["is_used"].sum() > 15
    assert np.mean(np.array(threats) > 0) < 0.02
