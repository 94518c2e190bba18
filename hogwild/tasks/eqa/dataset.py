"""Demonstrations with their houses, for whoever learns from what is seen along them."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from hogwild_envs.config import SimConfig
from hogwild_envs.sim.camera import Stage, build_stage
from hogwild_envs.tasks.eqa.baselines import EqaExpert
from hogwild_envs.tasks.eqa.demonstrations import Demonstration, HouseLibrary, PoseCamera
from hogwild_envs.tasks.eqa.evaluation import EqaEpisodes
from hogwild_envs.tasks.eqa.rules import EqaEpisode


class EqaDataset:
    """Demonstrations whose house is not in `sources` are left out."""

    def __init__(self, shown: Sequence[Demonstration], sources: Sequence[str | None], sim: SimConfig) -> None:
        self.houses, self.lens, self._sim = (
            HouseLibrary((one.scene for one in shown), sources),
            PoseCamera(sim),
            sim,
        )
        found = (one for one in shown if self.houses.index(one.scene) is not None)
        self.demonstrations: Sequence[Demonstration] = sorted(found, key=lambda one: one.scene)

    def by_house(self) -> list[list[Demonstration]]:
        return [list(group) for _, group in itertools.groupby(self.demonstrations, lambda one: one.scene)]

    def load_house(self, name: str) -> Stage:
        return build_stage(self.houses.named(name))

    def frames(self, house: Stage, poses: np.ndarray) -> np.ndarray:
        return self.lens.film(house, poses, "rgb")["rgb"]

    def practise(
        self, demonstrations: Sequence[Demonstration], heartbeat: Callable[[], None]
    ) -> tuple[EqaEpisodes, EqaExpert]:
        cases = [EqaEpisode(shown, len(shown)) for shown in demonstrations]
        episodes = EqaEpisodes(self.houses, cases, config=self._sim, after_load=heartbeat)
        return episodes, EqaExpert(episodes)
