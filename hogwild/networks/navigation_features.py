"""A navigator's observations as a network's input. Each sensor's `Encoding` says which way."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.networks.clearance import HEADINGS, NO_TABLES, Clearance, write_clearance
from hogwild.networks.config import NetworkConfig
from hogwild.networks.features import Features, FixedFeatures
from hogwild.networks.pretrained import ImageNetFeatures
from hogwild.networks.spaces import Spaces
from hogwild.networks.vision import PATCH_CNN_CHANNELS, RESNET_CHANNELS, PatchCNN, Pixels, ResNetFeatures
from hogwild_envs.errors import InputError
from hogwild_envs.jit import FAST_MATH, kernel
from hogwild_envs.sim.encodings import UNCHANGED, Encoding, EncodingKind

GOAL_FEATURES = 6
RANGE_CENTRE = 1.4  # about the mean square root of an indoor range in metres
GOAL_OFFSET_M = 0.1
FINE_BEARING_RAD = 0.35
_GOAL, _RANGES, _ANGLES = map(int, (EncodingKind.GOAL, EncodingKind.RANGES, EncodingKind.ANGLES))


class NavigationFeatures(FixedFeatures):
    """The observations that are not images, rescaled so that a small network learns from them quickly."""

    fused = False  # whether `forward` goes through the compiled twin, which no gradient passes

    def __init__(
        self,
        shapes: Mapping[str, tuple[int, ...]],
        encodings: Mapping[str, Encoding],
        clearance: Clearance | None = None,
    ) -> None:
        super().__init__()
        self._clearance, self._shapes = clearance, shapes
        self._encodings = {name: encodings.get(name, UNCHANGED) for name in shapes}
        kinds = {name: encoding.kind for name, encoding in self._encodings.items()}
        self.starts, self.size = {}, 0
        # Stored weights rely on this order: the goal first, the ranges last, and otherwise by name.
        for name in sorted(shapes, key=lambda name: (kinds[name] != _GOAL, kinds[name] == _RANGES, name)):
            self.starts[name], values = self.size, math.prod(shapes[name])
            self.size += {_GOAL: GOAL_FEATURES, _ANGLES: 2 * values}.get(kinds[name], values)
        self.size += HEADINGS if clearance else 0

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        if self.fused and not any(observation[name].requires_grad for name in self.starts):
            arrays = {name: observation[name].contiguous().numpy() for name in self.starts}
            out = np.empty((len(next(iter(arrays.values()))), self.size), np.float32)
            self.write(arrays, out)
            return torch.from_numpy(out)
        parts = [_encoded(observation[name].flatten(1), *self._encodings[name]) for name in self.starts]
        if self._clearance:
            parts.append(self._clearance.features(observation[self._clearance.sensor]))
        return torch.cat(parts, 1)

    def write(self, observation: Mapping[str, np.ndarray], out: np.ndarray, first: int = 0) -> None:
        for name, start in self.starts.items():
            values, (kind, parameter) = observation[name], self._encodings[name]
            flat = values if values.ndim == 2 else values.reshape(len(values), -1)
            write_encoded(int(kind), float(parameter), flat, first + start, out)
        if clearance := self._clearance:
            write_clearance(
                clearance.tables, observation[clearance.sensor], first + self.size - HEADINGS, out
            )

    def columns_of(self, name: str) -> range:
        """Of an observation that is passed on unchanged."""
        return range(self.starts[name], self.starts[name] + math.prod(self._shapes[name]))

    def layout(self) -> list[tuple[str, int, float, int]]:
        """Each observation's name, kind, parameter and start, for compiled callers of `write_encoded`."""
        return [(name, *self._encodings[name], start) for name, start in self.starts.items()]

    def clearance_layout(self) -> tuple[tuple[Any, ...], int, int]:
        """The tables, the observation's index and the start, for compiled callers of `write_clearance`."""
        if not self._clearance:
            return NO_TABLES, 0, 0
        return self._clearance.tables, list(self.starts).index(self._clearance.sensor), self.size - HEADINGS


def _encoded(values: Tensor, kind: EncodingKind, parameter: float) -> Tensor:
    if kind == _GOAL:
        distance, bearing = values.unbind(1)
        goal = [
            (distance + GOAL_OFFSET_M).log() - 1,
            (distance < parameter).float(),
            distance.clamp(max=1) - 1,
            bearing.sin(),
            bearing.cos(),
            (bearing / FINE_BEARING_RAD).clamp(-1, 1),
        ]
        return torch.stack(goal, 1)
    if kind == _RANGES:
        return values.sqrt() - RANGE_CENTRE
    if kind == _ANGLES:
        return torch.cat([values.sin(), values.cos()], 1)
    return values.float() if parameter == 1 else values * parameter


@kernel(_nrt=False)
def write_encoded(kind: int, parameter: float, values: np.ndarray, start: int, out: np.ndarray) -> None:
    """The compiled twin of `_encoded`, which writes the columns of `out` from `start` on."""
    if kind == _GOAL:
        _write_goal(values, parameter, start, out)
    elif kind == _RANGES:
        _write_ranges(values, start, out)
    elif kind == _ANGLES:
        _write_angles(values, start, out)
    else:
        _write_scaled(values, parameter, start, out)


@kernel(fastmath=FAST_MATH, _nrt=False)
def _write_goal(goal: np.ndarray, success_m: float, start: int, out: np.ndarray) -> None:
    for row in range(len(goal)):
        distance, bearing, features = goal[row, 0], goal[row, 1], out[row, start:]
        features[0] = math.log(distance + np.float32(GOAL_OFFSET_M)) - 1
        features[1] = distance < np.float32(success_m)
        features[2] = min(distance, 1) - 1
        features[3] = math.sin(bearing)
        features[4] = math.cos(bearing)
        features[5] = max(-1, min(1, bearing / FINE_BEARING_RAD))


@kernel(fastmath=FAST_MATH, _nrt=False)
def _write_ranges(ranges: np.ndarray, start: int, out: np.ndarray) -> None:
    for row in range(len(ranges)):
        for ray in range(ranges.shape[1]):
            # An unsigned index needs no test for wrapping around, which would stop vectorisation.
            out[row, np.uint64(start + ray)] = np.sqrt(ranges[row, ray]) - np.float32(RANGE_CENTRE)


@kernel(fastmath=FAST_MATH, _nrt=False)
def _write_angles(angles_rad: np.ndarray, start: int, out: np.ndarray) -> None:
    count = angles_rad.shape[1]
    for row in range(len(angles_rad)):
        for column in range(count):
            out[row, start + column] = math.sin(angles_rad[row, column])
            out[row, start + count + column] = math.cos(angles_rad[row, column])


@kernel(_nrt=False)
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

    def columns_of(self, name: str) -> list[int]:
        return [self.size - self.vectors.size + column for column in self.vectors.columns_of(name)]


def build_navigation_features(
    spaces: Spaces,
    network: NetworkConfig,
    encodings: Mapping[str, Encoding],
    *,
    goal_categories: Sequence[int] = (),
    clearance: Clearance | None = None,
) -> Features:
    """`goal_categories` has the semantic id of each entry of `object_goal`."""
    shapes = spaces.shapes
    cameras, maps = (
        [name for name, encoding in encodings.items() if encoding.kind == kind and name in shapes]
        for kind in (EncodingKind.CAMERA, EncodingKind.MAP)
    )
    images = cameras + maps
    others = {name: shapes[name] for name in shapes if name not in images}
    vectors = NavigationFeatures(others, encodings, clearance)
    networks: list[Features] = []
    if network.encoder == "resnet18-imagenet":
        if "rgb" not in images:
            raise InputError("--network.encoder resnet18-imagenet reads colour images; add rgb to --sensors.")
        images.remove("rgb")
        networks.append(ImageNetFeatures(network.pretrained))
    for names in (cameras, *([name] for name in maps)):
        if stacked := {name: shapes[name] for name in names if name in images}:
            pixels = Pixels(stacked, goal_categories)
            if network.encoder == "resnet":
                networks.append(ResNetFeatures(pixels, network.channels or RESNET_CHANNELS))
            else:
                networks.append(PatchCNN(pixels, network.channels or PATCH_CNN_CHANNELS))
    return ImageAndVectorFeatures(networks, vectors) if networks else vectors
