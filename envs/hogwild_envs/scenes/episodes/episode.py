"""What an episode is, and its JSON record in Habitat's format and frame."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from hogwild_envs.errors import InputError
from hogwild_envs.reading import as_number, as_numbers, errors_about
from hogwild_envs.scenes.scene_names import path_parts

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


Record = dict[str, Any]
Goals = tuple[ObjectGoal, ...]

_MESH_SUFFIX = ".glb"  # Habitat takes a scene_id for the path of a mesh
_NAME_KEY = "hogwild_scene"  # in `info`, where the scene_id does not give the scene's name
_OTHER_TASKS = {"question": "a question", "goal_image_id": "an image-goal", "rigid_objs": "a rearrangement"}
_XYZ = ("x", "y", "z")


def habitat_position(point: Point, height_m: float) -> list[float]:
    return [float(point[0]), float(height_m), -float(point[1])]


def habitat_rotation(heading_rad: float) -> list[float]:
    """The quaternion [x, y, z, w] of an upright agent."""
    half_yaw_rad = (float(heading_rad) - math.pi / 2) / 2
    return [0.0, math.sin(half_yaw_rad), 0.0, math.cos(half_yaw_rad)]


def from_record(record: Any, index: int, shared_goals: Mapping[str, Goals], *, ours: bool) -> Episode:
    """`shared_goals` is the file's `goals_by_category`, and `ours` says that hogwild wrote it."""
    if not isinstance(record, dict):
        raise InputError(f"expected an object with a start and a goal, not {reprlib.repr(record)}.")
    for key, kind in _OTHER_TASKS.items():
        if key in record:
            raise InputError(f"this is {kind} episode. Give a PointNav or ObjectNav file.")
    for key in ("scene_id", "start_position", "start_rotation"):
        if key not in record:
            raise InputError(f'"{key}" is missing. Add it.')
    scene = _scene_name(record, ours)
    start, start_height_m = _point_and_height(record["start_position"], "start_position")
    object_goals: Goals = ()
    if category := _category(record):
        object_goals = _goals_of(record, category, shared_goals)
        goal, goal_height_m = object_goals[0].position, object_goals[0].height_m
    else:
        goal, goal_height_m = _point_goal(record.get("goals"))
    return Episode(
        episode_id=_identifier(record.get("episode_id"), "episode_id", index),
        scene=scene,
        start=start,
        heading_rad=_heading_rad(record["start_rotation"]),
        goal=goal,
        geodesic_m=_geodesic_m(record.get("info")),
        start_height_m=start_height_m,
        goal_height_m=goal_height_m,
        object_category=category,
        object_goals=object_goals,
        scene_id=record["scene_id"],
    )


def goals_from_records(records: Any) -> Goals:
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise InputError(f"expected a list of objects with viewpoints, not {reprlib.repr(records)}.")
    goals = []
    for index, record in enumerate(records):
        with errors_about(f"goal {index}"):
            position, height_m = _point_and_height(record.get("position"), "position")
            object_id = _identifier(record.get("object_id"), "object_id", index)
            goals.append(ObjectGoal(object_id, position, height_m, _viewpoints(record.get("view_points"))))
    return tuple(goals)


def goals_key(scene_id: str, category: str) -> str:
    return f"{PurePosixPath(scene_id).name}_{category}"


def to_record(episode: Episode) -> Record:
    """An ObjectNav record has no goals of its own: they go under `goals_by_category`."""
    info: Record = {}
    if episode.geodesic_m is not None and math.isfinite(episode.geodesic_m):
        info["geodesic_distance"] = float(episode.geodesic_m)
    scene_id = episode.scene_id or episode.scene + _MESH_SUFFIX
    if scene_id != episode.scene + _MESH_SUFFIX:
        info[_NAME_KEY] = episode.scene
    record = {
        "episode_id": episode.episode_id,
        "scene_id": scene_id,
        "start_position": habitat_position(episode.start, episode.start_height_m),
        "start_rotation": habitat_rotation(episode.heading_rad),
        "goals": [{"position": habitat_position(episode.goal, episode.goal_height_m), "radius": None}],
        "info": info,
    }
    if episode.object_category:
        record |= {"goals": [], "object_category": episode.object_category}
    return record


def goal_to_record(goal: ObjectGoal, category: str) -> Record:
    def view(x: float, y: float, height_m: float) -> Record:
        facing = habitat_rotation(math.atan2(goal.position[1] - y, goal.position[0] - x))
        state = {"position": habitat_position((x, y), height_m), "rotation": facing}
        return {"agent_state": state, "iou": None}

    return {
        "position": habitat_position(goal.position, goal.height_m),
        "radius": None,
        "object_id": goal.object_id,
        "object_category": category,
        "view_points": [view(*viewpoint) for viewpoint in goal.viewpoints],
    }


def _point_and_height(position: object, name: str) -> tuple[Point, float]:
    x, y, z = as_numbers(position, name, _XYZ)
    return (x, -z), y


def _point_goal(goals: object) -> tuple[Point, float]:
    if not (isinstance(goals, list) and len(goals) == 1 and isinstance(goals[0], dict)):
        raise InputError(f'"goals" is {reprlib.repr(goals)}; give one goal: [{{"position": [x, y, z]}}].')
    return _point_and_height(goals[0].get("position"), "the goal's position")


def _category(record: Record) -> str:
    """The category to find, or "" for PointNav. Habitat's first files name it only in the goals."""
    category, goals = record.get("object_category"), record.get("goals")
    if category is None and isinstance(goals, list) and goals and isinstance(goals[0], dict):
        category = goals[0].get("object_category")
    if not isinstance(category, str | None):
        raise InputError(f'object_category is {reprlib.repr(category)}; write a name such as "chair".')
    return category or ""


def _goals_of(record: Record, category: str, shared_goals: Mapping[str, Goals]) -> Goals:
    key = goals_key(record["scene_id"], category)
    goals = shared_goals.get(key) or shared_goals.get(
        goals_key(record["scene_id"].replace("\\", "/"), category)
    )
    if not (goals := goals or goals_from_records(record.get("goals") or [])):
        raise InputError(f'this ObjectNav episode has no goals. Add them to "goals_by_category" as {key!r}.')
    return goals


def _viewpoints(views: Any) -> tuple[tuple[float, float, float], ...]:
    try:
        positions = [view["agent_state"]["position"] for view in views or ()]
    except (TypeError, KeyError):
        raise InputError('each of "view_points" needs an "agent_state" with a "position". Add it.') from None
    located = (_point_and_height(position, "a viewpoint's position") for position in positions)
    return tuple((*point, height_m) for point, height_m in located)


def _identifier(value: object, name: str, index: int) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if not isinstance(value, str | int | None):
        raise InputError(f"{name} is {reprlib.repr(value)}; write a string or a whole number.")
    return str(index if value is None else value)


def _scene_name(record: Record, ours: bool) -> str:
    scene_id, info = record["scene_id"], record.get("info")
    if not isinstance(scene_id, str) or not scene_id.strip():
        raise InputError(f"scene_id is {reprlib.repr(scene_id)}; write the scene's name or path.")
    if not ours:
        return path_parts(scene_id)[-1]
    name = info.get(_NAME_KEY) if isinstance(info, dict) else None
    return name if isinstance(name, str) else scene_id.removesuffix(_MESH_SUFFIX)


def _heading_rad(rotation: object) -> float:
    quaternion = as_numbers(rotation, "start_rotation", (*_XYZ, "w"))
    length = math.hypot(*quaternion)
    if not 0.5 < length < 2:
        raise InputError(f"start_rotation is {quaternion}; write a unit quaternion [x, y, z, w].")
    x, y, z, w = (part / length for part in quaternion)
    if x * x + z * z > math.sin(math.radians(45) / 2) ** 2:
        raise InputError(
            f"start_rotation {quaternion} tips the agent over. Write it in the order [x, y, z, w], with y up."
        )
    # Where the rotation takes Habitat's forward, -z, in plan coordinates.
    return math.atan2(1 - 2 * (x * x + y * y), -2 * (x * z + w * y))


def _geodesic_m(info: object) -> float | None:
    value = info.get("geodesic_distance") if isinstance(info, dict) else None
    if value is None or value == math.inf:  # Habitat's distance to an unreachable goal
        return None
    distance_m = as_number(value, "geodesic_distance")
    return distance_m if distance_m >= 0 else None
