"""Furniture: the sizes and colours of each category, the sets that belong together, and furnishing rooms."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from hogwild_envs.scenes.generator.boxes import Box, CellSpace, HouseFrame
from hogwild_envs.scenes.scene import NO_INDEX, Colour, SceneObject

COLOURS: dict[str, Colour] = {
    "white": (236, 235, 230),
    "grey": (140, 143, 148),
    "black": (42, 42, 46),
    "brown": (128, 88, 56),
    "beige": (214, 192, 156),
    "red": (182, 58, 52),
    "orange": (222, 134, 56),
    "yellow": (226, 196, 78),
    "green": (76, 138, 80),
    "blue": (66, 106, 170),
    "purple": (124, 86, 156),
    "pink": (226, 156, 172),
}
_ANY = tuple(COLOURS)
_WOOD = ("brown", "brown", "beige", "white", "black", "grey")
_APPLIANCE = ("white", "white", "grey", "black")
_CERAMIC = ("white", "white", "white", "beige")
_DEVICE = ("black", "black", "grey")

Range = tuple[float, float]


class FurnitureKind(NamedTuple):
    width_m: Range
    depth_m: Range
    height_m: Range
    colours: tuple[str, ...]
    carries: tuple[str, ...] = ()  # the small things that may stand on it


FURNITURE = {
    "armchair": FurnitureKind((0.7, 0.95), (0.7, 0.9), (0.75, 1.0), _ANY),
    "bathtub": FurnitureKind((1.4, 1.8), (0.7, 0.8), (0.5, 0.6), _CERAMIC),
    "bed": FurnitureKind((0.9, 1.9), (1.9, 2.15), (0.45, 0.65), _ANY, ("pillow",)),
    "bench": FurnitureKind((0.8, 1.4), (0.3, 0.42), (0.42, 0.5), _WOOD),
    "bin": FurnitureKind((0.25, 0.38), (0.25, 0.38), (0.3, 0.65), _APPLIANCE),
    "bookshelf": FurnitureKind((0.6, 1.8), (0.28, 0.4), (1.2, 2.1), _WOOD),
    "cabinet": FurnitureKind((0.6, 1.6), (0.35, 0.5), (0.75, 1.1), _WOOD, ("vase", "lamp", "book", "bowl")),
    "car": FurnitureKind((1.65, 1.9), (3.7, 4.7), (1.4, 1.7), _ANY),
    "chair": FurnitureKind((0.42, 0.5), (0.44, 0.52), (0.8, 1.0), (*_WOOD, "red", "blue", "green")),
    "coffee_table": FurnitureKind(
        (0.7, 1.2), (0.45, 0.65), (0.35, 0.48), _WOOD, ("book", "bowl", "cup", "vase")
    ),
    "counter": FurnitureKind(
        (0.5, 1.5), (0.6, 0.6), (0.9, 0.9), _WOOD, ("microwave", "kettle", "bowl", "cup")
    ),
    "crate": FurnitureKind((0.4, 0.8), (0.35, 0.6), (0.3, 0.9), ("brown", "beige", "grey", "blue")),
    "desk": FurnitureKind((1.0, 1.7), (0.55, 0.8), (0.72, 0.76), _WOOD, ("laptop", "lamp", "book", "cup")),
    "dining_table": FurnitureKind((1.0, 2.2), (0.75, 1.05), (0.73, 0.77), _WOOD, ("bowl", "vase", "cup")),
    "dresser": FurnitureKind((0.8, 1.4), (0.42, 0.52), (0.75, 1.2), _WOOD, ("lamp", "vase", "book")),
    "floor_lamp": FurnitureKind((0.28, 0.4), (0.28, 0.4), (1.4, 1.8), _ANY),
    "fridge": FurnitureKind((0.6, 0.9), (0.62, 0.72), (1.5, 1.95), _APPLIANCE),
    "nightstand": FurnitureKind((0.36, 0.5), (0.34, 0.44), (0.45, 0.6), _WOOD, ("lamp", "book", "cup")),
    "plant": FurnitureKind((0.32, 0.6), (0.32, 0.6), (0.6, 1.7), ("green",)),
    "shelf": FurnitureKind((0.7, 2.0), (0.3, 0.55), (1.5, 2.1), _WOOD),
    "shower": FurnitureKind((0.75, 1.1), (0.75, 0.95), (1.9, 2.1), ("white", "grey")),
    "sink": FurnitureKind((0.5, 0.8), (0.42, 0.55), (0.84, 0.9), ("white", "white", "grey")),
    "sofa": FurnitureKind((1.5, 2.6), (0.8, 1.0), (0.72, 0.92), _ANY),
    "stove": FurnitureKind((0.6, 0.75), (0.6, 0.6), (0.9, 0.9), _APPLIANCE),
    "toilet": FurnitureKind((0.38, 0.44), (0.62, 0.72), (0.7, 0.82), _CERAMIC),
    "tv_stand": FurnitureKind((1.2, 1.9), (0.36, 0.48), (0.4, 0.6), _WOOD),
    "wardrobe": FurnitureKind((0.9, 2.2), (0.55, 0.65), (1.85, 2.2), _WOOD),
    "washing_machine": FurnitureKind((0.6, 0.62), (0.56, 0.64), (0.84, 0.88), _APPLIANCE),
    "workbench": FurnitureKind((1.2, 2.0), (0.6, 0.75), (0.85, 0.95), _WOOD, ("toolbox", "lamp")),
    # Things that stand on others.
    "book": FurnitureKind((0.14, 0.22), (0.2, 0.28), (0.03, 0.07), _ANY),
    "bowl": FurnitureKind((0.16, 0.28), (0.16, 0.28), (0.07, 0.12), _ANY),
    "cup": FurnitureKind((0.08, 0.1), (0.08, 0.1), (0.08, 0.12), _ANY),
    "kettle": FurnitureKind((0.16, 0.22), (0.16, 0.22), (0.2, 0.26), _ANY),
    "lamp": FurnitureKind((0.18, 0.28), (0.18, 0.28), (0.3, 0.55), _ANY),
    "laptop": FurnitureKind((0.3, 0.38), (0.22, 0.27), (0.2, 0.25), _DEVICE),
    "microwave": FurnitureKind((0.44, 0.52), (0.32, 0.4), (0.26, 0.3), _APPLIANCE),
    "pillow": FurnitureKind((0.5, 0.7), (0.34, 0.45), (0.1, 0.16), _ANY),
    "toolbox": FurnitureKind((0.35, 0.5), (0.18, 0.25), (0.16, 0.25), _ANY),
    "tv": FurnitureKind((0.8, 1.18), (0.08, 0.16), (0.5, 0.75), _DEVICE),
    "vase": FurnitureKind((0.1, 0.18), (0.1, 0.18), (0.2, 0.4), _ANY),
}


_GAP_M = 0.02


@dataclass(slots=True)
class FurniturePiece:
    category: str
    width_m: float
    depth_m: float
    height_m: float
    colour_name: str
    x: float
    y: float
    turns: int = 0  # quarter turns anticlockwise

    def copy_at(self, x: float, y: float, turns: int = 0) -> "FurniturePiece":
        return FurniturePiece(
            self.category, self.width_m, self.depth_m, self.height_m, self.colour_name, x, y, turns
        )


@dataclass(slots=True)
class Arrangement:
    pieces: list[FurniturePiece]
    width_m: float
    depth_m: float


def pick(random: Random, category: str) -> FurniturePiece:
    (narrow, wide), (shallow, deep), (low, tall), colours, _ = FURNITURE[category]
    draw = random.random
    width_m, depth_m = narrow + (wide - narrow) * draw(), shallow + (deep - shallow) * draw()
    colour_name = colours[int(draw() * len(colours))]
    return FurniturePiece(
        category, width_m, depth_m, low + (tall - low) * draw(), colour_name, 0.0, depth_m / 2
    )


def arrange(random: Random, name: str) -> Arrangement:
    """A named set, or else the one piece of that category."""
    if name in _SETS:
        return _SETS[name](random)
    piece = pick(random, name)
    return Arrangement([piece], piece.width_m, piece.depth_m)


def _row(pieces: list[FurniturePiece]) -> Arrangement:
    width_m = sum(piece.width_m + _GAP_M for piece in pieces)
    x = -width_m / 2
    for piece in pieces:
        piece.x = x + (piece.width_m + _GAP_M) / 2
        x += piece.width_m + _GAP_M
    return Arrangement(pieces, width_m, max(piece.depth_m for piece in pieces))


def _bed_set(random: Random) -> Arrangement:
    bed, stand = pick(random, "bed"), pick(random, "nightstand")
    return _row([stand, bed, stand.copy_at(0, stand.y)] if bed.width_m > 1.3 else [bed, stand])


def _sofa_set(random: Random) -> Arrangement:
    sofa, table = pick(random, "sofa"), pick(random, "coffee_table")
    table.y += sofa.depth_m + 0.3
    return Arrangement([sofa, table], sofa.width_m, table.y + table.depth_m / 2)


def _desk_set(random: Random) -> Arrangement:
    desk, chair = pick(random, "desk"), pick(random, "chair")
    chair = chair.copy_at(random.uniform(-0.2, 0.2), desk.depth_m + _GAP_M + chair.depth_m / 2, turns=2)
    return Arrangement([desk, chair], desk.width_m, chair.y + chair.depth_m / 2)


def _dining_set(random: Random) -> Arrangement:
    table, chair = pick(random, "dining_table"), pick(random, "chair")
    depth_m = table.depth_m + 2 * (chair.depth_m + _GAP_M)
    table.y = depth_m / 2
    seats = int(table.width_m / 0.62)
    pieces = [table]
    for seat in range(seats):
        x = table.width_m * ((seat + 0.5) / seats - 0.5)
        pieces += [chair.copy_at(x, chair.y), chair.copy_at(x, depth_m - chair.y, turns=2)]
    return Arrangement(pieces, table.width_m, depth_m)


def _kitchen_run(random: Random) -> Arrangement:
    counter, sink = pick(random, "counter"), pick(random, "sink")
    middle = [counter, pick(random, "stove"), counter.copy_at(0, counter.y)]
    return _row([sink, *middle[: random.randint(2, 3)]])


def _laundry_pair(random: Random) -> Arrangement:
    machine = pick(random, "washing_machine")
    return _row([machine, machine.copy_at(0, machine.y)])


_SETS: dict[str, Callable[[Random], Arrangement]] = {
    "bed_set": _bed_set,
    "sofa_set": _sofa_set,
    "desk_set": _desk_set,
    "dining_set": _dining_set,
    "kitchen_run": _kitchen_run,
    "laundry_pair": _laundry_pair,
}

# The furniture that each kind of room must have, and what it may have besides.
_REQUIRED = {
    "living_room": ("sofa_set", "tv_stand"),
    "bedroom": ("bed_set",),
    "kitchen": ("kitchen_run", "fridge"),
    "bathroom": ("toilet", "sink"),
    "dining_room": ("dining_set",),
    "office": ("desk_set",),
    "garage": ("car",),
    "laundry": ("laundry_pair",),
    "storage": ("shelf",),
    "corridor": (),
}
_OPTIONAL = {
    "living_room": (
        *("plant", "armchair", "bookshelf", "dining_set", "floor_lamp", "cabinet", "armchair"),
        *("sofa_set", "plant", "desk_set"),
    ),
    "bedroom": ("wardrobe", "dresser", "desk_set", "plant", "armchair", "tv_stand", "bookshelf"),
    "kitchen": ("counter", "dining_set", "bin", "counter", "cabinet", "plant"),
    "bathroom": ("bathtub", "shower", "bin", "cabinet", "washing_machine"),
    "dining_room": ("cabinet", "plant", "floor_lamp", "cabinet", "bookshelf"),
    "office": ("bookshelf", "plant", "cabinet", "desk_set", "armchair", "bin", "bookshelf"),
    "garage": ("workbench", "shelf", "crate", "shelf", "bin", "crate"),
    "laundry": ("shelf", "sink", "bin", "cabinet"),
    "storage": ("crate", "shelf", "crate", "wardrobe"),
    "corridor": ("cabinet", "plant", "bench"),
}
_SMALLER = {
    "sofa_set": "sofa",
    "bed_set": "bed",
    "kitchen_run": "stove",
    "laundry_pair": "washing_machine",
    "desk_set": "desk",
    "dining_set": "dining_table",
}
_CHANCE_IN_THE_OPEN = {"dining_set": 1.0, "car": 1.0, "sofa_set": 0.35, "armchair": 0.4, "crate": 0.4}
_WALL_GAP_M = 0.02
_FLOOR_PER_EXTRA_M2 = 2.5
_QUARTER_TURNS = ((1, 0), (0, 1), (-1, 0), (0, -1))  # cosine, sine


class Furnisher:
    """Collects the `objects` of one house. `fullness` runs from 0, only the required pieces, to 1."""

    def __init__(self, random: Random, frame: HouseFrame, fullness: float) -> None:
        self.objects: list[SceneObject] = []
        self._random = random
        self._frame = frame
        self._fullness = fullness

    def furnish(self, room: int, kind: str, spaces: list[CellSpace], *, is_bedsit: bool = False) -> None:
        random = self._random
        spaces = sorted(spaces, key=lambda space: -space.floor.area_m2)
        facing = None  # each required piece faces the one before, as a television faces its sofa
        for name in ("bed_set", *_REQUIRED[kind], "kitchen_run") if is_bedsit else _REQUIRED[kind]:
            for choice in (name, name, *[_SMALLER.get(name, name)] * 3):
                if (side := self._place(choice, room, spaces, facing)) is not None:
                    facing = side ^ 2
                    break
        area_m2 = sum(space.floor.area_m2 for space in spaces)
        for name in _OPTIONAL[kind][: 1 + int(area_m2 / _FLOOR_PER_EXTRA_M2)]:
            if random.random() < self._fullness:
                self._place(name, room, [random.choice(spaces)], None)

    def _place(self, name: str, room: int, spaces: list[CellSpace], preferred_side: int | None) -> int | None:
        """Add the arrangement if there is room for it, and give its quarter turns."""
        random = self._random
        arrangement = arrange(random, name)
        size_m = arrangement.width_m + 2 * _WALL_GAP_M, arrangement.depth_m + 2 * _WALL_GAP_M
        in_the_open = random.random() < _CHANCE_IN_THE_OPEN.get(name, 0.0)
        for space in spaces:
            place = space.claim_in_the_open(random, *size_m) if in_the_open else None
            if place := place or space.claim_by_wall(random, *size_m, preferred_side):
                self._add_arrangement(arrangement, *place, room)
                return place[1]
        return None

    def _add_arrangement(self, arrangement: Arrangement, box: Box, turns: int, room: int) -> None:
        cos, sin = _QUARTER_TURNS[turns]
        middle_x, middle_y = (box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2

        def add(piece: FurniturePiece, bottom_m: float, support: int) -> None:
            x, y = piece.x, piece.y - arrangement.depth_m / 2
            self.objects.append(
                SceneObject(
                    category=piece.category,
                    centre=self._frame.point(middle_x + cos * x - sin * y, middle_y + sin * x + cos * y),
                    size_m=(piece.width_m, piece.depth_m),
                    yaw_rad=math.remainder(
                        self._frame.yaw_rad + (turns + piece.turns) * math.pi / 2, math.tau
                    ),
                    bottom_m=bottom_m,
                    top_m=bottom_m + piece.height_m,
                    colour=COLOURS[piece.colour_name],
                    colour_name=piece.colour_name,
                    room=room,
                    support=support,
                )
            )

        for piece in arrangement.pieces:
            add(piece, 0.0, NO_INDEX)
            if small := self._something_on(piece):
                add(small, piece.height_m, len(self.objects) - 1)

    def _something_on(self, base: FurniturePiece) -> FurniturePiece | None:
        random = self._random
        if base.category == "tv_stand":
            return pick(random, "tv").copy_at(base.x, base.y)
        choices = FURNITURE[base.category].carries
        if not choices or random.random() > 0.2 + 0.7 * self._fullness:
            return None
        small = pick(random, random.choice(choices))
        spare_x, spare_y = (base.width_m - small.width_m) / 2, (base.depth_m - small.depth_m) / 2
        if min(spare_x, spare_y) < 0:
            return None
        if small.category == "pillow":
            return small.copy_at(base.x, base.y - 0.9 * spare_y)
        small.x = base.x + random.uniform(-spare_x, spare_x)
        small.y = base.y + random.uniform(-spare_y, spare_y)
        return small
