"""Find and name the scenes under some paths, without parsing any of them.

Listed paths are kept as text: making a Path of each of 35,000 files would take a second.
"""

import functools
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers import is_scene_file
from hogwild_envs.scenes.names import unique_names
from hogwild_envs.scenes.pack import PackReader, is_pack_file

_IMAGE_SUFFIXES = {".pgm", ".png", ".bmp", ".jpg", ".jpeg", ".ppm", ".pbm", ".tif", ".tiff"}
_KINDS = "a pack (.h5), a HouseExpo plan (.json), a ROS map (.yaml) or a folder of them"


class SceneFile(NamedTuple):
    name: str
    path: str  # absolute
    in_pack: tuple[int, str] | None = None  # the position and the name there
    problem: str = ""  # why it cannot be loaded, where that is known already


def find_scenes(sources: Sequence[str]) -> list[SceneFile]:
    """The scenes in files and folders. A bad source among others becomes an entry with a problem."""
    found: dict[str, str] = {}
    for source in sources:
        try:
            found |= _list_source(source)
        except InputError as error:
            found[str(Path(source).absolute())] = str(error)

    entries: list[tuple[list[str], str, tuple[int, str] | None, str]] = []
    for path, problem in found.items():
        parts = _name_parts(path)
        if len(parts) > 1 and parts[-1].lower() == "map":  # ROS's default name, which says nothing
            parts[-2:] = ["/".join(parts[-2:])]
        if problem or not is_pack_file(path):
            entries.append((parts, path, None, problem))
            continue
        try:
            with PackReader(Path(path)) as pack:
                entries += [([*parts, name], path, (k, name), "") for k, name in enumerate(pack.names())]
        except InputError as error:
            entries.append((parts, path, None, str(error)))

    names = unique_names([entry[0] for entry in entries])
    files = [SceneFile(name, *entry[1:]) for name, entry in zip(names, entries, strict=True)]
    if len(files) == 1 and files[0].problem:
        raise InputError(files[0].problem)
    return files


def _name_parts(path: str) -> list[str]:
    """Folders and stem, spelt alike on every system: macOS stores accents apart from their letters."""
    text = unicodedata.normalize("NFC", path.encode(errors="replace").decode())
    *folders, name = text.split("/")[1:]
    if name.lower().endswith(".gz"):
        name = name[:-3]
    return [*folders, name.rpartition(".")[0] or name]


def _list_source(source: str) -> dict[str, str]:
    """The files that a source names, each with its problem or ""."""
    if not source.strip():
        raise InputError(f"The path of the scenes is empty; give {_KINDS}.")
    try:
        # Not resolve(): a link keeps its own name, and a map's image lies beside the link.
        path = Path(source).expanduser().absolute()
        if ".." in path.parts:
            path = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
        if path.is_dir():
            files = dict(_walk(path, set()))
            if not files:
                raise InputError(f"There are no scene files in {path} or below it; give {_KINDS}.")
            return files
        if not path.exists():
            raise InputError(f"{path} does not exist; give {_KINDS}, or generated:val for generated houses.")
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot read {source}: {error}. Check the path and its permissions.") from error
    if path.suffix.lower() in _IMAGE_SUFFIXES:
        raise InputError(
            f"{path} is an image, which does not say how large a pixel is; "
            "give the map's YAML file, whose `image:` names it."
        )
    if not (path.is_file() and (is_pack_file(path) or is_scene_file(path))):
        raise InputError(f"{path} is not a known kind of scene file; give {_KINDS}.")
    return {str(path): ""}


def _walk(folder: Path, visited: set[Path]) -> Iterator[tuple[str, str]]:
    if (real := folder.resolve()) in visited:  # links can lead round in a circle
        return
    visited.add(real)
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        yield str(folder), f"Cannot list {folder}: {error.strerror}. Check its permissions."
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        path = entry.path
        try:
            is_folder, is_file = entry.is_dir(), entry.is_file()
        except OSError:
            is_folder = is_file = False
        if is_folder:
            yield from _walk(Path(path), visited)
        elif _is_known_ending(entry.name.partition(".")[2]):
            yield path, "" if is_file else f"{path} is a broken link or not a plain file; mend or remove it."


@functools.lru_cache(maxsize=256)
def _is_known_ending(ending: str) -> bool:
    return is_scene_file(f"scene.{ending}") or is_pack_file(f"scene.{ending}")
