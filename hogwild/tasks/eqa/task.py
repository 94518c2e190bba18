"""Embodied question answering on the built-in simulator."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from torch import nn

from hogwild.algorithms.common.demonstrations import DemonstrationSource
from hogwild.algorithms.common.environments import EnvFactory
from hogwild.algorithms.imitation.config import ImitationConfig
from hogwild.config.run import TrainConfig
from hogwild.networks.config import NetworkConfig
from hogwild.networks.distributions import distribution_for
from hogwild.networks.features import Features
from hogwild.networks.spaces import Spaces
from hogwild.tasks.eqa.agent_kinds import kind_of
from hogwild.tasks.eqa.cache import EqaCache
from hogwild.tasks.eqa.config import ENCODER_CHANNELS, GROUNDED, EqaConfig
from hogwild.tasks.eqa.dataset import EqaDataset
from hogwild.tasks.eqa.grounded.agent import GroundedAgent
from hogwild.tasks.eqa.grounded.perception import Perception
from hogwild.tasks.eqa.grounded.segmenter import Lens
from hogwild.tasks.eqa.navigators import NAVIGATORS, WINDOW_FRAMES, EqaAgent, NavigatorSizes
from hogwild.tasks.navigation.backend import TrainingScenes
from hogwild.tasks.navigation.task import NavigationEpisodes, NavigationTask
from hogwild.tasks.task import Baselines
from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError, check_range
from hogwild_envs.scenes.library import SceneLibrary
from hogwild_envs.tasks.eqa.baselines import BASELINES
from hogwild_envs.tasks.eqa.demonstrations import Demonstration, HouseLibrary, spread_over_houses
from hogwild_envs.tasks.eqa.evaluation import METRICS, SPAWNS, Answering, EqaEpisodes
from hogwild_envs.tasks.eqa.rules import EqaEpisode, EqaVectorEnv, TrainingWalks

log = logging.getLogger("hogwild")


@dataclass(frozen=True)
class EqaEpisodeSet(NavigationEpisodes):
    answering: Answering | None = None

    def open(self, indices: range, heartbeat: Callable[[], None]) -> EqaEpisodes:
        chosen = [self.episodes[index] for index in indices]
        return EqaEpisodes(
            self.library,
            chosen,
            self.answering,
            sensors=self.sensors,
            config=self.sim,
            seed=self.seed,
            after_load=heartbeat,
        )


class Eqa(NavigationTask):
    training_class = EqaVectorEnv
    episodes_class = EqaEpisodes
    metrics = METRICS
    episode_metrics = ("success", "distance_to_goal")
    test_episodes = 1500

    def __init__(self, config: TrainConfig) -> None:
        self._kind = kind_of(config)
        super().__init__(config)
        self.greedy = self._kind.greedy
        self._task_name, self._model, self._eval_scenes = config.task, config.model, config.eval_scenes
        self._eqa, self._imitation = config.get(EqaConfig), config.get(ImitationConfig)
        self.cache = _cache_for(config, self._eqa)
        self._training_cache = self.cache  # of the training questions and the answerer
        self._is_scripted = False

    @classmethod
    def unused_settings(cls, config: TrainConfig) -> dict[str, str]:
        has_encoder = config.model != GROUNDED or config.get(EqaConfig).answer_baselines
        return super().unused_settings(config) | (
            {} if has_encoder else {"network.channels": "a frame encoder"}
        )

    def find_spaces(self) -> Spaces:
        if self._model == GROUNDED:
            Lens(self._sim)  # which refuses some sizes, before minutes are spent on the questions
        return super().find_spaces()

    def models(self) -> Mapping[str, Callable[[Spaces], nn.Module]]:
        originals = {name: functools.partial(self._agent, name) for name in NAVIGATORS}
        return {GROUNDED: self._grounded_agent, **originals}

    def demonstrations(self) -> DemonstrationSource:
        return DemonstrationSource(
            open_dataset=self.open_dataset,
            features_folder=self.cache.features_folder,
            models={name: WINDOW_FRAMES.get(name) for name in NAVIGATORS},
        )

    def trained_with(self, trained: TrainConfig) -> None:
        """Settings given for scoring choose the questions to ask, and leave the run's answerer as it was."""
        eqa = trained.get(EqaConfig)
        if trained.task == self._task_name and eqa.train_file == self._eqa.train_file:
            self._training_cache = _cache_for(trained, eqa.changed(data=self._eqa.data))

    def without_a_checkpoint(self) -> None:
        self._is_scripted = True

    def batch_size(self, active_workers: int) -> int:
        return self._kind.batch_size(super().batch_size(active_workers))

    def features(self, spaces: Spaces) -> Features:
        raise InputError(
            f"--model {self._model} cannot read a question. Choose from: {', '.join(self.models())}."
        )

    def baselines(self) -> Baselines:
        return BASELINES

    def open_dataset(self) -> EqaDataset:
        demos = self._training_demonstrations()
        if kept := self._imitation.max_actions:
            demos = [demo.ending(kept) for demo in demos]
        return EqaDataset(demos, [self._scenes], self._sim)

    def training_envs(self) -> EnvFactory:
        dataset = self.open_dataset()
        self._settings = TrainingWalks.of(dataset.demonstrations, self._kind.spawns)
        factory = self._env_factory(TrainingScenes(dataset.houses, self._backend.simulator))
        return dataclasses.replace(factory, front_end=self._kind.front_end)

    def validation_episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> EqaEpisodeSet:
        return self.episodes(scenes, episodes, seed)  # they come from a cache, and are not drawn

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> EqaEpisodeSet:
        """A count is of episodes: each question makes one for each spawn."""
        if isinstance(episodes, Path):
            demos = self.cache.read(episodes).demonstrations
        else:
            check_range("The number of EQA episodes", episodes, len(SPAWNS))
            demos = self._held_out(scenes)
            shuffled = [demos[index] for index in np.random.default_rng(seed).permutation(len(demos))]
            demos = spread_over_houses(shuffled, -(-episodes // len(SPAWNS)))
        chosen = [EqaEpisode(demo, k) for demo in sorted(demos, key=lambda demo: demo.scene) for k in SPAWNS]
        chosen = chosen[: episodes if isinstance(episodes, int) else None]
        houses = HouseLibrary(
            (episode.scene for episode in chosen), [scenes, self._eval_scenes, self._scenes]
        )
        if all(episode.problem for episode in chosen if episode.remaining == SPAWNS[-1]):
            log.warning(
                "No walk has %d actions, so there is no %s to choose best.pt by", SPAWNS[-1], METRICS[0]
            )
        if not (self._is_scripted or (self._imitation.overfit and scenes == self._eval_scenes)):
            # One that answers itself needs its training questions for nothing else, so they may be gone.
            with suppress(*[InputError] * self._kind.answers_itself):
                _warn_of_known_houses(demos, self._training_cache.training_split().demonstrations)
        needs_answerer = self._eqa.answer_baselines or not (self._kind.answers_itself or self._is_scripted)
        return EqaEpisodeSet(
            houses,
            chosen,
            self.embodiment.chosen,
            self._sim,
            seed,
            EqaEpisodes,
            answering=self._training_cache.answerer() if needs_answerer else None,
        )

    def _held_out(self, scenes: str | None) -> Sequence[Demonstration]:
        if self._imitation.overfit and scenes == self._eval_scenes:
            return self._training_demonstrations()
        if self._eqa.eval_file and scenes in (None, self._eval_scenes, self._scenes):
            return self.cache.read(self._eqa.eval_file).demonstrations
        if scenes == self._eval_scenes == self._scenes:  # not the walks that were trained on
            return self.cache.questions(scenes, "validation").demonstrations
        return self.cache.questions(scenes).demonstrations

    def _training_demonstrations(self) -> Sequence[Demonstration]:
        return self._training_cache.training_split().demonstrations[: self._imitation.overfit]

    def _new_envs(self, count: int, library: SceneLibrary | None, **setup: Any) -> VectorEnv:
        return super()._new_envs(count, library, **setup | self._kind.env_setup)

    def _grounded_agent(self, spaces: Spaces) -> GroundedAgent:
        perception = Perception(Lens(self._sim), keeps_map=self._eqa.own_map)
        return GroundedAgent(perception, self._network, distribution_for(spaces.action), self.cache.grounding)

    def _agent(self, name: str, spaces: Spaces) -> EqaAgent:
        network, eqa, shape = self._network, self._eqa, self.cache.shape
        sizes = NavigatorSizes(
            features=shape.size,
            image=network.widths[-1],
            memory=network.memory,
            dropout=eqa.dropout,
            max_repeats=eqa.max_controller_actions,
        )
        return EqaAgent(NAVIGATORS[name](sizes), shape, self.cache.pretrained)


def _cache_for(config: TrainConfig, eqa: EqaConfig) -> EqaCache:
    channels = config.get(NetworkConfig).channels or ENCODER_CHANNELS
    return EqaCache(eqa, config.get(SimConfig), config.scenes, channels)


def _warn_of_known_houses(asked: Sequence[Demonstration], learned: Sequence[Demonstration]) -> None:
    """A house is known by its name and a room, since two folders may use the same names."""
    rooms = {(demo.scene, demo.room_box.round(2).tobytes()) for demo in learned}
    if known := {demo.scene for demo in asked if (demo.scene, demo.room_box.round(2).tobytes()) in rooms}:
        log.warning(
            "%d of the houses to score were trained on, so the scores are not held out. "
            "`hogwild eqa build` splits scenes by house.",
            len(known),
        )
