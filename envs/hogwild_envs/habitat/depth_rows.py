"""Rows of depths and lidar ranges, cut from habitat-sim's depth camera."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.habitat.floor import Point
from hogwild_envs.habitat.simulators import camera_spec
from hogwild_envs.habitat.world import HabitatScene

# The camera is at half the body's height, and tall, so that it sees low things beside the body.
STEEPEST_SLOPE = 4.0
LEAST_PIXELS_PER_SLOPE = 16  # or thin things, such as table tops, slip between the rows
MAX_ROWS = 1024
LIDAR_COLUMNS = 128  # for each quarter of the circle, at least
EDGE_RATIO = 1.1  # neighbouring depths that differ by more belong to two surfaces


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
