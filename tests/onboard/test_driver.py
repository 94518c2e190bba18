import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envs.plans import box, room
from envs.robots import profile, trips
from hogwild_driver import ScanError
from hogwild_driver.driver import Driver
from hogwild_envs.profiles import load_profile
from onboard.driving import HALT, STILL, believed, play, scan_of, seen_from, sensed, wish

ROBOTS = ["turtlebot3", "turtlebot4", "jackal"]
FURNISHED = room(objects=[box(4, 3, yaw=0.4), box(2, 4.5, 0.3)])
FAR = 7.5, 0.5  # the episode's own goal, where the driver has another
PATIENT = {"spare_s": 500}


def noisy(name="turtlebot3"):
    return profile(name, ideal=False, base={"variation": 0, "odometry_error": 0.01})


@pytest.mark.parametrize("name", ROBOTS)
def test_it_comes_to_rest_at_the_goal_and_then_takes_another(driver, name):
    own, run = driver(name), trips(FURNISHED, (1, 1), 0.3, FAR, noisy(name), drive=PATIENT)
    for goal in ((6, 5), (1, 3)):
        own.reset()

        def command(scan, _, velocity, goal=goal):
            return own.command(scan, seen_from(believed(run), goal), velocity)

        places = play(run, command, 220)
        assert own.arrived and abs(places[-1] - complex(*goal)) < 0.25 and places[-1] == places[-2]


def test_a_goal_that_is_already_near_needs_no_driving(driver):
    own, (scan, *_) = driver(), sensed(trips(FURNISHED, (1, 1), 0.0, FAR))
    assert own.command(scan, (0.2, 0), STILL) == HALT and own.arrived
    assert own.command(scan, (2, 0), STILL) != HALT and not own.arrived


def test_it_says_when_it_is_stuck_and_at_last_gives_up(driver):
    own, run, statuses = driver(), trips(FURNISHED, (1, 1), 0.3, FAR, noisy(), drive=PATIENT), []

    def held_back(*seen):
        statuses.append((own.command(*seen) == HALT, own.status, own.stuck))
        return HALT

    play(run, held_back, 320)
    assert statuses[70] == (False, "driving", False) and statuses[80] == (False, "stuck", True)
    assert statuses[-1] == (True, "gave up", True)
    play(run, lambda *seen: held_back(*seen) and (0.2, 0.0), 15)  # someone pushes it
    assert statuses[-1] == (True, "gave up", True)


def test_going_to_and_fro_before_a_goal_that_is_shut_in_is_being_stuck(driver):
    own, run = (
        driver(),
        trips(room(3, 2), (0.5, 0.5), 0.0, (0.3, 1.7), noisy(), drive=PATIENT, success_m=0.01),
    )
    play(run, lambda scan, _, velocity: own.command(scan, seen_from(believed(run), (5, 1)), velocity), 1500)
    assert own.stuck and not run.done.any()


def test_a_policy_that_stays_halted_gets_its_next_choice(driver, monkeypatch):
    own, run = driver(), trips(FURNISHED, (1, 1), 0.0, FAR, noisy())
    run_model = own._session.run

    def halting(*arguments):
        probabilities, state = run_model(*arguments)
        probabilities[0, 0] = 2
        return probabilities, state

    monkeypatch.setattr(own, "_session", type("Session", (), {"run": staticmethod(halting)}))
    places = play(run, own.command, 25)
    assert places[12] == places[0] and abs(places[-1] - places[0]) > 0.1


@pytest.mark.parametrize("ranges", [None, [], [0] * 360, [math.nan] * 360, [math.inf] * 360])
def test_an_empty_scan_gives_a_halt(driver, ranges):
    own, run = driver(), trips(FURNISHED, (1, 1), 0.3, FAR, noisy())
    play(run, own.command, 10)
    scan, goal, velocity = sensed(run)
    empty = None if ranges is None else scan_of(load_profile("turtlebot3").lidar, ranges)
    assert own.command(empty, goal, velocity) == HALT and own.status == "no scan"
    assert own.command(scan, goal, velocity) != HALT
    own.command(empty, goal, velocity)
    own.reset()
    assert own.command(empty, goal, STILL) == HALT


@pytest.mark.parametrize(
    ("name", "reading", "sets_off"),
    [
        ("turtlebot3", math.inf, True),
        ("turtlebot3", 0, False),
        ("turtlebot3", math.nan, False),
        ("turtlebot4", math.inf, False),
    ],
)
def test_with_no_return_it_sets_off_only_where_that_is_plausible(folder, name, reading, sets_off):
    lidar = load_profile(name).lidar
    assert (
        Driver(folder(name)).command(scan_of(lidar, [reading] * lidar.beams), (5, 0), STILL) != HALT
    ) == sets_off


def drive_in_a_hall(own, change, objects=(), steps=450):
    run = trips(room(24, 20, objects=objects), (3.1, 10), 0.0, (20, 10), noisy())

    def command(scan, goal, velocity):
        scan.ranges = change(scan.ranges, run.poses()[0, 0])
        return own.command(scan, goal, velocity)

    return play(run, command, steps)[-1].real


@pytest.mark.parametrize("failed", [0, math.nan, math.inf])
def test_a_scanner_that_dies_far_from_the_walls_gives_a_halt(driver, failed):
    own = driver()
    x = drive_in_a_hall(own, lambda ranges, x: np.full(360, failed) if x > 3.15 else ranges, steps=100)
    assert x < 3.3 and own.status == "no scan" and own.stuck


@pytest.mark.parametrize(("nothing", "least_x", "most_x"), [(math.inf, 19.5, 20.2), (0, 17, 19.5)])
def test_it_crosses_a_hall_as_far_as_it_can_trust_its_scanner(driver, nothing, least_x, most_x):
    post = [box(5, 11, 0.03)]  # which slips between the beams
    x = drive_in_a_hall(driver(), lambda ranges, _: np.where(np.isinf(ranges), nothing, ranges), post)
    assert least_x < x < most_x


def test_the_same_scan_twice_as_it_passes_the_goal_is_no_fault(driver):
    own, (scan, *_) = driver(), sensed(trips(FURNISHED, (1, 1), 0.0, FAR))
    assert own.command(scan, (0.2, 0), (0.1, 0)) == HALT != own.command(scan, (0.3, 0), (0.1, 0))


def test_a_scan_that_reads_its_greatest_range_is_clear(driver):
    own = driver()
    assert own.command(scan_of(load_profile("turtlebot3").lidar, [3.5] * 360), (3, 0), STILL)[0] > 0
    assert own.inputs["gaps"].min() > 3.3


@pytest.mark.parametrize("robot", [noisy(), profile()], ids=["noisy", "ideal"])
def test_a_scan_that_freezes_gives_a_halt_until_it_changes(driver, robot):
    own, run = driver(), trips(FURNISHED, (1, 1), 0.3, FAR, robot)
    play(run, own.command, 10)
    frozen = sensed(run)[0]
    places = play(run, lambda _, goal, velocity: own.command(frozen, goal, velocity), 30)
    assert abs(places[-1] - places[0]) < 0.15 and own.status == "no scan"
    play(run, own.command)
    assert run.results()[0]["success"]


def test_a_bare_corridor_without_noise_is_no_frozen_scan(driver, monkeypatch):
    own, run = driver(), trips(room(20, 2), (8, 1), 0.0, (19, 1))
    wish(monkeypatch, own, (0.22, 0.0))
    assert abs(np.diff(play(run, own.command, 20)))[2:] == pytest.approx(0.044)


numbers = st.one_of(st.floats(-3, 3), st.floats(width=32))


@pytest.mark.parametrize("name", ROBOTS)
@given(seed=st.integers(0, 99), goals=st.lists(st.tuples(numbers, numbers, numbers, numbers), max_size=12))
def test_no_input_gives_a_command_beyond_the_limits(driver, name, seed, goals):
    own, robot, random = driver(name), load_profile(name), np.random.default_rng(seed)
    for *goal, speed, turn in goals:
        readings = [0, -math.inf, math.inf, math.nan, 1e30, *random.uniform(0, 6, seed + 1)]
        scan = scan_of(robot.lidar, random.choice(readings, robot.lidar.beams))
        linear, angular = own.command(scan, goal, (speed, turn))
        assert type(linear) is type(angular) is float
        assert -robot.base.max_reverse_m_s <= linear <= robot.base.max_speed_m_s
        assert abs(angular) <= robot.base.max_turn_rad_s
        if not np.isfinite([*goal, speed, turn]).all():
            assert (linear, angular) == HALT and own.status == "bad input"


def test_a_number_that_is_not_finite_does_no_lasting_harm(driver):
    own, run, steps = driver(), trips(FURNISHED, (1, 1), 0.3, FAR, noisy()), itertools.count()
    play(
        run, lambda scan, goal, speeds: own.command(scan, goal, speeds if next(steps) % 9 else (math.nan, 0))
    )
    assert run.results()[0]["success"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"velocity": STILL}, "Give a goal or a path"),
        ({"goal": (1, 0)}, "measured speeds"),
        ({"goal": (1, 0, 0), "velocity": STILL}, "The goal has the shape"),
        ({"goal": (1, 0), "velocity": 0.2}, "The velocity has the shape"),
        ({"path": [1, 0], "velocity": STILL}, "The path has the shape"),
        ({"goal": (1, 0), "velocity": STILL, "elapsed_s": -1}, "elapsed_s"),
    ],
)
def test_a_wrong_call_is_refused(driver, arguments, message):
    with pytest.raises(ValueError, match=message):
        driver().command(sensed(trips(FURNISHED, (1, 1), 0.0, FAR))[0], **arguments)


def test_half_a_scan_is_refused(driver):
    scan, goal, velocity = sensed(trips(FURNISHED, (1, 1), 0.0, FAR))
    scan.ranges = scan.ranges[:180]
    with pytest.raises(ScanError, match="leave out"):
        driver().command(scan, goal, velocity)


RING = room(10, 8, objects=[box(5, 4, 4), box(5, 1, 0.4), box(8.5, 7, 0.5)])  # the small ones are on the path
LOOP = [(1.5, 1), (8.5, 1), (8.5, 7), (1.5, 7), (1.5, 1.1)]


@pytest.mark.parametrize("name", ["turtlebot3", "jackal"])
@pytest.mark.parametrize("given_as", ["whole", "pruned", "a goal that moves"])
def test_it_follows_a_path_the_long_way_round_and_past_what_is_on_it(driver, name, given_as):
    own, run = (
        driver(name),
        trips(RING, (1.5, 1), 0.0, (9.7, 7.5), noisy(name), drive=PATIENT, success_m=0.01),
    )
    path, passed = np.concatenate([np.linspace(*leg, 100) for leg in itertools.pairwise(LOOP)]), 0

    def command(scan, _, velocity):
        nonlocal passed
        seen = seen_from(believed(run), path)
        passed += np.linalg.norm(seen[passed : passed + 40], axis=1).argmin()
        if given_as == "a goal that moves":
            return own.command(scan, seen[min(passed + 35, len(seen) - 1)], velocity)
        return own.command(scan, velocity=velocity, path=seen if given_as == "whole" else seen[passed:])

    places = play(run, command, 700)
    assert own.arrived and abs(places[-1] - (1.5 + 1.1j)) < 0.25
    assert np.unwrap(np.angle(places - (5 + 4j)))[-1] - np.angle(-3.5 - 3j) == pytest.approx(
        math.tau, abs=0.1
    )
    facing = own._perception.pose.facing / np.exp(1j * run.poses()[0, 2])
    assert abs(np.angle(facing)) < 0.5  # the point that led it was not taken for a landmark


@pytest.mark.parametrize(
    ("name", "corners"),
    [
        ("turtlebot3", [(2, 2), (4, 2), (4, 4), (2, 4)] * 5),
        ("jackal", [(2, 2), (4, 2)]),
        ("turtlebot4", [(2, 2), (7, 2)]),
    ],
    ids=["laps", "out and back", "far out and back"],
)
def test_a_path_that_comes_back_is_driven_to_its_end(driver, name, corners):
    own, path, statuses = driver(name), [*corners, corners[0]], set()
    run = trips(room(9, 6), (2, 2), 0.0, (8.5, 5.5), noisy(name), drive=PATIENT)

    def command(scan, _, velocity):
        statuses.add(own.status)
        return own.command(scan, velocity=velocity, path=seen_from(believed(run), path))

    places = play(run, command, 60 * len(path) + 150)
    assert own.arrived and "stuck" not in statuses
    assert abs(np.diff(places)).sum() > 0.6 * abs(np.diff(np.array(path) @ (1, 1j))).sum()
    assert places.real.max() > max(corners)[0] - 0.6
