"""What the tasks in buildings share: how their environments and their episodes are made."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from torch import nn

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import WorkerContext
from hogwild.imports import import_user_module
from hogwild.networks.config import NetworkConfig
from hogwild.networks.features import Features
from hogwild.networks.navigation_features import build_navigation_features
from hogwild.networks.spaces import Spaces
from hogwild.processes.compiling import compile_aside
from hogwild.tasks.config import EnvConfig
from hogwild.tasks.navigation.backend import TaskBackend, TrainingScenes
from hogwild.tasks.navigation.config import HabitatConfig
from hogwild.tasks.navigation.wrapped import WrappedEpisodes, wrapped_task
from hogwild.tasks.task import Task
from hogwild.tasks.wrappers import Wrapper, find_wrappers
from hogwild_envs.config import SimConfig
from hogwild_envs.scenes.library import GENERATED_PREFIX, SceneLibrary
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.settings import Section
from hogwild_envs.sim.body import Body, StepBody
from hogwild_envs.tasks.core.embodiment import Embodiment, SensorChoice
from hogwild_envs.tasks.core.environments import NavigationVectorEnv
from hogwild_envs.tasks.core.fixed import FixedEpisodes, draw_episodes
from hogwild_envs.tasks.core.seeking import GoalRules
from hogwild_envs.tasks.pointnav import PointNavEpisodes, PointNavRules

EVAL_BATCH = 128


class LateEpisodes(Sequence[Any]):
    """Drawn when they are first needed, by whichever process needs them."""

    def __init__(self, count: int, draw: Callable[..., list[Any]]) -> None:
        self._count, self._draw, self._drawn = count, draw, list[Any]()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self.drawn()[index]

    def drawn(self, heartbeat: Callable[[], None] = lambda: None) -> list[Any]:
        self._drawn = self._drawn or self._draw(after_scene=heartbeat)
        return self._drawn


@dataclass(frozen=True)
class NavigationEpisodes:
    """An `EpisodeSet` whose episodes are set in scenes."""

    library: SceneLibrary
    episodes: Sequence[Any]
    sensors: SensorChoice
    sim: SimConfig
    seed: int
    episodes_class: type[FixedEpisodes] = PointNavEpisodes
    settings: Any = None
    body: Body | None = None
    backend: TaskBackend = field(default_factory=TaskBackend)
    batch_size: int = EVAL_BATCH
    wrappers: tuple[Wrapper, ...] = ()

    @functools.cached_property
    def batches(self) -> list[range]:
        return self.backend.batches(self.episodes, self.batch_size)

    def scene_of(self, index: int) -> Scene:
        """Of an episode that can be played."""
        return self.library.load(cast(int, self.library.index(self.episodes[index].scene)))

    def draw(self, heartbeat: Callable[[], None]) -> None:
        if isinstance(self.episodes, LateEpisodes):
            self.episodes.drawn(heartbeat)

    def open(self, indices: range, heartbeat: Callable[[], None]) -> FixedEpisodes | WrappedEpisodes:
        turn = sum(batch.start < indices.start for batch in self.batches)  # the first few go to each worker
        self.draw(heartbeat)
        episodes = [self.episodes[index] for index in indices]
        fixed = self.episodes_class(
            self.library,
            episodes,
            sensors=self.sensors,
            config=self.sim,
            settings=self.settings,
            body=self.body,
            seed=self.seed,
            backend=self.backend.simulator(turn),
            after_load=heartbeat,
        )
        seed = self.seed + (indices.start << 32)
        return WrappedEpisodes(fixed, self.wrappers, seed) if self.wrappers else fixed


class NavigationTask(Task):
    """A subclass names its environments, and adds `baselines`."""

    training_class: ClassVar[type[NavigationVectorEnv]]
    episodes_class: ClassVar[type[FixedEpisodes]]
    own_section: ClassVar[type[Section] | None] = None  # of the settings that its rules take
    embodiment: Embodiment
    seeks_objects = False
    episode_metrics: tuple[str, ...] = ("success", "spl")  # logged from the training episodes
    metrics: tuple[str, ...] = (
        "spl",
        "success",
        "untouched",
        "soft_spl",
        "distance_to_goal",
        "return",
        "steps",
        "collisions",
    )
    greedy = False  # greedy navigators get stuck
    test_episodes = 1000
    test_scenes = f"{GENERATED_PREFIX}test"
    eval_batch = EVAL_BATCH

    def __init__(self, config: TrainConfig) -> None:
        self._settings: Any = self.settings_of(config)
        self._sim, self._network = config.get(SimConfig), config.get(NetworkConfig)
        self._scenes, self._cache_mb = config.scenes, config.cache_mb
        self._env, self._backend = config.get(EnvConfig), TaskBackend()
        if config.backend == "habitat":
            from hogwild.tasks.navigation.habitat import HabitatTaskBackend  # which other runs need not load

            self._backend = HabitatTaskBackend(config.get(HabitatConfig), config.eval_scenes)
        # Children are sent the sensors and the body themselves, as they cannot look into a script.
        rules = self._backend.rules_for(self.training_class.rules)
        sensors = config.sensors or ()
        _import_own_parts(sensors, self._sim.control)
        self.embodiment = rules.embody(sensors, self._sim, self._settings)

    @functools.cached_property
    def _wrappers(self) -> tuple[Wrapper, ...]:
        """Found only when they are needed, so that a policy loads without them."""
        return find_wrappers(self._env.wrappers)

    @classmethod
    def settings_of(cls, config: TrainConfig) -> Any:
        """Those that its rules take."""
        return config.get(cls.own_section) if cls.own_section else None

    @classmethod
    def unused_settings(cls, config: TrainConfig) -> dict[str, str]:
        sensors, sim = config.sensors or (), config.get(SimConfig)
        _import_own_parts(sensors, sim.control)
        return cls.training_class.rules.unused_settings(sensors, sim, cls.settings_of(config))

    def batch_size(self, active_workers: int) -> int:
        return min(64 if active_workers <= 2 else 32 if active_workers <= 4 else 16, self._backend.max_envs)

    def find_spaces(self) -> Spaces:
        if not self._wrappers:
            return Spaces.of(self.embodiment.observation_space, self.embodiment.action_space)
        with closing(self._new_envs(1, None)) as envs:  # never reset, so they load no scene
            return Spaces.of(
                envs.single_observation_space, envs.single_action_space, masks=self._env.action_masks
            )

    def features(self, spaces: Spaces) -> Features:
        return build_navigation_features(spaces, self._network, self.embodiment.encodings)

    def prepare_model(self, model: nn.Module) -> None:
        if bias := self.embodiment.body.first_action_bias:
            with torch.no_grad():
                model.get_parameter("heads.policy.bias")[0] = bias

    def training_envs(self) -> EnvFactory:
        if self._backend.has_levels and issubclass(self.training_class.rules, PointNavRules):
            self._compile_steps_aside(self.training_class.rules)
        return self._env_factory(self._backend.training_scenes(self, self._scenes))

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> NavigationEpisodes:
        library, chosen = self._backend.episodes(self, scenes, episodes, seed)
        return NavigationEpisodes(
            library,
            chosen,
            self.embodiment.sensor_choice,
            self._sim,
            seed,
            self.episodes_class,
            self._settings,
            self.embodiment.body,
            self._backend,
            self.eval_batch,
            self._wrappers,
        )

    def validation_episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> NavigationEpisodes:
        """If one generated house has an episode, others will, so training need not wait for the rest."""
        is_generated = self._backend.has_levels and (scenes or "").startswith(GENERATED_PREFIX)
        if not (is_generated and isinstance(episodes, int)):
            return self.episodes(scenes, episodes, seed)
        first = self.episodes(scenes, 1, seed)
        draw = functools.partial(self.draw, first.library, episodes, seed)
        return replace(first, episodes=LateEpisodes(episodes, draw))

    def draw(self, library: SceneLibrary, count: int, seed: int, **setup: Any) -> list[Any]:
        setup |= {"config": self._sim, "settings": self._settings, "body": self.embodiment.body}
        return draw_episodes(self.training_class.rules, library, count, seed=seed, **setup)

    def _compile_steps_aside(self, rules: type[PointNavRules]) -> None:
        """While the scenes are checked, which compiles the rest of the simulator."""
        parts = self.embodiment
        task = rules(sensors=parts.sensor_choice, config=self._sim, settings=self._settings, body=parts.body)
        step, begin, state = task.kernels()
        compile_aside(step, task.batch, task.robot, state)
        compile_aside(begin, task.batch, task.robot, state, task.batch.done, True)

    def _env_factory(self, scenes: TrainingScenes) -> EnvFactory:
        return EnvFactory(
            functools.partial(self._make_envs, scenes),
            finite=not self._wrappers,
            unlogged_infos=self.training_class.rules.metrics if self._wrappers else None,
            caches_scenes=True,
            episode_metrics=self.episode_metrics,
            has_expert=issubclass(self.training_class.rules, GoalRules)
            and isinstance(self.embodiment.body, StepBody),
        )

    def _make_envs(self, scenes: TrainingScenes, count: int, context: WorkerContext) -> VectorEnv:
        def loading() -> AbstractContextManager[None]:
            context.heartbeat()  # a window of large maps takes long to fill
            return context.telemetry.stage("scene load")

        assert self._cache_mb is not None
        return self._new_envs(
            count,
            scenes.library,
            backend=scenes.simulator(context.index),
            cache_mb=self._cache_mb,
            shard=(context.index, context.count),
            while_loading=loading,
            visit_steps=self.visit_steps(len(scenes.library)),
        )

    def visit_steps(self, scenes: int) -> int | None:
        """The steps that training plays in each of so many scenes, if not the usual number."""
        return None

    def _new_envs(self, count: int, library: SceneLibrary | None, **setup: Any) -> VectorEnv:
        envs = self.training_class(
            count,
            library,
            sensors=self.embodiment.sensor_choice,
            body=self.embodiment.body,
            config=self._sim,
            settings=self._settings,
            autoreset_mode=AutoresetMode.NEXT_STEP if self._wrappers else AutoresetMode.SAME_STEP,
            copy=bool(self._wrappers),  # they may keep or change what they are given
            **setup,
        )
        return wrapped_task(envs, self._wrappers) if self._wrappers else envs


def _import_own_parts(sensors: tuple[str, ...], body: str) -> None:
    """Import the sensors and the body that are a user's own, under the rule of --trust-code."""
    for flag, names in (("--sensors", sensors), ("--sim.control", [body])):
        for name in names:
            if ":" in name:
                import_user_module(name.partition(":")[0], f"{flag} {name}")
