"""What an agent senses, whatever its task."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from gymnasium import spaces

from hogwild_envs.config import SimConfig

Observation = dict[str, np.ndarray]

FAR_M = 100_000.0  # Gymnasium wants a finite bound


def sensor_spaces(sensors: Sequence[str], config: SimConfig, actions: int) -> dict[str, spaces.Box]:
    """The chosen sensors, and what every agent feels of its last action."""
    image = (config.image_height, config.image_width)
    makers: dict[str, Callable[[], spaces.Box]] = {
        "scan": lambda: spaces.Box(0, config.max_depth_m, (config.scan_rays,)),
        "lidar": lambda: spaces.Box(0, config.max_depth_m, (config.lidar_rays,)),
        "depth": lambda: spaces.Box(0, 1, (*image, 1)),
        "rgb": lambda: spaces.Box(0, 255, (*image, 3), np.uint8),
        "semantic": lambda: spaces.Box(0, np.iinfo(np.int16).max, (*image, 2), np.int16),
        "gps": lambda: spaces.Box(-FAR_M, FAR_M, (2,)),
        "compass": lambda: spaces.Box(-math.pi, math.pi, (1,)),
    }
    boxes = {name: makers[name]() for name in sensors if name in makers}
    previous = spaces.Box(0, 1, (actions,))
    if config.control == "velocity":  # shares of the top speeds
        previous = spaces.Box(np.array([0, -1], np.float32), 1)
    return {**boxes, "previous_action": previous, "collided": spaces.Box(0, 1, (1,))}
