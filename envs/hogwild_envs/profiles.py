"""A real robot's profile: its base and its lidar. The built-in ones, and the reader of a user's own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hogwild_driver.robot import SIGHT_M
from hogwild_envs.config import DERIVED, MAX_RAYS
from hogwild_envs.errors import InputError, check_range, suggest
from hogwild_envs.reading import errors_about, read_toml_tables
from hogwild_envs.settings import Section, declared, setting

NEEDED: Any = None  # the default of what every profile has to give
MAX_BYTES = 1 << 14
MOST_REACH_M, LEAST_WIDTH_M = 1.5, 0.05
MOST_CORNERS = 32


@dataclass(frozen=True, kw_only=True)
class _Part(Section):
    def _check_given(self, *names: str) -> None:
        if lacking := [f"{self.section}.{name}" for name in names if vars(self)[name] is None]:
            raise InputError(f"The robot has no {', '.join(lacking)}. Give --robot a profile that sets that.")


@dataclass(frozen=True, kw_only=True)
class BaseConfig(_Part):
    """A robot's differential-drive base. From the point that it turns about, x is ahead and y is left."""

    section = "base"

    radius_m: float = setting(0.0, "The radius of a round footprint.", ge=0, le=MOST_REACH_M)
    footprint_m: tuple[tuple[float, ...], ...] = setting(
        (),
        "The corners of any other, in order: [[x, y], ...] in a file, and x,y x,y ... as a flag.",
        ge=-MOST_REACH_M,
        le=MOST_REACH_M,
    )
    height_m: float = setting(0.5, "Its height; it passes under anything higher.", ge=0.1, le=3)
    max_speed_m_s: float = setting(NEEDED, "The top speed ahead.", ge=0.05, le=5)
    max_reverse_m_s: float = setting(0.0, "The top speed backwards; 0 if it may not reverse.", ge=0, le=5)
    max_turn_rad_s: float = setting(NEEDED, "The top rate of turn, either way.", ge=0.1, le=4 * math.pi)
    acceleration_m_s2: float = setting(NEEDED, "How fast it speeds up and slows down.", ge=0.05, le=100)
    turn_acceleration_rad_s2: float = setting(NEEDED, "The same for turning.", ge=0.1, le=200)
    wheel_separation_m: float = setting(
        DERIVED, "Between its left and right wheels; by default, 0.8 of its width.", gt=0, le=2 * MOST_REACH_M
    )
    skid_steer: bool = setting(False, "Whether it turns by skidding its wheels or tracks, and so can slide.")
    control_hz: float = setting(10.0, "Commands a second. Each needs a new scan.", ge=1, le=50)
    latency_s: float = setting(0.1, "From a scan until the wheels get the command that follows.", ge=0, le=1)
    odometry_error: float = setting(
        0.03, "The standard deviation of each measured speed, as a share of it.", ge=0, le=0.3
    )
    variation: float = setting(
        1.0, "How widely the robot differs from one episode to the next; 0 is not at all.", ge=0, le=2
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_given("max_speed_m_s", "max_turn_rad_s", "acceleration_m_s2", "turn_acceleration_rad_s2")
        if bool(self.radius_m) == bool(self.footprint_m):
            raise InputError(
                "Give the robot either base.radius_m or base.footprint_m, and not both. "
                "A radius of 0 or an empty footprint counts as not given."
            )
        if self.footprint_m:
            _check_polygon(self.footprint_m)
        check_range("The width of the robot's footprint, in metres,", 2 * self.half_width_m, LEAST_WIDTH_M)
        if self.wheel_separation_m is DERIVED:
            object.__setattr__(self, "wheel_separation_m", round(1.6 * self.half_width_m, 4))

    @property
    def period_s(self) -> float:
        return 1 / self.control_hz

    @property
    def corners_m(self) -> tuple[tuple[float, ...], ...]:
        """The footprint is all that is inside these or within `radius_m` of them."""
        return tuple(dict.fromkeys(self.footprint_m)) or ((0.0, 0.0),)

    @property
    def half_width_m(self) -> float:
        return self.radius_m + max(abs(y) for _, y in self.corners_m)

    @property
    def reach_m(self) -> float:
        """The radius of the circle that it sweeps as it turns on the spot."""
        return self.radius_m + max(math.hypot(x, y) for x, y in self.corners_m)


def _check_polygon(corners: tuple[tuple[float, ...], ...]) -> None:
    import shapely  # which `--help` does without

    if not 3 <= len(set(corners)) <= MOST_CORNERS or any(len(corner) != 2 for corner in corners):
        raise InputError(f"base.footprint_m must have 3 to {MOST_CORNERS} corners, each an x and a y.")
    polygon = shapely.Polygon(corners)
    if not polygon.is_valid:
        raise InputError("The sides of base.footprint_m cross or touch; list its corners in order around it.")
    if not polygon.contains(shapely.Point(0, 0)):
        raise InputError("base.footprint_m must lie around (0, 0), the point that the robot turns about.")


@dataclass(frozen=True, kw_only=True)
class LidarConfig(_Part):
    """A robot's planar lidar, and where on the base it is."""

    section = "lidar"

    arc_deg: float = setting(360.0, "The angle that it sweeps, centred on its own x axis.", ge=45, le=360)
    beams: int = setting(NEEDED, "Beams in one sweep.", ge=16, le=MAX_RAYS)
    min_range_m: float = setting(0.1, "It returns nothing from anything nearer.", ge=0, le=2)
    max_range_m: float = setting(NEEDED, "Nor from anything farther.", ge=0.5, le=300)
    noise_m: float = setting(0.01, "The standard deviation of each range.", ge=0, le=0.2)
    dropout: float = setting(0.02, "The share of beams that fail.", ge=0, le=0.9)
    x_m: float = setting(0.0, "How far ahead it is mounted.", ge=-MOST_REACH_M, le=MOST_REACH_M)
    y_m: float = setting(0.0, "How far to the left.", ge=-MOST_REACH_M, le=MOST_REACH_M)
    yaw_deg: float = setting(0.0, "How far it is turned, anticlockwise from ahead.", ge=-360, le=360)
    upside_down: bool = setting(False, "Whether it hangs upside down, so that its angles run clockwise.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_given("beams", "max_range_m")
        check_range("lidar.max_range_m", self.max_range_m, self.min_range_m, above=True)
        if abs(math.remainder(self.yaw_deg, 360)) >= self.arc_deg / 2 and self.arc_deg < 360:
            raise InputError(
                f"A lidar that sweeps {self.arc_deg:g}° and is turned by {self.yaw_deg:g}° does not see "
                "straight ahead; check lidar.arc_deg and lidar.yaw_deg."
            )

    @property
    def sight_m(self) -> float:
        return min(self.max_range_m, SIGHT_M)

    @property
    def angles_rad(self) -> list[float]:
        """Of each beam, anticlockwise in the lidar's own frame. A full turn does not repeat its first."""
        step_deg = self.arc_deg / (self.beams - (self.arc_deg < 360))
        return [math.radians(beam * step_deg - self.arc_deg / 2) for beam in range(self.beams)]


@dataclass(frozen=True)
class Profile:
    base: BaseConfig
    lidar: LidarConfig

    def __post_init__(self) -> None:
        base, lidar = self.base, self.lidar
        if math.hypot(lidar.x_m, lidar.y_m) > base.reach_m or abs(lidar.y_m) > base.half_width_m:
            raise InputError(
                f"The lidar at ({lidar.x_m:g}, {lidar.y_m:g}) is off the robot; give lidar.x_m and "
                "lidar.y_m in metres, within its footprint."
            )
        speed = base.max_speed_m_s
        stop_m = speed * (base.latency_s + base.period_s) + speed**2 / (2 * base.acceleration_m_s2)
        if stop_m + base.reach_m > lidar.sight_m:
            raise InputError(
                f"From {speed:g} m/s this robot needs {stop_m:.1f} m to stop, and it sees only "
                f"{max(lidar.sight_m - base.reach_m, 0):.1f} m beyond itself. Lower base.max_speed_m_s, or "
                "check its acceleration, latency, control rate and lidar.max_range_m."
            )

    @property
    def values(self) -> dict[str, Any]:
        """By dotted name."""
        return self.base.values | self.lidar.values


PARTS: dict[str, type[Section]] = {"base": BaseConfig, "lidar": LidarConfig}

# docs/robots.md says where each figure is from.
ROBOTS: dict[str, dict[str, dict[str, Any]]] = {
    "turtlebot3": {
        "base": {
            "radius_m": 0.105,
            "height_m": 0.192,
            "max_speed_m_s": 0.22,
            "max_reverse_m_s": 0.22,
            "max_turn_rad_s": 2.84,
            "acceleration_m_s2": 2.5,
            "turn_acceleration_rad_s2": 3.2,
            "wheel_separation_m": 0.16,
            "control_hz": 5.0,
        },
        "lidar": {"beams": 360, "min_range_m": 0.12, "max_range_m": 3.5, "x_m": -0.032},
    },
    "turtlebot4": {
        "base": {
            "radius_m": 0.175,
            "height_m": 0.351,
            "max_speed_m_s": 0.26,
            "max_turn_rad_s": 1.0,
            "acceleration_m_s2": 0.9,
            "turn_acceleration_rad_s2": 3.2,
            "wheel_separation_m": 0.233,
            "control_hz": 5.0,
        },
        "lidar": {"beams": 640, "min_range_m": 0.164, "max_range_m": 12.0, "x_m": -0.04, "yaw_deg": 90.0},
    },
    "jackal": {
        "base": {
            "footprint_m": ((0.254, 0.215), (-0.254, 0.215), (-0.254, -0.215), (0.254, -0.215)),
            "height_m": 0.4,
            "max_speed_m_s": 2.0,
            "max_reverse_m_s": 2.0,
            "max_turn_rad_s": 4.0,
            "acceleration_m_s2": 3.5,
            "turn_acceleration_rad_s2": 8.0,
            "wheel_separation_m": 0.376,
            "skid_steer": True,
            "latency_s": 0.06,
        },
        "lidar": {"arc_deg": 270.0, "beams": 720, "max_range_m": 30.0, "x_m": 0.055},
    },
}


def load_profile(robot: str | Path) -> Profile:
    """A built-in robot's, by name, or the one in a TOML file."""
    if robot in ROBOTS:
        return _from_tables(ROBOTS[str(robot)])
    path = Path(robot).expanduser()
    if path.suffix.lower() != ".toml" and not path.is_file():
        hint = suggest(str(robot), ROBOTS)
        raise InputError(f"There is no robot {str(robot)!r}. {hint} Describe your own in a .toml file.")
    tables = read_toml_tables(path, what="robot profile", max_bytes=MAX_BYTES, example="beams = 360")
    with errors_about(path):
        return _from_tables(tables)


def _from_tables(tables: Mapping[str, Any]) -> Profile:
    known = [f"{section}.{name}" for section, kind in PARTS.items() for name in declared(kind)]
    given: dict[str, dict[str, Any]] = {section: {} for section in PARTS}
    for section, table in tables.items():
        if section not in PARTS or not isinstance(table, Mapping):
            raise InputError(f"a profile has the tables [base] and [lidar], and {section!r:.60} is neither.")
        for written, value in table.items():
            name = written.replace("-", "_")
            if f"{section}.{name}" not in known:
                raise InputError(f"there is no {section}.{name:.60}. {suggest(f'{section}.{name}', known)}")
            if given[section].setdefault(name, value) is not value:
                raise InputError(f"{section}.{name} is set twice, with - and with _; keep one.")
    return Profile(BaseConfig(**given["base"]), LidarConfig(**given["lidar"]))
