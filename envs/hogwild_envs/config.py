"""The agent's body, sensors and episodes. The defaults are Habitat's for PointNav on Gibson."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from hogwild_envs.categories import CATEGORIES, OTHER, standard_spelling
from hogwild_envs.errors import InputError, check_range, suggest

CAMERAS = ("depth", "rgb", "semantic")
SENSORS = ("scan", "lidar", *CAMERAS, "gps", "compass", "map", "blind")
MAX_RAYS = 4096
MAX_PITCH_DEG = 90
HABITAT_STEPS, MOST_STEPS = 500, 10**9  # of an episode
CONTROL_SETTINGS = {
    "steps": ("forward_m", "turn_deg"),
    "velocity": ("max_speed_m_s", "max_turn_deg_s", "period_s", "stop_share"),
}


@dataclass(frozen=True, kw_only=True)
class SimConfig:
    """The agent's body, sensors and episodes."""

    radius_m: float = 0.1
    """Radius of the agent's body."""
    height_m: float = 1.5
    """Height of the agent's body; it passes under anything higher."""
    control: Literal["steps", "velocity"] = "steps"
    """Fixed steps and turns, or (PointNav only) commands of linear and angular velocity."""
    forward_m: float = 0.25
    """Length of one step forward."""
    turn_deg: float = 10.0
    """Angle of one turn."""
    max_speed_m_s: float = 0.25
    """Velocity control: the top speed ahead. The lowest is 0."""
    max_turn_deg_s: float = 10.0
    """Velocity control: the top rate of turn, either way."""
    period_s: float = 1.0
    """Velocity control: how long each command is held."""
    stop_share: float = 0.1
    """Velocity control: a command means stop if both speeds are under this share of their limits."""
    look_deg: float = 30.0
    """Angle of one look up or down, in tasks that have those actions."""
    sliding: bool = True
    """Slide along an obstacle instead of stopping at it."""
    max_steps: int = None  # type: ignore[assignment]  # a number once the config is made
    """Steps after which an episode is cut short: 500, or more if one velocity command does less."""
    success_m: float = 0.2
    """Stopping closer than this to the goal, along the floor, is a success."""
    scan_rays: int = 32
    """Columns in the row of depths."""
    hfov_deg: float = 90.0
    """Horizontal field of view of the camera and of the row of depths."""
    image_width: int = 64
    """Width of the camera's images, in pixels."""
    image_height: int = 64
    """Height of the camera's images, in pixels."""
    camera_height_m: float = 1.25
    """Height of the camera above the floor."""
    pitch_deg: float = 0.0
    """Tilt of the camera at the start of an episode, positive upwards."""
    min_depth_m: float = 0.0
    """The depth that reads 0 in a depth image; max_depth_m reads 1."""
    max_depth_m: float = 10.0
    """Depths and lidar ranges are clipped to this."""
    lidar_rays: int = 64
    """Rays in one turn of the lidar."""
    min_episode_m: float = 1.0
    """Shortest geodesic distance from a start to its goal."""
    max_episode_m: float = 30.0
    """Longest geodesic distance from a start to its goal."""
    actuation_noise: float = 0.0
    """Standard deviation of each step and turn, as a share of its size."""
    depth_noise: float = 0.0
    """Standard deviation of each depth and lidar range, as a share of its value."""
    goal_noise_m: float = 0.0
    """Standard deviation of the sensed goal's position along each axis."""
    odometry_noise: float = 0.0
    """Standard deviation of each sensed step and turn, as a share of its size; gps and compass drift."""

    def __post_init__(self) -> None:
        check_range("radius_m", self.radius_m, 0.01, 5)
        check_range("height_m", self.height_m, 0.1, 10)
        check_range("forward_m", self.forward_m, 0, 10, above=True)
        check_range("turn_deg", self.turn_deg, 0, 180, above=True)
        if self.control not in CONTROL_SETTINGS:
            raise InputError(f"There is no control {self.control!r}; choose 'steps' or 'velocity'.")
        check_range("max_speed_m_s", self.max_speed_m_s, 0.001, 100)
        check_range("max_turn_deg_s", self.max_turn_deg_s, 0.001, 3600)
        check_range("period_s", self.period_s, 0.001, 10)
        check_range("stop_share", self.stop_share, 0, 0.5, above=True)
        check_range("look_deg", self.look_deg, 0, MAX_PITCH_DEG, above=True)
        if self.max_steps is None:
            object.__setattr__(self, "max_steps", self._default_steps)
        for name in ("max_steps", "scan_rays", "lidar_rays", "image_width", "image_height"):
            value = getattr(self, name)
            if not hasattr(value, "__index__"):
                raise InputError(f"{name} is {value!r}; set it to a whole number.")
        check_range("max_steps", self.max_steps, 1, MOST_STEPS)
        check_range("success_m", self.success_m, 0, above=True)
        check_range("scan_rays", self.scan_rays, 1, MAX_RAYS)
        check_range("hfov_deg", self.hfov_deg, 1, 170)
        check_range("image_width", self.image_width, 1, MAX_RAYS)
        check_range("image_height", self.image_height, 1, MAX_RAYS)
        check_range("camera_height_m", self.camera_height_m, 0, 10, above=True)
        check_range("pitch_deg", self.pitch_deg, -MAX_PITCH_DEG, MAX_PITCH_DEG)
        check_range("min_depth_m", self.min_depth_m, 0)
        check_range("max_depth_m", self.max_depth_m, self.min_depth_m, 10_000, above=True)
        check_range("lidar_rays", self.lidar_rays, 1, MAX_RAYS)
        check_range("min_episode_m", self.min_episode_m, 0, above=True)
        check_range("max_episode_m", self.max_episode_m, self.min_episode_m, 10_000, above=True)
        check_range("actuation_noise", self.actuation_noise, 0, 1)
        check_range("depth_noise", self.depth_noise, 0, 1)
        check_range("goal_noise_m", self.goal_noise_m, 0, 100)
        check_range("odometry_noise", self.odometry_noise, 0, 1)

    def changed(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, but a default step limit follows a change of period or speed."""
        config = replace(self, **changes)
        is_default = "max_steps" not in changes and self.max_steps in (HABITAT_STEPS, self._default_steps)
        if is_default and config._default_steps != self._default_steps:
            return replace(config, max_steps=config._default_steps)
        return config

    @property
    def _default_steps(self) -> int:
        """Enough velocity commands to go as far, and to turn as much, as Habitat's steps allow."""
        if self.control == "steps":
            return HABITAT_STEPS
        slowness = max(1, SimConfig.forward_m / self.step_m, SimConfig.turn_deg / self.step_deg)
        return min(round(HABITAT_STEPS * slowness), MOST_STEPS)

    @property
    def top_speeds(self) -> tuple[float, float]:
        """The limits of a velocity command, in m/s and rad/s."""
        return self.max_speed_m_s, math.radians(self.max_turn_deg_s)

    @property
    def step_m(self) -> float:
        """The farthest that one action moves the agent, under either control."""
        return self.max_speed_m_s * self.period_s if self.control == "velocity" else self.forward_m

    @property
    def step_deg(self) -> float:
        """The most that one action turns it."""
        return self.max_turn_deg_s * self.period_s if self.control == "velocity" else self.turn_deg


# Habitat's for ObjectNav on HM3D, but for the images, which have a twentieth of its 640 by 480 pixels a side.
OBJECTNAV_CONFIG = SimConfig(
    radius_m=0.18,
    height_m=0.88,
    turn_deg=30.0,
    sliding=False,
    success_m=0.1,
    hfov_deg=79.0,
    image_width=32,
    image_height=24,
    camera_height_m=0.88,
    min_depth_m=0.5,
    max_depth_m=5.0,
)


@dataclass(frozen=True, kw_only=True)
class ObjectNavSettings:
    """What ObjectNav's agent is asked to find."""

    categories: tuple[str, ...] = ("chair", "bed", "plant", "toilet", "tv_monitor", "sofa")
    """The goal categories, in the order of the object_goal observation."""

    def __post_init__(self) -> None:
        names = _split_names(self.categories)
        object.__setattr__(self, "categories", tuple(names))
        if not names:
            raise InputError("ObjectNav has no categories to look for; give at least one, such as chair.")
        known, ours = CATEGORIES[OTHER + 1 :], [standard_spelling(name) for name in names]
        for name, our_name in zip(names, ours, strict=True):
            if our_name not in known:
                raise InputError(f"There is no object category {name!r}. {suggest(our_name, known)}")
            if ours.count(our_name) > 1:
                raise InputError(f"The categories name {our_name!r} more than once; give it once.")


def _split_names(names: str | Sequence[str]) -> list[str]:
    given = (names,) if isinstance(names, str) else names
    return [name.strip() for joined in given for name in re.split("[,+]", str(joined))]


def check_sensors(sensors: str | Sequence[str]) -> tuple[str, ...]:
    """The chosen sensors, once each and in the order of `SENSORS`. Commas or plus signs may join names."""
    chosen = _split_names(sensors)
    for name in chosen:
        if name not in SENSORS:
            raise InputError(f"There is no sensor {name!r}. {suggest(name, SENSORS)}")
    if "blind" in chosen and len(set(chosen)) > 1:
        raise InputError(f"The sensors are {', '.join(chosen)}, but 'blind' means none; give it alone.")
    return tuple(name for name in SENSORS if name in chosen)
