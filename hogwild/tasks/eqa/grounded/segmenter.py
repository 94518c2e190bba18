"""Names what a frame shows: each cell's category, colour and kind of room, from colour and depth alone."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from hogwild_envs.config import SimConfig
from hogwild_envs.errors import InputError
from hogwild_envs.jit import FAST_MATH, kernel

CELL = 4  # pixels each way
CLASSES = (64, 16, 16)  # the most categories, colours and kinds of room
CHANNELS = (32, 48, 56)
TALLEST_M = 2.2


@dataclass(frozen=True)
class Lens:
    """Turns depth images into places."""

    sim: SimConfig

    def __post_init__(self) -> None:
        if self.sim.image_width % (4 * CELL) or self.sim.image_height % (4 * CELL):
            raise InputError(
                f"This --model needs a --sim.image-width and --sim.image-height that {4 * CELL} divides."
            )

    def rays(self, pixels: int = 1) -> np.ndarray:
        """[rows, columns, 3]: metres ahead, left and up for each metre of depth, for squares of `pixels`."""
        sim, pitch_rad = self.sim, math.radians(self.sim.pitch_deg)
        slope = math.tan(math.radians(sim.hfov_deg) / 2) / sim.image_width
        up, left = np.meshgrid(
            *(
                slope * (side - pixels - 2 * np.arange(0, side, pixels))
                for side in (sim.image_height, sim.image_width)
            ),
            indexing="ij",
        )
        cos, sin = math.cos(pitch_rad), math.sin(pitch_rad)
        return np.stack([cos - up * sin, left, sin + up * cos], -1).astype(np.float32)

    def metres(self, depth: np.ndarray) -> np.ndarray:
        """[N, H, W] from the sensor's [N, H, W, 1]."""
        span_m = np.float32(self.sim.max_depth_m - self.sim.min_depth_m)
        return np.float32(self.sim.min_depth_m) + span_m * depth[..., 0].clip(0, 1)


class Segmenter(nn.Module):
    """A small U-Net. It is trained with batch norm, which `frozen` folds in."""

    def __init__(self, lens: Lens, *, norm: bool = False) -> None:
        super().__init__()
        fine, middle, coarse = CHANNELS
        self._lens = lens
        self.convolutions = nn.ModuleList(
            [
                nn.Conv2d(5, fine, CELL, CELL),
                nn.Conv2d(fine, middle, 3, 2, 1),
                nn.Conv2d(middle, coarse, 3, 2, 1),
                nn.Conv2d(coarse, coarse, 3, 1, 1),
                nn.Conv2d(coarse, 4 * middle, 1),
                nn.Conv2d(middle, middle, 3, 1, 1),
                nn.Conv2d(middle, 4 * fine, 1),
                nn.Conv2d(fine, fine, 1),
            ]
        )
        widths = [layer.out_channels for layer in self.convolutions if isinstance(layer, nn.Conv2d)]
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) if norm else nn.Identity() for width in widths)
        self.heads = nn.ModuleList(nn.Linear(fine, classes) for classes in CLASSES)
        self._optics = lens.rays()[:, 0, 2].copy(), np.float32(lens.sim.camera_height_m)
        self.requires_grad_(norm)

    def forward(self, rgb: Tensor, depth_m: Tensor) -> Tensor:
        """[N, cells, channels] for `heads`, from uint8 [N, H, W, 3] and [N, H, W]."""
        pixels = torch.from_numpy(_pixels(rgb.numpy(force=True), depth_m.numpy(force=True), *self._optics))

        def layer(number: int, maps: Tensor) -> Tensor:
            return self.norms[number](self.convolutions[number](maps))

        fine = layer(0, pixels.to(rgb.device).permute(0, 3, 1, 2)).relu_()
        middle = layer(1, fine).relu_()
        coarse = layer(3, layer(2, middle).relu_()).relu_()
        middle = layer(5, (middle + _doubled(layer(4, coarse))).relu_()).relu_()
        fine = layer(7, (fine + _doubled(layer(6, middle))).relu_()).relu_()
        return fine.permute(0, 2, 3, 1).flatten(1, 2)

    def frozen(self) -> "Segmenter":
        segmenter = Segmenter(self._lens)
        self.eval()
        for ours, norm, theirs in zip(self.convolutions, self.norms, segmenter.convolutions, strict=True):
            theirs.load_state_dict(fuse_conv_bn_eval(ours, norm).state_dict())  # type: ignore[type-var,arg-type]
        segmenter.heads.load_state_dict(self.heads.state_dict())
        return segmenter


def _doubled(maps: Tensor) -> Tensor:
    """Each cell's channels spread over 2×2 cells. Unlike torch's pixel shuffle, it moves them in runs."""
    count, _, rows, columns = maps.shape
    quarters = maps.permute(0, 2, 3, 1).reshape(count, rows, columns, 2, -1).transpose(2, 3)
    return quarters.reshape(count, 2 * rows, 2 * columns, -1).permute(0, 3, 1, 2)


@kernel(fastmath=FAST_MATH)
def _pixels(rgb: np.ndarray, depths_m: np.ndarray, rises: np.ndarray, eye_m: float) -> np.ndarray:
    """Colour, height and depth. How high a pixel is says much about its category."""
    count, height, width = depths_m.shape
    out, two = np.empty((count, height, width, 5), np.float32), np.float32(2)
    for image in range(count):
        for y in range(height):
            for x in range(width):
                for channel in range(3):
                    out[image, y, x, channel] = rgb[image, y, x, channel] * np.float32(1 / 64)
                depth_m = depths_m[image, y, x]
                out[image, y, x, 3] = two * min(eye_m + depth_m * rises[y], np.float32(TALLEST_M))
                out[image, y, x, 4] = two * np.sqrt(depth_m)
    return out
