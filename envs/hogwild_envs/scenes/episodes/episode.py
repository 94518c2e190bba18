"""What an episode is, and how its points and headings read in Habitat's frame."""

import math
from dataclasses import dataclass, field

Point = tuple[float, float]


@dataclass(frozen=True)
class ObjectGoal:
    """One instance of the category to find, and the places from which it counts as found."""

    object_id: str
    position: Point
    height_m: float  # of its centre
    viewpoints: tuple[tuple[float, float, float], ...]  # x, y and the height of the floor there


@dataclass(frozen=True)
class Episode:
    """A start and a goal. Ids may repeat from one scene to the next.

    In a file, points are in the building's frame, turned so that z is up. `place_episodes` moves them
    into the plan frame of one scene, whose floor is at height 0.
    """

    episode_id: str
    scene: str
    start: Point
    heading_rad: float  # anticlockwise from +x
    goal: Point  # for ObjectNav, where the first of `object_goals` is
    geodesic_m: float | None = None
    start_height_m: float = 0.0  # of the floor, which tells the storeys of a building apart
    goal_height_m: float = 0.0
    object_category: str = ""  # empty for PointNav
    object_goals: tuple[ObjectGoal, ...] = ()  # episodes of one scene and category share the tuple
    scene_id: str = field(default="", compare=False)  # as its file gave it
    problem: str = ""  # why it cannot be run; short, and the same for all that share the cause


def habitat_position(point: Point, height_m: float) -> list[float]:
    return [float(point[0]), float(height_m), -float(point[1])]


def habitat_rotation(heading_rad: float) -> list[float]:
    """The quaternion [x, y, z, w] of an upright agent."""
    half_yaw_rad = (float(heading_rad) - math.pi / 2) / 2
    return [0.0, math.sin(half_yaw_rad), 0.0, math.cos(half_yaw_rad)]
