import math

import numpy as np
import pytest

from envs.plans import box, room
from envs.robots import hold, profile, trips
from hogwild_envs.errors import InputError
from hogwild_envs.sim.robots.commands import command_set
from hogwild_envs.tasks.robot.perception import Perception

FURNISHED = room(objects=[box(4, 3, yaw=0.4), box(2, 4.5, 0.3)])
STILL = (0, 0)


@pytest.mark.parametrize("name", ["turtlebot3", "turtlebot4", "jackal"])
def test_the_observations_follow_from_scans_goal_and_speeds_alone(name):
    robot = profile(name, ideal=False)
    run, perception = trips(FURNISHED, (1, 1), 0.3, (7, 5), robot), Perception(robot)
    perception.observe(np.ones(robot.lidar.beams), (9, 9), (1, 1), (1, 1))
    perception.reset()
    observation, command, world = run.reset(), STILL, run.task.world
    for step in range(25):
        state = world.bases.states[0]
        goal = (7 + 5j - complex(state["believed_x"], state["believed_y"])) * np.exp(
            -1j * state["believed_rad"]
        )
        velocity = state["measured_speed"], state["measured_turn"]
        own = perception.observe(world.lidars.ranges_m[0], (goal.real, goal.imag), velocity, command)
        assert own.keys() == observation.keys()
        for part, values in own.items():
            assert values == pytest.approx(observation[part][0], abs=1e-5)
        command = 0.2, math.sin(step / 3)
        observation, _ = run.step([command])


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


def test_the_goals_bearing_makes_good_a_gyro_that_reads_high():
    robot, seen = profile(), None
    perception, nothing = Perception(robot), np.full(360, np.inf)
    for step in range(30):
        goal = 8 * np.exp(-0.2j * step)
        seen = perception.observe(nothing, (goal.real, goal.imag), (0, 1.2), (0, 1))
    assert seen["route"][6:8] == pytest.approx([goal.real / 8, goal.imag / 8], abs=0.1)
    assert perception._percepts.tracks["heading_rad"][0] == pytest.approx(0.2 * 29, abs=0.05)


def test_readings_are_taken_as_rep_117_has_them():
    def gap_ahead(reading):
        ranges = np.full(360, 2.0)
        ranges[170:190] = reading
        return Perception(profile(lidar={"x_m": 0})).observe(ranges, (3, 0), STILL, STILL)["gaps"][0]

    assert [gap_ahead(failed) for failed in (0, 0.05, np.nan, np.inf, 99)] == pytest.approx(
        [3.395] * 5, abs=0.002
    )
    assert gap_ahead(-np.inf) == pytest.approx(0.12 - 0.105, abs=0.002)


@pytest.mark.parametrize(
    ("beams", "goal", "velocity"),
    [(359, (1, 0), STILL), (360, (np.nan, 0), STILL), (360, (1, 0), (np.inf, 0))],
)
def test_bad_input_is_refused(beams, goal, velocity):
    with pytest.raises(InputError):
        Perception(profile()).observe(np.ones(beams), goal, velocity, STILL)


def test_what_comes_within_the_lidars_least_range_is_remembered():
    run = trips(room(), (7, 3), 0.0, (1, 1), profile(lidar={"min_range_m": 0.5}))
    x = hold(run, (0.2, 0), 19)[-1, 0, 0]
    assert np.isinf(run.task.world.lidars.ranges_m[0, 180])
    assert run.task.observation["gaps"][0, [-1, 0]].min() == pytest.approx(8 - x - 0.105, abs=0.02)
