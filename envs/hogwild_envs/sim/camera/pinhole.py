"""The settings of a pinhole camera on an agent."""

from dataclasses import dataclass
from typing import SupportsIndex

from hogwild_envs.errors import InputError, check_range

MAX_SIDE = 4096


@dataclass(frozen=True, kw_only=True)
class CameraSettings:
    width: int = 64
    height: int = 64
    hfov_deg: float = 90.0
    height_m: float = 1.25
    pitch_deg: float = 0.0  # positive looks up
    min_depth_m: float = 0.0
    max_depth_m: float = 10.0
    metric_depth: bool = False  # clipped depths stay in metres, instead of being rescaled to 0-1

    def __post_init__(self) -> None:
        for name, side in ("width", self.width), ("height", self.height):
            if not isinstance(side, SupportsIndex):
                raise InputError(f"The image's {name} is {side!r}; set it to a whole number of pixels.")
            check_range(f"The image's {name}", side, 1, MAX_SIDE)
        check_range("hfov_deg", self.hfov_deg, 1, 170)
        check_range("The camera's height", self.height_m, 0, 100, above=True)
        check_range("The camera's pitch", self.pitch_deg, -90, 90)
        check_range("min_depth_m", self.min_depth_m, 0, 10_000)
        check_range("max_depth_m", self.max_depth_m, self.min_depth_m, 10_000, above=True)
