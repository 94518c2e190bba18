"""Compiled twins of `Pixels`, which write each patch of an image as one row: channel, then row, column."""

import numpy as np

from hogwild.networks.vision.patch_cnn import MERGE, PATCH
from hogwild.networks.vision.pixels import BYTE_CENTRE, BYTE_GAIN, DEPTH_CENTRE, DEPTH_GAIN, GOAL_GAIN
from hogwild_envs.jit import FAST_MATH, kernel

AREA = PATCH * PATCH


def patch_corners(cells: tuple[int, int], stages: int) -> np.ndarray:
    """[patches, 2] top-left pixels, in an order that keeps every later stage's windows contiguous."""
    corners = np.indices(cells).reshape(2, -1).T
    for _ in range(stages - 1):
        corners = (MERGE * corners[:, None] + np.indices((MERGE, MERGE)).reshape(2, -1).T).reshape(-1, 2)
    return np.ascontiguousarray(PATCH * corners, np.uint64)


@kernel(fastmath=FAST_MATH, _nrt=False)
def write_depth(images: np.ndarray, corners: np.ndarray, channel: int, out: np.ndarray) -> None:
    for row in range(len(images)):
        image = images[row]
        for patch in range(len(corners)):
            top, left, values = corners[patch, 0], corners[patch, 1], out[row * len(corners) + patch]
            for y in range(PATCH):
                for x in range(PATCH):
                    depth = max(image[top + np.uint64(y), left + np.uint64(x), 0], np.float32(0))
                    scaled = np.float32(DEPTH_GAIN) * np.sqrt(depth) - np.float32(DEPTH_CENTRE)
                    values[np.uint64(channel * AREA + y * PATCH + x)] = scaled


@kernel(fastmath=FAST_MATH, _nrt=False)
def write_bytes(images: np.ndarray, corners: np.ndarray, channel: int, out: np.ndarray) -> None:
    for row in range(len(images)):
        image = images[row]
        for patch in range(len(corners)):
            top, left, values = corners[patch, 0], corners[patch, 1], out[row * len(corners) + patch]
            for colour in range(image.shape[2]):
                for y in range(PATCH):
                    for x in range(PATCH):
                        byte = np.float32(image[top + np.uint64(y), left + np.uint64(x), np.uint64(colour)])
                        scaled = np.float32(BYTE_GAIN) * byte - np.float32(BYTE_CENTRE)
                        values[np.uint64((channel + colour) * AREA + y * PATCH + x)] = scaled


@kernel(_nrt=False)
def write_semantic(
    images: np.ndarray,
    corners: np.ndarray,
    channel: int,
    codes: np.ndarray,
    sought: np.ndarray,
    out: np.ndarray,
) -> None:
    """`codes` has two columns. `sought` has each row's goal category, or is empty."""
    for row in range(len(images)):
        image = images[row]
        for patch in range(len(corners)):
            top, left, values = corners[patch, 0], corners[patch, 1], out[row * len(corners) + patch]
            for y in range(PATCH):
                for x in range(PATCH):
                    category = image[top + np.uint64(y), left + np.uint64(x), 0]
                    known = np.uint64(min(max(int(category), 0), len(codes) - 1))
                    place = channel * AREA + y * PATCH + x
                    values[np.uint64(place)] = codes[known, 0]
                    values[np.uint64(place + AREA)] = codes[known, 1]
                    if len(sought):
                        values[np.uint64(place + 2 * AREA)] = np.float32(GOAL_GAIN) * (
                            category == sought[row]
                        )
