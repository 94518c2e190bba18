"""Divide a building into rooms, give each a use, and connect them with doors.

A rectangle is cut into cells, corridors first. Dropping some cells and setting others back shapes
the outline; joining neighbours makes rooms that are not rectangles.
"""

import math
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from hogwild_envs.scenes.generator.boxes import Box, CellSpace, round_length

SMALLEST_HOME_M2 = 10.0
NARROWEST_ROOM_M = 1.5
NARROWEST_DOOR_M = 39 / 64
NARROWEST_JOIN_M = 0.9  # between two cells of one room
DOOR_CLEARANCE_M = 0.7


class Partition(NamedTuple):
    """The piece of wall that two cells share."""

    cells: tuple[int, int]
    box: Box
    axis: int  # along which it runs

    @property
    def length_m(self) -> float:
        return self.box.extent(self.axis)


@dataclass(frozen=True, kw_only=True)
class FloorPlan:
    cells: list[Box]  # floor, from wall face to wall face
    room_of: list[int]  # for each cell
    corridors: set[int]  # the rooms that are corridors
    joins: list[Partition]  # left out, because both cells belong to one room
    partitions: list[Partition]  # between two rooms, and long enough for a door
    wall_m: float


class DisjointSets:
    """Disjoint sets of the numbers below `count`."""

    def __init__(self, count: int) -> None:
        self.group_of = list(range(count))
        self.count = count

    def unite(self, first: int, second: int) -> bool:
        """Whether the two were apart."""
        kept, lost = self.group_of[first], self.group_of[second]
        if kept == lost:
            return False
        self.group_of = [kept if group == lost else group for group in self.group_of]
        self.count -= 1
        return True


def draw_floor_plan(random: Random, room_count: int) -> FloorPlan:
    while (plan := _attempt(random, room_count)) is None:
        pass
    return plan


def _attempt(random: Random, room_count: int) -> FloorPlan | None:
    wall_m = random.choice((3, 3, 3, 4, 4, 5, 6, 8)) / 32
    drop_count = random.choice((0, 1, 1, 2, 2, 3)) if room_count > 2 else random.choice((0, 0, 1))
    join_count = random.randint(0, 1 + room_count // 4)
    cell_count = room_count + drop_count + join_count
    plot = _choose_plot(random, cell_count)

    # Until the walls are taken off, boxes reach to the middle of each wall.
    smallest_m = NARROWEST_ROOM_M + wall_m
    corridors: list[Box] = []
    cells = [plot]
    if room_count >= 4 and random.random() < 0.35 + 0.04 * room_count:
        corridors, cells = _cut_corridors(random, plot, wall_m, branches=random.randint(0, room_count // 5))
    if not _subdivide(random, cells, cell_count - bool(corridors), smallest_m):
        return None
    for _ in range(drop_count):
        cells.remove(random.choices(cells, [0.05 + len(_outer_sides(c, plot)) ** 3 for c in cells])[0])
    if random.random() < 0.5:
        cells = [_set_back(random, cell, plot, smallest_m) for cell in cells]
    for k in reversed(range(len(corridors))):
        corridors[k] = _trim_corridor(corridors[k], cells + corridors[:k] + corridors[k + 1 :])
    cells = [cell.grown(-wall_m / 2) for cell in corridors + cells]
    if sum(cell.area_m2 for cell in cells) < SMALLEST_HOME_M2:
        return None
    return _form_rooms(random, cells, len(corridors), room_count, wall_m)


def _choose_plot(random: Random, cell_count: int) -> Box:
    cell_m2 = math.exp(random.triangular(math.log(5.5), math.log(70), math.log(13)))
    area_m2 = cell_m2 * cell_count
    is_long = cell_count > 2 and random.random() < 0.15
    aspect = random.uniform(2.2, min(cell_count, 6)) if is_long else random.uniform(1.0, 1.9)
    length_m, width_m = round_length(math.sqrt(area_m2 * aspect)), round_length(math.sqrt(area_m2 / aspect))
    return Box(0, 0, length_m, width_m) if random.random() < 0.5 else Box(0, 0, width_m, length_m)


def _halves(box: Box, axis: int, at: float) -> list[Box]:
    return [box.between(axis, box[axis], at), box.between(axis, at, box[axis + 2])]


def _cut_corridors(random: Random, plot: Box, wall_m: float, *, branches: int) -> tuple[list[Box], list[Box]]:
    """A corridor along the plot with branches off it, and the blocks that are left."""
    width_m = round_length(random.triangular(0.92, 2.2, 1.1)) + wall_m
    along = int(plot.extent(1) > plot.extent(0)) ^ (random.random() < 0.15)
    blocks = []
    for end in (0, 1):  # a corridor often stops short, at a room as wide as the house
        if plot.extent(along) > 8 and random.random() < 0.45:
            depth_m = round_length(random.uniform(2.4, 0.4 * plot.extent(along)))
            halves = _halves(plot, along, plot[along + 2] - depth_m if end else plot[along] + depth_m)
            blocks.append(halves.pop(end))
            plot = halves[0]
    if plot.extent(1 - along) < width_m + 2.2:
        return [], [*blocks, plot]
    main, flanks = _cut_strip(random, plot, 1 - along, width_m)
    corridors = [main]
    for flank in flanks:
        if len(corridors) <= branches and flank.extent(1 - along) > 4 and flank.extent(along) > 6:
            branch, rest = _cut_strip(random, flank, along, width_m)
            corridors.append(branch)
            blocks += rest
        else:
            blocks.append(flank)
    return corridors, blocks


def _cut_strip(random: Random, box: Box, axis: int, width_m: float) -> tuple[Box, list[Box]]:
    """A strip `width_m` wide along `axis`, and the one or two blocks beside it."""
    low, high = box[axis], box[axis + 2]
    spare_m = high - low - width_m
    if spare_m < 4.4 or random.random() < 0.08:
        start = random.choice((low, high - width_m))
    else:
        start = low + round_length(random.triangular(2, spare_m - 2))
    beside = [box.between(axis, low, start), box.between(axis, start + width_m, high)]
    return box.between(axis, start, start + width_m), [block for block in beside if block.extent(axis) > 0]


def _subdivide(random: Random, cells: list[Box], count: int, smallest_m: float) -> bool:
    """Split `cells` until there are `count`; whether that was possible."""
    evenness = random.uniform(1.0, 3.5)  # low leaves halls beside closets

    def split_weight(cell: Box) -> float:
        longest_m = max(cell.x1 - cell.x0, cell.y1 - cell.y0)
        return (longest_m * math.sqrt(cell.area_m2)) ** evenness if longest_m >= 2 * smallest_m else 0.0

    split_weights = [split_weight(cell) for cell in cells]
    while len(cells) < count and any(split_weights):
        chosen = random.choices(range(len(cells)), split_weights)[0]
        cell = cells[chosen]
        axis = int(cell.extent(1) * random.uniform(0.8, 1.25) > cell.extent(0))
        if cell.extent(axis) < 2 * smallest_m:
            axis = 1 - axis
        at = round_length(random.uniform(cell[axis] + smallest_m, cell[axis + 2] - smallest_m))
        if cell.extent(1 - axis) > 4:  # or the smaller half would be a sliver
            at = round_length((at + (cell[axis] + cell[axis + 2]) / 2) / 2)
        halves = _halves(cell, axis, at)
        cells[chosen : chosen + 1] = halves
        split_weights[chosen : chosen + 1] = map(split_weight, halves)
    return len(cells) == count


def _outer_sides(cell: Box, plot: Box) -> list[int]:
    """Which of the cell's four coordinates lie on the plot's edge."""
    return [k for k in range(4) if cell[k] == plot[k]]


def _set_back(random: Random, cell: Box, plot: Box, smallest_m: float) -> Box:
    bounds = list(cell)
    for k in _outer_sides(cell, plot):
        spare_m = min((bounds[k % 2 + 2] - bounds[k % 2] - smallest_m) / 2, 2.0)
        if spare_m > 0.4 and random.random() < 0.35:
            bounds[k] += round_length(random.uniform(0.4, spare_m)) * (1 if k < 2 else -1)
    return Box(*bounds)


def _trim_corridor(corridor: Box, others: list[Box]) -> Box:
    """Cut off the ends that would stick out of the house, now that the rooms beside them are gone."""
    along = int(corridor.extent(1) > corridor.extent(0))
    beside = [other for other in others if other.overlaps(corridor.grown(1 / 64))]
    low = max(corridor[along], min((other[along] for other in beside), default=math.inf))
    high = min(corridor[along + 2], max((other[along + 2] for other in beside), default=-math.inf))
    return corridor.between(along, low, high) if high - low > NARROWEST_ROOM_M else corridor


def find_partitions(cells: list[Box], wall_m: float) -> list[Partition]:
    found = []
    for first, (ax0, ay0, ax1, ay1) in enumerate(cells):
        for second, (bx0, by0, bx1, by1) in enumerate(cells):
            if ax1 + wall_m == bx0 and min(ay1, by1) > max(ay0, by0):
                found.append(Partition((first, second), Box(ax1, max(ay0, by0), bx0, min(ay1, by1)), 1))
            elif ay1 + wall_m == by0 and min(ax1, bx1) > max(ax0, bx0):
                found.append(Partition((first, second), Box(max(ax0, bx0), ay1, min(ax1, bx1), by0), 0))
    return found


def _form_rooms(
    random: Random, cells: list[Box], corridor_cells: int, room_count: int, wall_m: float
) -> FloorPlan | None:
    """Join cells into `room_count` rooms, or None if doors could not then connect them all."""
    shared = find_partitions(cells, wall_m)
    random.shuffle(shared)
    rooms = DisjointSets(len(cells))
    joins = [wall for wall in shared if max(wall.cells) < corridor_cells and rooms.unite(*wall.cells)]
    for wall in shared:
        if rooms.count <= room_count:
            break
        if min(wall.cells) < corridor_cells or wall.length_m < NARROWEST_JOIN_M:
            continue
        # Rooms that share a second wall would be left with a stump of it inside.
        pair = {rooms.group_of[cell] for cell in wall.cells}
        between = sum({rooms.group_of[w.cells[0]], rooms.group_of[w.cells[1]]} == pair for w in shared)
        if len(pair) == 2 and between == 1:
            rooms.unite(*wall.cells)
            joins.append(wall)

    partitions = [wall for wall in shared if wall.length_m >= NARROWEST_DOOR_M and wall not in joins]
    connected = DisjointSets(len(cells))
    for wall in joins + partitions:
        connected.unite(*wall.cells)
    if rooms.count != room_count or connected.count != 1:
        return None
    numbers = {group: number for number, group in enumerate(dict.fromkeys(rooms.group_of))}
    room_of = [numbers[group] for group in rooms.group_of]
    return FloorPlan(
        cells=cells,
        room_of=room_of,
        corridors=set(room_of[:corridor_cells]),
        joins=joins,
        partitions=partitions,
        wall_m=wall_m,
    )


class RoomKind(NamedTuple):
    size: float  # relative to the other rooms of its house
    privacy: float  # how unwilling people are to walk through it


ROOM_KINDS = {
    "corridor": RoomKind(0.0, 0.0),
    "living_room": RoomKind(3.0, 0.3),
    "dining_room": RoomKind(1.4, 0.6),
    "kitchen": RoomKind(1.3, 0.8),
    "garage": RoomKind(2.0, 2.0),
    "office": RoomKind(1.0, 1.8),
    "bedroom": RoomKind(1.4, 2.2),
    "laundry": RoomKind(0.5, 2.5),
    "storage": RoomKind(0.35, 3.5),
    "bathroom": RoomKind(0.5, 4.0),
}
_FIRST_KINDS = ("living_room", "bathroom", "bedroom", "kitchen")
_FURTHER_KINDS = (
    *("bedroom", "bedroom", "bedroom", "bathroom", "bathroom", "dining_room", "dining_room"),
    *("office", "office", "storage", "storage", "laundry", "garage", "living_room"),
)
# The width and length that a kind of room needs, and the kind that a smaller room becomes.
_IF_CRAMPED = {
    "garage": ((3.2, 5.5), "bedroom"),
    "bedroom": ((2.2, 2.8), "office"),
    "dining_room": ((2.3, 2.8), "office"),
    "office": ((1.8, 2.2), "storage"),
}
_LARGEST_SERVICE_ROOM_M2 = 16.0


class Doorway(NamedTuple):
    gap: Partition
    height_m: float


def assign_kinds(random: Random, plan: FloorPlan) -> list[str]:
    """The kind of each room: the home's needs, matched to its rooms by size."""
    areas_m2 = [0.0] * (max(plan.room_of) + 1)
    for cell, room in zip(plan.cells, plan.room_of, strict=True):
        areas_m2[room] += cell.area_m2
    rooms = sorted(set(plan.room_of) - plan.corridors, key=lambda room: (areas_m2[room], room))
    needs = [*_FIRST_KINDS, *random.sample(_FURTHER_KINDS, max(len(rooms) - len(_FIRST_KINDS), 0))][
        : len(rooms)
    ]
    needs.sort(key=lambda kind: ROOM_KINDS[kind].size * random.uniform(0.8, 1.25))
    kinds = ["corridor"] * len(areas_m2)
    for room, kind in zip(rooms, needs, strict=True):
        cells = [cell for cell, owner in zip(plan.cells, plan.room_of, strict=True) if owner == room]
        while kind in _IF_CRAMPED and not any(_holds(cell, *_IF_CRAMPED[kind][0]) for cell in cells):
            kind = _IF_CRAMPED[kind][1]
        is_spare = kind in ("storage", "laundry") or (kind == "bathroom" and kind in kinds)
        if is_spare and areas_m2[room] > _LARGEST_SERVICE_ROOM_M2:
            kind = random.choice(("office", "dining_room", "living_room"))
        kinds[room] = kind
    return kinds


def _holds(cell: Box, width_m: float, length_m: float) -> bool:
    short_m, long_m = sorted((cell.extent(0), cell.extent(1)))
    return short_m >= width_m and long_m >= length_m


def place_doors(random: Random, plan: FloorPlan, kinds: list[str], ceiling_m: float) -> list[Doorway]:
    """A spanning tree of doors, and in about half of the houses some more that close loops."""
    disorder = random.choice((0.7, 0.7, 3.0, 30.0))  # high ignores privacy, which makes long detours
    loop_chance = 0.0 if random.random() < 0.45 else random.uniform(0.1, 0.7)
    open_plan_chance = random.choice((0.0, 0.4, 0.8))
    usual_width_m = random.triangular(0.65, 1.3, 0.8)
    height_m = round_length(random.uniform(2.0, 2.15))

    def privacy(wall: Partition) -> float:
        return sum(ROOM_KINDS[kinds[plan.room_of[cell]]].privacy for cell in wall.cells)

    connected = DisjointSets(len(kinds))
    linked = set()
    doorways = []
    for wall in sorted(plan.partitions, key=lambda wall: privacy(wall) + disorder * random.random()):
        pair = frozenset(plan.room_of[cell] for cell in wall.cells)
        is_public = privacy(wall) < 1.5
        if not connected.unite(*pair):
            chance = loop_chance * (1.5 if is_public else 0.6) * (0.3 if pair in linked else 1.0)
            if random.random() >= chance:
                continue
        linked.add(pair)
        if wall.length_m > 1.7 and random.random() < (open_plan_chance if is_public else 0.03):
            width_m = random.uniform(1.7, 1.3 * wall.length_m)
            doorways.append(Doorway(door_gap(random, wall, width_m), random.choice((height_m, ceiling_m))))
        else:
            is_usual = random.random() < 0.7
            width_m = usual_width_m * random.uniform(0.95, 1.05) if is_usual else random.uniform(0.6, 1.6)
            doorways.append(Doorway(door_gap(random, wall, width_m), height_m))
    return doorways


def door_gap(random: Random, wall: Partition, width_m: float) -> Partition:
    width_m = min(max(round_length(width_m), NARROWEST_DOOR_M), wall.length_m)
    spare_m = wall.length_m - width_m
    from_corner_m = random.choice((0.0, min(0.125, spare_m), *[round_length(random.uniform(0, spare_m))] * 3))
    start = wall.box[wall.axis] + random.choice((from_corner_m, spare_m - from_corner_m))
    return Partition(wall.cells, wall.box.between(wall.axis, start, start + width_m), wall.axis)


def make_spaces(plan: FloorPlan, gaps: list[Partition]) -> list[CellSpace]:
    """A space for each cell, kept clear in front of every gap in its walls."""
    spaces = [CellSpace(cell) for cell in plan.cells]
    for cells, box, axis in gaps:
        across = 1 - axis
        approach = box.between(across, box[across] - DOOR_CLEARANCE_M, box[across + 2] + DOOR_CLEARANCE_M)
        for cell in cells:
            spaces[cell].keep_clear.append(approach)
    return spaces
