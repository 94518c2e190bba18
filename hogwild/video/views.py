"""An agent's image observations, as pictures for people."""

from collections.abc import Callable, Mapping

import numpy as np
from PIL import Image

from hogwild.engine.protocols import Observation

NEAR, FAR = np.array([26, 38, 72]), np.array([226, 236, 250])
UNKNOWN, FREE, OCCUPIED = np.array([[176, 182, 194], [255, 255, 255], [26, 38, 72]])
BACKGROUND = np.array(
    [[0, 0, 0], [200, 204, 212], [150, 154, 164], [232, 234, 238]]
)  # none, wall, floor, ceiling


def depth_colours(shares: np.ndarray) -> np.ndarray:
    """For shares of the greatest depth; dark is near."""
    return NEAR + np.sqrt(shares.clip(0, 1))[..., None] * (FAR - NEAR)


def _semantic_colours(ids: np.ndarray) -> np.ndarray:
    """A hue for each category, and a shade of it for each instance."""
    category, instance = np.moveaxis(ids.astype(np.int64), -1, 0)
    hues = 2 * np.pi * (0.618034 * category[..., None] + np.arange(3) / 3)
    colours = (150 + 95 * np.cos(hues)) * (1 - 0.1 * (instance[..., None] % 3))
    is_background = category[..., None] < len(BACKGROUND)
    return np.where(is_background, BACKGROUND[category.clip(0, len(BACKGROUND) - 1)], colours)


def _crop_colours(crop: np.ndarray) -> np.ndarray:
    free, occupied = np.moveaxis(crop / 255, -1, 0)[..., None]
    floor = UNKNOWN + free * (FREE - UNKNOWN)
    return floor + occupied * (OCCUPIED - floor)


Painters = Mapping[str, Callable[[np.ndarray], np.ndarray]]
CAMERAS: Painters = {
    "rgb": lambda pixels: pixels,
    "depth": lambda shares: depth_colours(shares[..., 0]),
    "semantic": _semantic_colours,
}
CROPS: Painters = {"map_fine": _crop_colours, "map_coarse": _crop_colours}


def pictures(observation: Observation, painters: Painters) -> dict[str, Image.Image]:
    return {
        name: Image.fromarray(paint(observation[name]).astype(np.uint8))
        for name, paint in painters.items()
        if name in observation
    }


def fitted(picture: Image.Image, width: int, height: int) -> Image.Image:
    """As large as fits, with the agent's pixels left sharp."""
    scale = min(width / picture.width, height / picture.height)
    size = max(1, round(picture.width * scale)), max(1, round(picture.height * scale))
    return picture.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BOX)
