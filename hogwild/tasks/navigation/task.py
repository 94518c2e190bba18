"""What the tasks on the built-in simulator share."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from torch import nn

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import WorkerContext
from hogwild.networks.config import NetworkConfig
from hogwild.networks.features import Features
from hogwild.networks.navigation_features import navigator_features
from hogwild.networks.spaces import Spaces
from hogwild.tasks.task import Task, in_batches
from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.episodes import open_split
from hogwild_envs.scenes.library import SceneLibrary, check_scenes, open_scenes
from hogwild_envs.settings import Section
from hogwild_envs.tasks.core.embodiment import Embodiment
from hogwild_envs.tasks.core.environments import NavigationVectorEnv
from hogwild_envs.tasks.core.fixed import FixedEpisodes, draw_episodes
from hogwild_envs.tasks.pointnav import PointNavEpisodes

EVAL_BATCH = 128


@dataclass(frozen=True)
class NavigationEpisodes:
    library: SceneLibrary
    episodes: list[Any]
    sensors: tuple[str, ...]
    sim: SimConfig
    seed: int
    kind: type[FixedEpisodes] = PointNavEpisodes
    settings: Any = None

    @property
    def batches(self) -> list[range]:
        return in_batches(len(self.episodes), EVAL_BATCH)

    def open(self, indices: range, heartbeat: Callable[[], None]) -> FixedEpisodes:
        episodes = [self.episodes[index] for index in indices]
        return self.kind(
            self.library,
            episodes,
            sensors=self.sensors,
            config=self.sim,
            settings=self.settings,
            seed=self.seed,
            after_load=heartbeat,
        )


class NavigationTask(Task):
    """A subclass names its environments, and adds `baselines`."""

    vector: ClassVar[type[NavigationVectorEnv]]
    fixed: ClassVar[type[FixedEpisodes]]
    own_section: ClassVar[type[Section] | None] = None  # of the settings that its rules take
    seeks_objects = False
    episode_metrics: tuple[str, ...] = ("success", "spl")  # logged from the training episodes
    metrics: tuple[str, ...] = (
        "spl",
        "success",
        "soft_spl",
        "distance_to_goal",
        "return",
        "steps",
        "collisions",
    )
    greedy = False  # greedy navigators get stuck
    test_episodes = 1000

    def __init__(self, config: TrainConfig) -> None:
        self._settings: Any = config.get(self.own_section) if self.own_section else None
        self._scenes, self._sensors = config.scenes, config.sensors or ()
        self._sim, self._network = config.get(SimConfig), config.get(NetworkConfig)
        self._cache_mb = config.cache_mb
        self.vector.rules.check_control(self._sim)

    @classmethod
    def unused_settings(cls, config: TrainConfig) -> dict[str, str]:
        return {}

    def batch_size(self, active_workers: int) -> int:
        return 64 if active_workers <= 2 else 32 if active_workers <= 4 else 16

    @property
    def embodiment(self) -> Embodiment:
        return self.vector.rules.embody(self._sensors, self._sim, self._settings)

    def find_spaces(self) -> Spaces:
        parts = self.embodiment
        return Spaces.of(parts.observation_space, parts.action_space)

    def features(self, spaces: Spaces) -> Features:
        return navigator_features(spaces, self._network, self.embodiment.encodings)

    def prepare_model(self, model: nn.Module) -> None:
        if bias := self.embodiment.body.first_action_bias:
            with torch.no_grad():
                model.get_parameter("heads.policy.bias")[0] = bias

    def training_envs(self) -> EnvFactory:
        library = open_scenes(self._scenes)
        check_scenes(library)
        self._draw(library, 1, seed=0)
        make = functools.partial(self._make_envs, library)
        return EnvFactory(make, finite=True, caches_scenes=True, episode_metrics=self.episode_metrics)

    def _make_envs(self, library: SceneLibrary, count: int, context: WorkerContext) -> VectorEnv:
        def loading() -> AbstractContextManager[None]:
            context.heartbeat()  # a window of large maps takes long to fill
            return context.telemetry.stage("scene load")

        assert self._cache_mb is not None
        return self.vector(
            count,
            library,
            sensors=self._sensors,
            config=self._sim,
            settings=self._settings,
            cache_mb=self._cache_mb,
            shard=(context.index, context.count),
            autoreset_mode=AutoresetMode.SAME_STEP,
            copy=False,
            while_loading=loading,
        )

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> NavigationEpisodes:
        if isinstance(episodes, int):
            library = open_scenes(scenes, split="test")
            chosen = self._draw(library, episodes, seed)
        else:
            library, chosen = open_split(episodes, scenes, objects=self.seeks_objects)
        return NavigationEpisodes(library, chosen, self._sensors, self._sim, seed, self.fixed, self._settings)

    def _draw(self, library: SceneLibrary, count: int, seed: int) -> list[Any]:
        rules = self.vector.rules
        return draw_episodes(rules, library, count, seed=seed, config=self._sim, settings=self._settings)
