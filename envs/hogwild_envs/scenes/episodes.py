"""PointNav episodes, and Habitat's file format for them."""

import gzip
import json
import math
import reprlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from hogwild_envs.errors import InputError
from hogwild_envs.files import write_atomically
from hogwild_envs.reading import MEGABYTE, as_number, as_numbers, naming, read_json

FORMAT_VERSION = 1
VERSION_KEY = "hogwild_episodes_version"  # at the top level, where Habitat ignores unknown keys
MAX_FILE_BYTES = 512 * MEGABYTE

_MESH_SUFFIX = ".glb"  # Habitat takes a scene_id for the path of a mesh
_SCENE_SUFFIXES = {".glb", ".gltf", ".ply", ".obj", ".basis", ".json", ".scene_instance", ".yaml", ".yml"}
_XYZ = ("x", "y", "z")


@dataclass(frozen=True)
class Episode:
    """A start and a goal in the plan frame. Ids may repeat from one scene to the next."""

    episode_id: str
    scene: str
    start: tuple[float, float]
    heading_rad: float  # anticlockwise from +x
    goal: tuple[float, float]
    geodesic_m: float | None = None
    start_height_m: float = 0.0  # of the floor, which tells the storeys of a building apart
    goal_height_m: float = 0.0


def read_episodes(path: str | Path) -> list[Episode]:
    """The episodes in a file, followed by those in a `content` folder beside it, as in Habitat."""
    path = Path(path)
    episodes, ours = _read_file(path)
    if not ours:  # ours are complete, wherever they are put
        for part in _content_files(path.parent / "content"):
            episodes += _read_file(part)[0]
    if not episodes:
        raise InputError(
            f"{path}: there are no episodes in it. If this is a split with one file for each scene, "
            "put its `content` folder beside it."
        )
    return episodes


def write_episodes(path: str | Path, episodes: Iterable[Episode]) -> None:
    """Write one file, gzipped if its name ends in `.gz`. Equal episodes give equal bytes."""
    path = Path(path)
    records = ",\n".join(json.dumps(_to_record(episode), allow_nan=False) for episode in episodes)
    content = f'{{"{VERSION_KEY}": {FORMAT_VERSION}, "episodes": [\n{records}\n]}}\n'.encode()
    if path.suffix.lower() == ".gz":
        content = gzip.compress(content, mtime=0)
    try:
        write_atomically(path, content)
    except OSError as error:
        raise InputError(
            f"{path}: the episodes cannot be written ({error.strerror}). "
            "Choose a file in a writable folder with free space."
        ) from None


def _content_files(folder: Path) -> list[Path]:
    try:
        names = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise InputError(f"{folder}: cannot list it ({error.strerror}). Check its permissions.") from None
    visible = [path for path in names if not path.name.startswith(".")]
    packed = {path.stem: path for path in visible if path.name.lower().endswith(".json.gz")}
    # An unpacked copy beside its original must not count twice.
    plain = {path.name: path for path in visible if path.suffix.lower() == ".json"}
    return sorted((plain | packed).values())


def _read_file(path: Path) -> tuple[list[Episode], bool]:
    """The episodes of one file, and whether `write_episodes` wrote it."""
    document = read_json(path, what="episode file", max_bytes=MAX_FILE_BYTES)
    with naming(path):
        if not isinstance(document, dict) or not isinstance(document.get("episodes"), list):
            raise InputError(
                'expected Habitat PointNav episodes: a JSON object with a list called "episodes". '
                "`hogwild scenes episodes` writes such a file."
            )
        ours = VERSION_KEY in document
        if ours and as_number(document[VERSION_KEY], VERSION_KEY) > FORMAT_VERSION:
            raise InputError(
                f"its format version is {document[VERSION_KEY]}, newer than the {FORMAT_VERSION} that "
                "this release reads. Upgrade hogwild."
            )
        episodes = []
        for index, record in enumerate(document["episodes"]):
            with naming(f"episodes[{index}]"):
                episodes.append(_from_record(record, index, ours))
    return episodes, ours


def _from_record(record: Any, index: int, ours: bool) -> Episode:
    if not isinstance(record, dict):
        raise InputError(f"expected an object with a start and a goal, not {reprlib.repr(record)}.")
    if "object_category" in record or "question" in record:
        raise InputError("this is an ObjectNav or question episode. Give a PointNav file.")
    for key in ("scene_id", "start_position", "start_rotation", "goals"):
        if key not in record:
            raise InputError(f'"{key}" is missing. Add it.')
    goals = record["goals"]
    if not (isinstance(goals, list) and len(goals) == 1 and isinstance(goals[0], dict)):
        raise InputError(f'"goals" is {reprlib.repr(goals)}; give one goal: [{{"position": [x, y, z]}}].')
    start_x, start_y, start_z = as_numbers(record["start_position"], "start_position", _XYZ)
    goal_x, goal_y, goal_z = as_numbers(goals[0].get("position"), "the goal's position", _XYZ)
    return Episode(
        episode_id=_episode_id(record.get("episode_id"), index),
        scene=_scene_name(record["scene_id"], ours),
        start=(start_x, -start_z),
        heading_rad=_heading_rad(record["start_rotation"]),
        goal=(goal_x, -goal_z),
        geodesic_m=_geodesic_m(record.get("info")),
        start_height_m=start_y,
        goal_height_m=goal_y,
    )


def _episode_id(value: object, index: int) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if not isinstance(value, str | int | None):
        raise InputError(f"episode_id is {reprlib.repr(value)}; write a string or a whole number.")
    return str(index if value is None else value)


def _scene_name(scene_id: object, ours: bool) -> str:
    if not isinstance(scene_id, str) or not scene_id.strip():
        raise InputError(f"scene_id is {reprlib.repr(scene_id)}; write the scene's name or path.")
    if ours:
        return scene_id.removesuffix(_MESH_SUFFIX)
    name = PureWindowsPath(scene_id.strip())  # splits at both kinds of slash
    while name.suffix.lower() in _SCENE_SUFFIXES:
        name = PureWindowsPath(name.stem)
    return unicodedata.normalize("NFC", name.name)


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


def _to_record(episode: Episode) -> dict[str, Any]:
    def position(point: tuple[float, float], height_m: float) -> list[float]:
        return [float(point[0]), float(height_m), -float(point[1])]

    half_yaw_rad = (float(episode.heading_rad) - math.pi / 2) / 2
    geodesic_m = math.inf if episode.geodesic_m is None else float(episode.geodesic_m)
    return {
        "episode_id": episode.episode_id,
        "scene_id": episode.scene + _MESH_SUFFIX,
        "start_position": position(episode.start, episode.start_height_m),
        "start_rotation": [0.0, math.sin(half_yaw_rad), 0.0, math.cos(half_yaw_rad)],
        "goals": [{"position": position(episode.goal, episode.goal_height_m), "radius": None}],
        "info": {"geodesic_distance": geodesic_m} if math.isfinite(geodesic_m) else {},
    }
