"""ResNets: a small one to train, and ImageNet's ResNet-18 to keep frozen."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from hogwild.networks.features import Features
from hogwild.networks.vision.imagenet import DEFAULT_WEIGHTS, IMAGENET_MEAN, IMAGENET_STD, load_resnet18
from hogwild.networks.vision.pixels import Pixels

DEFAULT_CHANNELS = (16, 32, 64)
RESNET18_CHANNELS = (64, 128, 256, 512)
SMALL_IMAGE_SIDE = 64
COMPRESSED_SIZE = 512
PROJECTED_SIZE = 128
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

    def __init__(self, pixels: Pixels, channels: Sequence[int] = DEFAULT_CHANNELS) -> None:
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


class _FrozenNorm(nn.Module):
    """Batch norm's statistics, held as frozen parameters since workers publish every buffer they have."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        frozen = functools.partial(nn.Parameter, requires_grad=False)
        self.weight, self.bias = frozen(torch.ones(channels)), frozen(torch.zeros(channels))
        self.running_mean, self.running_var = frozen(torch.zeros(channels)), frozen(torch.ones(channels))

    def forward(self, image: Tensor) -> Tensor:
        return nn.functional.batch_norm(image, self.running_mean, self.running_var, self.weight, self.bias)


class FrozenResNet18(nn.Module):
    """[B, H, W, 3] bytes to [B, 512] ImageNet features. It is random until `load_pretrained`."""

    size = RESNET18_CHANNELS[-1]

    def __init__(self, source: str | None = None) -> None:
        super().__init__()
        self._source = source or DEFAULT_WEIGHTS
        self.resnet = ResNet(3, RESNET18_CHANNELS, blocks=2, norm=_FrozenNorm, pool=True)
        self.requires_grad_(False)

    def load_pretrained(self) -> None:
        load_resnet18(self.resnet, self._source)

    def forward(self, rgb: Tensor) -> Tensor:
        image = rgb.float() / 255
        image = (image - image.new_tensor(IMAGENET_MEAN)) / image.new_tensor(IMAGENET_STD)
        return self.resnet(image.permute(0, 3, 1, 2)).mean((2, 3))


class ImageNetFeatures(Features):
    """`rgb` through the frozen ResNet-18 and a learned projection."""

    def __init__(self, source: str | None) -> None:
        super().__init__()
        self.frozen = FrozenResNet18(source)
        self.projection = nn.Linear(self.frozen.size, PROJECTED_SIZE)
        self.size = PROJECTED_SIZE

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        return self.projection(self.frozen(observation["rgb"])).relu()
