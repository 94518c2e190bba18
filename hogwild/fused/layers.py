"""One layer's weights as the kernels want them, and their traffic with the torch model's."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from hogwild.fused.lanes import LANES, aligned_zeros, padded
from hogwild.fused.matmul import transpose


class Dense:
    """`parts` are (weight, bias) pairs that share their input, and so one product.

    A convolution's inputs are its window, ordered by row, column and channel if `channels_last`.
    """

    def __init__(self, parts: Sequence[tuple[Tensor, Tensor]], *, channels_last: bool = False) -> None:
        self._parts, self._channels_last = parts, channels_last
        self.inputs, self.outputs = parts[0][0][0].numel(), sum(len(bias) for _, bias in parts)
        self.weights = aligned_zeros(-(-self.inputs // LANES) * LANES + 1, padded(self.outputs))
        self.gradients = aligned_zeros(*self.weights.shape)
        self.transposed = aligned_zeros(self.outputs + 1, padded(self.inputs))

    def load_weights(self) -> None:
        start = 0
        for weight, bias in self._parts:
            rows = slice(start, start := start + len(bias))
            self.transposed[rows, : self.inputs] = self._ordered(weight.detach().numpy()).reshape(
                len(bias), -1
            )
            self.weights[-1, rows] = bias.detach().numpy()
        transpose(self.transposed, self.weights, self.outputs, self.inputs)

    def store_gradients(self) -> None:
        """Set the `.grad` of the model's parameters, and clear the sums for the next pass."""
        start = 0
        for weight, bias in self._parts:
            columns = slice(start, start := start + len(bias))
            gradient = self._ordered(_gradient_of(weight))
            if gradient.ndim == 2 and not columns.start:
                transpose(self.gradients, gradient, self.inputs, len(bias))
            else:
                gradient[:] = self.gradients[: self.inputs, columns].T.reshape(gradient.shape)
            _gradient_of(bias)[:] = self.gradients[-1, columns]
        self.gradients.fill(0)

    def _ordered(self, weight: np.ndarray) -> np.ndarray:
        return weight.transpose(0, 2, 3, 1) if self._channels_last else weight


def _gradient_of(parameter: Tensor) -> np.ndarray:
    if parameter.grad is None:
        parameter.grad = parameter.new_zeros(parameter.shape)
    return parameter.grad.numpy()
