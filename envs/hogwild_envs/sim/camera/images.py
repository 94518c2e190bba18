"""Turn a drawn film into depth, semantic and colour images."""

from typing import Any

import numpy as np

from hogwild_envs.sim.camera.film import AHEAD, UP, Film, View, inlined
from hogwild_envs.sim.camera.stage import IS_FLAT_SHIFT, RUNS_ALONG_Y_SHIFT, TEXTURE_MASK, TEXTURE_SHIFT
from hogwild_envs.sim.camera.textures import SIDE, SIDE_BITS, TEXELS_PER_M
from hogwild_envs.sim.camera.vectors import (
    WIDTH,
    absolute,
    any_lane,
    as_words,
    floats,
    larger,
    load,
    look_up,
    pick,
    smaller,
    store,
    truncated,
    where,
    write_colours,
    write_words,
)

_MANTISSA_BITS = 23
_ONE_BITS = 127 << _MANTISSA_BITS
_WALL_SLANT = 0.6
# The agent carries a lamp. Light, in 256ths, is full within its reach and falls towards this.
_FAR_LIGHT = 184.0
_LAMP_REACH_M = 2.5
# Added to texture coordinates, so that truncating them rounds down.
_TEXEL_OFFSET = 512 * SIDE


@inlined
def write_depth(film: Film, image: Any) -> None:
    low, high = np.float32(film.min_depth_m), np.float32(film.max_depth_m)
    start, top = (np.float32(0), high) if film.metric_depth else (low, np.float32(1))
    # Rounded up, so that the farthest depth reads exactly 1.
    scale = np.float32(1 if film.metric_depth else (1 + 2e-7) / (high - low))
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
def _texel_places(film: Film, view: View, rights: Any, row: int, nearness: Any, paint: Any) -> Any:
    """Textures are laid on from the side or from above, whichever a face turns to most."""
    ahead, ray_z = floats(pick(film.rows, row, AHEAD)), floats(pick(film.rows, row, UP))
    ray_x, ray_y = ahead * view.cos + rights * view.sin, ahead * view.sin - rights * view.cos
    is_flat, runs_along_y = paint << (31 - IS_FLAT_SHIFT), paint << (31 - RUNS_ALONG_Y_SHIFT)
    depth = TEXELS_PER_M / nearness
    x = depth * ray_x + (view.x * TEXELS_PER_M + _TEXEL_OFFSET)
    y = depth * ray_y + (view.y * TEXELS_PER_M + _TEXEL_OFFSET)
    z = depth * ray_z + (view.z * TEXELS_PER_M + _TEXEL_OFFSET)
    along = truncated(where(runs_along_y, y, x)) & (SIDE - 1) | SIDE
    up = truncated(where(is_flat, y, z)) & (SIDE - 1)

    # A float's bits are nearly its logarithm: this is of texels per pixel over √(slant).
    slant = where(is_flat, absolute(ray_z), _WALL_SLANT)
    blur = as_words(depth * (1.4 / film.focal_px)) - (as_words(slant) >> 1) - _ONE_BITS // 2
    level = smaller(larger(blur, 0) >> _MANTISSA_BITS, SIDE_BITS)
    texel_row = (paint >> (TEXTURE_SHIFT - SIDE_BITS) & TEXTURE_MASK * SIDE) + (up >> level)
    return texel_row * (2 * SIDE) + (along >> level)


@inlined
def _is_textured(paint: Any) -> bool:
    return any_lane(paint & TEXTURE_MASK << TEXTURE_SHIFT > 0)


@inlined
def write_rgb(film: Film, view: View, image: Any) -> None:
    for strip in range(len(film.rights)):
        rights = load(film.rights, strip)
        # Two short loops keep more rows in flight than one long one.
        for row in range(film.height):
            at = strip * film.height + row
            nearness, paint = load(film.nearness, at), load(film.paints, at)
            if _is_textured(paint):
                places = _texel_places(film, view, rights, row, nearness, paint)
                store(film.texel_places, row, places)
        for row in range(film.height):
            at = strip * film.height + row
            nearness, paint = load(film.nearness, at), load(film.paints, at)
            light = truncated(smaller(nearness * ((256 - _FAR_LIGHT) * _LAMP_REACH_M) + _FAR_LIGHT, 256.0))
            if _is_textured(paint):
                light = (look_up(film.texels, load(film.texel_places, row)) + 1) * light >> 8
            # Red and blue are far enough apart in a word to share a product.
            colours = ((paint & 0xFF00FF) * light & 0xFF00FF00 | (paint & 0xFF00) * light & 0xFF0000) >> 8
            write_colours(image, row * film.width + strip * WIDTH, colours, film.width - strip * WIDTH)
