"""Large open halls and warehouses, with pillars, rows of shelves, pallets and loose partitions."""

import math
from random import Random

from hogwild_envs.scenes.generator.boxes import Box, round_length
from hogwild_envs.scenes.generator.floor_plan import draw_floor_plan
from hogwild_envs.scenes.generator.untidy.cells import connect_cells, cut_up, draw_wall_m
from hogwild_envs.scenes.generator.untidy.draft import Draft, Outline, Piece
from hogwild_envs.scenes.generator.untidy.shapes import Spot, disc, rectangle

_MOST_FIXTURES = 48
_SMALLEST_FITTED_M = 5.0


def draft_halls(random: Random) -> Draft:
    """The plan of a small home, enlarged until its rooms are halls."""
    plan = draw_floor_plan(random, random.randint(1, 4))
    cells = [cell.grown(plan.wall_m / 2) for cell in plan.cells]
    span_m = max(max(c[axis + 2] for c in cells) - min(c[axis] for c in cells) for axis in (0, 1))
    scale = max(random.triangular(15, 45, 20) / span_m, 1.0)
    cells = [Box(*(round_length(scale * edge) for edge in cell)) for cell in cells]
    cells.sort(key=lambda cell: -cell.area_m2)
    draft = connect_cells(random, [(cell, "hall") for cell in cells], draw_wall_m(random), door_m=(0.9, 7.0))
    floors = [Box(*room.outline[0].tolist(), *room.outline[2].tolist()) for room in draft.rooms]
    area_m2 = sum(floor.area_m2 for floor in floors)
    for floor in floors:
        if min(floor.extent(0), floor.extent(1)) > _SMALLEST_FITTED_M:
            most = math.ceil(_MOST_FIXTURES * floor.area_m2 / area_m2)
            fit = random.choice((_pillars, _pillars, _shelves, _shelves, _shelves, _pallets, _partitions))
            draft.proposed += map(Piece.solid, fit(random, floor, most)[:most])
    return draft


def _pillars(random: Random, floor: Box, most: int) -> list[Outline]:
    pitch_m = max(random.uniform(3, 8), math.sqrt(floor.area_m2 / most))
    size_m, is_round = random.uniform(0.2, 0.9), random.random() < 0.4
    columns, rows = (max(int(floor.extent(axis) / pitch_m), 2) for axis in (0, 1))
    spots = [
        Spot(floor.x0 + floor.extent(0) * i / columns, floor.y0 + floor.extent(1) * j / rows)
        for i in range(1, columns)
        for j in range(1, rows)
    ]
    return [disc(spot, size_m) if is_round else rectangle(spot, size_m, size_m) for spot in spots]


def _shelves(random: Random, floor: Box, most: int) -> list[Outline]:
    """Rows with aisles between. Rows that reach the wall make each aisle a dead end."""
    along = random.randrange(2)
    depth_m, aisle_m = random.uniform(0.5, 1.6), random.uniform(0.7, 3.0)
    low = floor[along] + random.choice((-0.02, 0.12, random.uniform(1, 2.5), random.uniform(1, 2.5)))
    high = floor[along + 2] - random.uniform(1.0, 0.35 * floor.extent(along))
    count = int((floor.extent(1 - along) - aisle_m) / (depth_m + aisle_m))
    run_m = max(random.uniform(4, 20), count * (high - low) / most)
    runs, crossing_m = cut_up(random, low, high, run_m), random.uniform(0.7, 1.8)
    shelves = []
    for row in range(count):
        near = floor[1 - along] + aisle_m + row * (depth_m + aisle_m)
        for start, end in runs:
            if end < high:  # some cross aisles are only a slit between two racks
                end -= crossing_m if random.random() < 0.75 else random.uniform(0.06, 0.18)
            shelves.append(
                floor.between(along, start, end).between(1 - along, near, near + depth_m).corners()
            )
    return shelves


def _pallets(random: Random, floor: Box, most: int) -> list[Outline]:
    """Blocks of pallets, each set down a little askew."""
    pallets: list[Outline] = []
    for _ in range(1 + most // 7):
        corner = _anywhere(random, floor, random.choice((0.0, math.pi / 2, random.uniform(0, math.pi))))
        gap_m = random.choice((0.15, 0.5, 0.7, 1.0))
        for row in range(random.randint(1, 3)):
            for column in range(random.randint(1, 5)):
                spot = corner.moved(column * (0.8 + gap_m), row * (1.9 + gap_m), random.uniform(-0.1, 0.1))
                pallets.append(rectangle(spot, 0.8, 1.2))
    return pallets


def _partitions(random: Random, floor: Box, most: int) -> list[Outline]:
    """Chains of thin walls, as at an exhibition, which make booths and pockets."""
    walls: list[Outline] = []
    is_square = random.random() < 0.6
    for _ in range(1 + most // 4):
        spot = _anywhere(random, floor, random.randrange(4) * math.pi / 2)
        side = random.choice((-1, 1))
        for _ in range(random.randint(1, 4)):
            length_m = random.uniform(1.5, 7)
            walls.append(rectangle(spot.moved(length_m / 2, 0), length_m + 0.05, 0.1))
            spot = spot.moved(length_m, 0, side * (math.pi / 2 if is_square else random.uniform(0.4, 1.9)))
    return walls


def _anywhere(random: Random, floor: Box, yaw_rad: float) -> Spot:
    return Spot(random.uniform(floor.x0, floor.x1), random.uniform(floor.y0, floor.y1), yaw_rad)
