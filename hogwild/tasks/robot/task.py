"""RobotNav on the built-in simulator."""

import dataclasses
from pathlib import Path
from typing import Any

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.config.run import TrainConfig
from hogwild.tasks.navigation.backend import EpisodeSource, TaskBackend
from hogwild.tasks.navigation.rollout import fused_rollout_for
from hogwild.tasks.navigation.task import NavigationTask
from hogwild.tasks.task import Baselines
from hogwild_envs.profiles import BaseConfig, LidarConfig, Profile
from hogwild_envs.scenes.cluttered import with_clutter
from hogwild_envs.scenes.library import SceneLibrary, open_scenes
from hogwild_envs.tasks.core.baselines import RandomActions
from hogwild_envs.tasks.robot.config import ROBOT_SCENES, DriveConfig, RobotSettings, WorldConfig
from hogwild_envs.tasks.robot.dwa import DynamicWindow
from hogwild_envs.tasks.robot.environments import RobotEpisodes, RobotVectorEnv
from hogwild_envs.tasks.robot.rules import METRICS


class RobotNav(NavigationTask):
    training_class = RobotVectorEnv
    episodes_class = RobotEpisodes
    metrics = METRICS
    episode_metrics = ("success", "contact", "spl", "reversals_per_s")
    greedy = True  # sampled commands would shake the robot
    test_scenes = f"{ROBOT_SCENES}test"
    has_pretrained = True

    def __init__(self, config: TrainConfig) -> None:
        super().__init__(config)
        self._backend = _Cluttering(self._settings.world.clutter)

    @classmethod
    def settings_of(cls, config: TrainConfig) -> RobotSettings:
        profile = Profile(config.get(BaseConfig), config.get(LidarConfig))
        return RobotSettings(profile=profile, world=config.get(WorldConfig), drive=config.get(DriveConfig))

    def training_envs(self) -> EnvFactory:
        return dataclasses.replace(super().training_envs(), fused_rollout_for=fused_rollout_for)

    def baselines(self) -> Baselines:
        return {"random": RandomActions, "dwa": DynamicWindow}


class _Cluttering(TaskBackend):
    """Adds clutter to the scenes of fixed episodes. The training environments add their own."""

    def __init__(self, per_10_m2: float) -> None:
        self._per_10_m2 = per_10_m2

    def episodes(
        self, task: EpisodeSource, scenes: str | None, episodes: int | Path, seed: int
    ) -> tuple[SceneLibrary, list[Any]]:
        if isinstance(episodes, int):
            library = with_clutter(open_scenes(scenes or RobotNav.test_scenes), self._per_10_m2)
            return library, task.draw(library, episodes, seed)
        library, listed = super().episodes(task, scenes, episodes, seed)
        return with_clutter(library, self._per_10_m2), listed
