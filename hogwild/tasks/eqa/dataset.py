"""EQA's data set: demonstrations, with the houses in which to see them."""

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

    def __init__(
        self, demonstrations: Sequence[Demonstration], sources: Sequence[str | None], sim: SimConfig
    ) -> None:
        self.houses = HouseLibrary((demo.scene for demo in demonstrations), sources)
        self.camera, self._sim = PoseCamera(sim), sim
        found = (demo for demo in demonstrations if self.houses.index(demo.scene) is not None)
        self.demonstrations: Sequence[Demonstration] = sorted(found, key=lambda demo: demo.scene)

    def by_house(self) -> list[list[Demonstration]]:
        return [list(group) for _, group in itertools.groupby(self.demonstrations, lambda demo: demo.scene)]

    def load_house(self, name: str) -> Stage:
        return build_stage(self.houses.named(name))

    def frames(self, house: Stage, poses: np.ndarray) -> np.ndarray:
        return self.camera.render(house, poses, "rgb")["rgb"]

    def start_episodes(
        self, demonstrations: Sequence[Demonstration], heartbeat: Callable[[], None]
    ) -> tuple[EqaEpisodes, EqaExpert]:
        starts = [EqaEpisode(demo, len(demo)) for demo in demonstrations]
        episodes = EqaEpisodes(self.houses, starts, config=self._sim, after_load=heartbeat)
        return episodes, EqaExpert(episodes)
