"""The fused passes of a `PatchCNN`."""

import numpy as np
from torch import nn

from hogwild.engine.protocols import Observation
from hogwild.fused.dense import Dense
from hogwild.fused.lanes import LANES, aligned_zeros, at_least, load, store, where_positive
from hogwild.fused.patches import patch_corners, write_bytes, write_depth, write_semantic
from hogwild.fused.products import add_outer_products, product
from hogwild.networks.vision.patch_cnn import MERGE, PatchCNN
from hogwild_envs.jit import kernel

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
