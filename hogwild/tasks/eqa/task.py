"""Embodied question answering on the built-in simulator."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from hogwild.algorithms.common.environments import EnvFactory
from hogwild.algorithms.imitation.config import ImitationConfig
from hogwild.config.run import TrainConfig
from hogwild.engine.protocols import Policy
from hogwild.networks.features import Features
from hogwild.networks.spaces import Spaces
from hogwild.tasks.eqa.cache import EqaCache
from hogwild.tasks.eqa.config import EqaConfig
from hogwild.tasks.eqa.dataset import EqaDataset
from hogwild.tasks.eqa.navigators import NAVIGATORS, EqaAgent, NavigatorSizes
from hogwild.tasks.navigation.task import NavigationEpisodes, NavigationTask
from hogwild_envs.errors import InputError, check_range
from hogwild_envs.tasks.eqa.baselines import BASELINES
from hogwild_envs.tasks.eqa.demonstrations import Demonstration, HouseLibrary, spread_over_houses
from hogwild_envs.tasks.eqa.evaluation import METRICS, SPAWNS, Answering, EqaEpisodes
from hogwild_envs.tasks.eqa.rules import EqaEpisode, EqaVectorEnv, TrainingWalks

log = logging.getLogger("hogwild")


@dataclass(frozen=True)
class EqaEpisodeSet(NavigationEpisodes):
    answering: Answering | None = None

    def open(self, indices: range, heartbeat: Callable[[], None]) -> EqaEpisodes:
        cases = [self.episodes[index] for index in indices]
        return EqaEpisodes(
            self.library, cases, self.answering, config=self.sim, seed=self.seed, after_load=heartbeat
        )


class Eqa(NavigationTask):
    vector = EqaVectorEnv
    fixed = EqaEpisodes
    metrics = METRICS
    episode_metrics = ("success", "distance_to_goal")
    greedy = True
    test_episodes = 1500

    def __init__(self, config: TrainConfig) -> None:
        if config.sensors != ("rgb",):
            raise InputError("EQA's agents see rgb and nothing else; leave out --sensors.")
        super().__init__(config)
        self._config, self.workshop = config, EqaCache(config)
        self._origin = self.workshop  # of the training questions and the answerer
        self._eqa, self._imitation = config.get(EqaConfig), config.get(ImitationConfig)

    def models(self) -> Mapping[str, Callable[[Spaces], nn.Module]]:
        return {name: functools.partial(self._agent, name) for name in NAVIGATORS}

    def demonstrations(self) -> "Eqa":
        return self

    def trained_with(self, trained: TrainConfig) -> None:
        """Settings given for scoring choose the questions to ask, and leave the run's answerer as it was."""
        if trained.task == self._config.task and trained.get(EqaConfig).train_file == self._eqa.train_file:
            self._origin = EqaCache(TrainConfig.of(trained.values | {"eqa.data": self._eqa.data}))

    def batch_size(self, active_workers: int) -> int:
        return 32 if active_workers <= 4 else 16

    def features(self, spaces: Spaces) -> Features:
        raise InputError(
            f"--model {self._config.model} cannot read a question. Choose from: {', '.join(NAVIGATORS)}."
        )

    def baselines(self) -> Mapping[str, Callable[[Any], Policy]]:
        return BASELINES

    def open_dataset(self) -> EqaDataset:
        shown = self._training_demonstrations()
        if kept := self._imitation.max_actions:
            shown = [one.ending(kept) for one in shown]
        return EqaDataset(shown, [self._scenes], self._sim)

    def training_envs(self) -> EnvFactory:
        dataset = self.open_dataset()
        self._settings = TrainingWalks.of(dataset.demonstrations)
        make = functools.partial(self._make_envs, dataset.houses)
        return EnvFactory(make, finite=True, caches_scenes=True, episode_metrics=self.episode_metrics)

    def episodes(self, scenes: str | None, episodes: int | Path, seed: int) -> EqaEpisodeSet:
        """A count is of cases: each question makes one for each spawn."""
        config = self._config
        if isinstance(episodes, Path):
            shown = self.workshop.read(episodes).demonstrations
        else:
            check_range("The number of EQA episodes", episodes, len(SPAWNS))
            shown = self._held_out(scenes)
            shuffled = [shown[index] for index in np.random.default_rng(seed).permutation(len(shown))]
            shown = spread_over_houses(shuffled, -(-episodes // len(SPAWNS)))
        cases = [EqaEpisode(one, k) for one in sorted(shown, key=lambda one: one.scene) for k in SPAWNS]
        cases = cases[: episodes if isinstance(episodes, int) else None]
        houses = HouseLibrary((case.scene for case in cases), [scenes, config.eval_scenes, config.scenes])
        if all(case.problem for case in cases if case.remaining == SPAWNS[-1]):
            log.warning(
                "No walk has %d actions, so there is no %s to choose best.pt by", SPAWNS[-1], METRICS[0]
            )
        if not (self._imitation.overfit and scenes == config.eval_scenes):
            _warn_of_known_houses(shown, self._origin.training_split().demonstrations)
        return EqaEpisodeSet(
            houses, cases, self._sensors, self._sim, seed, EqaEpisodes, None, self._origin.answerer()
        )

    def _held_out(self, scenes: str | None) -> Sequence[Demonstration]:
        config = self._config
        if self._imitation.overfit and scenes == config.eval_scenes:
            return self._training_demonstrations()
        if self._eqa.eval_file and scenes in (None, config.eval_scenes, config.scenes):
            return self.workshop.read(self._eqa.eval_file).demonstrations
        if scenes == config.eval_scenes == config.scenes:  # not the walks that were trained on
            return self.workshop.questions(scenes, "validation").demonstrations
        return self.workshop.questions(scenes).demonstrations

    def _training_demonstrations(self) -> Sequence[Demonstration]:
        return self._origin.training_split().demonstrations[: self._imitation.overfit]

    def _agent(self, name: str, spaces: Spaces) -> EqaAgent:
        network, eqa, shape = self._network, self._eqa, self.workshop.shape
        assert network.widths and network.memory and eqa.max_controller_actions
        sizes = NavigatorSizes(
            features=shape.size,
            image=network.widths[-1],
            memory=network.memory,
            dropout=eqa.dropout or 0.0,
            max_repeats=eqa.max_controller_actions,
        )
        return EqaAgent(NAVIGATORS[name](sizes), shape, self.workshop.pretrained)


def _warn_of_known_houses(asked: Sequence[Demonstration], learned: Sequence[Demonstration]) -> None:
    """A house is known by its name and a room, since two folders may use the same names."""
    rooms = {(one.scene, one.room_box.round(2).tobytes()) for one in learned}
    if known := {one.scene for one in asked if (one.scene, one.room_box.round(2).tobytes()) in rooms}:
        log.warning(
            "%d of the houses to score were trained on, so the scores are not held out. "
            "`hogwild eqa build` splits scenes by house.",
            len(known),
        )
