"""Combine the nodes' progress, in their stores, while their workers go on writing to them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from hogwild.engine.store import Store

AddUp = Callable[[torch.Tensor], None]  # replaces a tensor with its sum over the nodes


def gains(mean_squares: np.ndarray, squared_means: np.ndarray, nodes: int) -> np.ndarray:
    """By how much to stretch the mean of the nodes' moves, given their squared lengths and the mean's.

    Moves that agree are the same progress made several times, and are averaged (1). Moves at right
    angles are separate progress, and are added (`nodes`); so is the move of a node that alone has worked.
    """
    return np.clip(mean_squares / (squared_means + 1e-30), 1, nodes)


class WeightMerge:
    """Holds the weights that all nodes last agreed on. Frozen parameters are never sent."""

    def __init__(self, store: Store, nodes: int, add_up: AddUp) -> None:
        layout = store.layout
        size = max(span.stop for span in layout.groups.values())
        self._weights, self._nodes, self._add_up = store.weights.numpy()[:size], nodes, add_up
        self._agreed = self._weights.copy()
        self._starts = np.unique([part.start for part in layout.parameters.values() if part.start < size])
        self._sizes = np.diff(self._starts, append=size)
        self._message = torch.zeros(size + len(self._starts))  # a move, and each tensor's squared length
        self.nbytes = self._message.nbytes

    def __call__(self) -> None:
        message = self._message.numpy()
        move, squares = message[: len(self._weights)], message[len(self._weights) :]
        own_move = self._weights - self._agreed
        move[:], squares[:] = own_move, self._squared_lengths(own_move)
        self._add_up(self._message)
        message /= self._nodes
        move *= np.repeat(gains(squares, self._squared_lengths(move), self._nodes), self._sizes)
        self._agreed += move
        # Added, not assigned: what the workers have done meanwhile stays, and goes into the next merge.
        self._weights += move - own_move

    def _squared_lengths(self, flat: np.ndarray) -> np.ndarray:
        return np.add.reduceat(flat * flat, self._starts)


class BufferMerge:
    """Averages running statistics, which keeps a variance positive. Whole-number buffers stay as they are."""

    def __init__(self, store: Store, model: nn.Module, nodes: int, add_up: AddUp) -> None:
        buffers = (model.get_buffer(name) for name in store.layout.buffers)
        self._buffers = [buffer for buffer in buffers if buffer.is_floating_point()]
        self._edition, self._nodes, self._add_up = store.buffer_edition.numpy(), nodes, add_up

    def __call__(self) -> None:
        if not self._buffers:
            return
        totals = torch.cat([buffer.detach().double().flatten() for buffer in self._buffers])
        self._add_up(totals)
        for buffer, total in zip(
            self._buffers, totals.split([b.numel() for b in self._buffers]), strict=True
        ):
            buffer.copy_(total.view_as(buffer) / self._nodes)
        self._edition += 1
