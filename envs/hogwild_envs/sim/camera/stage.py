"""A scene made ready for cameras: trees of boxes, eight to a packet.

A box either is solid or bounds another packet. An object's box bounds the packet of its parts.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from hogwild_envs.categories import FIRST_OBJECT, FLOOR, WALL
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.scene import NO_INDEX, Floats, Scene, Surface
from hogwild_envs.scenes.solids import (
    BARE_FLOOR,
    SKIN_M,
    Solids,
    face_colours,
    main_direction_rad,
    object_solids,
    part_solids,
    surface_looks,
    texture_number,
    wall_solids,
)
from hogwild_envs.sim.bundle import Bundle, IntRows, SingleRows
from hogwild_envs.sim.camera.textures import texture_atlas

# The SIMD lanes of the cameras: the boxes of a packet, or a run of pixels. More would mostly be empty.
WIDTH = 8

# A packet's rows in `Stage.boxes` and in `Stage.words`.
CENTRE, HALF, COS, SIN, BOX_ROWS = 0, 3, 6, 7, 8
CHILD, LABEL, PAINT, WORD_ROWS = 0, 1, 2, 5
SOLID = -1  # in place of a child
NO_TREE = -1

# A label is a pixel of the semantic image. A paint is red, green, blue, and then these.
TEXTURE_SHIFT, RUNS_ALONG_Y_SHIFT, IS_FLAT_SHIFT = 24, 30, 31
TEXTURE_MASK = 15
WALL_LABEL = WALL | WALL << 16
MAX_OBJECTS = 2**15 - FIRST_OBJECT


@dataclass(frozen=True, eq=False)
class Stage(Bundle):
    # Its frame starts among the walls, which keeps float32 precise, and is turned to fit them.
    origin_x: float
    origin_y: float
    direction_rad: float
    ceiling_m: float
    boxes: SingleRows  # [packets * BOX_ROWS, WIDTH]; spare lanes are NaN
    words: IntRows  # [packets * WORD_ROWS, WIDTH]; a paint for the faces across each of a box's axes
    # The packet at the root of each tree, or NO_TREE.
    walls: int  # those that reach from the floor to the ceiling
    objects: int  # and the other walls
    floors: int  # thin slabs that give rooms their own surfaces


def _paints(colours: NDArray[Any], textures: Any) -> NDArray[np.int64]:
    gains = np.minimum(texture_atlas().gains[textures], 255 / colours.max(axis=-1).clip(min=1))
    channels = np.rint(colours * gains[..., None]).astype(np.int64)
    return channels @ np.array([1, 1 << 8, 1 << 16]) + (textures << TEXTURE_SHIFT)


def flat_paint(surface: Surface) -> int:
    return int(_paints(np.array(surface.colour), texture_number(surface.texture))) - (1 << IS_FLAT_SHIFT)


def build_stage(scene: Scene) -> Stage:
    if len(scene.objects) > MAX_OBJECTS:
        raise InputError(f"Scene {scene.name!r} has more than {MAX_OBJECTS:,} objects; remove some.")
    walls, objects = wall_solids(scene), object_solids(scene)
    middles = np.concatenate([walls.centres, objects.centres])
    origin = complex(*middles[:, :2].mean(axis=0)) if len(middles) else 0j
    packer = _Packer(origin, main_direction_rad(scene))
    bottoms_m, tops_m = walls.centres[:, 2] - walls.halves[:, 2], walls.centres[:, 2] + walls.halves[:, 2]
    is_full = (bottoms_m < SKIN_M) & (tops_m > scene.ceiling_m - SKIN_M)
    wall_boxes, wall_words = packer.columns(walls)
    boxes, words = _with_parts(packer, objects, part_solids(scene, objects))
    roots = [
        packer.add_tree(wall_boxes[is_full], wall_words[is_full]),
        packer.add_tree(np.vstack([wall_boxes[~is_full], boxes]), np.vstack([wall_words[~is_full], words])),
        packer.add_tree(*packer.columns(_floor_slabs(scene, packer.direction_rad))),
    ]
    return Stage(
        origin.real,
        origin.imag,
        packer.direction_rad,
        scene.ceiling_m,
        np.concatenate(packer.boxes).reshape(-1, WIDTH),
        np.concatenate(packer.words).reshape(-1, WIDTH),
        *roots,
    )


class _Packer:
    def __init__(self, origin: complex, direction_rad: float) -> None:
        self.origin, self.direction_rad = origin, direction_rad
        self.boxes = [np.zeros((0, BOX_ROWS, WIDTH), np.float32)]
        self.words = [np.zeros((0, WORD_ROWS, WIDTH), np.int32)]

    def columns(self, solids: Solids) -> tuple[Floats, NDArray[np.int64]]:
        """The boxes [N, BOX_ROWS] and words [N, WORD_ROWS] of solids."""
        x, y, z = solids.centres.T
        centres = (x + 1j * y - self.origin) * np.exp(-1j * self.direction_rad)
        cos, sin = np.cos(solids.yaws_rad - self.direction_rad), np.sin(solids.yaws_rad - self.direction_rad)
        is_along_x = abs(cos) > abs(sin)
        paints = _paints(face_colours(solids, self.direction_rad), solids.textures[:, None])
        paints[:, :2] += np.column_stack([is_along_x, ~is_along_x]) << RUNS_ALONG_Y_SHIFT
        paints[:, 2] -= 1 << IS_FLAT_SHIFT
        return (
            np.column_stack([centres.real, centres.imag, z, solids.halves, cos, sin]),
            np.column_stack([np.full(len(z), SOLID), solids.labels @ np.array([1, 1 << 16]), paints]),
        )

    def add_packets(self, boxes: Floats, words: NDArray[np.int64], groups: NDArray[Any]) -> NDArray[np.int64]:
        """Make a packet of each group, and return their numbers. `groups` counts up from zero."""
        count, first = groups[-1] + 1, sum(map(len, self.boxes))
        lanes = np.arange(len(groups)) - np.searchsorted(groups, groups)
        self.boxes.append(np.full((count, BOX_ROWS, WIDTH), np.nan, np.float32))
        self.words.append(np.zeros((count, WORD_ROWS, WIDTH), np.int32))
        self.boxes[-1][groups, :, lanes], self.words[-1][groups, :, lanes] = boxes, words
        return first + np.arange(count)

    def add_tree(self, boxes: Floats, words: NDArray[np.int64]) -> int:
        if not len(boxes):
            return NO_TREE
        order, groups = _neighbourhoods(boxes[:, :2])
        boxes, words = boxes[order], words[order]
        while len(packets := self.add_packets(boxes, words, groups)) > 1:
            boxes, words = _bounds(boxes, groups), np.zeros((len(packets), WORD_ROWS), np.int64)
            words[:, CHILD] = packets
            groups = np.arange(len(packets)) // WIDTH
        return int(packets[0])


def _neighbourhoods(points: Floats) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Halve the points along their wider axis until each group fits a packet: their order and groups."""
    count = len(points)
    order, places = np.arange(count), np.arange(count)
    depth = max(0, math.ceil(math.log2(count / WIDTH)))
    x, y = ((points - points.min(axis=0)) / (2 * np.ptp(points) + 1)).T
    for level in range(depth):
        groups = (places << level) // count
        starts = np.searchsorted(groups, places[: 1 << level])
        wide, deep = (np.maximum.reduceat(v, starts) - np.minimum.reduceat(v, starts) for v in (x, y))
        ranks = np.argsort(groups + np.where((wide > deep)[groups], x, y))
        order, x, y = order[ranks], x[ranks], y[ranks]
    return order, (places << depth) // count


def _bounds(boxes: Floats, groups: NDArray[np.int64]) -> Floats:
    centres, halves = boxes[:, CENTRE : CENTRE + 3], boxes[:, HALF : HALF + 3]
    reach = halves + SKIN_M
    reach[:, :2] = reach[:, :2] * abs(boxes[:, [COS]]) + reach[:, 1::-1] * abs(boxes[:, [SIN]])
    starts = np.searchsorted(groups, np.arange(groups[-1] + 1))
    low, high = np.minimum.reduceat(centres - reach, starts), np.maximum.reduceat(centres + reach, starts)
    return np.column_stack([(low + high) / 2, (high - low) / 2, np.ones(len(low)), np.zeros(len(low))])


def _with_parts(packer: _Packer, objects: Solids, parts: Solids) -> tuple[Floats, NDArray[np.int64]]:
    boxes, words = packer.columns(objects)
    owners = parts.labels[:, 1] - FIRST_OBJECT
    has_parts = np.bincount(owners, minlength=len(boxes)) > 1  # the only shape of one part is the box itself
    if has_parts.any():
        kept = has_parts[owners]
        groups = has_parts.cumsum()[owners[kept]] - 1
        words[has_parts, CHILD] = packer.add_packets(*packer.columns(parts.take(kept)), groups)
    return boxes, words


def _floor_slabs(scene: Scene, direction_rad: float) -> Solids:
    """Rectangles that cover each room, exactly where its walls meet at right angles."""
    turn = np.exp(1j * direction_rad)
    rectangles, surfaces = [], []
    for room in scene.rooms:
        if room.floor_surface != NO_INDEX and len(room.outline) > 2:
            points = room.outline @ np.array([1, 1j]) / turn
            cover = _cover(np.column_stack([points.real, points.imag]))
            rectangles += cover
            surfaces += [room.floor_surface] * len(cover)
    low, high = np.array(rectangles, np.float64).reshape(-1, 4).view(np.complex128).T
    middles, halves, count = (low + high) / 2 * turn, (high - low) / 2, len(low)
    return Solids(
        np.column_stack([middles.real, middles.imag, np.zeros(count)]),
        np.column_stack([halves.real, halves.imag, np.full(count, SKIN_M)]),
        np.full(count, direction_rad),
        *surface_looks(scene.surfaces, np.array(surfaces, np.int64), BARE_FLOOR),
        np.full((count, 2), FLOOR),
    )


def _cover(outline: Floats) -> list[list[float]]:
    """The bounds of the pieces between the cuts across x at the outline's corners."""
    low, high = outline.min(axis=0), outline.max(axis=0)
    cuts = np.unique(outline[:, 0].round(3))
    if len(outline) == 4 and len(cuts) == 2:
        return [[*low, *high]]
    strips = shapely.box(cuts[:-1] + 1e-3, low[1], cuts[1:] - 1e-3, high[1])
    pieces = shapely.get_parts(shapely.intersection(shapely.make_valid(shapely.Polygon(outline)), strips))
    return (shapely.bounds(pieces[shapely.area(pieces) > 0]) + np.array([-2e-3, 0, 2e-3, 0])).tolist()
