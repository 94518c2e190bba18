"""Cameras for a batch of agents, and the kernel that renders their pictures."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hogwild_envs.categories import CEILING, FLOOR, NOTHING
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.sim.bundle import Bundle, BundleTable, DoubleRows, Ints, lean_kernel
from hogwild_envs.sim.camera.framebuffer import (
    AHEAD,
    BACKDROP,
    HUGE,
    PER_AHEAD,
    TINY_M,
    UP,
    CameraView,
    Framebuffer,
    element,
    inlined,
    load,
    new_framebuffer,
    store,
    write_depth,
    write_rgb,
    write_semantic,
)
from hogwild_envs.sim.camera.pinhole import CameraSettings
from hogwild_envs.sim.camera.raster import draw_tree
from hogwild_envs.sim.camera.stage import WALL_LABEL, Stage, build_stage
from hogwild_envs.sim.lanes import (
    larger,
    where,
)

FAR_PLANE_M = 20_000.0
_LEVEL_RAD = 1e-7  # looking up and then down again may leave this much

# The channels and type of each kind of image.
IMAGES: dict[str, tuple[int, type]] = {
    "depth": (1, np.float32),
    "rgb": (3, np.uint8),
    "semantic": (2, np.int16),
}


@dataclass(frozen=True, eq=False)
class _Renderer(Bundle):
    frame: Framebuffer
    stages: BundleTable[Stage]


class Camera:
    """Draws agents' views of the stages in its slots. It serves one thread at a time."""

    def __init__(self, settings: CameraSettings, slots: int) -> None:
        self.settings = settings
        self.stages: BundleTable[Stage] = BundleTable(slots)
        self._renderer = _Renderer(new_framebuffer(settings), self.stages)
        self._no_images = self.new_images(0)

    def new_images(self, count: int, kinds: Iterable[str] = IMAGES) -> dict[str, NDArray[Any]]:
        size = (count, self.settings.height, self.settings.width)
        return {kind: np.zeros((*size, IMAGES[kind][0]), IMAGES[kind][1]) for kind in kinds}

    def render(
        self,
        slots: ArrayLike,
        x: ArrayLike,
        y: ArrayLike,
        heading_rad: ArrayLike,
        pitch_rad: ArrayLike | None = None,
        rows: ArrayLike | None = None,
        *,
        depth: NDArray[np.float32] | None = None,
        rgb: NDArray[np.uint8] | None = None,
        semantic: NDArray[np.int16] | None = None,
    ) -> None:
        """Draw `rows`, or else all, of the images given. Slots and poses are [B], images [B, H, W, C].

        `pitch_rad` is added to the settings' pitch.
        """
        slots = np.array(slots, np.int64)
        count = len(slots)
        rows = np.arange(count) if rows is None else np.array(rows, np.int64)
        poses = np.empty((count, 4))
        poses[:, 0], poses[:, 1], poses[:, 2] = x, y, heading_rad
        poses[:, 3] = 0 if pitch_rad is None else pitch_rad
        # The kernel checks nothing.
        for slot in set(slots[rows].tolist()):
            if slot < 0:
                raise IndexError(f"there is no slot {slot}")
            self.stages[slot]  # raises if it is empty
        images = self._checked("depth", depth, count), self._checked("rgb", rgb, count)
        _render_batch(self._renderer, rows, slots, poses, *images, self._checked("semantic", semantic, count))

    def _checked(self, kind: str, images: NDArray[Any] | None, count: int) -> NDArray[Any]:
        empty = self._no_images[kind]
        if images is None:
            return empty
        shape, flags = (count, *empty.shape[1:]), images.flags
        if (
            images.shape != shape
            or images.dtype != empty.dtype
            or not (flags.c_contiguous and flags.writeable)
        ):
            raise ValueError(f"{kind} has to be a contiguous, writable {empty.dtype} array of shape {shape}")
        return images


def render_view(
    scene: Scene, settings: CameraSettings, x: float, y: float, heading_rad: float, pitch_rad: float = 0.0
) -> dict[str, NDArray[Any]]:
    """The depth, rgb and semantic images [H, W, C] from one pose."""
    camera = Camera(settings, slots=1)
    camera.stages[0] = build_stage(scene)
    images = camera.new_images(1)
    camera.render([0], x, y, heading_rad, pitch_rad, **images)
    return {kind: image[0] for kind, image in images.items()}


@inlined
def _camera_view(frame: Framebuffer, stage: Stage, pose: Any, labelled: bool, painted: bool) -> CameraView:
    x, y = pose[0] - stage.origin_x, pose[1] - stage.origin_y
    cos, sin = math.cos(stage.direction_rad), math.sin(stage.direction_rad)
    heading_rad, pitch_rad = pose[2] - stage.direction_rad, pose[3] + frame.pitch_rad
    cos_pitch, sin_pitch = (
        (math.cos(pitch_rad), math.sin(pitch_rad)) if abs(pitch_rad) > _LEVEL_RAD else (1.0, 0.0)
    )
    widest = frame.width / 2 / frame.focal_px
    swing = frame.height / 2 / frame.focal_px * abs(sin_pitch)
    most, least = abs(cos_pitch) + swing, cos_pitch - swing
    return CameraView(
        np.float32(x * cos + y * sin),
        np.float32(y * cos - x * sin),
        np.float32(frame.height_m),
        np.float32(math.cos(heading_rad)),
        np.float32(math.sin(heading_rad)),
        np.float32(cos_pitch),
        np.float32(sin_pitch),
        np.float32(1 / math.sqrt(most * most + widest * widest)),
        np.float32(least / math.sqrt(least * least + widest * widest)),
        sin_pitch == 0 and frame.height_m < stage.ceiling_m,
        labelled,
        painted,
    )


@inlined
def _least_nearness(frame: Framebuffer, view: CameraView) -> float:
    """The nearness below which nothing has to be drawn."""
    return 1 / FAR_PLANE_M if view.labelled or view.painted else 0.999 / frame.max_depth_m


@inlined
def _prepare_rows(frame: Framebuffer, stage: Stage, view: CameraView) -> None:
    headroom_m = stage.ceiling_m - frame.height_m
    per_floor, per_ceiling = -1 / frame.height_m, 1 / (headroom_m if abs(headroom_m) > TINY_M else TINY_M)
    least, per_px = _least_nearness(frame, view), 1 / frame.focal_px
    for row in range(frame.height):
        slope = (0.5 * (frame.height - 1) - row) * per_px
        ahead, up = view.cos_pitch - slope * view.sin_pitch, view.sin_pitch + slope * view.cos_pitch
        nearness, category, paint = least, NOTHING, 0
        if up * per_floor > nearness:
            nearness, category, paint = up * per_floor, FLOOR, frame.floor_paint
        if up * per_ceiling > nearness:
            nearness, category, paint = up * per_ceiling, CEILING, frame.ceiling_paint
        rows = frame.rows
        rows[row, AHEAD], rows[row, UP], rows[row, BACKDROP] = ahead, up, nearness
        rows[row, PER_AHEAD] = 1 / ahead if ahead > TINY_M else HUGE
        frame.backdrops[row, 0], frame.backdrops[row, 1] = category | category << 16, paint


@inlined
def _draw_background(frame: Framebuffer, view: CameraView) -> None:
    """Lay down the floor, the ceiling and any walls that have been drawn by column."""
    for strip in range(len(frame.rights)):
        walls, paints = load(frame.horizon, strip), load(frame.wall_paints, strip)
        for row in range(frame.height):
            at, backdrop = strip * frame.height + row, element(frame.rows, row, BACKDROP)
            store(frame.nearness, at, larger(walls, backdrop))
            if view.labelled:
                store(frame.labels, at, where(walls > backdrop, WALL_LABEL, element(frame.backdrops, row, 0)))
            if view.painted:
                store(frame.paints, at, where(walls > backdrop, paints, element(frame.backdrops, row, 1)))


@lean_kernel
def _render_batch(
    renderer: _Renderer, rows: Ints, slots: Ints, poses: DoubleRows, depth: Any, rgb: Any, semantic: Any
) -> None:
    """`poses` is [B, 4]: x, y, heading and pitch. An image array without rows is not wanted."""
    frame = renderer.frame
    for row in rows:
        stage = renderer.stages[slots[row]]
        view = _camera_view(frame, stage, poses[row], len(semantic) > 0, len(rgb) > 0)
        _prepare_rows(frame, stage, view)
        for strip in range(len(frame.rights)):
            store(frame.horizon, strip, np.float32(_least_nearness(frame, view)) if view.by_column else 0)
        if view.by_column:
            draw_tree(frame, stage, view, stage.walls, True)
        _draw_background(frame, view)
        if not view.by_column:
            draw_tree(frame, stage, view, stage.walls, False)
        draw_tree(frame, stage, view, stage.objects, False)
        if len(depth):
            write_depth(frame, depth[row])
        if view.labelled:
            write_semantic(frame, semantic[row])
        if view.painted:
            # The rooms' floors come last, as they must not change the depths.
            draw_tree(frame, stage, view, stage.floors, False)
            write_rgb(frame, view, rgb[row])
