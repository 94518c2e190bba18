"""Stacks of linear layers, each with its activation, as the actor-critics' kernels run them.

A pass over T steps of B environments has T × B rows, step after step. Results are kept for all of them.
Gradients are needed only for one *block* of rows at a time, which stays in the cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from hogwild.fused.arena import Arena
from hogwild.fused.elementwise import relu, relu_backward, squash, squash_backward
from hogwild.fused.layers import PackedLinear, linear, linear_backward
from hogwild.fused.matmul import padded
from hogwild.fused.rounded import Pairs
from hogwild_envs.sim.bundle import Bundle, BundleTable, SingleRows, lean_kernel

BLOCK_ROWS = 128
ONE_STEP = np.zeros((0, 0), bool)  # in place of `ended`, which a forward pass reads only between steps


class PassMemory:
    """Makes the buffers of passes over `steps` steps of `batch` rows, and one more step, which is spare."""

    def __init__(self, steps: int, batch: int) -> None:
        self.steps, self.batch, self.zeros = steps, batch, Arena().zeros
        self.block_steps = max(1, min(steps, BLOCK_ROWS // batch))

    def for_all_rows(self, width: int) -> np.ndarray:
        return self.zeros((self.steps + 1) * self.batch, padded(width))

    def for_one_block(self, width: int) -> np.ndarray:
        return self.zeros(self.block_steps * self.batch, padded(width))

    def packed(self, *parts: tuple[Tensor | None, Tensor], rounds: bool = False) -> PackedLinear:
        return PackedLinear(parts, rounds=rounds, zeros=self.zeros)

    def by_step(self, rows: np.ndarray) -> np.ndarray:
        """[T + 1, B, columns]: a view."""
        return rows.reshape(self.steps + 1, self.batch, rows.shape[1])


@dataclass(frozen=True, eq=False)
class Dense(Bundle):
    """A `PackedLinear` between its buffers."""

    inputs: int
    outputs: int
    weights: SingleRows
    transposed: SingleRows
    gradients: SingleRows
    x: SingleRows
    y: SingleRows
    dy: SingleRows


def dense(layer: PackedLinear, x: np.ndarray, y: np.ndarray, dy: np.ndarray) -> Dense:
    return Dense(layer.inputs, layer.outputs, layer.weights, layer.transposed, layer.gradients, x, y, dy)


@dataclass(frozen=True, eq=False)
class Stack(Bundle):
    layers: BundleTable[Dense]
    depth: int
    activation: Any  # these two are kernels
    activation_backward: Any
    y: SingleRows  # these two are the last layer's
    dy: SingleRows
    d_input: SingleRows  # for all rows, of as many of the first inputs as have to be learned


def build_stack(
    modules: Sequence[nn.Module] | nn.Sequential,
    x: np.ndarray,
    learned_inputs: int,
    room: PassMemory,
    *,
    rounds: bool = False,
) -> tuple[Stack, list[PackedLinear]]:
    # Features may differ in scale far more than fixed point can span, so the first layer keeps its floats.
    linears = [
        room.packed((each.weight, each.bias), rounds=rounds and index > 0)
        for index, each in enumerate(modules)
        if isinstance(each, nn.Linear)
    ]
    layers = BundleTable[Dense](len(linears))
    for index, layer in enumerate(linears):
        layers[index] = last = dense(
            layer, x, room.for_all_rows(layer.outputs), room.for_one_block(layer.outputs)
        )
        x = last.y
    uses_tanh = any(isinstance(each, nn.Tanh) for each in modules)
    activation = (squash, squash_backward) if uses_tanh else (relu, relu_backward)
    d_input = room.zeros(len(x), learned_inputs)
    return Stack(layers, len(linears), *activation, last.y, last.dy, d_input), linears


@lean_kernel
def multiply(layer: Dense, x: np.ndarray, y: np.ndarray, pairs: Pairs | None) -> None:
    linear(x, layer.weights, y, layer.inputs, layer.outputs, pairs)


@lean_kernel
def multiply_backward(
    layer: Dense, x: np.ndarray, dy: np.ndarray, dx: np.ndarray, pairs: Pairs | None
) -> None:
    linear_backward(x, layer.transposed, layer.gradients, dy, dx, layer.inputs, layer.outputs, pairs)


@lean_kernel
def run_stack(stack: Stack, start: int, stop: int, pairs: Pairs | None) -> None:
    for index in range(stack.depth):
        layer = stack.layers[index]
        y = layer.y[start:stop]
        multiply(layer, layer.x[start:stop], y, pairs)
        stack.activation(y, y, layer.outputs)


@lean_kernel
def run_stack_backward(stack: Stack, start: int, stop: int, pairs: Pairs | None) -> None:
    """For one block of rows, whose gradient is in `stack.dy`."""
    for index in range(stack.depth - 1, -1, -1):
        layer = stack.layers[index]
        stack.activation_backward(layer.y[start:stop], layer.dy, layer.dy, layer.outputs)
        dx = stack.layers[index - 1].dy if index else stack.d_input[start:stop]
        multiply_backward(layer, layer.x[start:stop], layer.dy, dx, pairs)
