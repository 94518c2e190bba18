"""Layers that the networks with a replay share."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)


def hidden_layers(
    inputs: int,
    widths: Sequence[int],
    *,
    norm: bool = False,
    linear: Callable[[int, int], nn.Module] = nn.Linear,
) -> list[nn.Module]:
    """`norm` bounds what a value network can say of states that it has not seen, which keeps it stable."""
    layers: list[nn.Module] = []
    for before, after in zip([inputs, *widths], widths, strict=False):
        layers += [linear(before, after), *([nn.LayerNorm(after)] if norm else []), nn.ReLU(inplace=True)]
    return layers


def mlp(inputs: int, widths: Sequence[int], outputs: int, *, norm: bool = False) -> nn.Sequential:
    return nn.Sequential(*hidden_layers(inputs, widths, norm=norm), nn.Linear(widths[-1], outputs))


def frozen_copy(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


class NoisyLinear(nn.Module):
    """Factorised Gaussian noise (Fortunato et al., 2018), drawn anew at each call, and only in training."""

    def __init__(self, inputs: int, outputs: int, *, scale: float) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))
        self.weight_deviation = nn.Parameter(torch.full((outputs, inputs), scale * bound))
        self.bias_deviation = nn.Parameter(torch.full((outputs,), scale * bound))

    def forward(self, inputs: Tensor) -> Tensor:
        mean = nn.functional.linear(inputs, self.weight, self.bias)
        if not self.training:
            return mean
        noise = torch.randn(sum(self.weight.shape), device=inputs.device)
        after, before = noise.abs().sqrt_().copysign_(noise).split(list(self.weight.shape))
        # The same as adding deviation * outer(after, before) to the weights, without making that matrix.
        return mean.addcmul(
            nn.functional.linear(inputs * before, self.weight_deviation, self.bias_deviation), after
        )
