"""A library of scenes in files. It stands apart because the importers take a while to import."""

import os
from pathlib import Path
from typing import Any

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.conversions import HouseArchive
from hogwild_envs.scenes.discovery import SceneFile, open_container
from hogwild_envs.scenes.import_options import ImportOptions
from hogwild_envs.scenes.importers import read_scenes
from hogwild_envs.scenes.left_out import LeftOutWarnings
from hogwild_envs.scenes.library import SceneLibrary, renamed
from hogwild_envs.scenes.pack import PackReader
from hogwild_envs.scenes.scene import Scene


class SceneFiles(SceneLibrary):
    def __init__(self, files: list[SceneFile], options: ImportOptions) -> None:
        self._files, self._options = files, options
        # The file of several scenes that was read last, and the process and path that it was opened for.
        self._open: tuple[tuple[int, str], PackReader | HouseArchive] | None = None
        self._warnings = LeftOutWarnings()

    def __getstate__(self) -> dict[str, Any]:
        return {"_files": self._files, "_options": self._options, "_open": None, "_warnings": self._warnings}

    def __len__(self) -> int:
        return len(self._files)

    def name(self, index: int) -> str:
        return self._files[index].name

    def paths(self) -> set[Path]:
        return {Path(path) for path in {file.path for file in self._files}}

    def load(self, index: int) -> Scene:
        file = self._files[index]
        scene = renamed(self._read(file), file.name)
        self._warnings.check(scene, f"{file.name} in {file.path}" if file.inside else file.path)
        return scene

    def _read(self, file: SceneFile) -> Scene:
        if file.problem:
            raise InputError(file.problem)
        if file.inside is None:
            scene, *others = read_scenes(Path(file.path), self._options)
            if others:
                raise InputError(f"{file.path} holds several houses; give it a name that ends in .jsonl.")
            return scene
        kind, position, stored_name = file.inside
        key = os.getpid(), file.path
        if self._open is None or self._open[0] != key:
            self._open = key, open_container(kind, file.path, self._options)
        container = self._open[1]
        if position >= len(container) or stored_name not in ("", (scene := container.read(position)).name):
            raise InputError(f"{file.path} has been replaced since it was opened; start again to use it.")
        return scene
