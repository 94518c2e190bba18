"""Range readings, a goal and odometry, rescaled so that a small network learns from them quickly."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.networks.config import NetworkConfig
from hogwild.networks.features import Features, FixedFeatures
from hogwild.networks.pretrained import ImageNetFeatures
from hogwild.networks.spaces import Spaces
from hogwild.networks.vision import (
    MAPS,
    PATCH_CNN_CHANNELS,
    RESNET_CHANNELS,
    PatchCNN,
    Pixels,
    ResNetFeatures,
)
from hogwild_envs.config import CAMERAS
from hogwild_envs.errors import InputError
from hogwild_envs.jit import FAST_MATH, kernel

RANGE_SENSORS = ("scan", "lidar")
GOAL_FEATURES = 6
RANGE_CENTRE = 1.4  # about the mean square root of an indoor range in metres
GOAL_OFFSET_M = 0.1
FINE_BEARING_RAD = 0.35
GPS_SCALE = 0.2  # per metre
PLAIN, GOAL, RANGES, ANGLE, POSITION = range(5)
_KINDS = {"goal": GOAL, "scan": RANGES, "lidar": RANGES, "compass": ANGLE, "gps": POSITION}


class NavigationFeatures(FixedFeatures):
    """Observations that it does not know, such as one-hot ones, pass as they are."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], success_m: float) -> None:
        super().__init__()
        self.success_m = success_m
        self.starts, self.size = {}, 0
        for name in sorted(shapes, key=lambda name: (name != "goal", name in RANGE_SENSORS, name)):
            self.starts[name] = self.size
            self.size += {"goal": GOAL_FEATURES, "compass": 2}.get(name, math.prod(shapes[name]))

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([self._scaled(name, observation[name].flatten(1)) for name in self.starts], 1)

    def _scaled(self, name: str, values: Tensor) -> Tensor:
        if name in RANGE_SENSORS:
            return values.sqrt() - RANGE_CENTRE
        if name == "compass":
            return torch.cat([values.sin(), values.cos()], 1)
        if name != "goal":
            return values * GPS_SCALE if name == "gps" else values.float()
        distance, bearing = values.unbind(1)
        goal = [
            (distance + GOAL_OFFSET_M).log() - 1,
            (distance < self.success_m).float(),
            distance.clamp(max=1) - 1,
            bearing.sin(),
            bearing.cos(),
            (bearing / FINE_BEARING_RAD).clamp(-1, 1),
        ]
        return torch.stack(goal, 1)

    def write(self, observation: Mapping[str, np.ndarray], out: np.ndarray, first: int = 0) -> None:
        for name, start in self.starts.items():
            values = observation[name]
            if name == "goal":
                _write_goal(values, self.success_m, first + start, out)
            elif name in RANGE_SENSORS:
                _write_ranges(values, first + start, out)
            elif name == "compass":
                _write_angle(values, first + start, out)
            else:
                flat = values if values.ndim == 2 else values.reshape(len(values), -1)
                _write_scaled(flat, GPS_SCALE if name == "gps" else 1.0, first + start, out)

    def parts(self) -> np.ndarray:
        """[N, 2]: the kind and start of each observation, for `write_part`."""
        return np.array([(_KINDS.get(name, PLAIN), start) for name, start in self.starts.items()])


@kernel
def write_part(kind: int, values: np.ndarray, success_m: float, start: int, out: np.ndarray) -> None:
    """One round of `NavigationFeatures.write`, for compiled callers."""
    if kind == GOAL:
        _write_goal(values, success_m, start, out)
    elif kind == RANGES:
        _write_ranges(values, start, out)
    elif kind == ANGLE:
        _write_angle(values, start, out)
    else:
        _write_scaled(values, GPS_SCALE if kind == POSITION else 1.0, start, out)


@kernel(fastmath=FAST_MATH)
def _write_goal(goal: np.ndarray, success_m: float, start: int, out: np.ndarray) -> None:
    for row in range(len(goal)):
        distance, bearing, features = goal[row, 0], goal[row, 1], out[row, start:]
        features[0] = math.log(distance + np.float32(GOAL_OFFSET_M)) - 1
        features[1] = distance < np.float32(success_m)
        features[2] = min(distance, 1) - 1
        features[3] = math.sin(bearing)
        features[4] = math.cos(bearing)
        features[5] = max(-1, min(1, bearing / FINE_BEARING_RAD))


@kernel(fastmath=FAST_MATH)
def _write_ranges(ranges: np.ndarray, start: int, out: np.ndarray) -> None:
    for row in range(len(ranges)):
        for ray in range(ranges.shape[1]):
            # An unsigned index needs no test for wrapping around, which would stop vectorisation.
            out[row, np.uint64(start + ray)] = np.sqrt(ranges[row, ray]) - np.float32(RANGE_CENTRE)


@kernel(fastmath=FAST_MATH)
def _write_angle(angles_rad: np.ndarray, start: int, out: np.ndarray) -> None:
    for row in range(len(angles_rad)):
        out[row, start], out[row, start + 1] = math.sin(angles_rad[row, 0]), math.cos(angles_rad[row, 0])


@kernel
def _write_scaled(values: np.ndarray, scale: float, start: int, out: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            out[row, np.uint64(start + column)] = values[row, column] * np.float32(scale)


class ImageAndVectorFeatures(Features):
    """Each image network's result, and then the other sensors."""

    def __init__(self, networks: Sequence[Features], vectors: NavigationFeatures) -> None:
        super().__init__()
        self.images, self.vectors = nn.ModuleList(networks), vectors
        self.size = sum(network.size for network in networks) + vectors.size

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        parts = [network(observation) for network in self.images]
        return torch.cat([*parts, self.vectors(observation)] if self.vectors.size else parts, 1)


def navigator_features(
    spaces: Spaces, network: NetworkConfig, *, success_m: float = 0.0, goal_categories: Sequence[int] = ()
) -> Features:
    """`goal_categories` has the semantic id of each entry of `object_goal`."""
    shapes = spaces.shapes
    images = [name for name in (*CAMERAS, *MAPS) if name in shapes]
    vectors = NavigationFeatures({name: shapes[name] for name in shapes if name not in images}, success_m)
    networks: list[Features] = []
    if network.encoder == "resnet18-imagenet":
        if "rgb" not in images:
            raise InputError("--network.encoder resnet18-imagenet reads colour images; add rgb to --sensors.")
        images.remove("rgb")
        networks.append(ImageNetFeatures(network.pretrained))
    for names in (CAMERAS, *([name] for name in MAPS)):
        if stacked := {name: shapes[name] for name in names if name in images}:
            pixels = Pixels(stacked, goal_categories)
            if network.encoder == "resnet":
                networks.append(ResNetFeatures(pixels, network.channels or RESNET_CHANNELS))
            else:
                networks.append(PatchCNN(pixels, network.channels or PATCH_CNN_CHANNELS))
    return ImageAndVectorFeatures(networks, vectors) if networks else vectors
