"""What a navigation task needs of its --backend. This is the built-in one; `habitat` has the other."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hogwild.tasks.task import in_batches
from hogwild_envs.scenes.episodes import open_split
from hogwild_envs.scenes.library import SceneLibrary, check_scenes, open_scenes
from hogwild_envs.tasks.core.rules import BUILT_IN, Backend, Rules


class EpisodeSource(Protocol):
    """The task, as its back end sees it."""

    seeks_objects: bool

    def draw(self, library: SceneLibrary, count: int, seed: int) -> list[Any]: ...


class TrainingScenes(NamedTuple):
    library: SceneLibrary
    simulator: Callable[[int], Backend]  # for the worker of this index


class TaskBackend:
    """Finds a task's scenes and episodes, and says which simulator each process plays them on."""

    max_envs = 64  # that it is worth a worker's while to step at once
    has_levels = True  # whether agents walk on the built-in navmesh, which a scripted policy may then read

    def rules_for(self, rules: type[Rules]) -> type[Rules]:
        return rules

    def simulator(self, turn: int) -> Backend:
        """For the worker, or the batch of episodes, whose turn this is."""
        return BUILT_IN

    def batches(self, episodes: Sequence[Any], size: int) -> list[range]:
        return in_batches(len(episodes), size)

    def training_scenes(self, task: EpisodeSource, scenes: str | None) -> TrainingScenes:
        """Raises InputError if no episode can be drawn in them."""
        library = open_scenes(scenes)
        check_scenes(library)
        task.draw(library, 1, seed=0)
        return TrainingScenes(library, self.simulator)

    def episodes(
        self, task: EpisodeSource, scenes: str | None, episodes: int | Path, seed: int
    ) -> tuple[SceneLibrary, list[Any]]:
        """So many new episodes, or those of a file."""
        if isinstance(episodes, int):
            library = open_scenes(scenes, split="test")
            return library, task.draw(library, episodes, seed)
        return open_split(episodes, scenes, objects=task.seeks_objects)
