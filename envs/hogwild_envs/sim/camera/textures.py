"""Procedural patterns of light and dark that repeat every two metres, with their blurred copies."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.scenes.scene import Floats
from hogwild_envs.scenes.solids import TEXTURES

SIDE_BITS = 7
SIDE = 1 << SIDE_BITS
TEXELS_PER_M = SIDE / 2


class Atlas(NamedTuple):
    # [textures, SIDE, 2 * SIDE]: light, less one, in 256ths. Each pattern is in the right half, and has
    # copies to its left, each half as large as the last.
    texels: NDArray[np.uint8]
    gains: Floats  # [textures]: texels only darken, and this much more colour makes up for it


@functools.cache
def texture_atlas() -> Atlas:
    texels = np.zeros((len(TEXTURES), SIDE, 2 * SIDE), np.uint8)
    patterns = _patterns()
    copies = np.stack([patterns[name] / patterns[name].max() for name in TEXTURES])
    for level in range(SIDE_BITS + 1):
        side = SIDE >> level
        blurred = copies.reshape(-1, side, 1 << level, side, 1 << level).mean(axis=(2, 4))
        texels[:, :side, side : 2 * side] = np.rint(256 * blurred) - 1
    return Atlas(texels, 1 / copies.mean(axis=(1, 2)))


def _patterns() -> dict[str, Floats]:
    random = np.random.RandomState(0)  # its stream is the same in every version of numpy
    up, along = np.indices((SIDE, SIDE))

    def blotches(length: int, height: int, shift: NDArray[np.int64] | int = 0) -> Floats:
        return random.uniform(-1, 1, (SIDE, SIDE))[up // height, (along + shift) % SIDE // length]

    def courses(length: int, height: int, stagger: int, variety: float, joint: float) -> Floats:
        shift = up // height * stagger
        is_joint = (up % height == 0) | ((along + shift) % length == 0)
        return np.where(is_joint, joint, 1 + variety * blotches(length, height, shift))

    return {
        "plain": np.ones((SIDE, SIDE)),
        "stripes": 1 + 0.12 * (along // 8 % 2),
        "brick": courses(16, 8, 8, 0.1, 1.25),
        "wood": courses(64, 8, 24, 0.1, 0.8) + 0.03 * blotches(16, 1),
        "carpet": 1 + 0.06 * blotches(1, 1) + 0.03 * blotches(4, 4),
        "tile": courses(16, 16, 0, 0.03, 0.75),
        "concrete": 1 + 0.04 * blotches(2, 2) + 0.04 * blotches(16, 16),
        "grain": 1 + 0.06 * blotches(32, 1) + 0.03 * blotches(64, 4),
        "leaves": 1 + 0.25 * blotches(2, 2) + 0.2 * blotches(4, 4),
    }
