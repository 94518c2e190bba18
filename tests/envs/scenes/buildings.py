"""Small buildings with z up, each with the height and area of every storey that its owner would count."""

from itertools import pairwise

import numpy as np

_FACES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]


def quads(*faces):
    return np.array(faces, float)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, 3)


def box(x0, y0, z0, x1, y1, z1, faces=range(6)):
    """Faces 4 and 5 are the bottom and the top."""
    corners = np.array([(x, y, z) for x in (x0, x1) for y in (y0, y1) for z in (z0, z1)])
    return quads(*(corners[list(_FACES[face])] for face in faces))


def join(*parts):
    return np.concatenate(parts)


def walls(width=8, depth=6, bottom=0, top=2.7, thick=0.15, door=0, faces=range(6)):
    return join(
        box(0, 0, bottom, 1, thick, top, faces),
        box(1 + door, 0, bottom, width, thick, top, faces),
        box(0, depth - thick, bottom, width, depth, top, faces),
        box(0, 0, bottom, thick, depth, top, faces),
        box(width - thick, 0, bottom, width, depth, top, faces),
    )


def sheets(*corners):
    """Walls without thickness along a line."""
    return quads(*([(*a, 0), (*b, 0), (*b, 2.7), (*a, 2.7)] for a, b in pairwise(corners)))


def slab(top, width=8, depth=6, thick=0.2):
    return box(0, 0, top - thick, width, depth, top)


def stairs(x, y, bottom, top, width=1, run=0.27):
    """Rising along x, or against it if `run` is negative."""
    count = round((top - bottom) / 0.18)
    ends = [sorted((x + run * k, x + run * (k + 1))) for k in range(count)]
    tops = np.linspace(bottom, top, count + 1)[1:]
    return join(*(box(x0, y, bottom, x1, y + width, z) for (x0, x1), z in zip(ends, tops, strict=True)))


def pitched(eaves, rise, flat=0):
    """Over 8 x 6 m, with gables, and a flat top that is so wide."""
    section = [(0, eaves), (3 - flat / 2, eaves + rise), (3 + flat / 2, eaves + rise), (6, eaves)]
    slopes = ([(0, *a), (8, *a), (8, *b), (0, *b)] for a, b in pairwise(section))
    return quads(*slopes, *([(x, *point) for point in section] for x in (0, 8)))


PARTITION = box(4, 0, 0, 4.15, 4, 2.7)
EAST = np.array([1, 0, 0])
ROOM = join(slab(0), walls())  # 43.9 m²
ROOFED_ROOM = join(ROOM, slab(2.9))
HALL = join(slab(0, 14, 10), walls(14, 10, top=6))  # 132.9 m²
ROOFED_HALL = join(HALL, slab(6.2, 14, 10))
MEZZANINE = box(9, 0, 2.6, 14, 10, 2.8)  # 47 m² within the walls
COUNTER_AND_SOFA = join(
    box(2, 2.5, 0, 4.7, 3.4, 0.92),
    box(2, 3.4, 0, 4.7, 3.65, 0.78),
    box(2, 3.65, 0, 2.25, 4.4, 0.62),
    box(4.45, 3.65, 0, 4.7, 4.4, 0.62),
    box(2.25, 3.65, 0, 4.45, 4.4, 0.45),
)
CLOISTER = [((0, 0), (14, 2)), ((0, 12), (14, 14)), ((0, 0), (2, 14)), ((12, 0), (14, 14))]
L_SHAPE = [(0, 0), (9, 0), (9, 4), (4, 4), (4, 9), (0, 9), (0, 0)]

WITHOUT_FLOOR = {
    "thin walls": (join(walls(), PARTITION), [(0, 43.3)]),
    "thick walls": (join(walls(thick=0.4), PARTITION), [(0, 36.9)]),
    "castle walls": (walls(12, 9, thick=0.8), [(0, 77)]),
    "walls without bottoms": (walls(14, 9, thick=0.45, faces=(0, 1, 2, 3, 5)), [(0, 106.1)]),
    "inside out": (walls(thick=0.4)[:, ::-1], [(0, 37.4)]),
    "small room": (walls(5, 3), [(0, 12.7)]),
    "front door": (join(walls(door=1.2), PARTITION), [(0, 43.5)]),
    "high up": (walls(bottom=3.33, top=6), [(3.33, 43.9)]),
    "low maze": (join(walls(top=0.6), box(4, 0, 0, 4.15, 4, 0.6)), [(0, 43.3)]),
    "L of sheets": (sheets(*L_SHAPE), [(0, 56)]),
    "two buildings": (join(walls(), walls(5, 4) + np.array([12, 1, 0])), [(0, 61.3)]),
    "recess": (
        sheets((0, 0), (8, 0), (8, 6), (5, 6), (5, 2), (3.5, 2), (3.5, 6), (0, 6), (0, 0)),
        [(0, 42)],
    ),
    "three sides": (sheets((0, 0), (0, 6), (8, 6), (8, 0)), [(0, 48)]),
    "furnished": (join(walls(), COUNTER_AND_SOFA, box(5.5, 1, 0, 7.5, 4, 0.01)), [(0, 38.8)]),
    "flat roof": (join(walls(), PARTITION, slab(2.9)), [(0, 43.3)]),
    "pitched roof": (join(walls(), pitched(2.7, 2)), [(0, 43.9)]),
    "small rug": (join(walls(5, 4), box(1, 1, 0, 2.6, 3.3, 0.01)), [(0, 17.4)]),
    "large rug": (join(walls(6, 5), box(0.7, 0.7, 0, 5.3, 4.3, 0.02)), [(0, 26.8)]),
    "one floored room": (join(walls(), PARTITION + EAST, box(5, 0, 0, 8, 6, 0, [5])), [(0, 43.3)]),
    "one floored room, shut": (
        join(walls(), box(5, 0, 0, 5.15, 6, 2.7), box(5, 0, 0, 8, 6, 0, [5])),
        [(0, 43)],
    ),
    "corridor of sheets": (sheets((0, 0), (10, 0), (10, 2), (0, 2), (0, 0)), [(0, 20)]),
    "only upstairs": (join(walls(top=5.6), PARTITION, slab(2.9), slab(5.8)), [(0, 43.3), (2.9, 43.9)]),
}
ONE_STOREY = {
    "counter and sofa": (join(ROOM, COUNTER_AND_SOFA), [(0, 38.8)]),
    "counter with a step stool": (
        join(ROOM, box(2, 2, 0, 7, 3.1, 0.9), stairs(0.92, 2, 0, 0.72)),
        [(0, 37.8)],
    ),
    "bed in an alcove": (
        join(ROOM, box(0, 0, 0, 2.4, 2.4, 0.65), box(2.4, 0, 0, 2.5, 2.4, 2.7)),
        [(0, 38.6)],
    ),
    "bed platform in an alcove": (
        join(ROOFED_ROOM, box(0, 0, 0, 2.8, 2.7, 0.6), box(2.8, 0, 0, 2.9, 2.7, 2.7)),
        [(0, 36.9)],
    ),
    "wall-to-wall counter": (join(slab(0, 4, 8), walls(4, 8), box(0, 0, 0, 4, 2, 0.9)), [(0, 21.6)]),
    "bunk": (join(slab(0, 4, 5), walls(4, 5, top=4), box(0, 0, 1.7, 4, 1.55, 1.8)), [(0, 17.4)]),
    "wardrobe in a niche": (
        join(slab(0), walls(top=4.2), box(0, 0, 0, 4, 1.35, 2.1), box(4, 0, 0, 4.1, 1.35, 4.2)),
        [(0, 39.1)],
    ),
    "high shelves": (join(ROOFED_HALL, *(box(0, 0, z, 12, 1.35, z + 0.1) for z in (2, 4))), [(0, 132.9)]),
    "office in a corner": (join(ROOFED_HALL, walls(5, 4), slab(2.9, 5, 4)), [(0, 131.6)]),
    "shed on a roof": (
        join(ROOFED_ROOM, walls(bottom=2.9, top=3.9), box(1, 1, 2.9, 3.7, 3.7, 5.3, (0, 1, 2, 3, 5))),
        [(0, 43.9)],
    ),
    "parapet between roofs": (
        join(ROOFED_ROOM, walls(bottom=2.9, top=4), box(4, 0, 2.9, 4.15, 6, 4)),
        [(0, 43.9)],
    ),
    "hole in the floor": (
        join(walls(14, 14), *(box(*a, -0.2, *b, 0) for a, b in CLOISTER)),
        [(0, 87.7)],
    ),
    "banquet table": (join(ROOFED_HALL, box(3, 3, 0.7, 10, 6, 0.75)), [(0, 111.9)]),
    "racks": (join(ROOFED_HALL, *(box(0, 0, z, 12, 2, z + 0.05) for z in (0.5, 1.4, 2.3))), [(0, 111)]),
    "racks in a bay": (
        join(ROOFED_HALL, box(4, 0, 0, 4.2, 3, 6), *(box(0, 0, z, 4, 3, z + 0.05) for z in (0.5, 1.4, 2.3))),
        [(0, 121.3)],
    ),
    "table with a rim": (join(HALL, box(0, 0, 0, 4, 3, 0.8), walls(4, 3, top=1.2)), [(0, 121.9)]),
    "tank in a yard": (join(slab(0, 14, 10), box(3, 3, 0, 9, 7, 3, (0, 1, 2, 3, 5))), [(0, 140)]),
    "hut in a hall": (join(ROOFED_HALL, box(4, 4, 0, 10, 7, 2.6)), [(0, 114.9)]),
    "flat roof": (join(ROOM, slab(2.9)), [(0, 43.9)]),
    "parapet": (join(ROOM, slab(2.9), walls(bottom=2.9, top=4)), [(0, 43.9)]),
    "thick parapet": (join(ROOM, slab(2.9), walls(bottom=2.9, top=3.3, thick=0.6)), [(0, 43.9)]),
    "attic": (join(ROOM, slab(2.9), pitched(2.9, 3)), [(0, 43.9)]),
    "mansard": (join(ROOM, pitched(2.7, 1, flat=3)), [(0, 43.9)]),
    "shallow roof": (join(ROOM, pitched(2.7, 0.2)), [(0, 43.9)]),
    "stepped roof": (
        join(ROOM, *(box(k, 0, 2.7, 8, 6, 2.9 + k / 2) for k in np.arange(5) * 0.4)),
        [(0, 43.9)],
    ),
    "courtyard": (
        join(
            walls(14, 14), walls(10, 10) + np.array([2, 2, 0]), *(box(*a, -0.2, *b, 0) for a, b in CLOISTER)
        ),
        [(0, 87.7)],
    ),
    "foundations": (join(slab(0), walls(bottom=-1.2)), [(0, 43.9)]),
    "open plinth": (join(box(0, 0, -3, 8, 6, 0, (0, 1, 2, 3, 5)), walls(), PARTITION), [(0, 43.3)]),
    "stairs to the tops of walls": (join(slab(0), walls(thick=0.5), stairs(3.45, 2, 0, 2.7)), [(0, 31.5)]),
}
SEVERAL_STOREYS = {
    "no stairs": (join(slab(0), walls(top=5.6), slab(2.9), slab(5.8)), [(0, 43.9), (2.9, 43.9)]),
    "no stairs or roof": (join(slab(0), walls(top=5.4), slab(2.9)), [(0, 43.9), (2.9, 43.9)]),
    "cutaway": (
        join(ROOFED_ROOM, walls(bottom=2.9, top=4), box(4, 0, 2.9, 4.15, 4, 4)),
        [(0, 43.9), (2.9, 43.3)],
    ),
    "cutaway with shut doors": (
        join(ROOFED_ROOM, walls(bottom=2.9, top=4.7), box(4, 0, 2.9, 4.15, 6, 4.7)),
        [(0, 43.9), (2.9, 43)],
    ),
    "split level without steps": (join(ROOM, box(4.7, 0, 0, 8, 6, 0.7)), [(0, 25.9), (0.7, 18)]),
    "mezzanine": (join(ROOFED_HALL, MEZZANINE), [(0, 132.9), (2.8, 47)]),
    "small mezzanine with stairs": (
        join(HALL, box(11, 0, 2.5, 14, 3, 2.7), stairs(6.95, 1, 0, 2.7)),
        [(0, 129.4), (2.7, 8.9)],
    ),
    "landing": (
        join(
            ROOFED_HALL,
            MEZZANINE,
            stairs(9, 3, 0, 1.4, run=-0.27),
            box(4.6, 3, 0, 6.84, 5.4, 1.4),
            stairs(6.84, 4.4, 1.4, 2.8),
        ),
        [(0, 126), (2.8, 47.8)],
    ),
    "split level": (join(ROOM, box(5, 0, 0, 8, 6, 0.9), stairs(3.65, 1, 0, 0.9)), [(0, 26.8), (0.9, 17)]),
    "stage with steps": (
        join(HALL, box(6, 3, 0, 10, 7, 0.9), stairs(4.65, 4, 0, 0.9)),
        [(0, 116), (0.9, 16.8)],
    ),
    "roof terrace with stairs": (
        join(ROOM, slab(2.9), stairs(12.32, 1, 0, 2.9, run=-0.27), box(0, 0, -0.2, 15, 6, 0)),
        [(0, 82.1), (2.9, 48.8)],
    ),
    "pool": (
        join(box(0, 0, -1.4, 3, 6, -1.2), box(3, 0, -1.4, 8, 6, 0), walls(bottom=-1.2)),
        [(-1.2, 16.2), (0, 27.6)],
    ),
    "half-levels without ramps": (
        join(
            walls(16, top=7),
            slab(0),
            slab(3),
            slab(1.5) + np.array([8, 0, 0]),
            slab(4.5) + np.array([8, 0, 0]),
        ),
        [(0, 44.7), (1.5, 44.7), (3, 44.7), (4.5, 44.7)],
    ),
    "half-level over nothing": (
        join(walls(16, top=5), slab(0), slab(2) + 8 * EAST),
        [(0, 44.7), (2, 44.7)],
    ),
    "decks": (join(slab(0), slab(3), slab(6)), [(0, 48), (3, 48)]),
}
