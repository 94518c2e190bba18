"""The first stage of a model: from a dict of observations to one vector."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.networks.spaces import Spaces

SMALLEST_IMAGE_SIDE = 8
MOST_COLOURS = 4


class Features(nn.Module):
    size: int


class FixedFeatures(Features):
    """Features with nothing to learn, which also have a form for the fused path."""

    def write(self, observation: Mapping[str, np.ndarray], out: np.ndarray, first: int = 0) -> None:
        """Fill `size` columns of `out`, from `first` on, with what `forward` returns."""
        raise NotImplementedError


class FlatFeatures(FixedFeatures):
    """The observations as they are, side by side."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        super().__init__()
        self._columns, self.size = {}, 0
        for name, shape in shapes.items():
            self._columns[name] = slice(self.size, self.size + math.prod(shape))
            self.size += math.prod(shape)

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([observation[name].flatten(1).float() for name in self._columns], 1)

    def write(self, observation: Mapping[str, np.ndarray], out: np.ndarray, first: int = 0) -> None:
        for name, columns in self._columns.items():
            out[:, first + columns.start : first + columns.stop] = observation[name].reshape(len(out), -1)


class ImageFeatures(Features):
    """A small convolutional network for an [H, W], [H, W, C] or [C, H, W] image, or [F, H, W, C] frames."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._channels_last = len(shape) == 3 and channels_last(shape)
        self._shape = shape if len(shape) >= 3 else (1, *shape)
        channels, *sides = (shape[2], *shape[:2]) if self._channels_last else self._shape
        if len(shape) == 4:
            channels *= sides.pop()
        layers: list[nn.Module] = []
        width = 16
        while not layers or max(sides) > 6:
            stride = 4 if min(sides) >= 64 else 2 if max(sides) > 10 or layers else 1
            layers += [nn.Conv2d(channels, width, 2 * stride + 1, stride, padding=stride), nn.ReLU()]
            channels, width, sides = width, 32, [-(-side // stride) for side in sides]
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.size = channels * math.prod(sides)

    def forward(self, image: Tensor) -> Tensor:
        image = (image / 255 if image.dtype == torch.uint8 else image).reshape(-1, *self._shape)
        if len(self._shape) == 4:  # each colour of each frame is a channel
            image = image.permute(0, 1, 4, 2, 3).flatten(1, 2)
        return self.layers(image.permute(0, 3, 1, 2) if self._channels_last else image)


class MixedFeatures(Features):
    """Each image through its own network, beside the other observations."""

    def __init__(self, images: Mapping[str, tuple[int, ...]], vectors: Mapping[str, tuple[int, ...]]) -> None:
        super().__init__()
        self._names = list(images)
        networks = [ImageFeatures(shape) for shape in images.values()]
        self.images = nn.ModuleList(networks)
        self.vectors = FlatFeatures(vectors)
        self.size = self.vectors.size + sum(network.size for network in networks)

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        parts = [network(observation[name]) for name, network in zip(self._names, self.images, strict=True)]
        return torch.cat([*parts, self.vectors(observation)] if self.vectors.size else parts, 1)


def channels_last(shape: tuple[int, ...]) -> bool:
    """Of an image with three dimensions, or of a stack of them."""
    return shape[-1] <= shape[-3]


def is_image(spaces: Spaces, name: str) -> bool:
    """Three dimensions make an image, and so do two of bytes or a stack of colour frames, unless tiny."""
    shape = spaces.shapes[name]
    frame = shape[1:] if len(shape) == 4 and shape[3] <= MOST_COLOURS else shape
    pictorial = len(frame) == 3 or (len(frame) == 2 and spaces.observation[name].dtype == np.uint8)
    return pictorial and sorted(frame)[-2] >= SMALLEST_IMAGE_SIDE


def features_for(spaces: Spaces) -> Features:
    images = {name: shape for name, shape in spaces.shapes.items() if is_image(spaces, name)}
    vectors = {name: shape for name, shape in spaces.shapes.items() if name not in images}
    return MixedFeatures(images, vectors) if images else FlatFeatures(vectors)
