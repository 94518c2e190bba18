"""A sequence of torch layers, run forward and backward by the kernels in buffers of its own."""

from collections.abc import Iterable

import numpy as np
from torch import nn

from hogwild.algorithms.efficientzero.fused import kernels
from hogwild.fused.lanes import aligned_zeros, padded
from hogwild.fused.layers import Dense
from hogwild.fused.matmul import add_outer_products, product


class Stack:
    """Linear layers, ReLU, and layer or batch norm without weights.

    The caller fills rows of `input` and runs them forward; later it fills the same rows of `d_output`, and
    runs them backward to `d_input`. So the steps of an unroll share one stack, each in its own rows.
    """

    def __init__(self, layers: Iterable[nn.Module], inputs: int) -> None:
        self._layers: list[Dense | nn.Module] = [
            Dense([(layer.weight, layer.bias)]) if isinstance(layer, nn.Linear) else layer for layer in layers
        ]
        self.dense = [layer for layer in self._layers if isinstance(layer, Dense)]
        self._widths = [inputs]
        for layer in self._layers:
            self._widths.append(layer.outputs if isinstance(layer, Dense) else self._widths[-1])
        self.outputs = self._widths[-1]
        self._allocate(0)

    def rows(self, count: int) -> slice:
        """Make room for so many rows, which may clear the buffers."""
        if count > len(self.input):
            self._allocate(count)
        return slice(0, count)

    def forward(self, rows: slice) -> np.ndarray:
        for index, layer in enumerate(self._layers):
            x, y, width = self._values[index][rows], self._values[index + 1][rows], self._widths[index]
            if isinstance(layer, Dense):
                product(x, layer.weights, y, len(x), width, layer.outputs)
            elif isinstance(layer, nn.ReLU):
                kernels.relu(x, y, width)
            elif isinstance(layer, nn.LayerNorm):
                kernels.layer_norm(x, y, self._row_scales[index, rows], width)
            else:
                kernels.batch_norm(x, y, self._column_scales[index], width)
        return y

    def backward(self, rows: slice, *, to_input: bool = True) -> np.ndarray:
        for index, layer in reversed(list(enumerate(self._layers))):
            y, width = self._values[index + 1][rows], self._widths[index]
            dx, dy = self._gradients[index][rows], self._gradients[index + 1][rows]
            if isinstance(layer, Dense):
                add_outer_products(
                    self._values[index][rows], dy, layer.gradients, len(y), width, layer.outputs
                )
                if index or to_input:
                    product(dy, layer.transposed, dx, len(y), layer.outputs, width)
            elif isinstance(layer, nn.ReLU):
                kernels.relu_backward(y, dy, dx, width)
            elif isinstance(layer, nn.LayerNorm):
                kernels.layer_norm_backward(y, dy, dx, self._row_scales[index, rows], width)
            else:
                kernels.batch_norm_backward(y, dy, dx, self._column_scales[index], width)
        return dx

    def _allocate(self, rows: int) -> None:
        self._values, self._gradients = self._buffers(rows), self._buffers(rows)
        self.input, self.d_output = self._values[0], self._gradients[-1]
        self._row_scales = aligned_zeros(len(self._layers), rows)
        self._column_scales = aligned_zeros(len(self._layers), 1, padded(max(self._widths)))

    def _buffers(self, rows: int) -> list[np.ndarray]:
        buffers = [aligned_zeros(rows, padded(self._widths[0]))]
        for index, layer in enumerate(self._layers):
            # A norm needs its own result to go backward, and a linear layer does not.
            in_place = isinstance(layer, nn.ReLU) and isinstance(self._layers[index - 1], Dense)
            buffers.append(buffers[-1] if in_place else aligned_zeros(rows, padded(self._widths[index + 1])))
        return buffers
