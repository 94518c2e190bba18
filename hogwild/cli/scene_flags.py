"""What the `hogwild scenes` commands share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.import_options import ImportOptions

if TYPE_CHECKING:
    from hogwild_envs.scenes.library import SceneLibrary
    from hogwild_envs.scenes.scene import Scene


@dataclass(frozen=True, kw_only=True)
class ReadsScenes(ImportOptions):
    source: Annotated[str | None, tyro.conf.Positional, tyro.conf.arg(metavar="SCENES")] = None
    """A pack, a scene file, a folder, or generated:SPLIT. Without it, generated:val."""
    scenes: Annotated[str | None, tyro.conf.arg(metavar="SCENES")] = None
    """The same, as a flag."""

    def open(self) -> "SceneLibrary":
        from hogwild_envs.scenes.library import open_scenes

        if self.source is not None and self.scenes is not None:
            raise InputError(f"The scenes are given twice, as {self.source} and {self.scenes}; keep one.")
        return open_scenes(self.scenes if self.source is None else self.source, split="val", options=self)


def named_scene(library: "SceneLibrary", name: str) -> "Scene":
    if (index := library.index(name)) is None:
        raise InputError(
            f"There is no scene called {name!r}; `hogwild scenes show` without --name lists them."
        )
    return library.load(index)


@contextmanager
def checked_output(path: Path, suffixes: Sequence[str], inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Check `--out` before any work is done, and explain a failure to write it."""
    try:
        path = path.expanduser()
        if path.is_dir() or not path.name.lower().endswith(tuple(suffixes)):
            raise InputError(
                f"--out is {path}; give the name of a file that ends in {' or '.join(suffixes)}."
            )
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"--out is {path}, which is one of the inputs; write somewhere else.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise PermissionError("Permission denied")
        yield path
    except OSError as error:
        raise InputError(
            f"Cannot write {path} ({error.strerror or error}); "
            "point --out at a writable folder with free space."
        ) from error


def with_progress(scenes: Iterable["Scene"], total: int) -> Iterable["Scene"]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(scenes, "Scenes", total, console=console, transient=True) if console.is_terminal else scenes


def map_images(library: "SceneLibrary") -> set[Path]:
    """The pictures that the library's ROS maps name, which are inputs as much as their YAML is."""
    from hogwild_envs.scenes.importers.ros_yaml import read_settings

    images = set()
    for path in library.paths():
        if path.suffix.lower() in (".yaml", ".yml"):
            with suppress(InputError):
                images.add(read_settings(path).image)
    return images


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
