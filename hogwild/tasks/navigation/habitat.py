"""--backend habitat. The parent only lists scenes; its children open them."""

import functools
import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hogwild.processes.failures import quarantine
from hogwild.tasks.navigation.backend import EpisodeSource, TaskBackend, TrainingScenes
from hogwild.tasks.navigation.config import HabitatConfig
from hogwild_envs.errors import InputError
from hogwild_envs.habitat.environments import HabitatBackend
from hogwild_envs.habitat.install import device_for, gpu_count, version_warning
from hogwild_envs.habitat.native_scenes import SceneSubset, find_native_scenes
from hogwild_envs.habitat.simulators import check_rendering
from hogwild_envs.habitat.splits import TrainingSplit, by_scene, pending_episodes, read_native_split
from hogwild_envs.habitat.tasks import RULES_ON_HABITAT
from hogwild_envs.habitat.world import HabitatHost
from hogwild_envs.scenes.episodes import Episode, open_split
from hogwild_envs.scenes.library import SceneLibrary, open_scenes
from hogwild_envs.tasks.core.rules import Rules

log = logging.getLogger("hogwild")


class HabitatTaskBackend(TaskBackend):
    max_envs = 16  # habitat-sim renders one frame at a time, so more would only delay the updates
    has_levels = False

    def __init__(self, files: HabitatConfig, eval_scenes: str | None) -> None:
        self._files, self._eval_scenes = files, eval_scenes

    def rules_for(self, rules: type[Rules]) -> type[Rules]:
        return RULES_ON_HABITAT[rules]

    def simulator(self, turn: int, split: TrainingSplit | None = None) -> HabitatBackend:
        """Processes take the GPUs in turn, and each keeps the one on which it first renders."""
        device = device_for(turn, gpu_count())
        return HabitatBackend(HabitatHost(device=device, guard=quarantine, episodes=split))

    def batches(self, episodes: Sequence[Any], size: int) -> list[range]:
        """Each is set in one scene, so a process holds one simulator at a time."""
        batches, first = [], 0
        for _, group in itertools.groupby(episodes, lambda episode: episode.scene):
            end = first + len(list(group))
            batches += [range(start, min(start + size, end)) for start in range(first, end, size)]
            first = end
        return batches

    def training_scenes(self, task: EpisodeSource, scenes: str | None) -> TrainingScenes:
        _check_machine()
        native = find_native_scenes(scenes)
        if path := self._files.train_episodes:
            library = native or open_scenes(scenes, split="test")
            split = TrainingSplit(path, library, objects=task.seeks_objects)
            return TrainingScenes(SceneSubset(library, split), functools.partial(self.simulator, split=split))
        if native:
            _check_drawable(task, "--habitat.train-episodes")
            return TrainingScenes(native, self.simulator)
        return super().training_scenes(task, scenes)

    def episodes(
        self, task: EpisodeSource, scenes: str | None, episodes: int | Path, seed: int
    ) -> tuple[SceneLibrary, list[Any]]:
        _check_machine()
        if not isinstance(episodes, int):
            return _open_split(task, episodes, scenes)
        if self._files.val_episodes and scenes == self._eval_scenes:
            try:
                library, listed = _open_split(task, self._files.val_episodes, scenes)
            except InputError as error:
                raise InputError(str(error).replace("--scenes", "--eval-scenes")) from None
            count = min(episodes, len(listed))
            return library, [listed[rank * len(listed) // count] for rank in range(count)]
        if native := find_native_scenes(scenes):
            _check_drawable(task, "--episodes FILE (in training, --habitat.val-episodes)")
            return native, pending_episodes(native, episodes)
        return super().episodes(task, scenes, episodes, seed)


@functools.cache
def _check_machine() -> None:
    if warning := version_warning():
        log.warning("%s", warning)
    check_rendering(device_for(0, gpu_count()))


def _open_split(task: EpisodeSource, path: Path, scenes: str | None) -> tuple[SceneLibrary, list[Episode]]:
    """The episodes come grouped by scene."""
    library: SceneLibrary
    if native := find_native_scenes(scenes):
        library, episodes = native, read_native_split(path, native, objects=task.seeks_objects)
    else:
        library, episodes = open_split(path, scenes, objects=task.seeks_objects)
    return library, [episode for group in by_scene(episodes).values() for episode in group]


def _check_drawable(task: EpisodeSource, flag: str) -> None:
    if task.seeks_objects:
        raise InputError(
            f"In meshes and scene datasets, ObjectNav takes its goals from an episode file; give {flag}."
        )
