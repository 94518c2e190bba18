"""Range readings and a goal, rescaled so that a small network learns from them quickly."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from hogwild.networks.features import FixedFeatures
from hogwild_envs.jit import FAST_MATH, kernel

RANGE_SENSORS = ("scan", "lidar")
GOAL_FEATURES = 6
MOTION_FEATURES = 5  # the previous action, one-hot, and whether it collided
RANGE_CENTRE = 1.4  # about the mean square root of an indoor range in metres
GOAL_OFFSET_M = 0.1
FINE_BEARING_RAD = 0.35


class NavigationFeatures(FixedFeatures):
    def __init__(self, shapes: Mapping[str, tuple[int, ...]], success_m: float) -> None:
        super().__init__()
        self._success_m = success_m
        self._sensors, self.size = {}, GOAL_FEATURES + MOTION_FEATURES
        for name in RANGE_SENSORS:
            if name in shapes:
                self._sensors[name] = self.size
                self.size += shapes[name][0]

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        distance, bearing = observation["goal"].unbind(1)
        goal = [
            (distance + GOAL_OFFSET_M).log() - 1,
            (distance < self._success_m).float(),
            distance.clamp(max=1) - 1,
            bearing.sin(),
            bearing.cos(),
            (bearing / FINE_BEARING_RAD).clamp(-1, 1),
        ]
        ranges = [observation[name].sqrt() - RANGE_CENTRE for name in self._sensors]
        return torch.cat(
            [torch.stack(goal, 1), observation["previous_action"], observation["collided"], *ranges], 1
        )

    def write(self, observation: Mapping[str, np.ndarray], out: np.ndarray) -> None:
        _write_goal_and_motion(
            observation["goal"], observation["previous_action"], observation["collided"], self._success_m, out
        )
        for name, start in self._sensors.items():
            _write_ranges(observation[name], start, out)


@kernel(fastmath=FAST_MATH)
def _write_goal_and_motion(
    goal: np.ndarray, previous_action: np.ndarray, collided: np.ndarray, success_m: float, out: np.ndarray
) -> None:
    for row in range(len(goal)):
        distance, bearing = goal[row, 0], goal[row, 1]
        out[row, 0] = math.log(distance + np.float32(GOAL_OFFSET_M)) - 1
        out[row, 1] = distance < np.float32(success_m)
        out[row, 2] = min(distance, 1) - 1
        out[row, 3] = math.sin(bearing)
        out[row, 4] = math.cos(bearing)
        out[row, 5] = max(-1, min(1, bearing / FINE_BEARING_RAD))
        for action in range(MOTION_FEATURES - 1):
            out[row, GOAL_FEATURES + action] = previous_action[row, action]
        out[row, GOAL_FEATURES + MOTION_FEATURES - 1] = collided[row, 0]


@kernel(fastmath=FAST_MATH)
def _write_ranges(ranges: np.ndarray, start: int, out: np.ndarray) -> None:
    for row in range(len(ranges)):
        for ray in range(ranges.shape[1]):
            # An unsigned index needs no test for wrapping around, which would stop vectorisation.
            out[row, np.uint64(start + ray)] = np.sqrt(ranges[row, ray]) - np.float32(RANGE_CENTRE)
