"""The kernel that takes a batch of pictures."""

import math
from typing import Any

import numpy as np

from hogwild_envs.scenes.categories import CEILING, FLOOR, NOTHING
from hogwild_envs.sim.bundle import DoubleRows, Ints, lean_kernel
from hogwild_envs.sim.camera.drawing import draw_tree
from hogwild_envs.sim.camera.film import AHEAD, HUGE, PER_AHEAD, TINY_M, UP, Film, View, inlined
from hogwild_envs.sim.camera.images import write_depth, write_rgb, write_semantic
from hogwild_envs.sim.camera.stage import Stage
from hogwild_envs.sim.camera.vectors import store

SIGHT_M = 20_000.0
_LEVEL_RAD = 1e-7  # looking up and then down again may leave this much


@inlined
def _aim(film: Film, stage: Stage, pose: Any, labelled: bool, painted: bool) -> View:
    x, y = pose[0] - stage.origin_x, pose[1] - stage.origin_y
    cos, sin = math.cos(stage.direction_rad), math.sin(stage.direction_rad)
    heading_rad, pitch_rad = pose[2] - stage.direction_rad, pose[3] + film.pitch_rad
    cos_pitch, sin_pitch = (
        (math.cos(pitch_rad), math.sin(pitch_rad)) if abs(pitch_rad) > _LEVEL_RAD else (1.0, 0.0)
    )
    widest = film.width / 2 / film.focal_px
    swing = film.height / 2 / film.focal_px * abs(sin_pitch)
    most, least = abs(cos_pitch) + swing, cos_pitch - swing
    return View(
        np.float32(x * cos + y * sin),
        np.float32(y * cos - x * sin),
        np.float32(film.height_m),
        np.float32(math.cos(heading_rad)),
        np.float32(math.sin(heading_rad)),
        np.float32(cos_pitch),
        np.float32(sin_pitch),
        np.float32(1 / math.sqrt(most * most + widest * widest)),
        np.float32(least / math.sqrt(least * least + widest * widest)),
        labelled,
        painted,
    )


@inlined
def _clear(film: Film, stage: Stage, view: View) -> None:
    """Aim each row, and fill it with the floor or the ceiling."""
    headroom_m = stage.ceiling_m - film.height_m
    per_floor, per_ceiling = -1 / film.height_m, 1 / (headroom_m if abs(headroom_m) > TINY_M else TINY_M)
    faintest = 1 / SIGHT_M if view.labelled or view.painted else 0.999 / film.max_depth_m
    horizon, per_px = HUGE, 1 / film.focal_px
    for row in range(film.height):
        slope = (0.5 * (film.height - 1) - row) * per_px
        ahead, up = view.cos_pitch - slope * view.sin_pitch, view.sin_pitch + slope * view.cos_pitch
        per_ahead = 1 / ahead if ahead > TINY_M else HUGE
        film.rows[row, AHEAD], film.rows[row, UP], film.rows[row, PER_AHEAD] = ahead, up, per_ahead
        nearness, category, paint = faintest, NOTHING, 0
        if up * per_floor > nearness:
            nearness, category, paint = up * per_floor, FLOOR, film.floor_paint
        if up * per_ceiling > nearness:
            nearness, category, paint = up * per_ceiling, CEILING, film.ceiling_paint
        horizon = min(horizon, nearness * per_ahead)
        for strip in range(len(film.rights)):
            at = strip * film.height + row
            store(film.nearness, at, nearness)
            if view.labelled:
                store(film.labels, at, category | category << 16)
            if view.painted:
                store(film.paints, at, paint)
    for strip in range(len(film.rights)):
        store(film.horizon, strip, horizon)


@lean_kernel
def expose(
    cameras: Any, rows: Ints, slots: Ints, poses: DoubleRows, depth: Any, rgb: Any, semantic: Any
) -> None:
    """`poses` is [B, 4]: x, y, heading and pitch. An image array without rows is not wanted."""
    film = cameras.film
    for row in rows:
        stage = cameras.stages[slots[row]]
        view = _aim(film, stage, poses[row], len(semantic) > 0, len(rgb) > 0)
        _clear(film, stage, view)
        for layer, root in enumerate((stage.walls, stage.objects, stage.floors)):
            if layer == 2:  # the rooms' floors come last, as they are only for show
                if len(depth):
                    write_depth(film, depth[row])
                if view.labelled:
                    write_semantic(film, semantic[row])
                if not view.painted:
                    break
            draw_tree(film, stage, view, root, layer == 0)
        if view.painted:
            write_rgb(film, view, rgb[row])
