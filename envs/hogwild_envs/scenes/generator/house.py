"""A home, from a one-room flat to a large house: a floor plan, doors, wall features and furniture."""

import math
from random import Random

import numpy as np

from hogwild_envs.scenes.generator.boxes import CellSpace, HouseFrame, Point, Ring, round_length, trace_rings
from hogwild_envs.scenes.generator.floor_plan import (
    Doorway,
    FloorPlan,
    assign_kinds,
    draw_floor_plan,
    make_spaces,
    place_doors,
)
from hogwild_envs.scenes.generator.furniture import Furnisher
from hogwild_envs.scenes.generator.wall_features import WallFeatures, add_wall_features
from hogwild_envs.scenes.scene import Colour, Door, Room, Scene, SceneObject, Surface, Walls

_BARE_CHANCE = 0.4
_ROTATED_CHANCE = 0.2


def _finishes(texture: str, *colours: Colour) -> tuple[Surface, ...]:
    return tuple(Surface(colour=colour, texture=texture) for colour in colours)


_PAINT = _finishes(
    "plain", (238, 235, 226), (226, 216, 196), (204, 216, 224), (206, 218, 200), (230, 208, 198)
)
_WALLPAPER = _finishes("stripes", (216, 204, 176), (186, 198, 214))
_BRICK = _finishes("brick", (168, 104, 82), (214, 210, 202))
_BOARDS = _finishes("wood", (190, 152, 108), (146, 104, 70), (210, 184, 144))
_CARPET = _finishes("carpet", (172, 164, 152), (122, 134, 152), (156, 120, 116))
_TILES = _finishes("tile", (226, 228, 228), (182, 202, 208), (198, 186, 168))
_CONCRETE = _finishes("concrete", (156, 156, 152))

# The choices for the walls and for the floor.
DRY_ROOM_FINISHES = (_PAINT + _PAINT + _WALLPAPER + _BRICK[:1], _BOARDS + _BOARDS + _CARPET)
FINISHES = {
    "bathroom": (_TILES + _PAINT[:2], _TILES),
    "kitchen": (_PAINT + _TILES, _TILES + _BOARDS),
    "laundry": (_PAINT, _TILES + _CONCRETE),
    "garage": (_BRICK + _CONCRETE, _CONCRETE),
}


def build_house(random: Random, name: str, room_count: int) -> Scene:
    plan = draw_floor_plan(random, room_count)
    kinds = assign_kinds(random, plan)
    ceiling_m = round_length(random.triangular(2.35, 3.2, 2.5))
    doorways = place_doors(random, plan, kinds, ceiling_m)
    spaces = make_spaces(plan, plan.joins + [doorway.gap for doorway in doorways])
    features = add_wall_features(random, plan, spaces)
    frame = HouseFrame(random.uniform(-math.pi, math.pi) if random.random() < _ROTATED_CHANCE else 0.0)

    surfaces: dict[Surface, int] = {}
    finishes = [
        [surfaces.setdefault(random.choice(choices), len(surfaces)) for choices in wall_and_floor]
        for wall_and_floor in (FINISHES.get(kind, DRY_ROOM_FINISHES) for kind in kinds)
    ]
    wall_surfaces = [finishes[room][0] for room in plan.room_of]
    rings = _floor_rings(plan, doorways, features, wall_surfaces)
    return Scene(
        name=name,
        floor=tuple(frame.points([point for point, _ in ring]) for ring in rings),
        walls=_walls(rings, doorways, wall_surfaces, ceiling_m, frame),
        rooms=tuple(
            Room(kind=kind, outline=frame.points(_outline(plan, features, room)), floor_surface=floor)
            for room, (kind, (_, floor)) in enumerate(zip(kinds, finishes, strict=True))
        ),
        doors=tuple(_door(doorway, plan, frame) for doorway in doorways),
        objects=_furniture(random, plan, kinds, spaces, frame),
        surfaces=tuple(surfaces),
        ceiling_m=ceiling_m,
        source="generated",
    )


def _floor_rings(
    plan: FloorPlan, doorways: list[Doorway], features: WallFeatures, wall_surfaces: list[int]
) -> list[Ring]:
    """The edge of the floor, labelled with wall surfaces; the outer ring comes first."""
    gaps = plan.joins + [doorway.gap for doorway in doorways]
    tiles = list(zip(plan.cells, wall_surfaces, strict=True))
    tiles += [(gap.box, wall_surfaces[gap.cells[0]]) for gap in gaps]
    rings = [features.reshape(ring) for ring in sorted(trace_rings(tiles), key=min)]
    for box, cell in features.columns:
        rings.append([(corner, wall_surfaces[cell]) for corner in reversed(box.corners())])
    return rings


def _outline(plan: FloorPlan, features: WallFeatures, room: int) -> list[Point]:
    boxes = [box for box, owner in zip(plan.cells, plan.room_of, strict=True) if owner == room]
    if len(boxes) == 1:
        ring = [(corner, room) for corner in boxes[0].corners()]
    else:
        boxes += [join.box for join in plan.joins if plan.room_of[join.cells[0]] == room]
        ring = min(trace_rings((box, room) for box in boxes), key=min)
    return [point for point, _ in features.reshape(ring)]


def _walls(
    rings: list[Ring], doorways: list[Doorway], wall_surfaces: list[int], ceiling_m: float, frame: HouseFrame
) -> Walls:
    ends: list[float] = []
    surfaces = []
    for ring in rings:
        for (start, surface), (end, _) in zip(ring, ring[1:] + ring[:1], strict=True):
            ends += start + end
            surfaces.append(surface)
    bottoms_m = [0.0] * len(surfaces)
    for (cells, (x0, y0, x1, y1), axis), height_m in doorways:
        if height_m < ceiling_m:  # the two faces of a lintel
            ends += (x0, y0, x0, y1, x1, y1, x1, y0) if axis else (x1, y0, x0, y0, x0, y1, x1, y1)
            surfaces += [wall_surfaces[cell] for cell in cells]
            bottoms_m += [height_m, height_m]
    heights_m = np.full((len(surfaces), 2), ceiling_m)
    heights_m[:, 0] = bottoms_m
    return Walls(
        segments=frame.points(np.reshape(ends, (-1, 2))).reshape(-1, 4),
        heights_m=heights_m,
        surfaces=np.array(surfaces, dtype=np.int32),
    )


def _door(doorway: Doorway, plan: FloorPlan, frame: HouseFrame) -> Door:
    (first, second), box, axis = doorway.gap
    middle = box[1 - axis] + plan.wall_m / 2
    x0, y0, x1, y1 = box.between(1 - axis, middle, middle)
    return Door(
        segment=frame.point(x0, y0) + frame.point(x1, y1),
        rooms=(plan.room_of[first], plan.room_of[second]),
        height_m=doorway.height_m,
    )


def _furniture(
    random: Random, plan: FloorPlan, kinds: list[str], spaces: list[CellSpace], frame: HouseFrame
) -> tuple[SceneObject, ...]:
    if random.random() < _BARE_CHANCE:
        return ()
    furnisher = Furnisher(random, frame, fullness=min(random.uniform(0.0, 1.2), 1.0))
    for room, kind in enumerate(kinds):
        own = [space for space, owner in zip(spaces, plan.room_of, strict=True) if owner == room]
        furnisher.furnish(room, kind, own, is_bedsit=kind == "living_room" and "bedroom" not in kinds)
    return tuple(furnisher.objects)
