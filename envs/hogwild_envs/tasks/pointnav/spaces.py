"""What a PointNav agent sees and does."""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from hogwild_envs.config import SimConfig, check_sensors
from hogwild_envs.sim.body import ACTIONS

Observation = dict[str, NDArray[np.float32]]

DEFAULT_SENSORS = ("scan",)
DEFAULT_CONFIG = SimConfig()
MAX_GOAL_M = 100_000.0  # Gymnasium wants a finite bound


def observation_space(
    sensors: Sequence[str] = DEFAULT_SENSORS, config: SimConfig = DEFAULT_CONFIG
) -> spaces.Dict:
    rays = {"scan": config.scan_rays, "lidar": config.lidar_rays}
    boxes: dict[str, spaces.Space] = {
        name: spaces.Box(0, config.max_depth_m, (rays[name],)) for name in check_sensors(sensors)
    }
    boxes["goal"] = spaces.Box(*np.array([[0, -math.pi], [MAX_GOAL_M, math.pi]], np.float32))
    boxes["previous_action"] = spaces.Box(0, 1, (ACTIONS,))
    boxes["collided"] = spaces.Box(0, 1, (1,))
    return spaces.Dict(boxes)


def action_space() -> spaces.Discrete:
    """0 stop, 1 forward, 2 left, 3 right."""
    return spaces.Discrete(ACTIONS)
