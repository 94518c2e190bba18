"""The frame encoder, and the heads that pretrain it on colour, depth and segmentation."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from hogwild_envs.errors import InputError

DECODER_WIDTH, PIXEL_WIDTH, UPSAMPLING = 64, 16, 4


@dataclass(frozen=True, kw_only=True)
class EncoderShape:
    """With `pooling`, the original's blocks: a 5×5 convolution and a max-pool. Otherwise, strided ones."""

    height: int
    width: int
    channels: tuple[int, ...]
    pooling: bool

    def __post_init__(self) -> None:
        if min(self.grid) < 1:
            raise InputError(
                f"Frames of {self.width}×{self.height} are too small for an encoder of {len(self.channels)} "
                "blocks. Raise --sim.image-width and --sim.image-height, or give fewer --network.channels."
            )

    @property
    def grid(self) -> tuple[int, int]:
        """Rows and columns of the features."""
        rows, columns = self.height, self.width
        for block in range(len(self.channels)):
            rows, columns = (
                (side - 4) // 2 if self.pooling else (side + 1) // 2 if block else side // 4
                for side in (rows, columns)
            )
        return rows, columns

    @property
    def size(self) -> int:
        return math.prod(self.grid) * self.channels[-1]

    def convolutions(self) -> list[nn.Conv2d]:
        pairs = zip((3, *self.channels), self.channels, strict=False)
        if self.pooling:
            return [nn.Conv2d(*pair, 5) for pair in pairs]
        return [nn.Conv2d(*pair, *((3, 2, 1) if block else (4, 4))) for block, pair in enumerate(pairs)]

    def activation(self) -> nn.Module:
        return nn.Sequential(nn.MaxPool2d(2), nn.ReLU()) if self.pooling else nn.ReLU()


class FrameEncoder(nn.Module):
    """uint8 [N, H, W, 3] to [N, size]. Frozen, with its batch norm folded in, so it has no training mode."""

    def __init__(self, shape: EncoderShape) -> None:
        super().__init__()
        self.size = shape.size
        self.convolutions = nn.ModuleList(shape.convolutions()).requires_grad_(False)
        self.activation = shape.activation()

    def forward(self, rgb: Tensor) -> Tensor:
        maps = _as_maps(rgb)
        for convolution in self.convolutions:
            maps = self.activation(convolution(maps))
        return maps.permute(0, 2, 3, 1).flatten(1)


class Pretrainee(nn.Module):
    """The encoder with batch norm, under a decoder that draws the frame again at a lower resolution."""

    def __init__(self, shape: EncoderShape, categories: int) -> None:
        super().__init__()
        self._shape, self._splits = shape, [3, 1, categories]
        self.convolutions = nn.ModuleList(shape.convolutions())
        self.norms = nn.ModuleList(map(nn.BatchNorm2d, shape.channels))
        self.activation = shape.activation()
        self.decoder = nn.Sequential(
            nn.Conv2d(shape.channels[-1], DECODER_WIDTH, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(DECODER_WIDTH, PIXEL_WIDTH * UPSAMPLING**2, 1),
            nn.ReLU(),
            nn.PixelShuffle(UPSAMPLING),
        )
        self.heads = nn.Linear(PIXEL_WIDTH, sum(self._splits))

    def forward(self, rgb: Tensor, size: tuple[int, int]) -> tuple[Tensor, ...]:
        """Colour, depth and category logits, each [N, *size, channels]."""
        maps = _as_maps(rgb)
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            maps = self.activation(norm(convolution(maps)))
        pixels = self.decoder(maps)
        if pixels.shape[2:] != size:
            pixels = functional.interpolate(pixels, size, mode="bilinear")
        return self.heads(pixels.permute(0, 2, 3, 1)).split(self._splits, -1)

    def frozen(self) -> FrameEncoder:
        encoder = FrameEncoder(self._shape)
        self.eval()
        for ours, norm, theirs in zip(self.convolutions, self.norms, encoder.convolutions, strict=True):
            theirs.load_state_dict(fuse_conv_bn_eval(ours, norm).state_dict())  # type: ignore[type-var,arg-type]
        return encoder


def _as_maps(rgb: Tensor) -> Tensor:
    return rgb.permute(0, 3, 1, 2).to(torch.float32).mul_(1 / 255)
