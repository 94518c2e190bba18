"""A navigation task on habitat-sim. The parent only lists scenes; its children open them."""

import copy
import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from gymnasium.vector import VectorEnv

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import Policy, WorkerContext
from hogwild.processes.failures import quarantine
from hogwild.tasks.navigation.config import HabitatConfig
from hogwild.tasks.navigation.task import EVAL_BATCH, NavigationEpisodes, NavigationTask
from hogwild_envs.errors import InputError
from hogwild_envs.habitat.environments import on_habitat
from hogwild_envs.habitat.install import device_for, gpu_count, version_warning
from hogwild_envs.habitat.scenes import SceneSubset, find_native_scenes
from hogwild_envs.habitat.simulators import check_rendering
from hogwild_envs.habitat.splits import TrainingSplit, by_scene, pending_episodes, read_native_split
from hogwild_envs.habitat.world import HabitatHost
from hogwild_envs.scenes.episodes import Episode, open_split
from hogwild_envs.scenes.library import SceneLibrary, check_scenes, open_scenes
from hogwild_envs.tasks.core.fixed import FixedEpisodes
from hogwild_envs.tasks.core.seeking import GoalRules

log = logging.getLogger("hogwild")

ENVS_PER_WORKER = 16  # habitat-sim renders one frame at a time, so more would only delay the updates


def _host(turn: int, episodes: TrainingSplit | None = None) -> HabitatHost:
    """A process keeps the device on which it first renders."""
    return HabitatHost(device=device_for(turn, gpu_count()), guard=quarantine, episodes=episodes)


@functools.cache
def _check_machine() -> None:
    if warning := version_warning():
        log.warning("%s", warning)
    check_rendering(device_for(0, gpu_count()))


@dataclasses.dataclass(frozen=True)
class HabitatEpisodes(NavigationEpisodes):
    """Each batch is set in one scene, so a process holds one simulator at a time."""

    @functools.cached_property
    def batches(self) -> list[range]:
        batches, first = [], 0
        for _, group in itertools.groupby(self.episodes, lambda episode: episode.scene):
            end = first + len(list(group))
            batches += [range(start, min(start + EVAL_BATCH, end)) for start in range(first, end, EVAL_BATCH)]
            first = end
        return batches

    def open(self, indices: range, heartbeat: Callable[[], None]) -> FixedEpisodes:
        turn = sum(batch.start < indices.start for batch in self.batches)  # the first few go to each worker
        moved = dataclasses.replace(self, kind=on_habitat(self.kind, _host(turn)))
        return NavigationEpisodes.open(moved, indices, heartbeat)


class HabitatTask(NavigationTask):
    """Goes before a task's own class in a subclass's bases; see `on_backend`."""

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        self._files, self._eval_scenes = config.get(HabitatConfig), config.eval_scenes

    def batch_size(self, active_workers: int) -> int:
        return min(ENVS_PER_WORKER, super().batch_size(active_workers))

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        own = dict(super().baselines())  # type: ignore[misc]
        if not issubclass(self.vector.rules, GoalRules):
            own.pop("oracle", None)  # it walks the built-in navmesh
        return own

    def training_envs(self) -> EnvFactory:
        _check_machine()
        split = None
        library: SceneLibrary
        if path := self._files.train_episodes:
            library = find_native_scenes(self._scenes) or open_scenes(self._scenes, split="test")
            split = TrainingSplit(path, library, objects=self.seeks_objects)
            library = SceneSubset(library, split)
        elif native := find_native_scenes(self._scenes):
            self._check_drawable("--habitat.train-episodes")
            library = native
        else:
            library = open_scenes(self._scenes)
            check_scenes(library)
            self._draw(library, 1, seed=0)
        make = functools.partial(self._make_on_habitat, library, split)
        return EnvFactory(make, finite=True, caches_scenes=True, episode_metrics=self.episode_metrics)

    def _make_on_habitat(
        self,
        library: SceneLibrary,
        split: TrainingSplit | None,
        count: int,
        context: WorkerContext,
    ) -> VectorEnv:
        task: Any = copy.copy(self)
        task.vector = on_habitat(self.vector, _host(context.index, split))
        return task._make_envs(library, count, context)

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> NavigationEpisodes:
        _check_machine()
        library: SceneLibrary
        chosen: list[Any]
        if not isinstance(episodes, int):
            library, chosen = self._open_split(episodes, scenes)
        elif self._files.val_episodes and scenes == self._eval_scenes:
            try:
                library, listed = self._open_split(self._files.val_episodes, scenes)
            except InputError as error:
                raise InputError(str(error).replace("--scenes", "--eval-scenes")) from None
            count = min(episodes, len(listed))
            chosen = [listed[rank * len(listed) // count] for rank in range(count)]
        elif native := find_native_scenes(scenes):
            self._check_drawable("--episodes FILE (in training, --habitat.val-episodes)")
            library, chosen = native, pending_episodes(native, episodes)
        else:
            library = open_scenes(scenes, split="test")
            chosen = self._draw(library, episodes, seed)
        return HabitatEpisodes(library, chosen, self._sensors, self._sim, seed, self.fixed, self._settings)

    def _open_split(self, path: Path, scenes: str | None) -> tuple[SceneLibrary, list[Episode]]:
        """The episodes come grouped by scene."""
        library: SceneLibrary
        if native := find_native_scenes(scenes):
            library, episodes = native, read_native_split(path, native, objects=self.seeks_objects)
        else:
            library, episodes = open_split(path, scenes, objects=self.seeks_objects)
        return library, [episode for group in by_scene(episodes).values() for episode in group]

    def _check_drawable(self, flag: str) -> None:
        if self.seeks_objects:
            raise InputError(
                f"In meshes and scene datasets, ObjectNav takes its goals from an episode file; give {flag}."
            )
