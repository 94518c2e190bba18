"""Give each room a use, and connect the rooms with doors."""

from random import Random
from typing import NamedTuple

from hogwild_envs.scenes.generator.boxes import Box, snap
from hogwild_envs.scenes.generator.layout import NARROWEST_DOOR_M, Groups, Layout, Partition


class Use(NamedTuple):
    size: float  # beside the other rooms of its house
    privacy: float  # how unwilling people are to walk through it


USES = {
    "corridor": Use(0.0, 0.0),
    "living_room": Use(3.0, 0.3),
    "dining_room": Use(1.4, 0.6),
    "kitchen": Use(1.3, 0.8),
    "garage": Use(2.0, 2.0),
    "office": Use(1.0, 1.8),
    "bedroom": Use(1.4, 2.2),
    "laundry": Use(0.5, 2.5),
    "storage": Use(0.35, 3.5),
    "bathroom": Use(0.5, 4.0),
}
_FIRST_USES = ("living_room", "bathroom", "bedroom", "kitchen")
_FURTHER_USES = (
    *("bedroom", "bedroom", "bedroom", "bathroom", "bathroom", "dining_room", "dining_room"),
    *("office", "office", "storage", "storage", "laundry", "garage", "living_room"),
)
# The floor that a use needs, and what a room without it becomes.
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


def assign_kinds(random: Random, layout: Layout) -> list[str]:
    """The kind of each room: the home's needs, matched to its rooms by size."""
    areas_m2 = [0.0] * (max(layout.room_of) + 1)
    for cell, room in zip(layout.cells, layout.room_of, strict=True):
        areas_m2[room] += cell.area_m2
    rooms = sorted(set(layout.room_of) - layout.corridors, key=lambda room: (areas_m2[room], room))
    needs = [*_FIRST_USES, *random.sample(_FURTHER_USES, max(len(rooms) - len(_FIRST_USES), 0))][: len(rooms)]
    needs.sort(key=lambda kind: USES[kind].size * random.uniform(0.8, 1.25))
    kinds = ["corridor"] * len(areas_m2)
    for room, kind in zip(rooms, needs, strict=True):
        cells = [cell for cell, owner in zip(layout.cells, layout.room_of, strict=True) if owner == room]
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


def place_doors(random: Random, layout: Layout, kinds: list[str], ceiling_m: float) -> list[Doorway]:
    """A spanning tree of doors, and in about half of the houses some more that close loops."""
    disorder = random.choice((0.7, 0.7, 3.0, 30.0))  # high ignores privacy, which makes long detours
    loop_chance = 0.0 if random.random() < 0.45 else random.uniform(0.1, 0.7)
    open_plan_chance = random.choice((0.0, 0.4, 0.8))
    usual_width_m = random.triangular(0.65, 1.3, 0.8)
    height_m = snap(random.uniform(2.0, 2.15))

    def privacy(wall: Partition) -> float:
        return sum(USES[kinds[layout.room_of[cell]]].privacy for cell in wall.cells)

    connected = Groups(len(kinds))
    linked = set()
    doorways = []
    for wall in sorted(layout.partitions, key=lambda wall: privacy(wall) + disorder * random.random()):
        pair = frozenset(layout.room_of[cell] for cell in wall.cells)
        is_public = privacy(wall) < 1.5
        if not connected.unite(*pair):
            chance = loop_chance * (1.5 if is_public else 0.6) * (0.3 if pair in linked else 1.0)
            if random.random() >= chance:
                continue
        linked.add(pair)
        if wall.length_m > 1.7 and random.random() < (open_plan_chance if is_public else 0.03):
            width_m = random.uniform(1.7, 1.3 * wall.length_m)
            doorways.append(Doorway(_gap(random, wall, width_m), random.choice((height_m, ceiling_m))))
        else:
            is_usual = random.random() < 0.7
            width_m = usual_width_m * random.uniform(0.95, 1.05) if is_usual else random.uniform(0.6, 1.6)
            doorways.append(Doorway(_gap(random, wall, width_m), height_m))
    return doorways


def _gap(random: Random, wall: Partition, width_m: float) -> Partition:
    width_m = min(max(snap(width_m), NARROWEST_DOOR_M), wall.length_m)
    spare_m = wall.length_m - width_m
    from_corner_m = random.choice((0.0, min(0.125, spare_m), *[snap(random.uniform(0, spare_m))] * 3))
    start = wall.box[wall.axis] + random.choice((from_corner_m, spare_m - from_corner_m))
    return Partition(wall.cells, wall.box.between(wall.axis, start, start + width_m), wall.axis)
