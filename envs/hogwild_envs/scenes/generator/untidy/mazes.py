"""Mazes of partitions on an uneven grid, with deep dead ends and a few loops."""

from random import Random

from hogwild_envs.scenes.generator.boxes import Box, round_length
from hogwild_envs.scenes.generator.floor_plan import Partition, door_gap
from hogwild_envs.scenes.generator.untidy.cells import cut_up, draft_of_tiles, draw_wall_m
from hogwild_envs.scenes.generator.untidy.draft import Draft

_MOST_CELLS = 130

Cell = tuple[int, int]


def draft_maze(random: Random) -> Draft:
    wall_m = draw_wall_m(random)
    length_m = round_length(random.triangular(15, 36, 15))
    width_m = round_length(length_m * random.uniform(0.5, 1.0))
    pitch_m = max(random.uniform(1.2, 3.5) + wall_m, (length_m * width_m / _MOST_CELLS) ** 0.5)
    rows = cut_up(random, 0.0, width_m, pitch_m)
    boxes = {
        (i, j): Box(x0, y0, x1, y1).grown(-wall_m / 2)
        for i, (x0, x1) in enumerate(cut_up(random, 0.0, length_m, pitch_m))
        for j, (y0, y1) in enumerate(rows)
    }
    door_chance = random.choice((0.0, 0.0, 0.15))
    tiles = list(boxes.values())
    for first, second in _passages(random, list(boxes)):
        across = int(first[0] == second[0])
        gap = boxes[first].between(across, boxes[first][across + 2], boxes[second][across])
        if random.random() < door_chance:
            gap = door_gap(random, Partition((0, 0), gap, 1 - across), random.uniform(0.6, 1.2)).box
        tiles.append(gap)
    return draft_of_tiles(random, tiles, [(Box(0, 0, length_m, width_m).grown(-wall_m / 2), "hall")])


def _passages(random: Random, cells: list[Cell]) -> list[tuple[Cell, Cell]]:
    """A tree that grows mostly from its newest cell, which makes long branches, and some shortcuts."""
    winding = random.uniform(0.4, 1.0)
    loop_chance = random.choice((0.0, 0.08, 0.2, 0.35))
    growing = [random.choice(cells)]
    unvisited = set(cells) - set(growing)
    passages = set()
    while growing:
        at = len(growing) - 1 if random.random() < winding else random.randrange(len(growing))
        i, j = growing[at]
        if free := [cell for cell in ((i + 1, j), (i - 1, j), (i, j + 1), (i, j - 1)) if cell in unvisited]:
            chosen = random.choice(free)
            unvisited.remove(chosen)
            growing.append(chosen)
            passages.add((min((i, j), chosen), max((i, j), chosen)))
        else:
            del growing[at]
    columns, rows = max(cells)
    for i, j in cells:
        for other in (i + 1, j), (i, j + 1):
            if other[0] <= columns and other[1] <= rows and random.random() < loop_chance:
                passages.add(((i, j), other))
    return sorted(passages)
