"""The reconstruction reward's views, from habitat-sim."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.habitat.body import position
from hogwild_envs.habitat.floor import SNAP_HEIGHT_M, Point
from hogwild_envs.sim.bundle import Ints
from hogwild_envs.tasks.core.views import ISLAND_TRIES, VIEW_DEPTH_M, VIEW_HFOV_DEG, VIEW_RAYS, TrueViews


class HabitatViews(TrueViews):
    """Poses have no height, so they are all on the agent's own storey."""

    _task: Any

    def __init__(self, task: Any, seed: int) -> None:
        super().__init__(task, seed)
        self._sensor, self._rng = task.renderer.row_of(VIEW_RAYS, VIEW_HFOV_DEG), np.random.default_rng(seed)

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
            island = world.floor.island_at(here)
            for _ in range(ISLAND_TRIES):
                point = world.floor.random_point(int(self._rng.integers(2**31)))
                if (
                    point
                    and abs(point[2] - here[2]) <= SNAP_HEIGHT_M
                    and world.floor.island_at(point) == island
                ):
                    return point
        return here
