"""The agent's body, sensors and episodes. The defaults are Habitat's for PointNav on Gibson."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from hogwild_envs.errors import InputError, check_range, suggest
from hogwild_envs.settings import Section, setting

# The built-in sensors and bodies. Each name is short for MODULE:NAME, which is how a user's own are given.
SENSORS = {
    "scan": "hogwild_envs.sim.sensors:SCAN",
    "lidar": "hogwild_envs.sim.sensors:LIDAR",
    "depth": "hogwild_envs.sim.sensors:DEPTH",
    "rgb": "hogwild_envs.sim.sensors:RGB",
    "semantic": "hogwild_envs.sim.sensors:SEMANTIC",
    "gps": "hogwild_envs.sim.sensors:GPS",
    "compass": "hogwild_envs.sim.sensors:COMPASS",
}
BODIES = {
    "steps": "hogwild_envs.sim.body:STEPS",
    "velocity": "hogwild_envs.sim.driving:VELOCITY",
}
CAMERAS = ("depth", "rgb", "semantic")
MAP, BLIND = "map", "blind"  # the agent's own map, in tasks that keep one; and no sensor at all
SKETCH = "sketch"  # PointNav's route on a coarse map, which a policy can work out for itself
SENSOR_NAMES = (*SENSORS, MAP, SKETCH, BLIND)
DEFAULT_SENSORS = ("scan",)  # unless a task has its own

MAX_RAYS = 4096
MAX_PITCH_DEG = 90
HABITAT_STEPS, MOST_STEPS = 500, 10**9  # of an episode
DERIVED: Any = None  # a default that is worked out from the other settings


@dataclass(frozen=True, kw_only=True)
class SimConfig(Section):
    """The agent's body, sensors and episodes."""

    section = "sim"

    radius_m: float = setting(0.1, "Radius of the agent's body.", ge=0.01, le=5)
    height_m: float = setting(1.5, "Height of the body; it passes under anything higher.", ge=0.1, le=10)
    control: str = setting(
        "steps",
        "How the agent moves: steps (fixed steps and turns), velocity (commands of linear and angular "
        "speed), or MODULE:NAME for a body of your own. The last two are for PointNav only.",
        shapes_weights=True,
    )
    forward_m: float = setting(0.25, "Length of one step forward.", gt=0, le=10)
    turn_deg: float = setting(10.0, "Angle of one turn.", gt=0, le=180)
    max_speed_m_s: float = setting(
        0.25, "Velocity control: the top speed ahead. The lowest is 0.", ge=0.001, le=100
    )
    max_turn_deg_s: float = setting(
        10.0, "Velocity control: the top rate of turn, either way.", ge=0.001, le=3600
    )
    period_s: float = setting(1.0, "Velocity control: how long each command is held.", ge=0.001, le=10)
    stop_share: float = setting(
        0.1,
        "Velocity control: a command means stop if both speeds are under this share of their limits.",
        gt=0,
        le=0.5,
    )
    look_deg: float = setting(
        30.0, "Angle of one look up or down, in tasks that have those actions.", gt=0, le=MAX_PITCH_DEG
    )
    sliding: bool = setting(True, "Slide along an obstacle instead of stopping at it.")
    max_steps: int = setting(
        DERIVED,
        "Steps after which an episode is cut short: 500, or more if one velocity command does less.",
        ge=1,
        le=MOST_STEPS,
    )
    success_m: float = setting(
        0.2, "Stopping closer than this to the goal, along the floor, is a success.", gt=0
    )
    collision_cost: float = setting(
        0.0, "Taken from the reward of each step that collides. A metre of progress earns 1.", ge=0, le=1e6
    )
    path_cost: float = setting(
        0.0, "Taken from the reward for each metre walked, so that short paths beat quick ones.", ge=0, le=1e6
    )
    scan_rays: int = setting(32, "Columns in the row of depths.", ge=1, le=MAX_RAYS, shapes_weights=True)
    hfov_deg: float = setting(
        90.0, "Horizontal field of view of the camera and of the row of depths.", ge=1, le=170
    )
    image_width: int = setting(
        64, "Width of the camera's images, in pixels.", ge=1, le=MAX_RAYS, shapes_weights=True
    )
    image_height: int = setting(
        64, "Height of the camera's images, in pixels.", ge=1, le=MAX_RAYS, shapes_weights=True
    )
    camera_height_m: float = setting(1.25, "Height of the camera above the floor.", gt=0, le=10)
    pitch_deg: float = setting(
        0.0,
        "Tilt of the camera at the start of an episode, positive upwards.",
        ge=-MAX_PITCH_DEG,
        le=MAX_PITCH_DEG,
    )
    min_depth_m: float = setting(0.0, "The depth that reads 0 in a depth image; max_depth_m reads 1.", ge=0)
    max_depth_m: float = setting(10.0, "Depths and lidar ranges are clipped to this.", gt=0, le=10_000)
    lidar_rays: int = setting(64, "Rays in one turn of the lidar.", ge=1, le=MAX_RAYS, shapes_weights=True)
    min_episode_m: float = setting(1.0, "Shortest geodesic distance from a start to its goal.", gt=0)
    max_episode_m: float = setting(
        30.0, "Longest geodesic distance from a start to its goal.", gt=0, le=10_000
    )
    actuation_noise: float = setting(
        0.0, "Standard deviation of each step and turn, as a share of its size.", ge=0, le=1
    )
    depth_noise: float = setting(
        0.0, "Standard deviation of each depth and lidar range, as a share of its value.", ge=0, le=1
    )
    goal_noise_m: float = setting(
        0.0, "Standard deviation of the sensed goal's position along each axis.", ge=0, le=100
    )
    odometry_noise: float = setting(
        0.0,
        "Standard deviation of each sensed step and turn, as a share of its size; gps and compass drift.",
        ge=0,
        le=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_name(self.control, BODIES, "control")
        check_range("sim.max_depth_m", self.max_depth_m, self.min_depth_m, above=True)
        check_range("sim.max_episode_m", self.max_episode_m, self.min_episode_m, above=True)
        if self.max_steps is DERIVED:
            object.__setattr__(self, "max_steps", self._default_steps)

    def changed(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, but a default step limit follows a change of period or speed."""
        config = replace(self, **changes)
        is_default = "max_steps" not in changes and self.max_steps in (HABITAT_STEPS, self._default_steps)
        if is_default and config._default_steps != self._default_steps:
            return replace(config, max_steps=config._default_steps)
        return config

    @property
    def _is_velocity(self) -> bool:
        """By name, because reading a config must neither load the compiler nor import a user's module."""
        return self.control == "velocity"

    @property
    def _default_steps(self) -> int:
        """Enough velocity commands to go as far, and to turn as much, as Habitat's steps allow."""
        if not self._is_velocity:
            return HABITAT_STEPS
        slowness = max(1, SimConfig.forward_m / self.step_m, SimConfig.turn_deg / self.step_deg)
        return min(round(HABITAT_STEPS * slowness), MOST_STEPS)

    @property
    def top_speeds(self) -> tuple[float, float]:
        """The limits of a velocity command, in m/s and rad/s."""
        return self.max_speed_m_s, math.radians(self.max_turn_deg_s)

    @property
    def step_m(self) -> float:
        """The farthest that one action moves the agent; for a user's body, forward_m."""
        return self.max_speed_m_s * self.period_s if self._is_velocity else self.forward_m

    @property
    def step_deg(self) -> float:
        """The most that one action turns it."""
        return self.max_turn_deg_s * self.period_s if self._is_velocity else self.turn_deg


def split_names(names: str | Sequence[str]) -> list[str]:
    """Commas or plus signs may join names."""
    given = (names,) if isinstance(names, str) else names
    return [name.strip() for joined in given for name in re.split("[,+]", str(joined))]


def check_sensors(sensors: str | Sequence[str]) -> tuple[str, ...]:
    """The chosen sensors, once each and in a fixed order."""
    chosen = set(split_names(sensors))
    for name in sorted(chosen):
        _check_name(name, SENSOR_NAMES, "sensor")
    ordered = (*(name for name in SENSOR_NAMES if name in chosen), *sorted(chosen.difference(SENSOR_NAMES)))
    if BLIND in chosen and len(chosen) > 1:
        raise InputError(f"The sensors are {', '.join(ordered)}, but 'blind' means none; give it alone.")
    return ordered


def _check_name(name: str, built_in: Collection[str], what: str) -> None:
    if name not in built_in and not re.fullmatch(r"[\w.]+:[\w.]+", name):
        raise InputError(
            f"There is no {what} {name!r}. {suggest(name, built_in)} Name one of your own as MODULE:NAME."
        )
