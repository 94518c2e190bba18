"""Turn a drawn film into depth, semantic and colour images."""

from typing import Any

import numpy as np

from hogwild_envs.sim.camera.film import AHEAD, UP, Film, View, inlined
from hogwild_envs.sim.camera.stage import IS_FLAT_SHIFT, RUNS_ALONG_Y_SHIFT, TEXTURE_SHIFT
from hogwild_envs.sim.camera.textures import NEUTRAL, SIDE, SIDE_BITS, TEXELS_PER_M
from hogwild_envs.sim.camera.vectors import (
    WIDTH,
    absolute,
    as_floats,
    as_words,
    floats,
    floor,
    larger,
    load,
    look_up,
    pick,
    smaller,
    truncated,
    where,
    write_colours,
    write_words,
)

_MANTISSA_BITS = 23
_ONE_BITS = 127 << _MANTISSA_BITS
# The agent carries a lamp: light falls from 1 to this, reaching halfway at twice the lamp's reach.
_FAR_LIGHT = 0.72
_LAMP_REACH_M = 2.5


@inlined
def write_depth(film: Film, image: Any) -> None:
    low, high = np.float32(film.min_depth_m), np.float32(film.max_depth_m)
    start, top = (np.float32(0), high) if film.metric_depth else (low, np.float32(1))
    scale = np.nextafter(top / (high - start), np.float32(2e38)) if start or top != high else np.float32(1)
    for strip in range(len(film.rights)):
        for row in range(film.height):
            depth_m = larger(1.0 / load(film.nearness, strip * film.height + row), low)
            value = smaller((depth_m - start) * scale, top)
            write_words(image, row * film.width + strip * WIDTH, value, film.width - strip * WIDTH)


@inlined
def write_semantic(film: Film, image: Any) -> None:
    for strip in range(len(film.rights)):
        for row in range(film.height):
            labels = load(film.labels, strip * film.height + row)
            write_words(image, row * film.width + strip * WIDTH, labels, film.width - strip * WIDTH)


@inlined
def write_rgb(film: Film, view: View, image: Any) -> None:
    texels_per_px = np.float32(1.4 * TEXELS_PER_M / film.focal_px)
    for strip in range(len(film.rights)):
        rights = load(film.rights, strip)
        for row in range(film.height):
            at = strip * film.height + row
            nearness, paint = load(film.nearness, at), load(film.paints, at)
            ahead, ray_z = floats(pick(film.rows, row, AHEAD)), floats(pick(film.rows, row, UP))
            ray_x, ray_y = ahead * view.cos + rights * view.sin, ahead * view.sin - rights * view.cos
            is_flat, runs_along_y = paint << (31 - IS_FLAT_SHIFT), paint << (31 - RUNS_ALONG_Y_SHIFT)

            # Textures are laid on from the side or from above, whichever a face turns to most.
            depth_m = 1.0 / nearness
            x, y, z = view.x + depth_m * ray_x, view.y + depth_m * ray_y, view.z + depth_m * ray_z
            along = truncated(floor(where(runs_along_y, y, x) * TEXELS_PER_M)) & (SIDE - 1)
            up = truncated(floor(where(is_flat, y, z) * TEXELS_PER_M)) & (SIDE - 1)

            # A float's bits are nearly its logarithm: this is of texels per pixel over √(slant).
            slant = absolute(where(is_flat, ray_z, where(runs_along_y, ray_x, ray_y)))
            blur = as_words(depth_m * texels_per_px) - (as_words(slant) >> 1) - _ONE_BITS // 2
            level = smaller(larger(blur, 0) >> _MANTISSA_BITS, SIDE_BITS)
            texel_row = (paint >> (TEXTURE_SHIFT - SIDE_BITS) & 15 * SIDE) + (up >> level)
            texel_column = 2 * SIDE - (2 * SIDE >> level) + (along >> level)
            texel = look_up(film.texels, texel_row * (2 * SIDE) + texel_column)

            lamp = smaller(nearness * ((1 - _FAR_LIGHT) * _LAMP_REACH_M) + _FAR_LIGHT, 1.0)
            light = as_floats(texel) * lamp * (1 / NEUTRAL)
            red = truncated(smaller(as_floats(paint & 255) * light, 255.0))
            green = truncated(smaller(as_floats(paint >> 8 & 255) * light, 255.0))
            blue = truncated(smaller(as_floats(paint >> 16 & 255) * light, 255.0))
            colours = red | green << 8 | blue << 16
            write_colours(image, row * film.width + strip * WIDTH, colours, film.width - strip * WIDTH)
