"""What the `hogwild scenes` commands share."""

from collections.abc import Iterable
from dataclasses import dataclass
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


def with_progress(scenes: Iterable["Scene"], total: int) -> Iterable["Scene"]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(scenes, "Scenes", total, console=console, transient=True) if console.is_terminal else scenes


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
