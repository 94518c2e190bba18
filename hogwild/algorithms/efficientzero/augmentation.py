"""Small random changes to images, which a representation should learn to ignore."""

import numpy as np

from hogwild.algorithms.efficientzero.networks.resnet import picture_axes

SHIFT_SHARE = 1 / 24  # of a side: 4 pixels of 96
BRIGHTNESS_DEVIATION = 0.05


def augmented(images: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shift each of a batch, repeating its edges, and scale it. An image's stacked frames change alike."""
    result = np.empty_like(images)
    gains = 1 + BRIGHTNESS_DEVIATION * random.standard_normal(len(images), np.float32).clip(-2, 2)
    for index, image in enumerate(images):
        for axis in picture_axes(image.shape):
            side = image.shape[axis]
            reach = int(side * SHIFT_SHARE + 0.5)
            image = image.take(np.arange(side) + random.integers(-reach, reach + 1), axis, mode="clip")
        image = image * gains[index]
        result[index] = np.minimum(image + 0.5, 255) if images.dtype == np.uint8 else image
    return result
