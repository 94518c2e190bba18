"""Exploration with all of its metrics, kept up to date at every step."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.bundle import Bundle, BundleTable, DoubleRows, Flags, lean_kernel
from hogwild_envs.sim.level import Level
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.rules import Site
from hogwild_envs.tasks.explore.rules import ExploreRules
from hogwild_envs.tasks.explore.seeable import seeable_m2
from hogwild_envs.tasks.explore.sightings import Attractions, find_attractions, note_landmarks, note_objects

METRICS = ("area_m2", "coverage", "objects", "landmarks", "collisions")
_AREA, _COVERAGE, _OBJECTS, _LANDMARKS, _COLLISIONS = range(len(METRICS))


@dataclass(frozen=True)
class _Guide:
    attractions: Attractions
    seeable_m2: dict[int, float] = field(default_factory=dict)  # by island, once an episode starts there

    @property
    def nbytes(self) -> int:
        return self.attractions.nbytes


@dataclass(frozen=True, eq=False)
class _Seated(Bundle):
    attractions: BundleTable[Attractions]


class ScoredExploreRules(ExploreRules):
    metrics = METRICS

    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        self._seated = _Seated(BundleTable(slots))
        self._seen = np.zeros((2, size, 0), np.bool_)  # objects and landmarks
        self._seeable_m2 = np.ones(size)

    def survey(self, scene: Scene, level: Level) -> _Guide:
        return _Guide(find_attractions(scene, level, self.config))

    def seat(self, slot: int, site: Site | None) -> None:
        super().seat(slot, site)
        self._seated.attractions[slot] = site.survey.attractions if site else None
        if site and (lacking := len(site.survey.attractions.solids.boxes) - self._seen.shape[2]) > 0:
            self._seen = np.pad(self._seen, ((0, 0), (0, 0), (0, lacking)))

    def begin(self, rows: Flags) -> None:
        super().begin(rows)
        for row in np.flatnonzero(rows).tolist():
            self._seeable_m2[row] = self.seeable(row)
        self._seen[:, rows], self.batch.scores[:, rows] = False, 0
        self.score(rows, 0)

    def score(self, rows: Flags, ended: int) -> None:
        scores = self.batch.scores
        scores[_AREA], scores[_COLLISIONS] = self.surveyor.survey.area_m2, self.batch.agents["collisions"]
        scores[_COVERAGE] = np.minimum(scores[_AREA] / self._seeable_m2, 1)
        self.note_sightings(rows)

    def seeable(self, row: int) -> float:
        """The square metres that can be seen from the piece of floor on which the row stands."""
        site = self._site(row)
        island, known = (
            int(site.level.mesh.islands[self.batch.agents[row]["triangle"]]),
            site.survey.seeable_m2,
        )
        if island not in known:
            known[island] = seeable_m2(site.level, island, self.config.hfov_deg)
        return known[island]

    def note_sightings(self, rows: Flags) -> None:
        _note_sightings(self.batch, self._seated, rows, self._seen, self.batch.scores)

    def outcome(self, row: int) -> dict[str, Any]:
        attractions = self._site(row).survey.attractions
        return super().outcome(row) | {
            "seeable_m2": float(self._seeable_m2[row]),
            "scene_objects": len(attractions.solids.boxes),
            "scene_landmarks": len(attractions.views),
        }

    def _site(self, row: int) -> Site:
        site = self.sites[self.batch.agents[row]["slot"]]
        assert site
        return site


@lean_kernel
def _note_sightings(batch: Batch, seated: _Seated, rows: Flags, seen: np.ndarray, scores: DoubleRows) -> None:
    for row in range(len(rows)):
        if rows[row]:
            agent = batch.agents[row]
            attractions, level = seated.attractions[agent.slot], batch.levels[agent.slot]
            scores[_OBJECTS, row] += note_objects(attractions, agent, seen[0, row])
            scores[_LANDMARKS, row] += note_landmarks(attractions, level, batch.work, agent, seen[1, row])
