"""Exploration's rules: walk until the steps run out, with a reward for each square metre newly seen."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from hogwild_envs.config import MAP, SimConfig
from hogwild_envs.scenes.episodes import Episode
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.body import FORWARD, LEFT, RIGHT
from hogwild_envs.sim.bundle import Bundle, BundleTable, DoubleRows, Doubles, Flags, lean_kernel
from hogwild_envs.sim.encodings import Encoding, EncodingKind, scaled
from hogwild_envs.sim.level import Level
from hogwild_envs.sim.mapping import CHANNELS, RANGE_M, Mapper, nearest_obstacles
from hogwild_envs.sim.navmesh import random_point
from hogwild_envs.sim.planning.frontiers import (
    BEARINGS_DEG,
    HANDICAPS_M,
    READINGS,
    new_frontiers,
    show_frontiers,
)
from hogwild_envs.sim.random_streams import uniform
from hogwild_envs.sim.sensors import BUMPER, DEPTH, SCAN, CameraSensor, PreviousAction, Sensor
from hogwild_envs.tasks.core.batch import Batch
from hogwild_envs.tasks.core.embodiment import Robot
from hogwild_envs.tasks.core.rules import PreparedScene, Rules
from hogwild_envs.tasks.core.steps import (
    BAD_ACTION,
    begin_episode,
    give_reward,
    has_bad_action,
    is_idle,
    take_action,
)
from hogwild_envs.tasks.explore.config import EXPLORE_SENSORS, ExploreConfig
from hogwild_envs.tasks.explore.coverage import CoverageTracker
from hogwild_envs.tasks.explore.metrics import (
    PointsOfInterest,
    find_points_of_interest,
    mark_landmarks,
    mark_objects,
    seeable_m2,
)

METRICS = ("area_m2", "coverage", "objects", "landmarks", "collisions")
_AREA, _COVERAGE, _OBJECTS, _LANDMARKS, _COLLISIONS = range(len(METRICS))


class MapCrop(Sensor):
    """A square of the agent's own map, which the task writes."""

    features = Encoding(EncodingKind.MAP)

    def __init__(self, name: str, pixels: int, width_m: float) -> None:
        self.name, self._pixels, self._width_m = name, pixels, width_m

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(0, 255, (self._pixels, self._pixels, CHANNELS), np.uint8)

    def describe(self, config: SimConfig) -> dict[str, Any]:
        meaning = (
            "0-255. Channel 0 is the free share of a pixel; channel 1 is full where a wall crosses it. "
            "The agent is in the middle, facing up."
        )
        return {"meaning": meaning, "width_m": self._width_m}


class FrontierSensor(Sensor):
    """Which ways lead to the unknown on that map. The task writes this too."""

    name = "frontiers"
    features = scaled(2)

    def space(self, config: SimConfig) -> spaces.Box:
        return spaces.Box(-1, 1, (len(HANDICAPS_M) * READINGS,))

    def describe(self, config: SimConfig) -> dict[str, Any]:
        meaning = (
            "For the cost of reaching the nearest frontier, then the widest: the most that it falls along "
            "a line at each bearing, its fall at the end of each line, and how low it is here."
        )
        return {"meaning": meaning, "bearings_deg": list(BEARINGS_DEG)}


class ExploreRules(Rules):
    """Computes only the metrics that cost nothing, which is all that training needs."""

    name = "Explore"
    metrics: ClassVar[tuple[str, ...]] = ("area_m2", "collisions")
    moves = (FORWARD, LEFT, RIGHT)
    default_sensors = EXPLORE_SENSORS
    default_settings = ExploreConfig()
    sensor_options = (MAP,)
    hidden_sensors = (SCAN,)
    settings_read = (*CameraSensor.settings, "odometry_noise")  # for the metrics and for the map

    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        config = self.config
        self.coverage = CoverageTracker(self)
        range_m = min(RANGE_M, 0.999 * config.max_depth_m)  # a clipped reading is not a hit
        self.mapper = Mapper(
            size,
            pixels=self.settings.pixels,
            fine_m=self.settings.fine_m,
            coarse_m=self.settings.coarse_m,
            hfov_deg=config.hfov_deg,
            range_m=range_m,
        )
        self._shows_map = self.keeps_map = MAP in self.embodiment.chosen
        self._frontiers = None
        if self._shows_map and self.settings.frontiers:
            self._frontiers = new_frontiers(size, range_m / math.cos(math.radians(config.hfov_deg) / 2))
        self.own_poses = np.zeros((size, 3))  # by odometry, from the start

    @classmethod
    def task_sensors(cls, chosen: tuple[str, ...], config: SimConfig, settings: Any) -> list[Sensor]:
        if MAP not in chosen:
            return []
        widths_m = {"map_fine": settings.fine_m, "map_coarse": settings.coarse_m}
        crops = [MapCrop(name, settings.pixels, width_m) for name, width_m in widths_m.items()]
        return [*crops, *[FrontierSensor()] * settings.frontiers]

    @classmethod
    def withheld(cls, settings: Any) -> tuple[str, ...]:
        is_shown = {PreviousAction.name: settings.previous_action, BUMPER.name: settings.collided}
        return tuple(name for name in is_shown if not is_shown[name])

    def draw(self, row: int) -> bool:
        _draw_start(self.batch, row)
        return True

    def episode(self, row: int, episode_id: str, scene: str) -> Episode:
        """Its goal is its start, and is ignored. So any file of episodes can give the starts."""
        x, y, heading_rad = self.batch.agents[row][["x", "y", "heading_rad"]].item()
        return Episode(episode_id, scene, (x, y), heading_rad, (x, y))

    def begin(self, rows: Flags) -> None:
        self.start_episodes(rows)
        self.coverage.began(rows)
        self.mapper.clear(rows)
        if self._frontiers:
            self._frontiers.plans["steps"][rows] = 0
        self._update_map(rows)

    def step(self) -> int:
        rows = ~self.batch.done
        if not self.take_actions():
            return BAD_ACTION
        self.coverage.stepped(rows)
        self._update_map(rows)
        ended = _give_rewards(self.batch, self.coverage.terms["area"])
        self.score(rows, ended)
        return ended

    def start_episodes(self, rows: Flags) -> None:
        """This and `take_actions` are the simulator's part: they fill in the readings and `own_poses`."""
        _begin(self.batch, self.robot, rows, self.own_poses)

    def take_actions(self) -> bool:
        """False, with nothing changed, if there is a bad one."""
        return _move(self.batch, self.robot, self.own_poses)

    def score(self, rows: Flags, ended: int) -> None:
        if ended:
            self.batch.scores[:] = self.coverage.grid.area_m2, self.batch.agents["collisions"]

    def _update_map(self, rows: Flags) -> None:
        if self.keeps_map:
            self.mapper.update(self._own_depths_m(), self.own_poses, rows)
        if self._shows_map:
            self.observation["map_fine"][:] = self.mapper.fine
            self.observation["map_coarse"][:] = self.mapper.coarse
        if self._frontiers:
            shown = self.observation[FrontierSensor.name]
            show_frontiers(self._frontiers, self.mapper.grids, self.own_poses, rows, shown)

    def _own_depths_m(self) -> np.ndarray:
        """From the depth camera if the agent has a level one, and otherwise from the row of depths."""
        config = self.config
        if DEPTH.name not in self.readings or config.pitch_deg:
            return self.readings[SCAN.name]
        self.render_images()
        span_m = config.max_depth_m - config.min_depth_m
        image_m = config.min_depth_m + self.readings[DEPTH.name][..., 0] * span_m
        return nearest_obstacles(image_m, hfov_deg=config.hfov_deg, camera_height_m=config.camera_height_m)


@lean_kernel
def _draw_start(batch: Batch, row: int) -> None:
    agent = batch.agents[row]
    agent.triangle, agent.x, agent.y = random_point(batch.levels[agent.slot].mesh, agent)
    agent.heading_rad = math.pi * (2 * uniform(agent) - 1)


@lean_kernel
def _begin(batch: Batch, robot: Robot, rows: Flags, own_poses: DoubleRows) -> None:
    for row in range(len(rows)):
        if rows[row]:
            begin_episode(batch, robot, row)
            own_poses[row, 0] = own_poses[row, 1] = own_poses[row, 2] = 0.0


@lean_kernel
def _move(batch: Batch, robot: Robot, own_poses: DoubleRows) -> bool:
    if has_bad_action(batch):
        return False
    for row in range(len(batch.done)):
        if not is_idle(batch, row):
            take_action(batch, robot, row)
            agent = batch.agents[row]
            own_poses[row, 0], own_poses[row, 1] = agent.odom_x, agent.odom_y
            own_poses[row, 2] = agent.odom_rad
    return True


@lean_kernel
def _give_rewards(batch: Batch, rewards: Doubles) -> int:
    ended = 0
    for row in range(len(batch.done)):
        if not batch.done[row]:
            ended += give_reward(batch, row, rewards[row])
    return ended


@dataclass(frozen=True)
class _SceneScoring:
    """What scoring needs to know of a scene."""

    points: PointsOfInterest
    seeable_m2: dict[int, float] = field(default_factory=dict)  # by island, once an episode starts there

    @property
    def nbytes(self) -> int:
        return self.points.nbytes


@dataclass(frozen=True, eq=False)
class _PointsBySlot(Bundle):
    points: BundleTable[PointsOfInterest]


class ScoredExploreRules(ExploreRules):
    """Keeps every metric up to date at every step."""

    metrics = METRICS

    def __init__(self, size: int = 1, slots: int = 1, **setup: Any) -> None:
        super().__init__(size, slots, **setup)
        self._loaded = _PointsBySlot(BundleTable(slots))
        self._seen = np.zeros((2, size, 0), np.bool_)  # objects and landmarks
        self._seeable_m2 = np.ones(size)

    def task_data(self, scene: Scene, level: Level) -> _SceneScoring:
        return _SceneScoring(find_points_of_interest(scene, level, self.config))

    def load_scene(self, slot: int, prepared: PreparedScene | None) -> None:
        super().load_scene(slot, prepared)
        self._loaded.points[slot] = prepared.task_data.points if prepared else None
        if prepared and (lacking := len(prepared.task_data.points.occluders.boxes) - self._seen.shape[2]) > 0:
            self._seen = np.pad(self._seen, ((0, 0), (0, 0), (0, lacking)))

    def begin(self, rows: Flags) -> None:
        super().begin(rows)
        for row in np.flatnonzero(rows).tolist():
            self._seeable_m2[row] = self.seeable(row)
        self._seen[:, rows], self.batch.scores[:, rows] = False, 0
        self.score(rows, 0)

    def score(self, rows: Flags, ended: int) -> None:
        scores = self.batch.scores
        scores[_AREA], scores[_COLLISIONS] = self.coverage.grid.area_m2, self.batch.agents["collisions"]
        scores[_COVERAGE] = np.minimum(scores[_AREA] / self._seeable_m2, 1)
        self.note_sightings(rows)

    def seeable(self, row: int) -> float:
        """The square metres that can be seen from the piece of floor on which the row stands."""
        prepared = self._prepared(row)
        island = int(prepared.level.mesh.islands[self.batch.agents[row]["triangle"]])
        known = prepared.task_data.seeable_m2
        if island not in known:
            known[island] = seeable_m2(prepared.level, island, self.config.hfov_deg)
        return known[island]

    def note_sightings(self, rows: Flags) -> None:
        _note_sightings(self.batch, self._loaded, rows, self._seen, self.batch.scores)

    def outcome(self, row: int) -> dict[str, Any]:
        points = self._prepared(row).task_data.points
        return super().outcome(row) | {
            "seeable_m2": float(self._seeable_m2[row]),
            "scene_objects": len(points.occluders.boxes),
            "scene_landmarks": len(points.views),
        }

    def _prepared(self, row: int) -> PreparedScene:
        prepared = self.scenes[self.batch.agents[row]["slot"]]
        assert prepared
        return prepared


@lean_kernel
def _note_sightings(
    batch: Batch, loaded: _PointsBySlot, rows: Flags, seen: np.ndarray, scores: DoubleRows
) -> None:
    for row in range(len(rows)):
        if rows[row]:
            agent = batch.agents[row]
            points, level = loaded.points[agent.slot], batch.levels[agent.slot]
            scores[_OBJECTS, row] += mark_objects(points, agent, seen[0, row])
            scores[_LANDMARKS, row] += mark_landmarks(points, level, batch.work, agent, seen[1, row])
