"""Find and name the scenes under some paths. Only files that hold several are opened.

Listed paths are kept as text: making a Path of each of 35,000 files would take a second.
"""

import functools
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from hogwild_envs.errors import InputError
from hogwild_envs.reading import loose_name
from hogwild_envs.scenes.conversions import HouseArchive, open_mesh
from hogwild_envs.scenes.import_options import DEFAULT_OPTIONS, ImportOptions
from hogwild_envs.scenes.importers import KINDS, is_house_collection, is_mesh_file, is_scene_file
from hogwild_envs.scenes.importers.procthor.assets import DATABASE_NAME
from hogwild_envs.scenes.importers.ros.images import IMAGE_SUFFIXES
from hogwild_envs.scenes.pack import PackReader, is_pack_file
from hogwild_envs.scenes.scene_names import building_of, member_name, name_parts, path_parts, unique_names

_KINDS = f"a pack (.h5), {KINDS} or a folder of them"
_MOST_LOOKED_INTO = 1000  # among more files than this, each .json file is taken to hold one scene
# What ProcTHOR and Habitat keep beside their scenes.
_COMPANION = re.compile(
    r"(-database|[._](scene_dataset|stage|object|lighting|physics)_config|\.scene_instance|info_semantic)"
    r"\.json(\.gz)?$|_preseg_semantic\.(json|ply)$",
    re.IGNORECASE,
)
_BESIDE_REPLICA_MESH = ("preseg.json", "semantic.json", "textures")
_LABELLED_TWIN = re.compile(r"[._]semantic\.(glb|ply)$")

Container = Literal["pack", "mesh", "houses"]

MOST_FILES, MOST_BYTES = 1000, 1 << 28  # that `content_digest` reads
BLOCK_BYTES = 1 << 14


class SceneFile(NamedTuple):
    name: str
    path: str  # absolute
    inside: tuple[Container, int, str] | None = None  # the kind of file, and the position and name there
    problem: str = ""  # why it cannot be loaded, where that is known already


def find_scenes(
    sources: Sequence[str],
    options: ImportOptions = DEFAULT_OPTIONS,
    mesh_stems: Collection[str] | None = None,
) -> list[SceneFile]:
    """The scenes in files and folders. A bad source among others becomes an entry with a problem.

    Counting a mesh's storeys means importing it, so `mesh_stems` can say which meshes are wanted.
    """
    found: dict[str, str] = {}
    for source in sources:
        try:
            found |= list_source(source)
        except InputError as error:
            found[str(Path(source).absolute())] = str(error)
    wanted = None if mesh_stems is None else set(map(loose_name, mesh_stems))

    # The storeys of a building are named together, so that they keep one name before the "@".
    buildings: list[tuple[list[str], list[SceneFile]]] = []
    for path, problem in found.items():
        parts = name_parts(path)
        if (
            wanted is not None
            and is_mesh_file(path)
            and loose_name(building_of(path_parts(path)[-1])) not in wanted
        ):
            continue
        try:
            if problem:
                raise InputError(problem)
            buildings += _buildings_in(path, parts, options, look_inside=len(found) <= _MOST_LOOKED_INTO)
        except InputError as error:
            buildings.append((parts, [SceneFile("", path, None, str(error))]))

    names = unique_names([parts for parts, _ in buildings])
    files = [
        SceneFile(name + file.name, *file[1:])
        for name, (_, storeys) in zip(names, buildings, strict=True)
        for file in storeys
    ]
    if len(files) == 1 and files[0].problem:
        raise InputError(files[0].problem)
    return files


def open_container(kind: Container, path: str, options: ImportOptions) -> PackReader | HouseArchive:
    if kind == "houses":
        return HouseArchive(Path(path), options)
    return open_mesh(Path(path), options) if kind == "mesh" else PackReader(Path(path))


def _buildings_in(
    path: str, parts: list[str], options: ImportOptions, *, look_inside: bool
) -> list[tuple[list[str], list[SceneFile]]]:
    """Each building's name parts, and its scenes, named for now by what follows the building's name."""
    if is_house_collection(path, look_inside=look_inside):
        return [
            ([*parts[:-1], member_name(parts[-1], k)], [SceneFile("", path, ("houses", k, ""))])
            for k in range(len(HouseArchive(Path(path), options)))
        ]
    is_mesh = is_mesh_file(path)
    if not (is_mesh or is_pack_file(path)):
        return [(parts, [SceneFile("", path)])]
    buildings: dict[str, list[SceneFile]] = {}
    with open_mesh(Path(path), options) if is_mesh else PackReader(Path(path)) as pack:
        for k, name in enumerate(pack.names()):
            building = name if len(pack) == 1 and is_mesh else building_of(name)
            storey = SceneFile(name.removeprefix(building), path, ("mesh" if is_mesh else "pack", k, name))
            buildings.setdefault(building, []).append(storey)
    return [(parts if is_mesh else [*parts, name], storeys) for name, storeys in buildings.items()]


def list_source(source: str) -> dict[str, str]:
    """The scene files at a path, each with its problem if it has one. None is opened."""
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
    if path.suffix.lower() in IMAGE_SUFFIXES:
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
    names = {entry.name for entry in entries}
    if folder.name == "databases" and DATABASE_NAME in names and len(visited) > 1:
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX" or _is_companion(entry.name, names):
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


def _is_companion(name: str, neighbours: set[str]) -> bool:
    """Whether a file only describes another. HM3D and Matterport3D have several meshes of one building."""
    if _COMPANION.search(name):
        return True
    if name in _BESIDE_REPLICA_MESH:
        return "mesh.ply" in neighbours
    if name.endswith(".basis.glb"):
        return name.replace(".basis.glb", ".glb") in neighbours
    if twin := _LABELLED_TWIN.search(name):
        return any(name[: twin.start()] + ending in neighbours for ending in (".glb", ".basis.glb", ".ply"))
    return False


@functools.lru_cache(maxsize=256)
def _is_known_ending(ending: str) -> bool:
    return is_scene_file(f"scene.{ending}") or is_pack_file(f"scene.{ending}")


def scene_files(source: str) -> set[Path]:
    """The scene files at a path, unopened. Raises InputError if there are none."""
    return {Path(path) for path, problem in list_source(source).items() if not problem}


def content_digest(files: Iterable[Path]) -> str:
    """A hash by which files are recognised after a move or a rename.

    Of a large set, it covers every file's size but only an even sample of the contents.
    """
    sized = sorted((path.stat().st_size, path.name, path) for path in files if path.is_file())
    sample = sized[:: 1 + len(sized) // MOST_FILES]
    parts = sorted(_file_digest(path, size, MOST_BYTES // len(sample)) for size, _, path in sample)
    return hashlib.sha256(repr(([size for size, _, _ in sized], parts)).encode()).hexdigest()


def _file_digest(path: Path, size: int, most_bytes: int) -> str:
    content = hashlib.sha256()
    with suppress(OSError), path.open("rb") as file:  # whoever reads the scenes explains an error
        for start in range(0, size, BLOCK_BYTES * (1 + size // most_bytes)):
            file.seek(start)
            content.update(file.read(BLOCK_BYTES))
    return content.hexdigest()
