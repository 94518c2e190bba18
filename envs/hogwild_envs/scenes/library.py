"""Named scenes from any source, loaded one at a time."""

import logging
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from hogwild_envs.errors import InputError
from hogwild_envs.reading import loose_name
from hogwild_envs.scenes.generator import SPLIT_SIZES, check_split, generate_house, house_name
from hogwild_envs.scenes.import_options import DEFAULT_OPTIONS, ImportOptions
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.scenes.scene_names import building_of, is_generic_name, path_parts, unique_names

logger = logging.getLogger("hogwild_envs")

GENERATED_PREFIX = "generated:"
MAX_GENERATED = 10**9
_CAUSES_LISTED = 10


class SceneLibrary(ABC):
    """Scenes with unique names. It pickles without open files, so each worker opens its own."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str: ...

    @abstractmethod
    def load(self, index: int) -> Scene:
        """The scene called `name(index)`, or InputError if its file is bad."""

    def index(self, name: str) -> int | None:
        return self._index_by_name.get(name)

    def buildings(self, name: str, path: str = "") -> list[list[int]]:
        """The storeys of the building that an episode names, or of each that fits equally well.

        Unless one has just that name, the file's stem has to match, and then as many folders as can.
        """
        wanted = _from_the_end(path or building_of(name))
        candidates = self._buildings_by_stem.get(_from_the_end(building_of(name))[0], {})
        if building_of(name) in candidates:
            return [candidates[building_of(name)]]
        fits = {other: _shared_parts(wanted, _from_the_end(other)) for other in candidates}
        # One "mesh" is not taken for another that lies in a different folder.
        needed = max([*fits.values(), 2 if is_generic_name(wanted[0]) and len(wanted) > 1 else 0])
        return [candidates[other] for other, fit in fits.items() if fit == needed]

    def paths(self) -> set[Path]:
        """The files that the scenes are read from."""
        return set()

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {self.name(index): index for index in range(len(self))}

    @cached_property
    def _buildings_by_stem(self) -> dict[str, dict[str, list[int]]]:
        buildings: dict[str, dict[str, list[int]]] = defaultdict(dict)
        for index in range(len(self)):
            building = building_of(self.name(index))
            buildings[_from_the_end(building)[0]].setdefault(building, []).append(index)
        return buildings


def _from_the_end(path: str) -> list[str]:
    return path_parts(loose_name(path))[::-1]


def _shared_parts(first: list[str], second: list[str]) -> int:
    agree = [one == other for one, other in zip(first, second, strict=False)]
    return [*agree, False].index(False)


SceneSource = str | Path | Scene | Sequence[Scene] | Sequence[str | Path] | SceneLibrary | None


def open_scenes(
    source: SceneSource,
    *,
    split: str = "train",
    options: ImportOptions = DEFAULT_OPTIONS,
    mesh_stems: Collection[str] | None = None,
) -> SceneLibrary:
    """Open a pack, a scene file, a folder of them, several such paths, or scenes in memory.

    None means the generated houses of `split`; so do "generated:val" and, with a count,
    "generated:val:50". With `mesh_stems`, meshes of other names are left out without being read.
    """
    if isinstance(source, SceneLibrary):
        return source
    if source is None:
        return _open_generated(GENERATED_PREFIX + split)
    if isinstance(source, str | Path) and str(source).startswith(GENERATED_PREFIX):
        return _open_generated(str(source))
    items = list(source) if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    if not items:
        raise InputError("The list of scenes is empty; give at least one, or None for generated houses.")
    if len(scenes := [item for item in items if isinstance(item, Scene)]) == len(items):
        return _SceneList(scenes)
    if len(paths := [item for item in items if isinstance(item, str | os.PathLike)]) == len(items):
        from hogwild_envs.scenes.discovery import find_scenes
        from hogwild_envs.scenes.file_library import SceneFiles

        return SceneFiles(find_scenes([os.fspath(path) for path in paths], options, mesh_stems), options)
    given = ", ".join(sorted({type(item).__name__ for item in items}))
    raise InputError(f"Scenes cannot be opened from {given}; give either paths or Scene objects.")


def usable_scenes(library: SceneLibrary) -> Iterator[Scene]:
    """Every scene that loads. Each that does not is named in a warning; InputError if none does."""
    unreported: list[tuple[str, str]] = []
    any_usable = False
    for index in range(len(library)):
        scene = None
        try:
            scene = library.load(index)
            any_usable = True
        except InputError as error:
            unreported.append((library.name(index), str(error)))
        # Warnings wait for a good scene, so that a lone bad file gets one message and not two.
        if any_usable:
            for name, cause in unreported:
                logger.warning("Skipping scene %s: %s", name, cause)
            unreported.clear()
        if scene is not None:
            yield scene
    causes = [cause for _, cause in unreported]
    if len(causes) == 1:
        raise InputError(causes[0])
    if causes:
        listed = causes[:_CAUSES_LISTED] + ["..."] * (len(causes) > _CAUSES_LISTED)
        raise InputError("\n  ".join([f"None of the {len(causes)} scenes is usable:", *listed]))


def check_scenes(library: SceneLibrary) -> None:
    """Load scenes until one is good, and warn about those before it; InputError if none is."""
    next(usable_scenes(library))


def _open_generated(source: str) -> SceneLibrary:
    split, has_count, count = source.removeprefix(GENERATED_PREFIX).partition(":")
    check_split(split)
    if not has_count:
        return _GeneratedHouses(split, SPLIT_SIZES[split])
    if not (_is_short_number(count) and 1 <= int(count) <= MAX_GENERATED):
        raise InputError(
            f"The count in {source!r} must be a whole number from 1 to {MAX_GENERATED}, "
            f"as in {GENERATED_PREFIX}{split}:1000."
        )
    return _GeneratedHouses(split, int(count))


def _is_short_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 20


class _GeneratedHouses(SceneLibrary):
    def __init__(self, split: str, count: int) -> None:
        self._split = split
        self._indices = range(count)

    def __len__(self) -> int:
        return len(self._indices)

    def name(self, index: int) -> str:
        return house_name(self._split, self._indices[index])

    def index(self, name: str) -> int | None:
        number = name.rpartition("-")[2]
        if _is_short_number(number) and int(number) < len(self) and self.name(int(number)) == name:
            return int(number)
        return None

    def buildings(self, name: str, path: str = "") -> list[list[int]]:
        return [] if (index := self.index(name)) is None else [[index]]

    def load(self, index: int) -> Scene:
        return generate_house(self._split, self._indices[index])


class _SceneList(SceneLibrary):
    def __init__(self, scenes: list[Scene]) -> None:
        names = unique_names([[scene.name] for scene in scenes])
        self._scenes = [renamed(scene, name) for scene, name in zip(scenes, names, strict=True)]

    def __len__(self) -> int:
        return len(self._scenes)

    def name(self, index: int) -> str:
        return self._scenes[index].name

    def load(self, index: int) -> Scene:
        return self._scenes[index]


def renamed(scene: Scene, name: str) -> Scene:
    return scene if scene.name == name else replace(scene, name=name)
