"""The small fast CNN. Its windows never overlap, so each stage is one matrix product."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from hogwild.networks.features import Features
from hogwild.networks.vision.pixels import Pixels

PATCH, MERGE = 4, 2  # the side of a window in the first stage, and in each later one
MOST_CELLS = 16
DEFAULT_CHANNELS = (16, 16, 32)


class PatchCNN(Features):
    """Has as many stages as leave at most `MOST_CELLS` cells; the last of `channels` repeats."""

    def __init__(self, pixels: Pixels, channels: Sequence[int] = DEFAULT_CHANNELS) -> None:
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
