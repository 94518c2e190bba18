"""Furnish the rooms, each according to its kind."""

import math
from random import Random

from hogwild_envs.scenes.generator.arrangements import Arrangement, Piece, arrange, pick
from hogwild_envs.scenes.generator.boxes import Box
from hogwild_envs.scenes.generator.catalogue import COLOURS, MODELS
from hogwild_envs.scenes.generator.frame import Frame
from hogwild_envs.scenes.generator.space import Space
from hogwild_envs.scenes.scene import NO_INDEX, SceneObject

# For each kind of room, what makes it that kind, then what it may have besides.
_NEEDS = {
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
_EXTRAS = {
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
    """Collects the `objects` of one house. `fullness` runs from 0, the needs alone, to 1."""

    def __init__(self, random: Random, frame: Frame, fullness: float) -> None:
        self.objects: list[SceneObject] = []
        self._random = random
        self._frame = frame
        self._fullness = fullness

    def furnish(self, room: int, kind: str, spaces: list[Space], *, is_bedsit: bool = False) -> None:
        random = self._random
        spaces = sorted(spaces, key=lambda space: -space.floor.area_m2)
        facing = None  # each need faces the one before: a television its sofa
        for name in ("bed_set", *_NEEDS[kind], "kitchen_run") if is_bedsit else _NEEDS[kind]:
            for choice in (name, name, *[_SMALLER.get(name, name)] * 3):
                if (side := self._place(choice, room, spaces, facing)) is not None:
                    facing = side ^ 2
                    break
        area_m2 = sum(space.floor.area_m2 for space in spaces)
        for name in _EXTRAS[kind][: 1 + int(area_m2 / _FLOOR_PER_EXTRA_M2)]:
            if random.random() < self._fullness:
                self._place(name, room, [random.choice(spaces)], None)

    def _place(self, name: str, room: int, spaces: list[Space], preferred_side: int | None) -> int | None:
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

        def add(piece: Piece, bottom_m: float, support: int) -> None:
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

    def _something_on(self, base: Piece) -> Piece | None:
        random = self._random
        if base.category == "tv_stand":
            return pick(random, "tv").copy_at(base.x, base.y)
        choices = MODELS[base.category].carries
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
