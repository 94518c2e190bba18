import math

import pytest
import tomli_w

from hogwild.config.values import nest
from hogwild_envs.errors import InputError
from hogwild_envs.profiles import ROBOTS, load_profile

SHORT = """\
[base]
radius_m = 0.2
max_speed_m_s = 0.5
max_turn_rad_s = 1.5
acceleration_m_s2 = 1
turn_acceleration_rad_s2 = 3

[lidar]
beams = 400
max_range_m = 8
"""


def written(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "mine.toml"
    path.write_bytes(text.encode(encoding))
    return path


def test_a_short_file_is_a_whole_profile(tmp_path):
    robot = load_profile(written(tmp_path, SHORT))
    assert (robot.base.reach_m, robot.base.wheel_separation_m, robot.base.period_s) == (0.2, 0.32, 0.1)
    assert robot.base.max_reverse_m_s == 0
    assert robot.lidar.sight_m == 5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(tmp_path, encoding):
    clean = load_profile(written(tmp_path, SHORT))
    assert load_profile(written(tmp_path, SHORT.replace("\n", "\r\n"), encoding)) == clean


@pytest.mark.parametrize("name", ROBOTS)
def test_a_built_in_profile_survives_a_file(tmp_path, name):
    text = tomli_w.dumps(nest(load_profile(name).values))
    assert load_profile(written(tmp_path, text)) == load_profile(name)


def test_the_jackals_sizes_and_beams():
    base, lidar = vars(load_profile("jackal")).values()
    assert (base.half_width_m, base.reach_m) == pytest.approx((0.215, math.hypot(0.254, 0.215)))
    assert (lidar.angles_rad[0], lidar.angles_rad[-1]) == pytest.approx((-0.75 * math.pi, 0.75 * math.pi))
    assert load_profile("turtlebot3").lidar.angles_rad[-1] == pytest.approx(math.radians(179))


def test_a_polygon_may_repeat_its_first_corner(tmp_path):
    corners = "footprint_m = [[0.2, 0.1], [-0.2, 0.1], [0, -0.2], [0.2, 0.1]]"
    assert len(load_profile(written(tmp_path, SHORT.replace("radius_m = 0.2", corners))).base.corners_m) == 3


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("radius_m = 0.2", "", "either base.radius_m or base.footprint_m"),
        ("radius_m = 0.2", "radius_m = 0.2\nfootprint_m = [[1, 0], [-1, 1], [-1, -1]]", "not both"),
        ("radius_m = 0.2", "radius_m = 200", "base.radius_m is 200"),
        ("radius_m = 0.2", "radius_m = 0.001", "width"),
        ("radius_m = 0.2", "radius_m = nan", "base.radius_m is nan"),
        ("radius_m = 0.2", 'radius_m = "0,2"', "base.radius_m is '0,2'"),
        ("radius_m = 0.2", "radius = 0.2", "Did you mean 'base.radius_m'"),
        ("radius_m = 0.2", "radius_m = 0.2\nradius-m = 0.3", "set twice"),
        ("radius_m = 0.2", "footprint_m = [[0.2, 0.2], [-0.2, -0.2], [0.2, -0.2], [-0.2, 0.2]]", "cross"),
        ("radius_m = 0.2", "footprint_m = [[0.2, 0.2], [0.4, 0.2], [0.4, 0.4]]", "around"),
        ("radius_m = 0.2", "footprint_m = [[0.2, 0.2], [-0.2, 0.2]]", "3 to 32 corners"),
        ("radius_m = 0.2", "footprint_m = [[0.2, 0, 0], [-0.2, 0.2, 0], [-0.2, -0.2, 0]]", "an x and a y"),
        ("radius_m = 0.2", "footprint_m = [0.2, 0.2, -0.2, 0.2]", "base.footprint_m is"),
        ("max_speed_m_s = 0.5", "", "no base.max_speed_m_s"),
        ("max_speed_m_s = 0.5", "max_speed_m_s = 4", "needs 8.8 m to stop"),
        ("max_turn_rad_s = 1.5", "max_turn_rad_s = 90", "base.max_turn_rad_s is 90"),
        ("beams = 400", "beams = 400\nx_m = 1", "off the robot"),
        ("beams = 400", "beams = 400\narc_deg = 4.7", "lidar.arc_deg is 4.7"),
        ("beams = 400", "beams = 400\narc_deg = 180\nyaw_deg = 180", "does not see straight ahead"),
        ("max_range_m = 8", "max_range_m = 1\nmin_range_m = 1.5", "lidar.max_range_m"),
        ("[lidar]", "[laser]", "'laser' is neither"),
        ("[base]", "", "'radius_m' is neither"),
        ("beams = 400", "beams: 400", "not valid TOML"),
    ],
)
def test_a_bad_profile_is_refused_with_its_file_and_the_cause(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=r"mine\.toml") as refusal:
        load_profile(written(tmp_path, SHORT.replace(old, new)))
    assert cause in str(refusal.value)


def test_a_misspelt_name_and_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'jackal'"):
        load_profile("jakal")
    with pytest.raises(InputError, match=r"gone\.toml"):
        load_profile(tmp_path / "gone.toml")
