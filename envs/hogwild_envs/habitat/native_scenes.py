"""Scenes that habitat-sim loads from their own files: meshes, and the members of scene datasets."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hogwild_envs.errors import InputError
from hogwild_envs.habitat.simulators import DEFAULT_DATASET, list_dataset
from hogwild_envs.reading import MEGABYTE, errors_about, read_json
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.scenes.scene import Scene, Walls
from hogwild_envs.scenes.scene_names import path_parts, unique_names

DATASET_ENDING = ".scene_dataset_config.json"
MESH_ENDINGS = (".glb", ".gltf", ".ply", ".obj")
STAGE_ENDING = ".stage_config.json"
_SCENE_ENDINGS = (*MESH_ENDINGS, STAGE_ENDING, ".scene_instance.json")
_SEMANTIC_ENDINGS = (".semantic.glb", "_semantic.glb", "_semantic.ply")
_NO_WALLS = Walls(segments=np.zeros((0, 4)), heights_m=np.zeros((0, 2)), surfaces=np.zeros(0, np.int32))


@dataclass(frozen=True, kw_only=True, eq=False)
class NativeScene(Scene):
    """A whole building, of which only habitat-sim knows the shape. Its frame is Habitat's, with z up."""

    handle: str
    dataset: str


class NativeScenes(SceneLibrary):
    def __init__(self, handles: list[str], dataset: str = DEFAULT_DATASET) -> None:
        self._handles, self._dataset = handles, dataset
        self._names = unique_names([path_parts(handle) for handle in handles])

    def __len__(self) -> int:
        return len(self._handles)

    def name(self, index: int) -> str:
        return self._names[index]

    def load(self, index: int) -> Scene:
        name, handle = self._names[index], self._handles[index]
        return NativeScene(name=name, floor=(), walls=_NO_WALLS, handle=handle, dataset=self._dataset)


class SceneSubset(SceneLibrary):
    """Some of a library's scenes, under the same names."""

    def __init__(self, library: SceneLibrary, names: Collection[str]) -> None:
        self._library = library
        self._indices = sorted(index for name in names if (index := library.index(name)) is not None)

    def __len__(self) -> int:
        return len(self._indices)

    def name(self, index: int) -> str:
        return self._library.name(self._indices[index])

    def load(self, index: int) -> Scene:
        return self._library.load(self._indices[index])


def find_native_scenes(source: str | Path | None) -> NativeScenes | None:
    """None if the source has no such scenes, and so is for our own importers."""
    if not source or not (path := Path(source).expanduser().absolute()).exists():
        return None
    if path.is_file():
        if path.name.lower().endswith(DATASET_ENDING):
            return _open_dataset(path)
        return NativeScenes([str(path)]) if path.name.lower().endswith(_SCENE_ENDINGS) else None
    files = _files_below(path)
    datasets = [file for file in files if file.endswith(DATASET_ENDING) and Path(file).parent == path]
    if len(datasets) > 1:
        listed = ", ".join(Path(file).name for file in datasets)
        raise InputError(f"{path} holds several scene dataset configs; give one of them: {listed}.")
    if datasets:
        return _open_dataset(Path(datasets[0]))
    meshes = [file for file in files if file.lower().endswith(MESH_ENDINGS)]
    meshes = [file for file in meshes if not file.lower().endswith(_SEMANTIC_ENDINGS)]
    return NativeScenes(meshes) if meshes else None


def _open_dataset(path: Path) -> NativeScenes:
    document = read_json(path, what="scene dataset config", max_bytes=64 * MEGABYTE)
    with errors_about(path):
        if not (isinstance(document, dict) and (handles := list_dataset(path))):
            raise InputError('habitat-sim finds no scenes in it. Check its "stages" and "scene_instances".')
    return NativeScenes(handles, str(path))


def _files_below(top: Path) -> list[str]:
    files, visited = [], set()
    for folder, folders, names in os.walk(top, followlinks=True):
        if (real := Path(folder).resolve()) in visited:  # links can lead round in a circle
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files += [f"{folder}/{name}" for name in sorted(names) if not name.startswith(".")]
    return files
