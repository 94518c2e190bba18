"""The buffers in which one picture at a time is drawn.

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
from hogwild_envs.sim.camera.settings import CameraSettings
from hogwild_envs.sim.camera.stage import flat_paint
from hogwild_envs.sim.camera.textures import texture_atlas
from hogwild_envs.sim.camera.vectors import WIDTH

Bytes = Annotated[NDArray[np.uint8], numba.uint8[::1]]

# A piece of the one kernel that draws; it has no use by itself.
inlined = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)

# The columns of `Film.rows`. At depth 1, the ray of a pixel is this far ahead, on the level, and up.
# The backdrop is the nearness of the floor or the ceiling.
AHEAD, UP, PER_AHEAD, BACKDROP = range(4)

# What is kept of a packet while its boxes are visited, as rows of `Film.planes` and of `Film.spans`.
CLOSEST, AXIS_AHEAD, AXIS_RIGHT, ABOVE, BELOW, SLABS = range(6)
SLAB_ROWS = 4
PLANE_ROWS = SLABS + 3 * SLAB_ROWS
PACKET, ORDER, LEFT, RIGHT, TOP, BOTTOM, SPAN_ROWS = range(7)
_MAX_TREE_DEPTH = 16

HUGE = 1e30
TINY_M = 1e-5


class View(NamedTuple):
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
class Film(Bundle):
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
    backdrops: IntRows  # [height, WIDTH]: the label and the paint of each row's
    nearness: SingleRows  # [strips * height, WIDTH]
    labels: IntRows
    paints: IntRows
    horizon: SingleRows  # [strips, WIDTH]: one over the distance ahead beyond which walls hide all
    wall_paints: IntRows  # [strips, WIDTH], when walls are drawn by column
    texel_places: IntRows  # [height, WIDTH], of one strip
    planes: SingleRows  # for each depth of a tree
    spans: IntRows


def new_film(settings: CameraSettings) -> Film:
    width, height = settings.width, settings.height
    strips = -(-width // WIDTH)
    focal_px = width / 2 / math.tan(math.radians(settings.hfov_deg) / 2)
    columns = np.arange(strips * WIDTH).clip(max=width - 1).reshape(strips, WIDTH)
    return Film(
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
        rows=_aligned(height, np.float32),
        backdrops=_aligned(height, np.int32),
        nearness=_aligned(strips * height, np.float32),
        labels=_aligned(strips * height, np.int32),
        paints=_aligned(strips * height, np.int32),
        horizon=_aligned(strips, np.float32),
        wall_paints=_aligned(strips, np.int32),
        texel_places=_aligned(height, np.int32),
        planes=_aligned(_MAX_TREE_DEPTH * PLANE_ROWS, np.float32),
        spans=_aligned(_MAX_TREE_DEPTH * SPAN_ROWS, np.int32),
    )


def _aligned(rows: int, dtype: type) -> NDArray[Any]:
    """Zeros [rows, WIDTH] in which no row lies across two cache lines."""
    spare: NDArray[Any] = np.zeros((rows + 1) * WIDTH, dtype)
    start = -spare.ctypes.data // spare.itemsize % WIDTH
    return spare[start : start + rows * WIDTH].reshape(rows, WIDTH)
