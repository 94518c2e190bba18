"""Building blocks of the off-policy networks. `hogwild.fused.autograd` gives them a faster form."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

_Module = TypeVar("_Module", bound=nn.Module)


class MLP(nn.Sequential):
    """ReLU layers and a linear output. With a `noise_scale`, the last two linear layers are noisy.

    `norm` bounds what a value network can say of states that it has not seen, which keeps it stable.
    """

    fused: Callable[[Tensor], Tensor] | None = None

    def __init__(
        self,
        inputs: int,
        widths: Sequence[int],
        outputs: int,
        *,
        norm: bool = False,
        noise_scale: float | None = None,
    ) -> None:
        layers: list[nn.Module] = []
        for index, (before, after) in enumerate(zip([inputs, *widths], [*widths, outputs], strict=True)):
            scale = noise_scale if index >= len(widths) - 1 else None
            layers.append(NoisyLinear(before, after, scale=scale) if scale else nn.Linear(before, after))
            if index < len(widths):
                layers += [nn.LayerNorm(after), nn.ReLU()] if norm else [nn.ReLU()]
        super().__init__(*layers)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.fused(inputs) if self.fused else super().forward(inputs)


class GRUCell(nn.GRUCell):
    fused: Callable[..., Tensor] | None = None

    def forward(self, *inputs: Any) -> Tensor:
        """Takes the input, and then the state unless that is zero."""
        return self.fused(*inputs) if self.fused else super().forward(*inputs)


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
        if not self.training:
            return nn.functional.linear(inputs, self.weight, self.bias)
        noise = torch.randn(sum(self.weight.shape), device=inputs.device)
        after, before = noise.abs().sqrt().copysign(noise).split(list(self.weight.shape))
        weight = self.weight.addcmul(self.weight_deviation, after.outer(before))
        return nn.functional.linear(inputs, weight, self.bias.addcmul(self.bias_deviation, after))


def frozen_copy(network: _Module) -> _Module:
    return copy.deepcopy(network).requires_grad_(False)


@contextmanager
def frozen(parameters: Sequence[Tensor]) -> Iterator[None]:
    """What is computed inside passes gradients on, and leaves none in these."""
    for parameter in parameters:
        parameter.requires_grad = False
    try:
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad = True
