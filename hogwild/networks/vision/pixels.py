"""Images of one size, stacked into channels of about unit scale. Nothing here is learned."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

MAPS = ("map_fine", "map_coarse")
# The square root of a depth in 0-1 spends the range on what is near.
DEPTH_GAIN, DEPTH_CENTRE = 3.0, 1.4
BYTE_GAIN, BYTE_CENTRE = 2 / 255, 1.0
GOAL_GAIN = 3.0  # the sought object may cover only a pixel or two
MOST_CATEGORIES = 1024
CODE_FREQUENCIES = (1.9, 2.6)


class Pixels(nn.Module):
    """`semantic` becomes a fixed code for each category, and a mask of the one that `object_goal` names.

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
