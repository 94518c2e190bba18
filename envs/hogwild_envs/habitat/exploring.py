"""Exploration on habitat-sim."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hogwild_envs.habitat import body
from hogwild_envs.habitat.rules import OnHabitat
from hogwild_envs.habitat.world import HabitatScene
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.scene import Floats
from hogwild_envs.sim.bundle import Flags
from hogwild_envs.sim.mapping import RANGE_M
from hogwild_envs.sim.navmesh import nearest_point
from hogwild_envs.tasks.core.steps import has_bad_action, is_idle
from hogwild_envs.tasks.explore.coverage import RAYS, CoverageGrid
from hogwild_envs.tasks.explore.metrics import SPACING_M
from hogwild_envs.tasks.explore.rules import ExploreRules, ScoredExploreRules


class ExploreOnHabitat(OnHabitat, ExploreRules):
    def draw_on_navmesh(self, row: int) -> Episode | None:
        start = self.random_point(row)
        return self.random_episode(row, start, start) if start else None

    def start_episodes(self, rows: Flags) -> None:
        for row in np.flatnonzero(rows).tolist():
            body.begin_episode(self.batch, row)
        self._sense()

    def take_actions(self) -> bool:
        if has_bad_action(self.batch):
            return False
        for row in range(len(self.batch.done)):
            if not is_idle(self.batch, row):
                self.move(row)
        self._sense()
        return True

    def _sense(self) -> None:
        for column, name in enumerate(("odom_x", "odom_y", "odom_rad")):
            self.own_poses[:, column] = self.batch.agents[name]
        self.render_images()


class ScoredExploreOnHabitat(ExploreOnHabitat, ScoredExploreRules):
    """Our scenes are scored against their plans. A native one, like an imported mesh, has no objects."""

    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        self._islands_m2: dict[tuple[str, int], float] = {}

    def seeable(self, row: int) -> float:
        world = self.world(row)
        if not world.is_native:
            with self._on_the_plan([row]):
                return super().seeable(row)
        island = world.floor.island_at(body.position(self.batch.agents[row]))
        if (key := (world.scene.name, island)) not in self._islands_m2:
            self._islands_m2[key] = self._survey_island(world, island)
        return self._islands_m2[key]

    def note_sightings(self, rows: Flags) -> None:
        planned = [row for row in np.flatnonzero(rows).tolist() if not self.world(row).is_native]
        with self._on_the_plan(planned):
            super().note_sightings(np.isin(np.arange(len(rows)), planned))

    def outcome(self, row: int) -> dict[str, Any]:
        if not self.world(row).is_native:
            return super().outcome(row)
        scene = {"seeable_m2": self.seeable(row), "scene_objects": 0, "scene_landmarks": 0}
        return ExploreRules.outcome(self, row) | scene

    @contextmanager
    def _on_the_plan(self, rows: list[int]) -> Iterator[None]:
        """Give these agents the built-in navmesh's triangles for a while."""
        agents = self.batch.agents
        layers = agents["triangle"].copy()
        for row in rows:
            mesh = self.batch.levels[agents["slot"][row]].mesh
            agents["triangle"][row] = nearest_point(mesh, agents["x"][row], agents["y"][row])[0]
        try:
            yield
        finally:
            agents["triangle"] = layers

    def _survey_island(self, world: HabitatScene, island: int) -> float:
        """The area found by looking all round from places about SPACING_M apart."""
        rng, hfov_deg = np.random.default_rng(0), self.config.hfov_deg
        survey, turns = CoverageGrid(1, hfov_deg=hfov_deg), math.ceil(360 / hfov_deg)
        sensor = self.renderer.row_of(RAYS)
        for x, y, z in _spread_over(world.floor.triangles(island), rng).tolist():
            for heading_rad in 2 * math.pi * (rng.random() + np.arange(turns)) / turns:
                depths_m = sensor.read(world, (x, y, z), heading_rad, RANGE_M + 0.01)
                survey.update([depths_m], [(x, y, heading_rad)], [True])
        return float(survey.area_m2[0])


def _spread_over(triangles: Floats, rng: np.random.Generator) -> Floats:
    areas_m2 = np.linalg.norm(np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)), axis=1) / 2
    chosen = triangles.repeat(np.ceil(4 * areas_m2 / SPACING_M**2).astype(int), axis=0)
    points = np.einsum("nc,ncd->nd", rng.dirichlet((1, 1, 1), len(chosen)), chosen)
    points = np.concatenate([triangles.reshape(-1, 3), points])
    return points[np.unique(np.floor(points / SPACING_M), axis=0, return_index=True)[1]]
