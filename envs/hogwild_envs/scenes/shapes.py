"""What each category looks like: a few boxes that share out its object's box."""

from typing import NamedTuple

from hogwild_envs.scenes.scene import Colour

MAX_PARTS = 8  # cameras cull an object's parts in one packet


class Finish(NamedTuple):
    """A part's colour is `share` of its object's colour, plus `added`."""

    share: float
    added: Colour = (0, 0, 0)
    texture: str = "plain"


OWN = Finish(1.0)
DARK = Finish(0.72)
PALE = Finish(0.75, (62, 62, 62))
WOOD = Finish(1.0, texture="grain")
CLOTH = Finish(1.0, texture="carpet")
DARK_CLOTH = Finish(0.85, texture="carpet")
LEAVES = Finish(1.0, texture="leaves")
LINEN = Finish(0.0, (240, 238, 232))
BLACK = Finish(0.0, (28, 28, 32))
STEEL = Finish(0.0, (176, 180, 186))
GLASS = Finish(0.0, (168, 204, 226))
SCREEN = Finish(0.0, (24, 36, 58))
TIMBER = Finish(0.0, (104, 74, 48))
CLAY = Finish(0.0, (168, 98, 66))

Span = tuple[float, float]
ALL = (0, 100)


class Part(NamedTuple):
    """Spans are percentages of the object's box: left to right, back to front, bottom to top."""

    x: Span
    y: Span
    z: Span
    finish: Finish = OWN
    turned: bool = False  # shrunk to the square that stands on its corner in those spans


Shape = tuple[Part, ...]


def _post(width: float, z: Span, finish: Finish = OWN, *, turned: bool = False) -> Part:
    middle = (50 - width / 2, 50 + width / 2)
    return Part(middle, middle, z, finish, turned)


def _pair(x: Span, y: Span, z: Span, finish: Finish = OWN) -> Shape:
    """A part and its mirror image."""
    return Part(x, y, z, finish), Part((100 - x[1], 100 - x[0]), y, z, finish)


def _legs(width: float, depth: float, top: float, finish: Finish = DARK) -> Shape:
    x, z = (2, 2 + width), (0, top)
    return *_pair(x, (2, 2 + depth), z, finish), *_pair(x, (98 - depth, 98), z, finish)


def _fronted(finish: Finish, *fronts: tuple[Span, Span, Finish]) -> Shape:
    """A body with drawers, doors or controls, each given by its x and z."""
    return Part(ALL, (0, 96), ALL, finish), *(Part(x, (96, 100), z, front) for x, z, front in fronts)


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
        Part(ALL, (0, 4), (6, 100), Finish(1.0, texture="tile")),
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

SHAPES = (BLOCK, *_SHAPES.values())
_NUMBERS = {name: number for number, name in enumerate(_SHAPES, 1)}


def shape_number(category: str, height_m: float) -> int:
    """An index into SHAPES. A category without a shape of its own fills its box."""
    return _NUMBERS.get("high bed" if category == "bed" and height_m > _HIGH_BED_M else category, 0)
