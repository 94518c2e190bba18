"""Pretrain the frame encoder to redraw colour, depth and segmentation, from views along the walks."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hogwild.algorithms.common.fitting import fit, repeatably, track
from hogwild.tasks.eqa.course import EqaCourse
from hogwild.tasks.eqa.networks.encoder import EncoderShape, FrameEncoder, Pretrainee
from hogwild_envs.tasks.eqa.demonstrations import FRAMES

BATCH = 32
PASSES = 6  # over each frame, on average
FRAMES_PER_HOUSE = 48
MAX_FRAME_BYTES = 400 * 2**20
COARSENESS = 4  # the targets have one pixel for so many of the frame's, each way
COLOUR_WEIGHT, DEPTH_WEIGHT = 12.0, 12.0  # beside the segmentation's 1


def pretrain_encoder(course: EqaCourse, shape: EncoderShape, steps: int) -> FrameEncoder:
    count = min(max(BATCH, steps * BATCH // PASSES), MAX_FRAME_BYTES // (3 * shape.height * shape.width))
    rgb, colours, depths, categories = _views(course, count)
    _, categories, counts = categories.unique(return_inverse=True, return_counts=True)
    rarity = counts.float() ** -0.5  # or walls and floors would be all that it learns
    with repeatably():
        model = Pretrainee(shape, len(counts))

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


def _views(course: EqaCourse, count: int) -> tuple[Tensor, ...]:
    """Frames, and their coarse colours, depths and categories. Half are from the ends of the walks."""
    random, houses, parts = np.random.default_rng(0), course.by_house(), []
    chosen = random.permutation(len(houses))[: -(-count // FRAMES_PER_HOUSE)]
    half = -(-count // (2 * len(chosen)))
    coarse = np.s_[:, COARSENESS // 2 :: COARSENESS, COARSENESS // 2 :: COARSENESS]
    for walks in track([houses[index] for index in chosen], "Rendering views"):
        places = ([shown.poses for shown in walks], [shown.poses[-FRAMES:] for shown in walks])
        poses = np.concatenate([random.choice(np.concatenate(part), half) for part in places])
        poses[:, 2] += random.normal(0, 0.3, len(poses))
        seen = course.lens.film(course.load_house(walks[0].scene), poses, "rgb", "depth", "semantic")
        targets = seen["rgb"][coarse], seen["depth"][coarse], seen["semantic"][coarse][..., 0]
        parts.append((seen["rgb"], *map(np.copy, targets)))
    return tuple(torch.from_numpy(np.concatenate(column)) for column in zip(*parts, strict=True))
