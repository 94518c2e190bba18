"""Noiseless views of an agent's scene. They are for rewards and scores, and never reach a policy."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.sim.bundle import DoubleRows, Flags, Ints, SingleRows, lean_kernel
from hogwild_envs.sim.navmesh import random_point
from hogwild_envs.sim.random_streams import uniform
from hogwild_envs.sim.rays import Fan, cast, scan_fan
from hogwild_envs.tasks.core.batch import Batch

if TYPE_CHECKING:
    from hogwild_envs.tasks.core.rules import Rules

VIEW_RAYS, VIEW_HFOV_DEG, VIEW_DEPTH_M = 16, 90.0, 10.0
ISLAND_TRIES = 100

# Writes the depths ahead of the chosen rows, and their true x, y and heading.
DepthRowReader = Callable[[Flags, SingleRows, DoubleRows], None]


class TrueViews:
    """`rows` are indices of agents. A pose is x, y and heading; a view is a clean row of depths."""

    def __init__(self, task: "Rules", seed: int) -> None:
        self._task = task
        self._fan = scan_fan(VIEW_RAYS, VIEW_HFOV_DEG, VIEW_DEPTH_M)
        self._stream = np.array([(seed,)], [("stream", np.uint64)])  # its own, so that episodes are unchanged

    def own_poses(self, rows: Ints) -> NDArray[np.float64]:
        """[rows, 1, 3]."""
        agents = self._task.batch.agents
        return np.stack([agents[name][rows] for name in ("x", "y", "heading_rad")], 1)[:, None]

    def random_poses(self, rows: Ints, count: int) -> NDArray[np.float64]:
        """[rows, count, 3], spread evenly over the floor that each agent can reach."""
        poses = np.empty((len(rows), count, 3))
        _draw_poses(self._task.batch, rows, self._stream, poses.reshape(-1, 3))
        return poses

    def seen_from(self, rows: Ints, poses: NDArray[np.float64]) -> NDArray[np.float32]:
        """[rows, count, VIEW_RAYS] depths in metres, from [rows, count, 3] poses."""
        depths_m = np.empty((*poses.shape[:2], VIEW_RAYS), np.float32)
        _cast_views(self._task.batch, self._fan, rows, poses.reshape(-1, 3), depths_m.reshape(-1, VIEW_RAYS))
        return depths_m


@lean_kernel
def _draw_poses(batch: Batch, rows: Ints, stream: np.ndarray, poses: DoubleRows) -> None:
    for i in range(len(poses)):
        agent = batch.agents[rows[i * len(rows) // len(poses)]]
        mesh = batch.levels[agent.slot].mesh
        for _ in range(ISLAND_TRIES):
            triangle, poses[i, 0], poses[i, 1] = random_point(mesh, stream[0])
            if mesh.islands[triangle] == mesh.islands[agent.triangle]:
                break
        poses[i, 2] = math.pi * (2 * uniform(stream[0]) - 1)


@lean_kernel
def _cast_views(batch: Batch, fan: Fan, rows: Ints, poses: DoubleRows, depths_m: SingleRows) -> None:
    for i in range(len(poses)):
        level = batch.levels[batch.agents[rows[i * len(rows) // len(poses)]].slot]
        cos, sin = math.cos(poses[i, 2]), math.sin(poses[i, 2])
        cast(level.obstacles, fan, poses[i, 0], poses[i, 1], cos, sin, depths_m[i])


@lean_kernel
def cast_depth_rows(batch: Batch, fan: Fan, rows: Flags, depths_m: SingleRows, poses: DoubleRows) -> None:
    for row in range(len(rows)):
        if rows[row]:
            agent = batch.agents[row]
            cos, sin = math.cos(agent.heading_rad), math.sin(agent.heading_rad)
            cast(batch.levels[agent.slot].obstacles, fan, agent.x, agent.y, cos, sin, depths_m[row])
            poses[row, 0], poses[row, 1], poses[row, 2] = agent.x, agent.y, agent.heading_rad
