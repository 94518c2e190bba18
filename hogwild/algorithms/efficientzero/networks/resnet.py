"""`--model resnet`: the imagined state is a small image, as in EfficientZero's Atari agent."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from hogwild.algorithms.efficientzero.networks.parts import (
    Consistency,
    Networks,
    Sizes,
    ValuePrefix,
    output_layer,
)

LARGEST_SIDE = 10  # of a state; 96 and 84 pixels are both halved to 6
HEAD_CHANNELS = 16

Shape = tuple[int, ...]


def picture_axes(shape: Shape) -> tuple[int, int]:
    """Where the rows and columns are in an [H, W], [..., H, W] or [..., H, W, C] image."""
    channels_last = len(shape) > 2 and shape[-1] <= shape[-3]
    return (-3, -2) if channels_last else (-2, -1)


class ResNetworks(Networks):
    """Each network has one residual block, besides the downsampling; `sizes.widths` are the heads'."""

    def __init__(self, name: str, shape: Shape, sizes: Sizes) -> None:
        super().__init__(sizes.actions)
        self.representation = representation = _Representation(name, shape, sizes.latent)
        state = representation.state_shape
        reduced = HEAD_CHANNELS * state[1] * state[2]
        self.dynamics = _Dynamics(state, sizes.actions)
        self.prediction = _Prediction(state, reduced, sizes)
        reader = nn.Sequential(nn.Unflatten(1, state), *_reducer(sizes.latent))
        head = nn.Sequential(
            nn.BatchNorm1d(sizes.memory), nn.ReLU(), *_head(sizes.memory, sizes.widths, sizes.bins)
        )
        self.prefix = ValuePrefix(reader, reduced, sizes.memory, head)
        self.consistency = Consistency(math.prod(state), sizes.projector)


class _Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_convolution(channels, channels), nn.ReLU(), *_convolution(channels, channels)
        )

    def forward(self, image: Tensor) -> Tensor:
        return (image + self.layers(image)).relu()


class _Representation(nn.Module):
    """Two strided convolutions and then pools halve the image, with a block after each."""

    def __init__(self, name: str, shape: Shape, channels: int) -> None:
        super().__init__()
        self._name, self._axes = name, picture_axes(shape)
        sides = [shape[axis] for axis in self._axes]
        self._planes = (-1, math.prod(shape) // math.prod(sides), *sides)
        halvings = max(0, math.ceil(math.log2(max(sides) / LARGEST_SIDE)))
        width = channels // 2 if halvings > 1 else channels
        layers = [
            *_convolution(self._planes[1], width, stride=2 if halvings else 1),
            nn.ReLU(),
            _Block(width),
        ]
        if halvings > 1:
            layers += [*_convolution(width, channels, stride=2), nn.ReLU(), _Block(channels)]
        for _ in range(2, halvings):
            layers += [nn.AvgPool2d(3, 2, padding=1), _Block(channels)]
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.state_shape = (channels, *(math.ceil(side / 2**halvings) for side in sides))

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        image = observation[self._name]
        if self._axes[1] != -1:
            image = image.transpose(-1, -2).transpose(-2, -3)
        image = image.reshape(self._planes)
        return self.layers(image / 255 if image.dtype == torch.uint8 else image)


class _Dynamics(nn.Module):
    """The action comes as one more plane, filled with its number over the number of actions."""

    levels: Tensor

    def __init__(self, state: Shape, actions: int) -> None:
        super().__init__()
        self._state = state
        self.register_buffer("levels", torch.arange(actions) / actions, persistent=False)
        self.change, self.block = nn.Sequential(*_convolution(state[0] + 1, state[0])), _Block(state[0])

    def forward(self, latent: Tensor, action: Tensor) -> Tensor:
        image = latent.unflatten(1, self._state)
        plane = (action @ self.levels).view(-1, 1, 1, 1).expand(-1, 1, *self._state[1:])
        return self.block((image + self.change(torch.cat([image, plane], 1))).relu()).flatten(1)


class _Prediction(nn.Module):
    def __init__(self, state: Shape, reduced: int, sizes: Sizes) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Unflatten(1, state), _Block(state[0]))
        self.value, self.policy = (
            nn.Sequential(*_reducer(state[0]), *_head(reduced, sizes.widths, outputs))
            for outputs in (sizes.bins, sizes.actions)
        )

    def forward(self, latent: Tensor) -> Tensor:
        image = self.trunk(latent)
        return torch.cat([self.value(image), self.policy(image)], 1)


def _convolution(inputs: int, outputs: int, *, side: int = 3, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, side, stride, padding=side // 2, bias=False), nn.BatchNorm2d(outputs)]


def _reducer(channels: int) -> list[nn.Module]:
    return [*_convolution(channels, HEAD_CHANNELS, side=1), nn.ReLU(), nn.Flatten()]


def _head(inputs: int, widths: Shape, outputs: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for width in widths:
        layers += [nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU()]
        inputs = width
    return [*layers, output_layer(inputs, outputs)]
