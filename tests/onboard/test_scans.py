import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hogwild_driver import Mount, ScanError, ranges_at
from hogwild_driver.scans import Lidar, nearest_returns, sectors_of

ROUND = Lidar(Mount(), math.tau, 360, 0.12, 3.5)
FRONT = Lidar(Mount(), math.radians(270), 720, 0.1, 3.5)
AHEAD_M, BEHIND_M, LEFT_M, RIGHT_M = 2.0, 1.0, 1.5, 0.7


def room_scan(beams=360, first=-math.pi, step=None, mount=ROUND.mount, **changes):
    """Of a rectangular room around the base."""
    step = math.tau / beams if step is None else step
    own = first + step * np.arange(beams)
    angles = math.radians(mount.yaw_deg) + (-own if mount.upside_down else own)
    cos, sin = np.cos(angles), np.sin(angles)
    along = np.where(cos > 0, AHEAD_M - mount.x_m, BEHIND_M + mount.x_m) / (abs(cos) + 1e-12)
    across = np.where(sin > 0, LEFT_M - mount.y_m, RIGHT_M + mount.y_m) / (abs(sin) + 1e-12)
    fields = {"angle_min": first, "angle_increment": step, "range_min": 0.12, "range_max": 3.5}
    return SimpleNamespace(**{"ranges": np.minimum(along, across), **fields, **changes})


mounts = st.builds(Mount, st.floats(-0.2, 0.2), st.floats(-0.2, 0.2), st.floats(-360, 360), st.booleans())


@given(st.integers(130, 3000), st.floats(-math.tau, math.tau), st.sampled_from([1, -1]), mounts)
def test_any_scanner_in_any_pose_finds_the_walls_where_they_are(beams, first, way, mount):
    scan = room_scan(beams, first, way * math.tau / beams, mount)
    returns = nearest_returns(scan, ROUND._replace(mount=mount))
    x, y = returns.places.real, returns.places.imag
    off_m = np.min(np.abs([x - AHEAD_M, x + BEHIND_M, y - LEFT_M, y + RIGHT_M]), axis=0)
    assert returns.is_covered.all() and off_m.max() < 1e-5
    assert sectors_of(np.angle(returns.places - mount.place)).tolist() == list(range(128))


@given(mounts, st.sampled_from([1, -1]))
def test_rays_from_the_centre_do_not_depend_on_the_mounting(mount, way):
    scan = room_scan(1440, 0.0, way * math.tau / 1440, mount)
    found = ranges_at(scan, np.radians([0, 90, 180, 270]), mount)
    assert found == pytest.approx([AHEAD_M, LEFT_M, BEHIND_M, RIGHT_M], abs=1e-3)


@pytest.mark.parametrize("failed", [0, math.nan, math.inf, 0.05, -1, 3.5, 65.535])
def test_a_failed_beam_is_left_out(failed):
    scan = room_scan()
    scan.ranges[181], scan.ranges[260:280] = failed, failed
    returns = nearest_returns(scan, ROUND)
    assert returns.ranges_m[0] == pytest.approx(AHEAD_M) and returns.ranges_m[32] == math.inf
    ahead, left, beside = ranges_at(scan, np.radians([1, 90, 105]))[[0, 1, 2]]
    assert ahead == pytest.approx(AHEAD_M, abs=0.01) and beside == pytest.approx(1.553, abs=0.01)
    assert ranges_at(scan, np.radians([87, 90, 93])).tolist() == [math.inf] * 3  # and no wall is painted
    assert left < math.inf


def test_minus_infinity_is_an_obstacle_at_the_least_range():
    scan = room_scan()
    scan.ranges[181] = -math.inf
    assert nearest_returns(scan, ROUND).ranges_m[0] == pytest.approx(0.12)
    assert ranges_at(scan, np.radians([1, 5]))[0] == pytest.approx(0.12)


@pytest.mark.parametrize(
    ("beams", "first", "step"),
    [(360, 0, 0.017501922), (1081, -math.pi, math.tau / 1080), (231, 0.013, 0.0271), (64, 0, math.tau / 64)],
)
def test_the_sweeps_of_real_drivers_are_whole(beams, first, step):
    assert nearest_returns(room_scan(beams, first, step), ROUND).ranges_m.min() == pytest.approx(
        0.7, abs=0.01
    )


def test_beams_beyond_the_profiles_arc_are_left_out():
    scan = room_scan(720)
    scan.ranges[:80] = 0.15  # the robot's own mast
    returns = nearest_returns(scan, FRONT)
    assert returns.ranges_m.min() == pytest.approx(RIGHT_M) and not returns.is_covered[50:78].any()


@pytest.mark.parametrize(
    ("scan", "lidar", "message"),
    [
        (room_scan(540, math.radians(-135), math.radians(0.5)), ROUND, "leave out 135° to 225°"),
        (room_scan(181, -math.pi / 2, math.radians(1)), FRONT, "leave out -135° to -90°"),
        (room_scan(541, 0, math.radians(0.5)), FRONT, "leave out -90° to 0°"),
        (room_scan(24), ROUND, "24 beams leave out"),
        (room_scan(360, 0, 0), ROUND, "leave out"),
        (room_scan(range_max=2), ROUND, "reaches 2 m"),
        (room_scan(angle_increment=1), ROUND, "give radians"),
        (room_scan(angle_min=math.nan), ROUND, "give radians"),
        (room_scan(range_max=0), ROUND, "range_max 0"),
        (room_scan(ranges=np.ones((2, 180))), ROUND, "shape"),
        (room_scan(ranges=np.ones(10**6)), ROUND, "up to 100,000"),
        (room_scan(ranges=["far"]), ROUND, "as numbers"),
        ([1.0] * 360, ROUND, "fields of a LaserScan"),
    ],
)
def test_a_scan_that_will_not_do_is_refused(scan, lidar, message):
    with pytest.raises(ScanError, match=message):
        nearest_returns(scan, lidar)


def test_rays_that_a_scan_does_not_cover_are_refused():
    with pytest.raises(ScanError, match="no beam near 180°"):
        ranges_at(room_scan(181, -math.pi / 2, math.radians(1)), [0, math.pi])
    with pytest.raises(ScanError, match="no valid return"):
        ranges_at(room_scan(ranges=np.zeros(360)), [0])
