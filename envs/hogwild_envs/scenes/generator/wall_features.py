"""What keeps rooms from being plain boxes: cut, slanted and round corners, ducts, piers and columns."""

import math
from dataclasses import dataclass, field
from random import Random

from hogwild_envs.scenes.generator.boxes import Box, CellSpace, Point, Ring, round_length
from hogwild_envs.scenes.generator.floor_plan import FloorPlan

# From each corner of a box, the directions back along the side that arrives and on along the next.
_ALONG_SIDES = (((0, 1), (1, 0)), ((-1, 0), (0, 1)), ((0, -1), (-1, 0)), ((1, 0), (0, -1)))

# Shapes as (back, on) shares of the two lengths cut from a corner.
_STRAIGHT = ((1.0, 0.0), (0.0, 1.0))
_DUCT = ((1.0, 0.0), (1.0, 1.0), (0.0, 1.0))
_ROUND = ((1.0, 0.0), *((1 - math.sin(a), 1 - math.cos(a)) for a in (0.39, 0.79, 1.18)), (0.0, 1.0))


@dataclass
class WallFeatures:
    corners: dict[Point, list[Point]] = field(default_factory=dict)  # the points that replace each
    piers: list[list[Point]] = field(default_factory=list)  # each a detour from a wall and back to it
    columns: list[tuple[Box, int]] = field(default_factory=list)  # with the cell of each

    def reshape(self, ring: Ring) -> Ring:
        if not (self.corners or self.piers):
            return ring
        shaped: Ring = []
        for k, (point, label) in enumerate(ring):
            if point in self.corners:
                shaped += [(replacement, label) for replacement in self.corners[point]]
            else:
                shaped.append((point, label))
            end = ring[(k + 1) % len(ring)][0]
            on_this_wall = [pier for pier in self.piers if _runs_through(point, end, pier[0], pier[-1])]
            for pier in sorted(on_this_wall, reverse=end < point):
                shaped += [(step, label) for step in pier]
        return shaped


def _runs_through(start: Point, end: Point, first: Point, last: Point) -> bool:
    on_line = start[0] == end[0] == first[0] == last[0] or start[1] == end[1] == first[1] == last[1]
    return on_line and (start < first < last < end or start > first > last > end)


def add_wall_features(random: Random, plan: FloorPlan, spaces: list[CellSpace]) -> WallFeatures:
    features = WallFeatures()
    cut_chance = random.choice((0.0, 0.0, 0.25, 0.7))
    clutter_chance = random.choice((0.0, 0.1, 0.35))
    for cell, space in enumerate(spaces):
        for corner, point in enumerate(space.floor.corners() if cut_chance else ()):
            if random.random() < cut_chance and _is_outer(point, plan):
                _cut_outer_corner(random, features, space, corner)
        if plan.room_of[cell] in plan.corridors:
            continue
        if random.random() < clutter_chance:
            back_m, on_m = random.uniform(0.25, 0.9), random.uniform(0.25, 0.9)
            _cut_corner(features, space, random.randrange(4), back_m, on_m, _DUCT)
        if random.random() < clutter_chance:
            _add_pier(random, features, space, plan.wall_m)
        if space.floor.area_m2 > 25 and random.random() < clutter_chance:
            for _ in range(random.randint(1, min(int(space.floor.area_m2 / 15), 5))):
                width_m, depth_m = random.uniform(0.2, 0.6), random.choice((0.3, 0.5, random.uniform(0.6, 3)))
                if place := space.claim_in_the_open(random, width_m, depth_m):
                    features.columns.append((place[0], cell))
    return features


def _is_outer(point: Point, plan: FloorPlan) -> bool:
    around = Box(*point, *point).grown(2 * plan.wall_m)
    return sum(around.overlaps(cell) for cell in plan.cells) == 1


def _cut_outer_corner(random: Random, features: WallFeatures, space: CellSpace, corner: int) -> None:
    back_m, on_m = space.floor.extent(1 - corner % 2), space.floor.extent(corner % 2)
    short_m = min(back_m, on_m, 6.0) * random.uniform(0.2, 0.45)
    if random.random() < 0.6:
        _cut_corner(features, space, corner, short_m, short_m, random.choice((_STRAIGHT, _STRAIGHT, _ROUND)))
    elif random.random() < 0.5:
        _cut_corner(features, space, corner, back_m * random.uniform(0.6, 0.95), short_m, _STRAIGHT)
    else:
        _cut_corner(features, space, corner, short_m, on_m * random.uniform(0.6, 0.95), _STRAIGHT)


def _cut_corner(
    features: WallFeatures,
    space: CellSpace,
    corner: int,
    back_m: float,
    on_m: float,
    shape: tuple[Point, ...],
) -> None:
    x, y = space.floor.corners()[corner]
    (back_x, back_y), (on_x, on_y) = _ALONG_SIDES[corner]

    def locate(back: float, on: float) -> Point:
        back, on = round_length(back * back_m), round_length(on * on_m)
        return x + back * back_x + on * on_x, y + back * back_y + on * on_y

    far_x, far_y = locate(1, 1)
    box = Box(min(x, far_x), min(y, far_y), max(x, far_x), max(y, far_y))
    # The margin keeps two cuts from meeting in a point.
    if space.claim(box.grown(1 / 64), (corner, (corner - 1) % 4)):
        features.corners[x, y] = [locate(back, on) for back, on in shape]


def _add_pier(random: Random, features: WallFeatures, space: CellSpace, wall_m: float) -> None:
    """A chimney breast, or a wall that reaches part of the way across the room."""
    if random.random() < 0.5:
        width_m, depth_m = random.uniform(0.4, 1.6), random.uniform(0.2, 0.6)
    else:
        width_m, depth_m = wall_m, random.uniform(0.2, 0.65) * min(map(space.floor.extent, (0, 1)))
    # Claimed wider than it is built, so that it never merges with a door jamb.
    if place := space.claim_by_wall(random, width_m + 0.25, depth_m, from_corner_m=0.6):
        box, side = place
        along = side % 2
        corners = box.between(along, box[along] + 0.125, box[along + 2] - 0.125).corners()
        first, last, far_last, far_first = corners[side:] + corners[:side]
        features.piers.append([first, far_first, far_last, last])
