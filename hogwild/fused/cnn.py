"""The fused passes of a `PatchCNN`."""

import numpy as np
from torch import nn

from hogwild.engine.protocols import Observation
from hogwild.fused.lanes import LANES, aligned_zeros, at_least, load, store, where_positive
from hogwild.fused.layers import Dense
from hogwild.fused.matmul import add_outer_products, product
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

WINDOWS_AT_ONCE = 96  # a weight gradient passes over its inputs many times, so they must stay in the cache


def can_fuse_cnn(network: nn.Module) -> bool:
    return type(network) is PatchCNN and all(width % LANES == 0 for width in network.channels)


class FusedCNN:
    """Its features are the columns from `first` on. Each stage's input has a row for each window."""

    def __init__(self, network: PatchCNN, first: int, steps: int, batch: int) -> None:
        self._network, self._columns = network, slice(first, first + network.size)
        self._corners = patch_corners(network.cells, len(network.stages))
        self._codes, self._goals = network.pixels.codes.numpy(), network.pixels.goal_categories.numpy()
        self.layers = [
            Dense([(stage.get_parameter("weight"), stage.get_parameter("bias"))], channels_last=index > 0)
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
            _forward(inputs[t], layer.weights, results[t], len(out) * count)
        out[:, self._columns] = self._results[-1][t].reshape(-1, self._network.size)[: len(out)]

    def backward(self, d_features: np.ndarray) -> None:
        """Add to the layers' gradients, from the [T, B, columns] gradient of the features."""
        for t, d_step in enumerate(d_features):
            self._d_results[-1].reshape(len(d_step), -1)[:] = d_step[:, self._columns]
            for index, layer in reversed(list(enumerate(self.layers))):
                d_result = self._d_results[index]
                _backward(self._inputs[index][t], self._results[index][t], d_result, layer.gradients)
                if index:
                    d_input = self._d_results[index - 1].reshape(len(d_result), -1)
                    product(d_result, layer.transposed, d_input, len(d_result), layer.outputs, layer.inputs)

    def _write_patches(self, observation: Observation, patches: np.ndarray) -> None:
        below, beside = self._network.padding
        for name, channel in self._network.pixels.starts.items():
            images = observation[name]
            if below or beside:
                images = np.pad(images, ((0, 0), (0, below), (0, beside), (0, 0)), mode="edge")
            if name == "semantic":
                sought = observation["object_goal"] @ self._goals if len(self._goals) else self._goals
                write_semantic(images, self._corners, channel, self._codes, sought, patches)
            else:
                (write_depth if name == "depth" else write_bytes)(images, self._corners, channel, patches)


@kernel(_nrt=False)
def _forward(inputs: np.ndarray, weights: np.ndarray, results: np.ndarray, rows: int) -> None:
    product(inputs, weights, results, rows, inputs.shape[1], results.shape[1])
    for i in range(rows):
        for j in range(0, results.shape[1], LANES):
            store(results, i, j, at_least(load(results, i, j), 0.0))


@kernel(_nrt=False)
def _backward(inputs: np.ndarray, results: np.ndarray, d_results: np.ndarray, gradients: np.ndarray) -> None:
    """Takes `d_results` back through the ReLU, in place, and adds the weights' gradient."""
    rows, columns = results.shape
    for start in range(0, rows, WINDOWS_AT_ONCE):
        stop = min(start + WINDOWS_AT_ONCE, rows)
        for i in range(start, stop):
            for j in range(0, columns, LANES):
                store(d_results, i, j, where_positive(load(d_results, i, j), load(results, i, j)))
        given, d_part = inputs[start:stop], d_results[start:stop]
        add_outer_products(given, d_part, gradients, stop - start, inputs.shape[1], columns)


AREA = PATCH * PATCH


def patch_corners(cells: tuple[int, int], stages: int) -> np.ndarray:
    """[patches, 2] top-left pixels, in an order that keeps every later stage's windows contiguous."""
    corners = np.indices(cells).reshape(2, -1).T
    for _ in range(stages - 1):
        corners = (MERGE * corners[:, None] + np.indices((MERGE, MERGE)).reshape(2, -1).T).reshape(-1, 2)
    return np.ascontiguousarray(PATCH * corners, np.uint64)


@kernel(fastmath=FAST_MATH, _nrt=False)
def write_depth(images: np.ndarray, corners: np.ndarray, channel: int, out: np.ndarray) -> None:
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
def write_bytes(images: np.ndarray, corners: np.ndarray, channel: int, out: np.ndarray) -> None:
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
def write_semantic(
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
