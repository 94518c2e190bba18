"""The parts that the networks for vectors and for images share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class Sizes:
    actions: int
    bins: int
    latent: int
    widths: tuple[int, ...]  # of hidden layers
    memory: int  # of the value prefix's LSTM
    projector: tuple[int, ...]


def output_layer(inputs: int, outputs: int) -> nn.Linear:
    """Zero at first, so that early searches see even priors and no values, and not noise."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Networks(nn.Module):
    """States are [B, D], whatever their shape inside."""

    representation: nn.Module  # observations → state
    dynamics: nn.Module  # state, one-hot action → state
    prediction: nn.Module  # state → the value's logits, then the policy's
    prefix: "ValuePrefix"
    consistency: "Consistency"

    def __init__(self, actions: int) -> None:
        super().__init__()
        self.actions = actions


class ValuePrefix(nn.Module):
    """An LSTM over imagined states, that predicts the sum of the rewards since its memory was zero."""

    def __init__(self, reader: nn.Module, inputs: int, memory: int, head: nn.Sequential) -> None:
        super().__init__()
        self.reader, self.gates, self.head = reader, nn.Linear(inputs + memory, 4 * memory), head
        self.size = memory

    def forward(self, latent: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """`memory` is [B, 2 × size]: the hidden state, then the cell."""
        hidden, cell = memory.chunk(2, 1)
        admit, keep, show, new = self.gates(torch.cat([self.reader(latent), hidden], 1)).chunk(4, 1)
        cell = keep.sigmoid() * cell + admit.sigmoid() * new.tanh()
        hidden = show.sigmoid() * cell.tanh()
        return self.head(hidden), torch.cat([hidden, cell], 1)


class Consistency(nn.Module):
    """SimSiam's projector and predictor (Chen and He, 2021).

    They only ever train, so their batch norm keeps no statistics. Without it, the cosine is nearly 1 for
    any two states, and teaches nothing.
    """

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        hidden = max(1, widths[-1] // 2)
        self.projector = nn.Sequential(*_normalised_layers([inputs, *widths])[:-1])
        self.predictor = nn.Sequential(
            *_normalised_layers([widths[-1], hidden]), nn.Linear(hidden, widths[-1])
        )

    def forward(self, imagined: Tensor, real: Tensor) -> Tensor:
        """[N] cosines from two [N, D] batches of states. No gradient reaches `real`."""
        with torch.no_grad():
            target = self.projector(real)
        return torch.cosine_similarity(self.predictor(self.projector(imagined)), target)


def _normalised_layers(widths: Sequence[int]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        norm = nn.BatchNorm1d(after, affine=False, track_running_stats=False)
        layers += [nn.Linear(before, after), norm, nn.ReLU()]
    return layers
