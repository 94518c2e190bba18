"""The fused passes of a `PatchCNN`."""

import numpy as np
from torch import nn

from hogwild.engine.protocols import Observation
from hogwild.fused.elementwise import relu, relu_backward
from hogwild.fused.layers import NOT_WANTED, PackedLinear, linear, linear_backward
from hogwild.fused.matmul import LANES
from hogwild.networks.vision import (
    BYTE_CENTRE,
    BYTE_GAIN,
    DEPTH_CENTRE,
    DEPTH_GAIN,
    GOAL_GAIN,
    MERGE,
    PATCH,
    PatchCNN,
)
from hogwild_envs.jit import FAST_MATH, kernel
from hogwild_envs.sim.lanes import aligned_zeros

AREA = PATCH * PATCH
WINDOWS_AT_ONCE = 96  # a weight gradient passes over its inputs many times, so they must stay in the cache


def can_fuse_cnn(network: nn.Module) -> bool:
    return type(network) is PatchCNN and all(width % LANES == 0 for width in network.channels)


class FusedCNN:
    """Its features are the columns from `first` on. Each stage's input has a row for each window."""

    def __init__(self, network: PatchCNN, first: int, steps: int, batch: int) -> None:
        self._network, self._columns = network, slice(first, first + network.size)
        self._corners = _patch_corners(network.cells, len(network.stages))
        self._codes, self._goals = network.pixels.codes.numpy(), network.pixels.goal_categories.numpy()
        self.layers = [
            PackedLinear(
                [(stage.get_parameter("weight"), stage.get_parameter("bias"))], channels_last=index > 0
            )
            for index, stage in enumerate(network.stages)
        ]
        self._windows = [len(self._corners) // MERGE ** (2 * index) for index in range(len(self.layers))]
        sizes = list(zip(self._windows, self.layers, strict=True))
        patches = aligned_zeros(steps + 1, batch * self._windows[0], self.layers[0].inputs)
        self._results = [aligned_zeros(steps + 1, batch * count, layer.outputs) for count, layer in sizes]
        self._d_results = [aligned_zeros(batch * count, layer.outputs) for count, layer in sizes]
        self._inputs = [patches] + [
            below.reshape(steps + 1, -1, layer.inputs)
            for below, layer in zip(self._results, self.layers[1:], strict=False)
        ]

    def write(self, t: int, observation: Observation, out: np.ndarray) -> None:
        self._write_patches(observation, self._inputs[0][t])
        for layer, count, inputs, results in zip(
            self.layers, self._windows, self._inputs, self._results, strict=True
        ):
            rows = len(out) * count
            _forward(inputs[t, :rows], layer.weights, results[t, :rows])
        out[:, self._columns] = self._results[-1][t].reshape(-1, self._network.size)[: len(out)]

    def backward(self, d_features: np.ndarray) -> None:
        """Add to the layers' gradients, from the [T, B, columns] gradient of the features."""
        for t, d_step in enumerate(d_features):
            self._d_results[-1].reshape(len(d_step), -1)[:] = d_step[:, self._columns]
            for index, layer in reversed(list(enumerate(self.layers))):
                x, y, dy = self._inputs[index][t], self._results[index][t], self._d_results[index]
                dx = self._d_results[index - 1].reshape(len(dy), -1) if index else NOT_WANTED
                _backward(x, y, layer.transposed, layer.gradients, dy, dx)

    def _write_patches(self, observation: Observation, patches: np.ndarray) -> None:
        below, beside = self._network.padding
        for name, channel in self._network.pixels.starts.items():
            images = observation[name]
            if below or beside:
                images = np.pad(images, ((0, 0), (0, below), (0, beside), (0, 0)), mode="edge")
            if name == "semantic":
                sought = observation["object_goal"] @ self._goals if len(self._goals) else self._goals
                _write_semantic(images, self._corners, channel, self._codes, sought, patches)
            else:
                (_write_depth if name == "depth" else _write_bytes)(images, self._corners, channel, patches)


@kernel(_nrt=False)
def _forward(x: np.ndarray, weights: np.ndarray, y: np.ndarray) -> None:
    linear(x, weights, y, x.shape[1], y.shape[1], None)
    relu(y, y, y.shape[1])


@kernel(_nrt=False)
def _backward(
    x: np.ndarray,
    y: np.ndarray,
    transposed: np.ndarray,
    gradients: np.ndarray,
    dy: np.ndarray,
    dx: np.ndarray,
) -> None:
    """Back through one stage. `dy` is overwritten."""
    for start in range(0, len(y), WINDOWS_AT_ONCE):
        stop = start + WINDOWS_AT_ONCE
        x_part, dy_part, dx_part = x[start:stop], dy[start:stop], dx[start:stop]
        relu_backward(y[start:stop], dy_part, dy_part, y.shape[1])
        linear_backward(x_part, transposed, gradients, dy_part, dx_part, x.shape[1], y.shape[1], None)


# Compiled twins of `Pixels`, which write each patch of an image as one row: channel, then row, column.


def _patch_corners(cells: tuple[int, int], stages: int) -> np.ndarray:
    """[patches, 2] top-left pixels, in an order that keeps every later stage's windows contiguous."""
    corners = np.indices(cells).reshape(2, -1).T
    for _ in range(stages - 1):
        corners = (MERGE * corners[:, None] + np.indices((MERGE, MERGE)).reshape(2, -1).T).reshape(-1, 2)
    return np.ascontiguousarray(PATCH * corners, np.uint64)


@kernel(fastmath=FAST_MATH, _nrt=False)
def _write_depth(images: np.ndarray, corners: np.ndarray, channel: int, out: np.ndarray) -> None:
    for row in range(len(images)):
        image = images[row]
        for patch in range(len(corners)):
            top, left, values = corners[patch, 0], corners[patch, 1], out[row * len(corners) + patch]
            for y in range(PATCH):
                for x in range(PATCH):
                    depth = max(image[top + np.uint64(y), left + np.uint64(x), 0], np.float32(0))
                    scaled = np.float32(DEPTH_GAIN) * np.sqrt(depth) - np.float32(DEPTH_CENTRE)
                    values[np.uint64(channel * AREA + y * PATCH + x)] = scaled


@kernel(fastmath=FAST_MATH, _nrt=False)
def _write_bytes(images: np.ndarray, corners: np.ndarray, channel: int, out: np.ndarray) -> None:
    for row in range(len(images)):
        image = images[row]
        for patch in range(len(corners)):
            top, left, values = corners[patch, 0], corners[patch, 1], out[row * len(corners) + patch]
            for colour in range(image.shape[2]):
                for y in range(PATCH):
                    for x in range(PATCH):
                        byte = np.float32(image[top + np.uint64(y), left + np.uint64(x), np.uint64(colour)])
                        scaled = np.float32(BYTE_GAIN) * byte - np.float32(BYTE_CENTRE)
                        values[np.uint64((channel + colour) * AREA + y * PATCH + x)] = scaled


@kernel(_nrt=False)
def _write_semantic(
    images: np.ndarray,
    corners: np.ndarray,
    channel: int,
    codes: np.ndarray,
    sought: np.ndarray,
    out: np.ndarray,
) -> None:
    """`codes` has two columns. `sought` has each row's goal category, or is empty."""
    for row in range(len(images)):
        image = images[row]
        for patch in range(len(corners)):
            top, left, values = corners[patch, 0], corners[patch, 1], out[row * len(corners) + patch]
            for y in range(PATCH):
                for x in range(PATCH):
                    category = image[top + np.uint64(y), left + np.uint64(x), 0]
                    known = np.uint64(min(max(int(category), 0), len(codes) - 1))
                    place = channel * AREA + y * PATCH + x
                    values[np.uint64(place)] = codes[known, 0]
                    values[np.uint64(place + AREA)] = codes[known, 1]
                    if len(sought):
                        values[np.uint64(place + 2 * AREA)] = np.float32(GOAL_GAIN) * (
                            category == sought[row]
                        )
