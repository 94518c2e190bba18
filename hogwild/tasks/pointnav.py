"""PointNav on the built-in simulator."""

import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from torch import nn

from hogwild.algorithms.environments import EnvFactory
from hogwild.config.schema import TrainConfig
from hogwild.engine.protocols import Policy, WorkerContext
from hogwild.networks.navigation_features import NavigationFeatures
from hogwild.networks.spaces import Spaces
from hogwild.tasks.task import in_batches
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.episodes import Episode, read_episodes
from hogwild_envs.scenes.library import SceneLibrary, check_scenes, open_scenes
from hogwild_envs.tasks import pointnav

STOP_BIAS = -3.0  # a new policy that stopped one step in four would never get anywhere
EVAL_BATCH = 128


@dataclass(frozen=True)
class NavigationEpisodes:
    library: SceneLibrary
    episodes: list[Episode]
    sensors: tuple[str, ...]
    sim: SimConfig
    seed: int

    @property
    def batches(self) -> list[range]:
        return in_batches(len(self.episodes), EVAL_BATCH)

    def open(self, indices: range, heartbeat: Callable[[], None]) -> pointnav.PointNavEpisodes:
        episodes = [self.episodes[index] for index in indices]
        return pointnav.PointNavEpisodes(
            self.library,
            episodes,
            sensors=self.sensors,
            config=self.sim,
            seed=self.seed,
            after_load=heartbeat,
        )


class PointNav:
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

    @staticmethod
    def defaults(config: TrainConfig) -> Mapping[str, Any]:
        return {
            "model": "gru",
            "sensors": ("scan",),
            "scenes": "generated:train",
            "eval_scenes": "generated:val",
            "eval_episodes": 500,
            "steps": 60_000_000,
            "lr": 4e-3,
            "network": {"widths": (128, 64), "memory": 64},
            "optimizer": {
                "kind": "soap",
                "schedule": "linear",
                "beta1": 0.8,
                "beta2": 0.99,
                "eps": 1e-8,
                "max_norm": 0.5,
            },
            "a3c": {
                "rollout_steps": 32,
                "gamma": 0.99,
                "gae_lambda": 0.9,
                "value_lambda": 0.95,
                "value_weight": 0.5,
                "entropy_weight": 0.02,
            },
        }

    def __init__(self, config: TrainConfig) -> None:
        self._scenes, self._sensors = config.scenes, config.sensors or ()
        self._sim, self._cache_mb = config.sim, config.cache_mb

    def batch_size(self, active_workers: int) -> int:
        return 64 if active_workers <= 2 else 32 if active_workers <= 4 else 16

    def find_spaces(self) -> Spaces:
        return Spaces.of(pointnav.observation_space(self._sensors, self._sim), pointnav.action_space())

    def features(self, spaces: Spaces) -> NavigationFeatures:
        return NavigationFeatures(spaces.shapes, self._sim.success_m)

    def prepare_model(self, model: nn.Module) -> None:
        with torch.no_grad():
            model.get_parameter("heads.policy.bias")[0] = STOP_BIAS

    def training_envs(self) -> EnvFactory:
        library = open_scenes(self._scenes)
        check_scenes(library)
        pointnav.sample_episodes(library, 1, seed=0, config=self._sim)
        make = functools.partial(self._make_envs, library)
        return EnvFactory(make, finite=True, episode_metrics=("success", "spl"))

    def _make_envs(self, library: SceneLibrary, count: int, context: WorkerContext) -> VectorEnv:
        def loading() -> AbstractContextManager[None]:
            context.heartbeat()  # a window of large maps takes long to fill
            return context.telemetry.stage("scene load")

        return pointnav.PointNavVectorEnv(
            count,
            library,
            sensors=self._sensors,
            config=self._sim,
            cache_mb=self._cache_mb,
            shard=(context.index, context.count),
            autoreset_mode=AutoresetMode.SAME_STEP,
            copy=False,
            while_loading=loading,
        )

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> NavigationEpisodes:
        library = open_scenes(scenes, split="test")
        if isinstance(episodes, int):
            chosen = pointnav.sample_episodes(library, episodes, seed=seed, config=self._sim)
        else:
            chosen = read_episodes(episodes)
            if all(library.index(episode.scene) is None for episode in chosen):
                raise InputError(
                    f"{episodes} is set in scenes such as {chosen[0].scene!r}, and none of them is in "
                    f"{scenes or 'the generated test houses'}. Point --scenes at them."
                )
        return NavigationEpisodes(library, chosen, self._sensors, self._sim, seed)

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        return pointnav.BASELINES
