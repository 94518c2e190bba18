"""Networks for a navigator's images, which are its camera and its maps: a small fast CNN, and a ResNet."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hogwild.networks.features import Features

# The square root of a depth in 0-1 spends the range on what is near.
DEPTH_GAIN, DEPTH_CENTRE = 3.0, 1.4
BYTE_GAIN, BYTE_CENTRE = 2 / 255, 1.0
GOAL_GAIN = 3.0  # the sought object may cover only a pixel or two
MOST_CATEGORIES = 1024
CODE_FREQUENCIES = (1.9, 2.6)


class Pixels(nn.Module):
    """Images of one size, stacked into channels of about unit scale. Nothing here is learned.

    `semantic` becomes a fixed code for each category, and a mask of the one that `object_goal` names.
    Instance ids are left out: they mean nothing in another house.
    """

    codes: Tensor
    goal_categories: Tensor

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], goal_categories: Sequence[int] = ()) -> None:
        super().__init__()
        self.height, self.width = next(iter(shapes.values()))[:2]
        self.starts, self.channels = {}, 0
        for name, shape in shapes.items():
            self.starts[name] = self.channels
            self.channels += len(CODE_FREQUENCIES) + bool(goal_categories) if name == "semantic" else shape[2]
        codes = np.cos(np.outer(np.arange(MOST_CATEGORIES), CODE_FREQUENCIES)).astype(np.float32)
        self.register_buffer("codes", torch.from_numpy(codes), persistent=False)
        self.register_buffer("goal_categories", torch.tensor(goal_categories).float(), persistent=False)

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        """[B, channels, H, W]."""
        return torch.cat([self._scaled(name, observation) for name in self.starts], 3).permute(0, 3, 1, 2)

    def _scaled(self, name: str, observation: Mapping[str, Tensor]) -> Tensor:
        image = observation[name].float()
        if name == "depth":
            return DEPTH_GAIN * image.clamp(min=0).sqrt() - DEPTH_CENTRE
        if name != "semantic":
            return BYTE_GAIN * image - BYTE_CENTRE
        category = image[..., 0]
        parts = [self.codes[category.long().clamp(0, MOST_CATEGORIES - 1)]]
        if self.goal_categories.shape[0]:
            sought = (observation["object_goal"].float() * self.goal_categories).sum(1)
            parts.append(GOAL_GAIN * (category == sought[:, None, None]).float()[..., None])
        return torch.cat(parts, 3)


PATCH, MERGE = 4, 2  # the side of a window in the first stage, and in each later one
MOST_CELLS = 16
PATCH_CNN_CHANNELS = (16, 16, 32)


class PatchCNN(Features):
    """A CNN whose windows never overlap, so that each stage is one matrix product.

    Stages are added until at most `MOST_CELLS` cells are left. The last of `channels` repeats.
    """

    def __init__(self, pixels: Pixels, channels: Sequence[int] = PATCH_CNN_CHANNELS) -> None:
        super().__init__()
        self.pixels = pixels
        self.stages = nn.ModuleList()
        self.channels: list[int] = []
        before, stride = pixels.channels, 1
        while not self.stages or self.cells[0] * self.cells[1] > MOST_CELLS:
            side = MERGE if self.stages else PATCH
            after = channels[min(len(self.stages), len(channels) - 1)]
            stage = nn.Conv2d(before, after, side, side)
            nn.init.kaiming_normal_(stage.weight, nonlinearity="relu")
            nn.init.zeros_(stage.get_parameter("bias"))
            self.stages.append(stage)
            self.channels.append(after)
            before, stride = after, stride * side
            self.cells: tuple[int, int] = (-(-pixels.height // stride), -(-pixels.width // stride))
        # Rows and columns by which the image's edges are repeated, to fill the last windows.
        self.padding = (self.cells[0] * stride - pixels.height, self.cells[1] * stride - pixels.width)
        self.size = self.cells[0] * self.cells[1] * before

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        image = self.pixels(observation)
        if any(self.padding):
            image = nn.functional.pad(image, (0, self.padding[1], 0, self.padding[0]), mode="replicate")
        for stage in self.stages:
            image = stage(image).relu()
        return image.permute(0, 2, 3, 1).flatten(1)


RESNET_CHANNELS = (16, 32, 64)
SMALL_IMAGE_SIDE = 64
COMPRESSED_SIZE = 512
NORM_GROUPS = 4

Norm = Callable[[int], nn.Module]


class _Block(nn.Module):
    def __init__(self, before: int, after: int, stride: int, norm: Norm) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), norm(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), norm(after)
        reshapes = stride != 1 or before != after
        shortcut = [nn.Conv2d(before, after, 1, stride, bias=False), norm(after)] if reshapes else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, image: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(image)).relu()))
        return (self.downsample(image) + change).relu()


class ResNet(nn.Sequential):
    """[B, inputs, H, W] to a feature map. The parts are named as in timm and torchvision."""

    def __init__(self, inputs: int, channels: Sequence[int], *, blocks: int, norm: Norm, pool: bool) -> None:
        super().__init__()
        self.add_module("conv1", nn.Conv2d(inputs, channels[0], 7, 2, 3, bias=False))
        self.add_module("bn1", norm(channels[0]))
        self.add_module("relu", nn.ReLU())
        if pool:
            self.add_module("maxpool", nn.MaxPool2d(3, 2, 1))
        for index, (before, after) in enumerate(zip([channels[0], *channels], channels, strict=False)):
            first = _Block(before, after, 2 if index else 1, norm)
            rest = (_Block(after, after, 1, norm) for _ in range(blocks - 1))
            self.add_module(f"layer{index + 1}", nn.Sequential(first, *rest))
        self.stride = 2 ** (len(channels) + pool)


def _group_norm(channels: int) -> nn.Module:
    """Batch norm would mix a worker's environments, and act differently in evaluation."""
    return nn.GroupNorm(math.gcd(NORM_GROUPS, channels), channels)


class ResNetFeatures(Features):
    """Keeps where things are: the last map is thinned to a few channels, and not averaged."""

    def __init__(self, pixels: Pixels, channels: Sequence[int] = RESNET_CHANNELS) -> None:
        super().__init__()
        self.pixels = pixels
        pool = min(pixels.height, pixels.width) >= SMALL_IMAGE_SIDE
        self.resnet = ResNet(pixels.channels, channels, blocks=1, norm=_group_norm, pool=pool)
        cells = math.prod(-(-side // self.resnet.stride) for side in (pixels.height, pixels.width))
        kept = min(channels[-1], max(2, COMPRESSED_SIZE // cells))
        self.compression = nn.Sequential(
            nn.Conv2d(channels[-1], kept, 1, bias=False), nn.GroupNorm(1, kept), nn.ReLU(), nn.Flatten()
        )
        self.size = cells * kept

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return self.compression(self.resnet(self.pixels(observation)))
