"""ProcTHOR houses: one in a file, one on each line as in ProcTHOR-10K, or a JSON list of them.

Unity's frame is left-handed with y up, so its (x, z) is the plan as seen from above, and its yaw
runs clockwise.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.reading import MEGABYTE, read_json, read_json_lines
from hogwild_envs.scenes.importers.outline import check_extent, check_room_to_walk, polygons_in, rings_of
from hogwild_envs.scenes.importers.procthor.assets import AssetDatabase, Palette
from hogwild_envs.scenes.importers.procthor.objects import read_objects
from hogwild_envs.scenes.importers.procthor.records import each_record, points_of, snake_case
from hogwild_envs.scenes.importers.procthor.walls import build_walls
from hogwild_envs.scenes.scene import Room, Scene

MAX_CORNERS = 1_000  # of one room

_SEAM_M = 0.001  # rooms this close share a side
_TO_UNITY = np.eye(4)[[0, 2, 1, 3]]
_CURE = 'Check that each "floorPolygon" outlines its room in metres.'

MAX_LIST_BYTES = 1024 * MEGABYTE
LINES_SUFFIXES = (".jsonl", ".ndjson")

_WHAT = "file of houses"
_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*(\{|$)")


def is_house(document: object) -> bool:
    return isinstance(document, dict) and {"rooms", "walls"} <= document.keys()


def procthor_scene(house: dict[str, Any], name: str, assets: AssetDatabase) -> Scene:
    palette = Palette()
    rooms = each_record(house, "rooms", lambda record: _read_room(record, palette))
    if not rooms:
        raise InputError("the house has no rooms, like an empty template. Give one that has been generated.")
    check_extent(np.concatenate([room.outline for room in rooms]), _CURE)
    shapes = [shapely.make_valid(shapely.Polygon(room.outline)) for room in rooms]
    floor = shapely.union_all(shapely.buffer(shapes, _SEAM_M, join_style="mitre"))
    floor = floor.buffer(-_SEAM_M, join_style="mitre").simplify(_SEAM_M / 10)
    check_room_to_walk(floor, _CURE)
    plan = shapely.STRtree(shapes)
    walls, doors = build_walls(house, plan, palette)
    return Scene(
        name=name,
        floor=tuple(ring[:-1] for ring in rings_of(polygons_in(floor))),
        walls=walls,
        rooms=tuple(rooms),
        doors=doors,
        objects=read_objects(house, plan, assets),
        surfaces=palette.surfaces(),
        ceiling_m=float(walls.heights_m.max()),
        source="procthor",
        to_source=_TO_UNITY.copy(),
    )


def holds_many(path: Path) -> bool:
    """Whether a `.json` file is a list, or has a house on each line, going by how it begins."""
    try:
        lines = _lines(path)
        first = next(lines, "")
        if _LIST_OF_OBJECTS.match(first):
            return True
        return first.endswith("}") and '"rooms"' in first and next(lines, "").startswith("{")
    except InputError:
        return False  # loading it will say why


def house_texts(path: Path) -> Iterator[str]:
    """The JSON of each house. Lines are not parsed, and only one is held at a time."""
    lines = _lines(path)
    first = next(lines, "")
    if first.startswith("{") and first != "{":
        yield first
        yield from lines
        return
    document = read_json(path, what=_WHAT, max_bytes=MAX_LIST_BYTES)
    if not document:
        raise InputError(f"{path}: there are no houses in it. Check that it is the right file.")
    yield from map(json.dumps, document if isinstance(document, list) else [document])


def _read_room(record: dict[str, Any], palette: Palette) -> Room:
    outline = points_of(record, "floorPolygon", 3, MAX_CORNERS)[:, :2]
    if len(outline) > 3 and (outline[0] == outline[-1]).all():
        outline = outline[:-1]
    return Room(
        kind=snake_case(str(record.get("roomType") or "")) or "room",
        outline=outline if shapely.LinearRing(outline).is_ccw else outline[::-1].copy(),
        floor_surface=palette.floor(record),
    )


def _lines(path: Path) -> Iterator[str]:
    lines = read_json_lines(path, what=_WHAT, max_line_bytes=MAX_LIST_BYTES)
    return (line for line in lines if not line.startswith(("#", "//")))
