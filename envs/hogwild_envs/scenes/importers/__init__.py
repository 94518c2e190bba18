"""Scenes from other people's formats. docs/formats.md gives the rules and the limits."""

import unicodedata
from collections.abc import Callable
from pathlib import Path

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, naming, read_json
from hogwild_envs.scenes.importers.houseexpo import houseexpo_scene
from hogwild_envs.scenes.importers.ros import ros_scene
from hogwild_envs.scenes.scene import Scene

MAX_JSON_BYTES = 64 * MEGABYTE

_IMAGE_SUFFIXES = (".pgm", ".png", ".bmp", ".jpg", ".jpeg")


def import_scenes(path: str | Path) -> list[Scene]:
    """The scenes in one file, named after it."""
    path = Path(path)
    name, suffix = _split_name(path)
    if suffix in _IMAGE_SUFFIXES:
        raise InputError(f"{path}: an image alone has no scale. Give the ROS map's YAML file that names it.")
    if suffix not in _IMPORTERS:
        raise InputError(f"{path}: expected a HouseExpo plan (.json) or a ROS map (.yaml, .yml).")
    return _IMPORTERS[suffix](path, name)


def is_scene_file(path: str | Path) -> bool:
    """Whether the extension is one that `import_scenes` reads."""
    return _split_name(Path(path))[1] in _IMPORTERS


def _split_name(path: Path) -> tuple[str, str]:
    if path.name.lower().endswith(".json.gz"):
        path = path.with_suffix("")
    # Bytes of a file name that are not UTF-8 could not be stored in a pack.
    stem = path.stem.encode(errors="replace").decode()
    return unicodedata.normalize("NFC", stem), path.suffix.lower()


def _import_json(path: Path, name: str) -> list[Scene]:
    document = read_json(path, what="floor plan", max_bytes=MAX_JSON_BYTES)
    keys = document.keys() if isinstance(document, dict) else set()
    with naming(path):
        if "verts" in keys:
            return [houseexpo_scene(document, name)]
        expected = 'expected a HouseExpo plan, a JSON object with an outline in "verts"'
        if "episodes" in keys:
            raise InputError(f"{expected}, but this is an episode file. Pass it with --episodes.")
        if {"rooms", "walls"} <= keys:
            raise InputError(f"{expected}, but this looks like a ProcTHOR house, which is not supported.")
        raise InputError(f"{expected}. Check that it is the right file.")


def _import_yaml(path: Path, name: str) -> list[Scene]:
    return [ros_scene(path, name)]


_IMPORTERS: dict[str, Callable[[Path, str], list[Scene]]] = {
    ".json": _import_json,
    ".yaml": _import_yaml,
    ".yml": _import_yaml,
}
