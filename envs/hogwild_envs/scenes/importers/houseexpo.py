"""HouseExpo floor plans: one ring around the free space, and a box for each room."""

import re
import reprlib
from typing import Any

import numpy as np
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.reading import as_numbers
from hogwild_envs.scenes.importers.outline import (
    check_extent,
    check_room_to_walk,
    polygons_in,
    scene_from_floor,
    simplified,
)
from hogwild_envs.scenes.scene import Floats, Room, Scene

MAX_VERTICES = 100_000
MAX_CROSSINGS = 10_000
MAX_ROOM_BOXES = 1_000

_TOLERANCE_M = 0.0125  # just over a cell of the raster that the plans were traced from
_MIN_PART_M2 = 0.1
_CURE = 'Check that "verts" outlines the floor in metres.'


def houseexpo_scene(document: dict[str, Any], name: str) -> Scene:
    ring = _read_ring(document["verts"])
    repaired = shapely.make_valid(shapely.Polygon(ring), method="structure", keep_collapsed=False)
    repaired = shapely.union_all(polygons_in(repaired))  # repair can leave parts that share an edge
    check_room_to_walk(repaired, _CURE)
    parts = shapely.MultiPolygon([part for part in polygons_in(repaired) if part.area >= _MIN_PART_M2])
    floor = simplified(parts, _TOLERANCE_M)
    return scene_from_floor(
        floor,
        name=name,
        source="houseexpo",
        partitions=_collapsed_walls(ring, parts),
        rooms=_rooms(_read_boxes(document.get("room_category")), floor),
        left_out={
            f"is in pieces of under {_MIN_PART_M2:g} m²": sum(
                part.area for part in polygons_in(repaired) if part.area < _MIN_PART_M2
            )
        },
    )


def _read_ring(verts: object) -> shapely.LinearRing:
    if not isinstance(verts, list) or len(verts) < 3:
        raise InputError(f'"verts" is {reprlib.repr(verts)}; give a list of at least three [x, y] points.')
    if len(verts) > MAX_VERTICES:
        raise InputError(f"it has {len(verts):,} vertices; the limit is {MAX_VERTICES:,}. Simplify it.")
    points = np.array([as_numbers(vert, f"verts[{index}]", ("x", "y")) for index, vert in enumerate(verts)])
    check_extent(points, _CURE)
    # Micrometres: single-precision noise must not part the two sides of a slit.
    ring = shapely.LinearRing(points.round(6))
    if not ring.is_simple:
        _check_tangles(shapely.get_coordinates(ring))
    return ring


def _check_tangles(points: Floats) -> None:
    """Repair takes time and memory for every crossing, and shuffled points make millions."""
    edges = shapely.linestrings(np.stack([points[:-1], points[1:]], axis=1))
    tree = shapely.STRtree(edges)
    crossings = 0
    for first in range(0, len(edges), 8):
        crossings += tree.query(edges[first : first + 8], predicate="crosses").shape[1] / 2
        if crossings > MAX_CROSSINGS:
            raise InputError(
                f"the outline crosses itself more than {MAX_CROSSINGS:,} times. "
                'List "verts" in their order around the floor.'
            )


def _collapsed_walls(ring: shapely.LinearRing, floor: shapely.MultiPolygon) -> list[Floats]:
    """Slits without width: the ring runs into the floor and back, and repair forgets them."""
    if ring.is_simple:
        return []
    inside = shapely.intersection(ring, floor).difference(floor.boundary.buffer(1e-6, quad_segs=1))
    lines = shapely.get_parts(shapely.line_merge(inside))
    return [
        shapely.get_coordinates(line.simplify(_TOLERANCE_M)) for line in lines if line.length > _TOLERANCE_M
    ]


def _read_boxes(categories: object) -> dict[tuple[float, ...], str]:
    """Each distinct box with its kind. Of several kinds the alphabet picks one, whatever the key order."""
    if not categories:
        return {}
    if not isinstance(categories, dict) or not all(isinstance(v, list | None) for v in categories.values()):
        raise InputError(
            '"room_category" must give a list of boxes for each kind of room. Mend or remove it.'
        )
    if sum(len(boxes or ()) for boxes in categories.values()) > MAX_ROOM_BOXES:
        raise InputError(f'"room_category" has more than {MAX_ROOM_BOXES:,} boxes. Shorten or remove it.')
    kinds: dict[tuple[float, ...], str] = {}
    for label, boxes in categories.items():
        kind = re.sub(r"\W+", "_", label.lower()).strip("_") or "room"
        for box in boxes or ():
            x0, y0, x1, y1 = as_numbers(box, f"a box of {reprlib.repr(label)}", ("x0", "y0", "x1", "y1"))
            check_extent(np.array([[x0, y0], [x1, y1]]), 'Check the boxes in "room_category".')
            bounds = (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
            kinds[bounds] = min(kind, kinds.get(bounds, kind))
    return kinds


def _rooms(kinds: dict[tuple[float, ...], str], floor: shapely.Geometry) -> list[Room]:
    rooms = []
    for bounds, kind in sorted(kinds.items()):
        box = shapely.box(*bounds)
        # A box takes in its walls and slivers of the rooms beyond; the room is the largest piece.
        pieces = polygons_in(shapely.intersection(floor, box)) if box.area > 0 else []
        piece = max(pieces, key=lambda piece: piece.area, default=None)
        if piece is not None and piece.area >= _MIN_PART_M2:
            outline = shapely.get_coordinates(shapely.orient_polygons(piece).exterior)[:-1]
            rooms.append(Room(kind=kind, outline=outline))
    return rooms
