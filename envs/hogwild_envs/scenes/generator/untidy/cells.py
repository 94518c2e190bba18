"""Turn the cells of a large building into rooms that doors connect."""

from random import Random

import numpy as np

from hogwild_envs.scenes.generator.boxes import Box, round_length, trace_rings
from hogwild_envs.scenes.generator.floor_plan import DisjointSets, Partition, door_gap, find_partitions
from hogwild_envs.scenes.generator.house import DRY_ROOM_FINISHES
from hogwild_envs.scenes.generator.untidy.draft import Draft
from hogwild_envs.scenes.scene import Door, Room

_NARROWEST_DOOR_M = 0.7


def draw_wall_m(random: Random) -> float:
    return random.choice((3, 4, 4, 5, 6, 8, 12)) / 32


def connect_cells(
    random: Random, cells: list[tuple[Box, str]], wall_m: float, *, door_m: tuple[float, float]
) -> Draft:
    """Cells reach to the middle of their walls, and have a kind. Those cut off from the first are dropped."""
    boxes, kinds = [box.grown(-wall_m / 2) for box, _ in cells], [kind for _, kind in cells]

    def corridors_at(wall: Partition) -> int:
        return sum(kinds[cell] == "corridor" for cell in wall.cells)

    walls = [wall for wall in find_partitions(boxes, wall_m) if wall.length_m >= _NARROWEST_DOOR_M]
    random.shuffle(walls)
    loop_chance = random.choice((0.0, 0.1, 0.3))
    connected = DisjointSets(len(cells))
    gaps = []
    for wall in sorted(walls, key=corridors_at, reverse=True):
        is_needed = connected.unite(*wall.cells)
        if corridors_at(wall) == 2 and random.random() < 0.8:  # the rest have a fire door
            gaps.append(wall)
        elif is_needed or corridors_at(wall) == 2 or random.random() < loop_chance:
            gaps.append(door_gap(random, wall, random.triangular(*door_m, door_m[0])))

    reached = [cell for cell, group in enumerate(connected.group_of) if group == connected.group_of[0]]
    room_of = {cell: room for room, cell in enumerate(reached)}
    gaps = [gap for gap in gaps if gap.cells[0] in room_of]
    tiles = [boxes[cell] for cell in reached] + [gap.box for gap in gaps]
    draft = draft_of_tiles(random, tiles, [(boxes[cell], kinds[cell]) for cell in reached])
    for (first, second), box, axis in gaps:
        middle = box[1 - axis] + wall_m / 2
        x0, y0, x1, y1 = box.between(1 - axis, middle, middle)
        rooms = room_of[first], room_of[second]
        draft.doors.append(Door(segment=(x0, y0, x1, y1), rooms=rooms, height_m=draft.ceiling_m))
    return draft


def draft_of_tiles(random: Random, tiles: list[Box], rooms: list[tuple[Box, str]]) -> Draft:
    rings = sorted(trace_rings((tile, 0) for tile in tiles), key=min)
    return Draft(
        rings=[np.array([point for point, _ in ring], np.float64) for ring in rings],
        rooms=[
            Room(kind=kind, outline=np.array(box.corners(), np.float64), floor_surface=1)
            for box, kind in rooms
        ],
        doors=[],
        surfaces=tuple(random.choice(choices) for choices in DRY_ROOM_FINISHES),
        ceiling_m=round_length(random.uniform(2.5, 3.5)),
    )


def cut_up(random: Random, low: float, high: float, usual_m: float) -> list[tuple[float, float]]:
    """Spans of about `usual_m` that fill a range."""
    shares = [random.uniform(0.7, 1.4) for _ in range(max(round((high - low) / usual_m), 1))]
    edges = [low]
    for count in range(1, len(shares)):
        edges.append(round_length(low + (high - low) * sum(shares[:count]) / sum(shares)))
    return list(zip(edges, [*edges[1:], high], strict=True))
