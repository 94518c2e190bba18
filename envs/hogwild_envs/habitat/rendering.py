"""The sensors that look at the scene, rendered by habitat-sim with the built-in units and noise.

Rows of depths and lidar ranges are cut from its depth camera.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.config import SimConfig
from hogwild_envs.habitat.pathfinder import SNAP_HEIGHT_M, Point, position
from hogwild_envs.habitat.simulators import camera_spec
from hogwild_envs.habitat.world import HabitatScene
from hogwild_envs.sim.bundle import Flags, Ints
from hogwild_envs.sim.random_streams import uniform
from hogwild_envs.sim.sensors import DEPTH, LIDAR, RGB, SCAN, SEMANTIC
from hogwild_envs.tasks.core.true_views import ISLAND_TRIES, VIEW_DEPTH_M, VIEW_HFOV_DEG, VIEW_RAYS, TrueViews

# The camera is at half the body's height, and tall, so that it sees low things beside the body.
STEEPEST_SLOPE = 4.0
LEAST_PIXELS_PER_SLOPE = 16  # or thin things, such as table tops, slip between the rows
MAX_ROWS = 1024
LIDAR_COLUMNS = 128  # for each quarter of the circle, at least
EDGE_RATIO = 1.1  # neighbouring depths that differ by more belong to two surfaces

_CAMERA_TYPES = {DEPTH.name: "DEPTH", RGB.name: "COLOR", SEMANTIC.name: "SEMANTIC"}
RENDERED = (SCAN.name, LIDAR.name, *_CAMERA_TYPES)


class DepthRow:
    """In each column, the nearest thing that would block the body."""

    def __init__(self, rig: int, rays: int, hfov_deg: float, body_m: float) -> None:
        span = 2 * math.tan(math.radians(hfov_deg) / 2)
        # An odd number of pixels for each ray, so that the middle one is that ray.
        self._stride = math.ceil(LEAST_PIXELS_PER_SLOPE * span / rays) | 1
        self._width, focal = rays * self._stride, rays * self._stride / span
        half = min(math.ceil(STEEPEST_SLOPE * focal), MAX_ROWS // 2)
        self._slopes = (np.arange(half, -half - 1, -1)[:, None] / focal).astype(np.float32)
        self._rig, self._hfov_deg, self._body_m = rig, hfov_deg, body_m

    def specs(self) -> list[Any]:
        size = {"width": self._width, "height": len(self._slopes)}
        return [camera_spec(f"row{self._rig}", "DEPTH", hfov_deg=self._hfov_deg, **size)]

    def read(
        self, world: HabitatScene, point: Point, heading_rad: float, limit_m: float
    ) -> NDArray[np.float32]:
        eye_m = self._body_m / 2
        (image,) = world.look(self._rig, point, eye_m, heading_rad).values()
        depths_m = image[:, self._stride // 2 :: self._stride]
        heights_m = eye_m + depths_m * self._slopes
        blocks = (depths_m > 0) & (heights_m > world.step_over_m) & (heights_m < self._body_m)
        return depths_m.min(axis=0, where=blocks, initial=limit_m)


class HabitatLidar:
    """Four rows of depths, resampled at even angles."""

    def __init__(self, rig: int, rays: int, body_m: float) -> None:
        columns = max(LIDAR_COLUMNS, rays // 4)
        self._row = DepthRow(rig, columns, 90, body_m)
        self.specs = self._row.specs
        quarters = 4 * np.arange(rays) / rays
        views = np.floor(quarters + 0.5)
        angles_rad = (quarters - views) * math.pi / 2
        places = (1 - np.tan(angles_rad)) * columns / 2 - 0.5
        left = np.clip(np.floor(places), 0, columns - 2)
        self._left = (views % 4 * columns + left).astype(np.int64)
        self._shares, self._cosines = places - left, np.cos(angles_rad)

    def read(
        self, world: HabitatScene, point: Point, heading_rad: float, limit_m: float
    ) -> NDArray[np.float32]:
        views = [self._row.read(world, point, heading_rad + k * math.pi / 2, limit_m) for k in range(4)]
        left, right = 1 / np.concatenate(views)[np.stack([self._left, self._left + 1])]
        # Along a flat surface, inverse depth is linear in the column.
        is_edge = np.maximum(left / right, right / left) > EDGE_RATIO
        shares = np.where(is_edge, self._shares > 0.5, self._shares)
        return np.minimum(1 / (left + shares * (right - left)) / self._cosines, limit_m)


class HabitatSensors:
    """Fills whichever of `readings` need a renderer."""

    def __init__(self, config: SimConfig, readings: Mapping[str, np.ndarray]) -> None:
        self._config, self._readings = config, readings
        self.stages: dict[int, Any] = {}  # each slot's HabitatScene, or None
        self._cameras = [name for name in _CAMERA_TYPES if name in readings]
        self._rigs: list[Any] = [self._camera_specs] if self._cameras else []
        self._rows: dict[tuple[int, float], DepthRow] = {}
        self._ranges: dict[str, DepthRow | HabitatLidar] = {}
        if SCAN.name in readings:
            self._ranges[SCAN.name] = self.row_of(config.scan_rays)
        if LIDAR.name in readings:
            self._ranges[LIDAR.name] = HabitatLidar(len(self._rigs), config.lidar_rays, config.height_m)
            self._rigs.append(self._ranges[LIDAR.name].specs)

    def row_of(self, rays: int, hfov_deg: float | None = None) -> DepthRow:
        """Ask before any scene is opened."""
        key = rays, hfov_deg or self._config.hfov_deg
        if key not in self._rows:
            self._rows[key] = DepthRow(len(self._rigs), *key, self._config.height_m)
            self._rigs.append(self._rows[key].specs)
        return self._rows[key]

    def rigs(self) -> list[list[Any]]:
        return [specs() for specs in self._rigs]

    def update(self, agents: np.ndarray, stale: Flags) -> None:
        """As `AgentCameras.update`."""
        for row in np.flatnonzero(stale).tolist():
            self._sense(row, agents[row])
        stale[:] = False

    def _sense(self, row: int, agent: Any) -> None:
        config, world = self._config, self.stages[agent["slot"]]
        point, heading_rad = position(agent), float(agent["heading_rad"])
        for name, sensor in self._ranges.items():
            ranges_m = sensor.read(world, point, heading_rad, config.max_depth_m)
            self._readings[name][row] = np.clip(self._noisy(ranges_m, agent), 0, config.max_depth_m)
        if not self._cameras:
            return
        frames = world.look(0, point, config.camera_height_m, heading_rad, float(agent["pitch_rad"]))
        if DEPTH.name in frames:
            near_m, far_m = config.min_depth_m, config.max_depth_m
            is_hit = frames[DEPTH.name] > 0
            depths_m = np.where(is_hit, frames[DEPTH.name], far_m).clip(near_m, far_m)
            shares = (self._noisy(depths_m, agent) - near_m) / (far_m - near_m)
            self._readings[DEPTH.name][row, ..., 0] = shares.clip(0, 1)
        if RGB.name in frames:
            self._readings[RGB.name][row] = frames[RGB.name][..., :3]
        if SEMANTIC.name in frames:
            ids = frames[SEMANTIC.name]
            self._readings[SEMANTIC.name][row] = world.labels[np.where(ids < len(world.labels), ids, 0)]

    def _noisy(self, metres: np.ndarray, agent: Any) -> np.ndarray:
        if not self._config.depth_noise:
            return metres
        rng = np.random.default_rng(int(uniform(agent) * 2**53))
        return metres * rng.normal(1, self._config.depth_noise, metres.shape)

    def _camera_specs(self) -> list[Any]:
        config = self._config
        size = {"width": config.image_width, "height": config.image_height}
        return [
            camera_spec(name, _CAMERA_TYPES[name], hfov_deg=config.hfov_deg, **size) for name in self._cameras
        ]


class HabitatViews(TrueViews):
    """Poses have no height, so they are all on the agent's own storey."""

    _task: Any

    def __init__(self, task: Any, seed: int) -> None:
        super().__init__(task, seed)
        self._sensor, self._rng = task.camera.row_of(VIEW_RAYS, VIEW_HFOV_DEG), np.random.default_rng(seed)

    def random_poses(self, rows: Ints, count: int) -> NDArray[np.float64]:
        points = np.reshape([self._random_point(row) for row in rows.repeat(count).tolist()], (-1, count, 3))
        points[..., 2] = self._rng.uniform(-math.pi, math.pi, points.shape[:2])
        return points

    def seen_from(self, rows: Ints, poses: NDArray[np.float64]) -> NDArray[np.float32]:
        depths_m = np.empty((*poses.shape[:2], VIEW_RAYS), np.float32)
        for row, own_poses, own_depths_m in zip(rows.tolist(), poses.tolist(), depths_m, strict=True):
            world, floor_m = self._task.world(row), position(self._task.batch.agents[row])[2]
            for view, (x, y, heading_rad) in enumerate(own_poses):
                own_depths_m[view] = self._sensor.read(world, (x, y, floor_m), heading_rad, VIEW_DEPTH_M)
        return depths_m

    def _random_point(self, row: int) -> Point:
        world, here = self._task.world(row), position(self._task.batch.agents[row])
        with world.guarded():
            island = world.pathfinder.island_at(here)
            for _ in range(ISLAND_TRIES):
                point = world.pathfinder.random_point(int(self._rng.integers(2**31)))
                if (
                    point
                    and abs(point[2] - here[2]) <= SNAP_HEIGHT_M
                    and world.pathfinder.island_at(point) == island
                ):
                    return point
        return here
