"""Scenes from other people's formats. docs/scenes.md gives the rules and the limits."""

import json
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, errors_about, parse_json, read_json
from hogwild_envs.scenes.import_options import DEFAULT_OPTIONS, ImportOptions
from hogwild_envs.scenes.importers.gazebo import gazebo_scene
from hogwild_envs.scenes.importers.houseexpo import houseexpo_scene
from hogwild_envs.scenes.importers.procthor import (
    LINES_SUFFIXES,
    holds_many,
    house_texts,
    is_house,
    procthor_scene,
)
from hogwild_envs.scenes.importers.procthor.assets import DATABASE_NAME, assets_for
from hogwild_envs.scenes.importers.ros import ros_scene
from hogwild_envs.scenes.importers.ros.images import IMAGE_SUFFIXES
from hogwild_envs.scenes.importers.ros.map_yaml import read_map_yaml
from hogwild_envs.scenes.left_out import LeftOutWarnings
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.scenes.scene_names import member_name

MAX_JSON_BYTES = 64 * MEGABYTE
KINDS = (
    "a HouseExpo plan or ProcTHOR house (.json, .jsonl), a ROS map (.yaml), a Gazebo world (.world, .sdf), "
    "a mesh (.glb, .ply, .obj)"
)

_JSON_SUFFIXES = (".json", *LINES_SUFFIXES)
_MAP_SUFFIXES = (".yaml", ".yml")
_WORLD_SUFFIXES = (".world", ".sdf")
_MESH_SUFFIXES = (".glb", ".gltf", ".ply", ".obj")


def import_scenes(path: str | Path, options: ImportOptions = DEFAULT_OPTIONS) -> list[Scene]:
    """The scenes in one file, named after it."""
    scenes, warnings = read_scenes(Path(path), options), LeftOutWarnings()
    for scene in scenes:
        warnings.check(scene, path if len(scenes) == 1 else f"{scene.name} in {path}")
    return scenes


def read_scenes(path: Path, options: ImportOptions) -> list[Scene]:
    """Like `import_scenes`, for a caller that warns of what is left out by itself."""
    name, suffix = _split_name(path)
    if suffix in _MAP_SUFFIXES:
        return [ros_scene(path, name)]
    if suffix in _WORLD_SUFFIXES:
        return [gazebo_scene(path, name)]
    if suffix in _MESH_SUFFIXES:
        from hogwild_envs.scenes.importers.mesh import mesh_scenes  # numba is slow to import

        return mesh_scenes(path, name.removesuffix(".basis"), options)
    if is_house_collection(path):
        return [import_house(text, k, path, options) for k, text in enumerate(house_texts(path))]
    if suffix in _JSON_SUFFIXES:
        document = read_json(path, what="floor plan", max_bytes=MAX_JSON_BYTES)
        with errors_about(path):
            return [_from_json(document, name, path, options)]
    if suffix in IMAGE_SUFFIXES:
        raise InputError(f"{path}: an image alone has no scale. Give the ROS map's YAML file that names it.")
    raise InputError(f"{path}: expected one of these: {KINDS}.")


def import_house(text: str, position: int, path: Path, options: ImportOptions) -> Scene:
    """One of the `house_texts` of a collection."""
    with errors_about(f"{path}, house {position}"):
        name = member_name(_split_name(path)[0], position)
        return _from_json(parse_json(text, what="house"), name, path, options)


def is_scene_file(path: str | Path) -> bool:
    """Whether the extension is one that `import_scenes` reads."""
    return _split_name(Path(path))[1] in _JSON_SUFFIXES + _MAP_SUFFIXES + _WORLD_SUFFIXES + _MESH_SUFFIXES


def is_mesh_file(path: str | Path) -> bool:
    return str(path).lower().endswith(_MESH_SUFFIXES)


def is_house_collection(path: str | Path, *, look_inside: bool = True) -> bool:
    ending = str(path).lower().removesuffix(".gz")
    return ending.endswith(LINES_SUFFIXES) or (
        look_inside and ending.endswith(".json") and holds_many(Path(path))
    )


def with_referenced_files(files: Iterable[Path]) -> set[Path]:
    """The files, with their ROS map images and glTF buffers. A bad file is left to its reader to explain."""
    found = set(files)
    for path in list(found):
        with suppress(
            InputError, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError
        ):
            if path.suffix.lower() in _MAP_SUFFIXES:
                found.add(read_map_yaml(path).image)
            elif path.suffix.lower() == ".gltf":
                uris = (buffer.get("uri", "data:") for buffer in json.loads(path.read_bytes())["buffers"])
                names = [Path(unquote(uri).replace("\\", "/")) for uri in uris if not uri.startswith("data:")]
                places = (path.parent / place for name in names for place in (name, name.name))
                found.update(filter(Path.is_file, places))
    return found


def _split_name(path: Path) -> tuple[str, str]:
    if path.name.lower().endswith(tuple(f"{suffix}.gz" for suffix in _JSON_SUFFIXES + _WORLD_SUFFIXES)):
        path = path.with_suffix("")
    # Bytes of a file name that are not UTF-8 could not be stored in a pack.
    stem = path.stem.encode(errors="replace").decode()
    return unicodedata.normalize("NFC", stem), path.suffix.lower()


def _from_json(document: Any, name: str, path: Path, options: ImportOptions) -> Scene:
    keys = document.keys() if isinstance(document, dict) else set()
    if "verts" in keys:
        return houseexpo_scene(document, name)
    if is_house(document):
        return procthor_scene(document, name, assets_for(path, options.assets))
    expected = 'expected a HouseExpo plan with "verts", or a ProcTHOR house with "rooms" and "walls"'
    if "episodes" in keys:
        raise InputError(f"{expected}, but this is an episode file. Pass it with --episodes.")
    if path.name.lower().startswith(DATABASE_NAME):
        raise InputError(
            f"{expected}, but this is the asset database. Keep it near them, or pass it with --assets."
        )
    raise InputError(f"{expected}. Check that it is the right file.")
