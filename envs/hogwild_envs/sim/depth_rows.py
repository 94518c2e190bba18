"""From depth images to the rows of depths that a map is built from."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.jit import kernel

LOWEST_M, HIGHEST_M = 0.2, 1.5  # points between these heights are obstacles


def nearest_obstacles(depths_m: ArrayLike, *, hfov_deg: float, camera_height_m: float) -> NDArray[np.float32]:
    """[B, W] from the [B, H, W] depths of a level camera with square pixels, in which 0 is no reading.

    A column without an obstacle is free as far as its farthest reading.
    """
    images = np.ascontiguousarray(depths_m, np.float32)
    _, height, width = images.shape
    rises = math.tan(math.radians(hfov_deg) / 2) * (height - 1 - 2 * np.arange(height)) / width
    return _nearest(images, rises.astype(np.float32), np.float32(camera_height_m))


@kernel
def _nearest(images: np.ndarray, rises: np.ndarray, eye_m: float) -> np.ndarray:
    count, height, width = images.shape
    nearest, farthest = np.full((count, width), np.inf, np.float32), np.zeros((count, width), np.float32)
    for image in range(count):
        for line in range(height):
            for column in range(width):
                depth_m = images[image, line, column]
                height_m = eye_m + depth_m * rises[line]
                if (depth_m > 0) & (height_m >= LOWEST_M) & (height_m <= HIGHEST_M):
                    nearest[image, column] = min(nearest[image, column], depth_m)
                if depth_m > farthest[image, column]:
                    farthest[image, column] = depth_m
    return np.where(nearest < np.inf, nearest, farthest)
