"""The frame encoder, and its pretraining: redrawing the colour, depth and segmentation of frames."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from hogwild.algorithms.common.fitting import fit, fixed_seed_and_one_thread, track
from hogwild.tasks.eqa.dataset import EqaDataset
from hogwild_envs.errors import InputError
from hogwild_envs.tasks.eqa.demonstrations import FRAMES

DECODER_WIDTH, PIXEL_WIDTH, UPSAMPLING = 64, 16, 4
BATCH = 32
PASSES = 6  # over each frame, on average
FRAMES_PER_HOUSE = 48
MAX_FRAME_BYTES = 400 * 2**20
COARSENESS = 4  # the targets have one pixel for so many of the frame's, each way
COLOUR_WEIGHT, DEPTH_WEIGHT = 12.0, 12.0  # beside the segmentation's 1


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


class FrameAutoencoder(nn.Module):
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


def pretrain_encoder(dataset: EqaDataset, shape: EncoderShape, steps: int) -> FrameEncoder:
    count = min(max(BATCH, steps * BATCH // PASSES), MAX_FRAME_BYTES // (3 * shape.height * shape.width))
    rgb, colours, depths, categories = _render_views(dataset, count)
    _, categories, counts = categories.unique(return_inverse=True, return_counts=True)
    rarity = counts.float() ** -0.5  # or walls and floors would be all that it learns
    with fixed_seed_and_one_thread():
        model = FrameAutoencoder(shape, len(counts))

        def loss() -> Tensor:
            rows, mirrored = torch.randint(len(rgb), (BATCH,)), [2] if torch.rand(()) < 0.5 else []
            frame, colour, depth, category = (
                t[rows].flip(mirrored) for t in (rgb, colours, depths, categories)
            )
            drawn_colour, drawn_depth, logits = model(frame, depth.shape[1:3])
            weights, colour_errors = rarity[category], (drawn_colour - colour / 255).abs().mean(-1)
            return (
                functional.cross_entropy(logits.flatten(0, 2), category.flatten(), rarity)
                + COLOUR_WEIGHT * (weights * colour_errors).sum() / weights.sum()
                + DEPTH_WEIGHT * functional.l1_loss(drawn_depth, depth.sqrt())
            )

        fit(model, loss, "Pretraining the encoder", steps=steps, lr=1e-2, decay=0.01)
        return model.frozen()


def _render_views(dataset: EqaDataset, count: int) -> tuple[Tensor, ...]:
    """Frames, and their coarse colours, depths and categories. Half are from the ends of the walks."""
    random, houses, parts = np.random.default_rng(0), dataset.by_house(), []
    chosen = random.permutation(len(houses))[: -(-count // FRAMES_PER_HOUSE)]
    half = -(-count // (2 * len(chosen)))
    coarse = np.s_[:, COARSENESS // 2 :: COARSENESS, COARSENESS // 2 :: COARSENESS]
    for walks in track([houses[index] for index in chosen], "Rendering views"):
        places = ([demo.poses for demo in walks], [demo.poses[-FRAMES:] for demo in walks])
        poses = np.concatenate([random.choice(np.concatenate(part), half) for part in places])
        poses[:, 2] += random.normal(0, 0.3, len(poses))
        seen = dataset.camera.render(dataset.load_house(walks[0].scene), poses, "rgb", "depth", "semantic")
        targets = seen["rgb"][coarse], seen["depth"][coarse], seen["semantic"][coarse][..., 0]
        parts.append((seen["rgb"], *map(np.copy, targets)))
    return tuple(torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True))
