import numpy as np
import pytest

from envs.plans import room
from envs.robots import hold, profile, trips
from hogwild_envs.sim.robots.commands import COMMANDS, command_set

HALL = room(60, 60)


def in_the_open(robot, **options):
    return trips(HALL, (30, 30), 0.0, (2, 2), robot, **options)


def test_it_speeds_up_at_its_acceleration_and_no_further_than_its_limit():
    x = hold(in_the_open(profile("jackal", base={"acceleration_m_s2": 2})), (9, 0), 20)[:, 0, 0] - 30
    assert x[[5, 10, 20]] == pytest.approx([0.25, 1, 3], abs=1e-5)


def test_it_turns_up_at_its_acceleration():
    headings = hold(in_the_open(profile(base={"turn_acceleration_rad_s2": 1})), (0, -1), 10)[:, 0, 2]
    assert headings[[5, 10]] == pytest.approx([-0.5, -1.5])


@pytest.mark.parametrize(("limit", "covered"), [(0, 0), (0.1, -0.198)])
def test_it_reverses_only_as_fast_as_it_may(limit, covered):
    x = hold(in_the_open(profile(base={"max_reverse_m_s": limit})), (-1, 0), 10)[-1, 0, 0]
    assert x - 30 == pytest.approx(covered, abs=5e-4)


@pytest.mark.parametrize("latency_s", [0.01, 0.06, 0.1, 0.237, 1.0])
def test_latency_delays_the_whole_motion(latency_s):
    def covered(latency_s):
        robot = profile("jackal", base={"latency_s": latency_s, "acceleration_m_s2": 100})
        return hold(in_the_open(robot), (1, 0), 15)[-1, 0, 0]

    assert covered(0) - covered(latency_s) == pytest.approx(latency_s)


def test_the_outer_wheel_limits_a_fast_turn():
    run = in_the_open(profile())
    hold(run, (0.22, 2), 10)
    state = run.task.world.bases.states[0]
    assert state["speed"] + 0.08 * state["turn"] == pytest.approx(2.84 * 0.08)
    assert state["speed"] / state["turn"] == pytest.approx(0.11)


@pytest.mark.parametrize("skid_steer", [False, True])
def test_only_a_skidding_base_slides_outwards(skid_steer):
    def slip(command):
        run = in_the_open(profile("jackal", base={"skid_steer": skid_steer}))
        hold(run, command, 30)
        return run.task.world.bases.states["slip"][0]

    gentle, hard = slip((0.5, 0.5)), slip((2, 2.5))
    assert (hard < -0.3 < gentle < 0) if skid_steer else gentle == hard == 0


def test_each_episode_draws_its_own_robot_around_the_profile():
    run = in_the_open(profile(ideal=False), count=300)
    states, faults = run.task.world.bases.states, run.task.world.lidars.faults
    drawn = {
        2.5: states["acceleration"],
        3.2: states["turn_acceleration"],
        0.1: states["delay_s"] + states["scan_age_s"],
        1.0: states["turn_scale"],
        0.01: faults[:, 0],
        0.02: faults[:, 1],
    }
    for value, draws in drawn.items():
        assert np.median(draws) == pytest.approx(value, rel=0.15)
        assert len(set(draws)) == 300 and 0 <= draws.min() < value < draws.max() <= 2 * value
    assert np.std(states["speed_scale"]) == pytest.approx(0.03, rel=0.15)


def test_odometry_errs_and_localisation_bounds_that():
    run = in_the_open(profile("jackal", base={"odometry_error": 0.1}), count=100)
    hold(run, (1, 0), 200)
    states = run.task.world.bases.states
    assert np.std(states["measured_speed"]) == pytest.approx(0.1 * 2**0.5, rel=0.2)
    assert np.std(states["believed_x"] - run.poses()[:, 0]) == pytest.approx(0.1 * 3, rel=0.2)


@pytest.mark.parametrize("robot", ["turtlebot3", "turtlebot4", "jackal"])
def test_the_commands_keep_the_limits_and_mirror_each_other(robot):
    base = profile(robot).base
    commands = command_set(base)
    assert commands.shape == (COMMANDS, 2) and not commands[0].any()
    assert -base.max_reverse_m_s <= commands[:, 0].min() and commands[:, 0].max() == base.max_speed_m_s
    assert commands[:, 1].max() <= base.max_turn_rad_s
    assert set(map(tuple, commands)) == set(map(tuple, commands * (1, -1)))
