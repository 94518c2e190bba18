"""The same checks of the Jackal in each simulator."""

import gzip
import math
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

BENCH = Path(__file__).parents[2] / "scripts/bench"

# Not left on the path, where eqa.py and other benchmarks would hide the test folders of the same names.
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCH)
    from jackals import figures
    from jackals.in_gazebo import GazeboJackal, is_installed
    from jackals.in_mujoco import MujocoJackal

needs_gazebo = pytest.mark.skipif(not is_installed(), reason="needs g++ and Gazebo 11's gzserver on PATH")

START = (1.0, 2.0, math.pi / 2)
RADIUS = 0.075
AHEAD, LEFT = (1.0, 4.0), (-0.5, 2.055)
BEHIND_A_WHEEL = (1.27, 1.0)  # the chassis clears it


def write_world(path, posts):
    cylinder = f"<cylinder><radius>{RADIUS}</radius><length>1</length></cylinder>"
    shapes = [("ground_plane", (0, 0), "<plane><normal>0 0 1</normal></plane>")]
    shapes += [(f"post_{index}", post, cylinder) for index, post in enumerate(posts)]
    models = "".join(
        f'<model name="{name}"><static>1</static><pose>{x} {y} 0 0 0 0</pose><link name="link">'
        f'<collision name="shape"><geometry>{shape}</geometry></collision></link></model>'
        for name, (x, y), shape in shapes
    )
    path.write_bytes(gzip.compress(f'<sdf version="1.6"><world name="tiny">{models}</world></sdf>'.encode()))
    return path


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return write_world(tmp_path_factory.mktemp("jackals") / "tiny.world.gz", [AHEAD, LEFT, BEHIND_A_WHEEL])


@pytest.fixture(
    scope="module", params=[MujocoJackal, pytest.param(GazeboJackal, marks=[needs_gazebo, pytest.mark.slow])]
)
def loaded(request, world):
    with request.param(world, start=START, seed=0) as jackal:
        yield jackal


@pytest.fixture
def jackal(loaded):
    loaded.reset(0)
    return loaded


def numbers(jackal):
    ranges = jackal.read().ranges
    jackal.drive(0.7, 1.5, 0.7)
    return np.concatenate([ranges, *jackal.read()[1:4]])


def test_it_starts_at_rest_where_it_was_put(jackal):
    jackal.drive(0, 0, 1)
    reading = jackal.read()
    assert reading.pose == pytest.approx(START, abs=1e-3)
    assert reading.velocity == pytest.approx((0, 0), abs=0.03)
    assert not reading.touched


def test_the_laser_sees_each_post_from_its_mount_and_nothing_else(jackal):
    ranges = jackal.read().ranges
    assert (ranges.shape, ranges.dtype) == ((720,), np.float32)
    degrees = np.degrees(figures.LASER_ANGLES)
    assert ranges[abs(degrees) < 1].mean() == pytest.approx(2 - 0.055 - RADIUS, abs=0.015)
    assert ranges[abs(degrees - 90) < 1].mean() == pytest.approx(1.5 - RADIUS, abs=0.015)
    assert np.isposinf(ranges[(abs(degrees) > 3) & (abs(degrees - 90) > 4)]).all()


@pytest.mark.parametrize("command, speed", [(1, 1), (-0.5, -0.5), (5, 2)])
def test_it_reaches_the_commanded_speed_within_its_limit(jackal, command, speed):
    jackal.drive(command, 0, 0.7)
    before = jackal.read()
    jackal.drive(command, 0, 0.1)
    after = jackal.read()
    assert (after.pose[1] - before.pose[1]) / 0.1 == pytest.approx(speed, rel=0.02)
    assert after.velocity[0] == pytest.approx(speed, rel=0.02)
    assert not after.touched


def test_the_wheels_skid_and_the_odometry_believes_them(jackal):
    jackal.drive(2, 0, 0.2)
    reading = jackal.read()
    assert reading.velocity[0] == pytest.approx(2, rel=0.02)
    assert reading.odometry[1] - START[1] == pytest.approx(0.32, abs=0.01)
    assert 0.03 < reading.pose[1] - START[1] < 0.15


@pytest.mark.parametrize("side", [1, -1])
def test_it_turns_the_way_it_is_told(jackal, side):
    jackal.drive(0, side * 0.8, 1)
    reading = jackal.read()
    assert 0.7 < side * (reading.pose[2] - START[2]) < 1.2
    assert 0.7 < side * reading.velocity[1] < 1.2
    assert 0 < abs(reading.odometry[2] - reading.pose[2]) < 0.02
    assert not reading.touched


@pytest.mark.parametrize("speed, seconds", [(1, 2), (-0.5, 1.9)], ids=["chassis", "wheel"])
def test_a_touch_is_remembered_until_the_next_run(jackal, speed, seconds):
    jackal.drive(speed, 0, seconds)
    jackal.drive(-speed, 0, 0.6)
    assert jackal.read().touched
    jackal.reset(0)
    assert not jackal.read().touched


def test_a_run_depends_on_its_seed_and_not_on_the_runs_before(jackal, world):
    with type(jackal)(world, start=START, seed=1) as new:
        expected = numbers(new)
    assert not np.allclose(numbers(jackal), expected, atol=0.01)
    jackal.drive(2, -1, 0.33)
    jackal.reset(1)
    np.testing.assert_allclose(numbers(jackal), expected, atol=0.003)


def test_the_laser_is_noisy(jackal):
    assert np.std([jackal.read().ranges[360] for _ in range(100)]) == pytest.approx(0.01, rel=0.25)


def test_a_command_may_be_held_for_part_of_a_tick(jackal):
    expected = numbers(jackal)[720:]
    jackal.reset(0)
    for _ in range(14):
        jackal.drive(0.7, 1.5, 0.05)
    np.testing.assert_allclose(np.concatenate(jackal.read()[1:4]), expected, atol=0.003)


def test_a_command_must_be_finite(jackal):
    with pytest.raises(ValueError, match="Cannot drive"):
        jackal.drive(math.nan, 0, 0.1)


def test_mujoco_refuses_an_obstacle_that_it_would_leave_out(world, tmp_path):
    path = tmp_path / "boxes.world"
    path.write_bytes(gzip.decompress(world.read_bytes()).replace(b"cylinder", b"box"))
    with pytest.raises(ValueError, match="post_0"):
        MujocoJackal(path, start=START)


@needs_gazebo
@pytest.mark.slow
def test_gazebo_keeps_to_loopback_and_ends_when_closed(world):
    with GazeboJackal(world, start=START) as jackal:
        server = psutil.Process(jackal._process.pid)
        assert {connection.laddr.ip for connection in server.net_connections()} == {"127.0.0.1"}
    assert not server.is_running()


@needs_gazebo
@pytest.mark.slow
def test_gazebo_ends_with_a_parent_that_did_not_close_it(world, tmp_path):
    script = (
        "import os, sys; from jackals.in_gazebo import GazeboJackal\n"
        "jackal = GazeboJackal(sys.argv[1], (0, 0, 0))\n"
        "print(jackal._process.pid, flush=True); os._exit(0)"
    )
    variables = os.environ | {"PYTHONPATH": str(BENCH), "TMPDIR": str(tmp_path)}
    pid = int(subprocess.check_output([sys.executable, "-c", script, world], env=variables))
    deadline = time.monotonic() + 10
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)
