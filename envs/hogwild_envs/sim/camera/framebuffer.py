"""The buffers in which one picture at a time is drawn, and the images that are read from them.

A picture is cut into upright strips, WIDTH pixels wide. Each pixel holds the nearness of what it shows:
one over its depth. That is linear across the picture for any plane, so drawing needs no division.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from hogwild_envs.jit import kernel
from hogwild_envs.scenes.solids import BARE_FLOOR, CEILING_SURFACE
from hogwild_envs.sim.bundle import Bundle, IntRows, SingleRows
from hogwild_envs.sim.camera.pinhole import CameraSettings
from hogwild_envs.sim.camera.stage import (
    IS_FLAT_SHIFT,
    RUNS_ALONG_Y_SHIFT,
    TEXTURE_MASK,
    TEXTURE_SHIFT,
    WIDTH,
    flat_paint,
)
from hogwild_envs.sim.camera.textures import SIDE, SIDE_BITS, TEXELS_PER_M, texture_atlas
from hogwild_envs.sim.lanes import (
    aligned_zeros,
    any_lane,
    fabs,
    filler,
    float_bits,
    gather_bytes,
    lane_counter,
    larger,
    pixel_writer,
    row_access,
    smaller,
    truncated,
    where,
)

Bytes = Annotated[NDArray[np.uint8], numba.uint8[::1]]

load, store, element = row_access(WIDTH)
filled, lane_numbers = filler(WIDTH), lane_counter(WIDTH)
_write_words, _write_colours = pixel_writer(4), pixel_writer(3)

# A piece of the one kernel that draws; it has no use by itself.
inlined = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)

# The columns of `Framebuffer.rows`. At depth 1, the ray of a pixel is this far ahead, on the level, and up.
# The backdrop is the nearness of the floor or the ceiling.
AHEAD, UP, PER_AHEAD, BACKDROP = range(4)

# What is kept of a packet while its boxes are visited, as rows of `planes` and of `spans`.
CLOSEST, AXIS_AHEAD, AXIS_RIGHT, ABOVE, BELOW, SLABS = range(6)
SLAB_ROWS = 4
PLANE_ROWS = SLABS + 3 * SLAB_ROWS
PACKET, ORDER, LEFT, RIGHT, TOP, BOTTOM, SPAN_ROWS = range(7)
_MAX_TREE_DEPTH = 16

HUGE = 1e30
TINY_M = 1e-5


class CameraView(NamedTuple):
    """A camera's pose in its stage's frame, and what is wanted of it."""

    x: np.float32
    y: np.float32
    z: np.float32
    cos: np.float32
    sin: np.float32
    cos_pitch: np.float32
    sin_pitch: np.float32
    least_depth: np.float32  # of anything in view a metre away on the level
    least_ahead: np.float32
    by_column: bool  # it is level and under the ceiling, so a full wall shows in whole columns
    labelled: bool
    painted: bool


@dataclass(frozen=True, eq=False)
class Framebuffer(Bundle):
    width: int
    height: int
    focal_px: float
    height_m: float
    pitch_rad: float
    min_depth_m: float
    max_depth_m: float
    metric_depth: int
    floor_paint: int
    ceiling_paint: int
    texels: Bytes
    rights: SingleRows  # [strips, WIDTH]: how far right each column's rays are at depth 1

    rows: SingleRows  # [height, WIDTH]
    backdrops: IntRows  # [height, WIDTH]: the label and the paint of each row's backdrop
    nearness: SingleRows  # [strips * height, WIDTH]
    labels: IntRows
    paints: IntRows
    horizon: SingleRows  # [strips, WIDTH]: one over the distance ahead beyond which walls hide all
    wall_paints: IntRows  # [strips, WIDTH], when walls are drawn by column
    texel_places: IntRows  # [height, WIDTH], of one strip
    planes: SingleRows  # for each depth of a tree
    spans: IntRows


def new_framebuffer(settings: CameraSettings) -> Framebuffer:
    width, height = settings.width, settings.height
    strips = -(-width // WIDTH)
    focal_px = width / 2 / math.tan(math.radians(settings.hfov_deg) / 2)
    columns = np.arange(strips * WIDTH).clip(max=width - 1).reshape(strips, WIDTH)
    return Framebuffer(
        width=width,
        height=height,
        focal_px=focal_px,
        height_m=settings.height_m,
        pitch_rad=math.radians(settings.pitch_deg),
        min_depth_m=settings.min_depth_m,
        max_depth_m=settings.max_depth_m,
        metric_depth=bool(settings.metric_depth),
        floor_paint=flat_paint(BARE_FLOOR),
        ceiling_paint=flat_paint(CEILING_SURFACE),
        texels=texture_atlas().texels.ravel(),
        rights=((columns - (width - 1) / 2) / focal_px).astype(np.float32),
        rows=aligned_zeros(height, WIDTH),
        backdrops=aligned_zeros(height, WIDTH, dtype=np.int32),
        nearness=aligned_zeros(strips * height, WIDTH),
        labels=aligned_zeros(strips * height, WIDTH, dtype=np.int32),
        paints=aligned_zeros(strips * height, WIDTH, dtype=np.int32),
        horizon=aligned_zeros(strips, WIDTH),
        wall_paints=aligned_zeros(strips, WIDTH, dtype=np.int32),
        texel_places=aligned_zeros(height, WIDTH, dtype=np.int32),
        planes=aligned_zeros(_MAX_TREE_DEPTH * PLANE_ROWS, WIDTH),
        spans=aligned_zeros(_MAX_TREE_DEPTH * SPAN_ROWS, WIDTH, dtype=np.int32),
    )


# Reading images from a drawn framebuffer.

_MANTISSA_BITS = 23
_ONE_BITS = 127 << _MANTISSA_BITS
_WALL_SLANT = 0.6
# The agent carries a lamp. Light, in 256ths, is full within its reach and falls towards this.
_FAR_LIGHT = 184.0
_LAMP_REACH_M = 2.5
# Added to texture coordinates, so that truncating them rounds down.
_TEXEL_OFFSET = 512 * SIDE


@inlined
def write_depth(frame: Framebuffer, image: Any) -> None:
    low, high = np.float32(frame.min_depth_m), np.float32(frame.max_depth_m)
    start, top = (np.float32(0), high) if frame.metric_depth else (low, np.float32(1))
    # Rounded up, so that the farthest depth reads exactly 1.
    scale = np.float32(1 if frame.metric_depth else (1 + 2e-7) / (high - low))
    for strip in range(len(frame.rights)):
        for row in range(frame.height):
            depth_m = larger(1.0 / load(frame.nearness, strip * frame.height + row), low)
            value = smaller((depth_m - start) * scale, top)
            _write_words(image, row * frame.width + strip * WIDTH, value, frame.width - strip * WIDTH)


@inlined
def write_semantic(frame: Framebuffer, image: Any) -> None:
    for strip in range(len(frame.rights)):
        for row in range(frame.height):
            labels = load(frame.labels, strip * frame.height + row)
            _write_words(image, row * frame.width + strip * WIDTH, labels, frame.width - strip * WIDTH)


@inlined
def _texel_places(
    frame: Framebuffer, view: CameraView, rights: Any, row: int, nearness: Any, paint: Any
) -> Any:
    """Textures are laid on from the side or from above, whichever a face turns to most."""
    ahead, ray_z = filled(element(frame.rows, row, AHEAD)), filled(element(frame.rows, row, UP))
    ray_x, ray_y = ahead * view.cos + rights * view.sin, ahead * view.sin - rights * view.cos
    is_flat, runs_along_y = paint << (31 - IS_FLAT_SHIFT), paint << (31 - RUNS_ALONG_Y_SHIFT)
    depth = TEXELS_PER_M / nearness
    x = depth * ray_x + (view.x * TEXELS_PER_M + _TEXEL_OFFSET)
    y = depth * ray_y + (view.y * TEXELS_PER_M + _TEXEL_OFFSET)
    z = depth * ray_z + (view.z * TEXELS_PER_M + _TEXEL_OFFSET)
    along = truncated(where(runs_along_y, y, x)) & (SIDE - 1) | SIDE
    up = truncated(where(is_flat, y, z)) & (SIDE - 1)

    # A float's bits are nearly its logarithm: this is of texels per pixel over √(slant).
    slant = where(is_flat, fabs(ray_z), _WALL_SLANT)
    blur = float_bits(depth * (1.4 / frame.focal_px)) - (float_bits(slant) >> 1) - _ONE_BITS // 2
    level = smaller(larger(blur, 0) >> _MANTISSA_BITS, SIDE_BITS)
    texel_row = (paint >> (TEXTURE_SHIFT - SIDE_BITS) & TEXTURE_MASK * SIDE) + (up >> level)
    return texel_row * (2 * SIDE) + (along >> level)


@inlined
def _is_textured(paint: Any) -> bool:
    return any_lane(paint & TEXTURE_MASK << TEXTURE_SHIFT > 0)


@inlined
def write_rgb(frame: Framebuffer, view: CameraView, image: Any) -> None:
    for strip in range(len(frame.rights)):
        rights = load(frame.rights, strip)
        # Two short loops keep more rows in flight than one long one.
        for row in range(frame.height):
            at = strip * frame.height + row
            nearness, paint = load(frame.nearness, at), load(frame.paints, at)
            if _is_textured(paint):
                places = _texel_places(frame, view, rights, row, nearness, paint)
                store(frame.texel_places, row, places)
        for row in range(frame.height):
            at = strip * frame.height + row
            nearness, paint = load(frame.nearness, at), load(frame.paints, at)
            light = truncated(smaller(nearness * ((256 - _FAR_LIGHT) * _LAMP_REACH_M) + _FAR_LIGHT, 256.0))
            if _is_textured(paint):
                light = (gather_bytes(frame.texels, load(frame.texel_places, row)) + 1) * light >> 8
            # Red and blue are far enough apart in a word to share a product.
            colours = ((paint & 0xFF00FF) * light & 0xFF00FF00 | (paint & 0xFF00) * light & 0xFF0000) >> 8
            _write_colours(image, row * frame.width + strip * WIDTH, colours, frame.width - strip * WIDTH)
