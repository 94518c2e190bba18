"""What is seen of a scene, as upright boxes with colours. Cameras and exported meshes share them.

Each category of object has a shape: a few boxes that share out the object's own box.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.categories import FIRST_OBJECT, WALL, category_id, category_name
from hogwild_envs.scenes.scene import Colour, Floats, Scene, Surface

TEXTURES = ("plain", "stripes", "brick", "wood", "carpet", "tile", "concrete", "grain", "leaves")
BARE_WALL = Surface(colour=(226, 221, 210))
BARE_FLOOR = Surface(colour=(168, 146, 118), texture="wood")
CEILING_SURFACE = Surface(colour=(242, 242, 240))

# A wall is this thick, to its left, so that each of two walls back to back shows on its own side.
SKIN_M = 2e-4
_LIGHT_RAD = 0.3
_THICKEST_WALL_M = 0.8


class PartMaterial(NamedTuple):
    """A part's colour is `share` of its object's colour, plus `added`."""

    share: float
    added: Colour = (0, 0, 0)
    texture: str = "plain"


OWN = PartMaterial(1.0)
DARK = PartMaterial(0.72)
PALE = PartMaterial(0.75, (62, 62, 62))
WOOD = PartMaterial(1.0, texture="grain")
CLOTH = PartMaterial(1.0, texture="carpet")
DARK_CLOTH = PartMaterial(0.85, texture="carpet")
LEAVES = PartMaterial(1.0, texture="leaves")
LINEN = PartMaterial(0.0, (240, 238, 232))
BLACK = PartMaterial(0.0, (28, 28, 32))
STEEL = PartMaterial(0.0, (176, 180, 186))
GLASS = PartMaterial(0.0, (168, 204, 226))
SCREEN = PartMaterial(0.0, (24, 36, 58))
TIMBER = PartMaterial(0.0, (104, 74, 48))
CLAY = PartMaterial(0.0, (168, 98, 66))

Span = tuple[float, float]
ALL = (0, 100)


class Part(NamedTuple):
    """Spans are percentages of the object's box: left to right, back to front, bottom to top."""

    x: Span
    y: Span
    z: Span
    material: PartMaterial = OWN
    turned: bool = False  # shrunk to the square that stands on its corner in those spans


Shape = tuple[Part, ...]


def _post(width: float, z: Span, material: PartMaterial = OWN, *, turned: bool = False) -> Part:
    middle = (50 - width / 2, 50 + width / 2)
    return Part(middle, middle, z, material, turned)


def _pair(x: Span, y: Span, z: Span, material: PartMaterial = OWN) -> Shape:
    """A part and its mirror image."""
    return Part(x, y, z, material), Part((100 - x[1], 100 - x[0]), y, z, material)


def _legs(width: float, depth: float, top: float, material: PartMaterial = DARK) -> Shape:
    x, z = (2, 2 + width), (0, top)
    return *_pair(x, (2, 2 + depth), z, material), *_pair(x, (98 - depth, 98), z, material)


def _fronted(material: PartMaterial, *fronts: tuple[Span, Span, PartMaterial]) -> Shape:
    """A body with drawers, doors or controls, each given by its x and z."""
    return Part(ALL, (0, 96), ALL, material), *(Part(x, (96, 100), z, front) for x, z, front in fronts)


def _basin(x: Span, y: Span, z: Span, rim: float) -> Shape:
    inner = (x[0] + rim, x[1] - rim)
    ends = Part(inner, (y[0], y[0] + 12), z), Part(inner, (y[1] - 12, y[1]), z)
    return *_pair((x[0], inner[0]), y, z), *ends


def _seat(arm: float) -> Shape:
    inner = (arm, 100 - arm)
    return (
        Part(inner, (0, 96), (0, 30), DARK_CLOTH),
        Part(inner, (26, 100), (30, 52), CLOTH),
        Part(inner, (0, 26), (30, 100), CLOTH),
        *_pair((0, arm), ALL, (0, 72), DARK_CLOTH),
    )


def _shelves(inner: Span, y: Span, *bottoms: float) -> Shape:
    return tuple(Part(inner, y, (bottom, bottom + 3), WOOD) for bottom in bottoms)


def _drawers(*spans: Span) -> Shape:
    return _fronted(DARK, *(((5, 95), z, WOOD) for z in spans))


BLOCK = (Part(ALL, ALL, ALL),)
_TABLE = (Part(ALL, ALL, (93, 100), WOOD), *_legs(5, 8, 93))
_LOW_TABLE = (Part(ALL, ALL, (86, 100), WOOD), *_legs(8, 12, 86))
_WASHER = _fronted(OWN, ((24, 76), (26, 64), SCREEN), ((6, 94), (84, 95), STEEL))
_BOTTLE = (_post(100, (0, 62)), _post(40, (62, 100), DARK))
_BOWL = (_post(60, (0, 40), DARK), _post(100, (40, 100)))
_CUP = (Part((0, 76), (12, 88), ALL), Part((76, 100), (42, 58), (25, 80), DARK))
_STICK = (_post(100, (0, 14)), _post(24, (14, 100), DARK))

_SHAPES: dict[str, Shape] = {
    "armchair": _seat(18),
    "bathtub": (Part(ALL, ALL, (0, 30), DARK), *_basin(ALL, ALL, (30, 100), 6)),
    "bed": (
        Part(ALL, (4, 100), (0, 40), TIMBER),
        Part(ALL, (0, 4), ALL, TIMBER),
        Part((2, 98), (4, 26), (40, 96), LINEN),
        Part(ALL, (26, 99), (40, 100), CLOTH),
    ),
    "bench": (Part(ALL, ALL, (86, 100), WOOD), *_pair((6, 12), (6, 94), (0, 86), DARK)),
    "bin": (_post(86, (0, 88)), _post(100, (88, 100), DARK)),
    "book": (Part(ALL, ALL, (0, 20)), Part((0, 96), (3, 97), (20, 80), LINEN), Part(ALL, ALL, (80, 100))),
    "bookshelf": (
        *_pair((0, 4), ALL, ALL, WOOD),
        Part((4, 96), (0, 8), ALL, DARK),
        *_shelves((4, 96), (8, 100), 0, 25, 49, 73, 97),
    ),
    "bottle": _BOTTLE,
    "bowl": _BOWL,
    "cabinet": _fronted(DARK, ((3, 49), (8, 94), WOOD), ((51, 97), (8, 94), WOOD)),
    "car": (
        Part((2, 98), ALL, (16, 60)),
        Part((8, 92), (14, 68), (60, 94), SCREEN),
        Part((7, 93), (13, 69), (94, 100)),
        *_pair((0, 14), (10, 25), (0, 40), BLACK),
        *_pair((0, 14), (74, 89), (0, 40), BLACK),
    ),
    "chair": (Part(ALL, ALL, (44, 52), WOOD), Part(ALL, (0, 12), (52, 100), WOOD), *_legs(10, 10, 44)),
    "clothes_dryer": _WASHER,
    "coffee_table": _LOW_TABLE,
    "counter": (
        Part(ALL, (0, 84), (0, 10), BLACK),
        Part(ALL, (0, 94), (10, 94), WOOD),
        Part(ALL, ALL, (94, 100), PALE),
    ),
    "crate": (_post(94, (0, 88), WOOD), _post(100, (88, 100), DARK)),
    "cup": _CUP,
    "desk": (
        Part(ALL, ALL, (94, 100), WOOD),
        Part((0, 4), (2, 98), (0, 94), DARK),
        Part((70, 100), (2, 96), (0, 94), WOOD),
        Part((4, 70), (2, 6), (50, 94), DARK),
    ),
    "dining_table": _TABLE,
    "dresser": _drawers((6, 33), (37, 64), (68, 95)),
    "floor_lamp": (_post(70, (0, 3), DARK), _post(12, (3, 78), DARK), _post(100, (78, 100))),
    "footstool": _LOW_TABLE,
    "fridge": (
        Part(ALL, (0, 88), ALL, DARK),
        Part(ALL, (88, 95), (3, 63)),
        Part(ALL, (88, 95), (65, 100)),
        Part((8, 14), (95, 100), (36, 60), STEEL),
        Part((8, 14), (95, 100), (68, 84), STEEL),
    ),
    "kettle": (_post(76, (0, 76)), Part((10, 90), (44, 56), (76, 100), BLACK), Part(ALL, (42, 58), (50, 68))),
    "lamp": (_post(60, (0, 10), DARK), _post(18, (10, 52), DARK), _post(100, (52, 100))),
    "laptop": (
        Part(ALL, ALL, (0, 8)),
        Part(ALL, (0, 6), (8, 100)),
        Part((5, 95), (6, 8), (16, 94), GLASS),
    ),
    "microwave": _fronted(OWN, ((5, 72), (14, 86), SCREEN), ((79, 95), (14, 86), STEEL)),
    "mug": _CUP,
    "nightstand": _drawers((10, 50), (56, 92)),
    "ottoman": (Part(ALL, ALL, (20, 100), CLOTH), *_legs(10, 10, 20, TIMBER)),
    "painting": (Part(ALL, (0, 80), ALL, TIMBER), Part((7, 93), (80, 100), (7, 93), LEAVES)),
    "pillow": (Part(ALL, ALL, (20, 80), CLOTH), _post(84, ALL, CLOTH)),
    "plant": (
        _post(50, (0, 24), CLAY),
        _post(10, (24, 40), TIMBER),
        _post(100, (34, 62), LEAVES, turned=True),
        Part(ALL, (28, 72), (50, 72), LEAVES),
        Part((28, 72), ALL, (58, 82), LEAVES),
        _post(64, (72, 100), LEAVES, turned=True),
    ),
    "plunger": _STICK,
    "shelf": (*_pair((0, 3), ALL, ALL, DARK), *_shelves((3, 97), ALL, 10, 39, 68, 97)),
    "shower": (
        Part(ALL, ALL, (0, 6)),
        Part(ALL, (0, 4), (6, 100), PartMaterial(1.0, texture="tile")),
        *_pair((0, 3), (4, 100), (6, 100), GLASS),
        Part((47, 53), (4, 9), (45, 90), STEEL),
        Part((38, 62), (4, 40), (90, 93), STEEL),
    ),
    "side_table": _LOW_TABLE,
    "sink": (
        Part((34, 66), (4, 56), (0, 70)),
        Part(ALL, ALL, (70, 76), DARK),
        *_basin(ALL, ALL, (76, 90), 10),
        Part((45, 55), (2, 36), (90, 100), STEEL),
    ),
    "soap_bottle": _BOTTLE,
    "sofa": _seat(9),
    "spray_bottle": _BOTTLE,
    "statue": (_post(100, (0, 14), DARK), _post(64, (14, 74), turned=True), _post(36, (74, 100))),
    "stool": (Part(ALL, ALL, (90, 100), WOOD), *_legs(12, 12, 90)),
    "stove": (
        Part(ALL, (0, 96), (0, 97)),
        _post(88, (97, 100), BLACK),
        Part((12, 88), (96, 98), (22, 66), SCREEN),
        Part((8, 92), (96, 100), (74, 80), STEEL),
    ),
    "toilet": (
        Part(ALL, (0, 28), (46, 100)),
        Part((22, 78), (8, 82), (0, 32)),
        Part((4, 96), (20, 100), (32, 52)),
        Part((24, 76), (42, 88), (52, 53), GLASS),
    ),
    "toolbox": (Part(ALL, ALL, (0, 78)), Part((28, 72), (42, 58), (78, 100), BLACK)),
    "tv": (
        Part((30, 70), ALL, (0, 4)),
        Part((45, 55), (30, 60), (4, 12)),
        Part(ALL, (25, 70), (12, 100)),
        Part((3, 97), (70, 76), (17, 95), SCREEN),
    ),
    "tv_stand": (
        Part(ALL, ALL, (90, 100), WOOD),
        Part((30, 70), ALL, (0, 14), WOOD),
        Part((30, 70), (0, 6), (14, 90), DARK),
        *_pair((0, 30), (0, 98), (0, 90), WOOD),
    ),
    "vacuum_cleaner": _STICK,
    "vase": (_post(100, (0, 60)), _post(50, (60, 88)), _post(76, (88, 100), DARK)),
    "wardrobe": (
        Part(ALL, (0, 92), ALL, DARK),
        *_pair((2, 49), (92, 96), (4, 98), WOOD),
        *_pair((43, 46), (96, 100), (44, 58), STEEL),
    ),
    "washing_machine": _WASHER,
    "window": (Part(ALL, (10, 90), ALL, LINEN), *_pair((5, 48), ALL, (6, 94), GLASS)),
    "wine_bottle": _BOTTLE,
    "workbench": (Part(ALL, ALL, (90, 100), WOOD), _post(90, (20, 24), WOOD), *_legs(6, 12, 90)),
    # A box that is too high for the usual shape takes in something that rises behind it.
    "high bed": (
        Part(ALL, (5, 100), (0, 24), TIMBER),
        Part(ALL, (0, 5), ALL, TIMBER),
        Part((2, 98), (5, 26), (24, 54), LINEN),
        Part(ALL, (26, 99), (24, 56), CLOTH),
    ),
}
_HIGH_BED_M = 0.75

SHAPES = (BLOCK, *_SHAPES.values())  # each of at most eight parts, which the cameras cull in one packet
_NUMBERS = {name: number for number, name in enumerate(_SHAPES, 1)}


def shape_number(category: str, height_m: float) -> int:
    """An index into SHAPES. A category without a shape of its own fills its box."""
    return _NUMBERS.get("high bed" if category == "bed" and height_m > _HIGH_BED_M else category, 0)


class Solids(NamedTuple):
    """Upright boxes, a row each."""

    centres: Floats  # [N, 3]
    halves: Floats  # [N, 3]: half the size along its own x, y and z
    yaws_rad: Floats  # [N]
    colours: Floats  # [N, 3], from 0 to 255
    textures: NDArray[np.int64]  # [N]: index into TEXTURES
    labels: NDArray[np.int64]  # [N, 2]: category, instance

    def take(self, rows: NDArray[Any]) -> "Solids":
        return Solids(*(field[rows] for field in self))


def texture_number(name: str) -> int:
    return TEXTURES.index(name) if name in TEXTURES else 0


def surface_looks(
    surfaces: Sequence[Surface], chosen: Any, bare: Surface
) -> tuple[Floats, NDArray[np.int64]]:
    """The colours and textures of the chosen surfaces; NO_INDEX chooses `bare`."""
    known = [*surfaces, bare]
    colours = np.array([surface.colour for surface in known], np.float64)
    return colours[chosen], np.array([texture_number(surface.texture) for surface in known])[chosen]


def main_direction_rad(scene: Scene) -> float:
    """The direction that most walls run along or across. Light and floorboards follow it."""
    runs = (scene.walls.segments[:, 2:] - scene.walls.segments[:, :2]) @ np.array([1, 1j])
    return float(np.angle(np.sum(abs(runs) ** 2 * np.exp(4j * np.angle(runs))))) / 4


def face_colours(solids: Solids, direction_rad: float) -> NDArray[np.uint8]:
    """[N, 3, 3]: the shaded colour of the two faces across each of a box's own axes."""
    lit = np.cos(solids.yaws_rad - direction_rad - _LIGHT_RAD) ** 2
    shades = np.stack([0.74 + 0.18 * lit, 0.92 - 0.18 * lit, np.ones_like(lit)], axis=1)
    return (shades[:, :, None] * solids.colours[:, None] + 0.5).clip(0, 255).astype(np.uint8)


def _lintel_depths_m(scene: Scene, middles: NDArray[Any], lefts: NDArray[Any]) -> Floats:
    """How far left of each wall is the middle of the door under it, if any. Filling that gives a soffit."""
    depths_m, bottoms_m = np.zeros(len(middles)), scene.walls.heights_m[:, 0]
    raised = np.flatnonzero(bottoms_m > 0)
    doors = np.array([(*door.segment, door.height_m) for door in scene.doors]).reshape(-1, 5)
    offsets = (doors[:, :4] @ np.array([0.5, 0.5j, 0.5, 0.5j]) - middles[raised, None]) / lefts[raised, None]
    is_under = (abs(offsets.imag) < 0.01) & (abs(doors[:, 4] - bottoms_m[raised, None]) < 0.01)
    lintels, under = np.nonzero(is_under & (abs(offsets.real) < _THICKEST_WALL_M / 2))
    depths_m[raised[lintels]] = offsets.real[lintels, under]
    return depths_m


def wall_solids(scene: Scene) -> Solids:
    walls = scene.walls
    starts, ends = np.ascontiguousarray(walls.segments, np.float64).view(np.complex128).T
    runs, (bottoms_m, tops_m) = ends - starts, walls.heights_m.T
    yaws_rad = np.angle(runs)
    middles, lefts = starts + runs / 2, 1j * np.exp(1j * yaws_rad)
    backs_m = _lintel_depths_m(scene, middles, lefts)
    left_m, right_m = np.maximum(backs_m, SKIN_M), np.minimum(backs_m, 0)
    middles += (left_m + right_m) / 2 * lefts
    return Solids(
        np.stack([middles.real, middles.imag, (bottoms_m + tops_m) / 2], axis=1),
        # Walls overlap at their ends, so that no ray slips through a joint.
        np.stack([abs(runs) / 2 + SKIN_M, (left_m - right_m) / 2, (tops_m - bottoms_m) / 2], axis=1),
        yaws_rad,
        *surface_looks(scene.surfaces, walls.surfaces, BARE_WALL),
        np.full((len(runs), 2), WALL),
    ).take((runs != 0) & (tops_m > bottoms_m))


def object_solids(scene: Scene) -> Solids:
    """Each object's whole box."""
    rows = [
        (*o.centre, (o.bottom_m + o.top_m) / 2, *o.size_m, o.top_m - o.bottom_m, o.yaw_rad, *o.colour)
        for o in scene.objects
    ]
    table = np.array(rows, np.float64).reshape(-1, 10)
    labels = [(category_id(o.category), instance) for instance, o in enumerate(scene.objects, FIRST_OBJECT)]
    return Solids(
        table[:, :3],
        np.maximum(abs(table[:, 3:6]), SKIN_M) / 2,
        table[:, 6],
        table[:, 7:],
        np.zeros(len(table), np.int64),
        np.array(labels, np.int64).reshape(-1, 2),
    )


_PARTS = list(itertools.chain(*SHAPES))
_COUNTS = np.array([len(shape) for shape in SHAPES])
_SPANS = np.array([(part.x, part.y, part.z) for part in _PARTS]) / 50 - 1
_MIDDLES, _SHARES = _SPANS.mean(axis=2), np.ptp(_SPANS, axis=2) / 2
_TURNED = np.array([part.turned for part in _PARTS])
_TINTS = np.array([(part.material.share, *part.material.added) for part in _PARTS])
_PART_TEXTURES = np.array([TEXTURES.index(part.material.texture) for part in _PARTS])


def part_solids(scene: Scene, objects: Solids) -> Solids:
    """The parts of `object_solids(scene)`, object by object."""
    numbers = [shape_number(category_name(o.category), o.top_m - o.bottom_m) for o in scene.objects]
    shapes = np.array(numbers, np.int64)
    counts = _COUNTS[shapes]
    parts = np.arange(counts.sum()) + np.repeat(_COUNTS.cumsum()[shapes] - counts.cumsum(), counts)
    whole = objects.take(np.repeat(np.arange(len(shapes)), counts))

    offsets, halves, turned = _MIDDLES[parts] * whole.halves, _SHARES[parts] * whole.halves, _TURNED[parts]
    across = (offsets[:, 0] + 1j * offsets[:, 1]) * np.exp(1j * whole.yaws_rad)
    offsets[:, 0], offsets[:, 1] = across.real, across.imag
    halves[turned, :2] = halves[turned, :2].min(axis=1, keepdims=True) / np.sqrt(2)
    return Solids(
        whole.centres + offsets,
        halves,
        whole.yaws_rad + turned * np.pi / 4,
        whole.colours * _TINTS[parts, :1] + _TINTS[parts, 1:],
        _PART_TEXTURES[parts],
        whole.labels,
    )
