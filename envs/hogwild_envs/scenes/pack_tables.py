"""A scene as rows of the tables that a pack holds, and back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.scenes.scene import NO_INDEX, Door, Room, Scene, SceneObject, Surface, Walls

Tables = dict[str, NDArray[Any]]

_REAL, _INDEX, _BYTE = "<f8", "<i4", "u1"
_WORD = _INDEX  # a row of the pack's words

# Indices count within their own scene. Points are those of the floor's rings, then of the rooms.
ROW_TYPES: dict[str, np.dtype[Any]] = {
    "scenes": np.dtype(
        [
            ("ceiling_m", _REAL),
            ("storey", _INDEX),
            ("source", _WORD),
            ("mesh", _WORD),
            ("to_source", _REAL, (4, 4)),
        ]
    ),
    "points": np.dtype([("xy", _REAL, 2)]),
    "rings": np.dtype([("point_count", _INDEX)]),
    "walls": np.dtype([("segment", _REAL, 4), ("heights_m", _REAL, 2), ("surface", _INDEX)]),
    "rooms": np.dtype([("kind", _WORD), ("point_count", _INDEX), ("floor_surface", _INDEX)]),
    "doors": np.dtype([("segment", _REAL, 4), ("rooms", _INDEX, 2), ("height_m", _REAL)]),
    "objects": np.dtype(
        [
            ("category", _WORD),
            ("centre", _REAL, 2),
            ("size_m", _REAL, 2),
            ("yaw_rad", _REAL),
            ("bottom_m", _REAL),
            ("top_m", _REAL),
            ("colour", _BYTE, 3),
            ("colour_name", _WORD),
            ("room", _INDEX),
            ("support", _INDEX),
        ]
    ),
    "surfaces": np.dtype([("colour", _BYTE, 3), ("texture", _WORD)]),
}

_WORD_FIELDS = {"source", "mesh", "kind", "category", "colour_name", "texture"}
_TABLE_INDEXED_BY = {
    "surface": "surfaces",
    "floor_surface": "surfaces",
    "room": "rooms",
    "rooms": "rooms",
    "support": "objects",
}


def to_tables(scene: Scene, number_word: Callable[[str], int]) -> Tables:
    def cell(record: object, field: str) -> Any:
        value = getattr(record, field)
        if field in _WORD_FIELDS:
            return NO_INDEX if value is None else number_word(value)
        return value

    def rows(table: str, records: Sequence[object]) -> NDArray[Any]:
        fields = ROW_TYPES[table].names or ()
        return np.array([tuple(cell(record, f) for f in fields) for record in records], ROW_TYPES[table])

    def columns(table: str, *values: Any) -> NDArray[Any]:
        array = np.zeros(len(values[0]), ROW_TYPES[table])
        for field, column in zip(array.dtype.names or (), values, strict=True):
            array[field] = column
        return array

    outlines = [*scene.floor, *(room.outline for room in scene.rooms)]
    rooms = [(number_word(room.kind), len(room.outline), room.floor_surface) for room in scene.rooms]
    return {
        "scenes": rows("scenes", [scene]),
        "points": columns("points", np.concatenate([np.empty((0, 2)), *outlines])),
        "rings": columns("rings", [len(ring) for ring in scene.floor]),
        "walls": columns("walls", scene.walls.segments, scene.walls.heights_m, scene.walls.surfaces),
        "rooms": np.array(rooms, ROW_TYPES["rooms"]),
        "doors": rows("doors", scene.doors),
        "objects": rows("objects", scene.objects),
        "surfaces": rows("surfaces", scene.surfaces),
    }


def find_fault(tables: Tables, word_count: int) -> str | None:
    """What makes these rows no scene, if anything. Kernels trust a scene's numbers and indices."""
    if len(tables["scenes"]) != 1:
        return "it does not have exactly one row of `scenes`"
    for table, rows in tables.items():
        for field in (rows.dtype.names or ()) if len(rows) else ():
            column = rows[field]
            if column.dtype.kind == "f" and not np.isfinite(column).all():
                return f"{table}.{field} is not finite"
            if field in _WORD_FIELDS or field in _TABLE_INDEXED_BY:
                is_word = field in _WORD_FIELDS
                lowest = 0 if is_word and field != "mesh" else NO_INDEX
                limit = word_count if is_word else len(tables[_TABLE_INDEXED_BY[field]])
                if column.min() < lowest or column.max() >= limit:
                    return f"{table}.{field} refers to a row that is not there"
    counts = _point_counts(tables)
    if sum(counts) != len(tables["points"]) or min(counts, default=3) < 3:
        return "its outlines do not match its points"
    return None


def _point_counts(tables: Tables) -> list[int]:
    return tables["rings"]["point_count"].tolist() + tables["rooms"]["point_count"].tolist()


def from_tables(name: str, tables: Tables, words: list[str]) -> Scene:
    def records(table: str) -> list[dict[str, Any]]:
        rows = tables[table]
        fields = rows.dtype.names or ()
        columns = []
        for field in fields:
            column = rows[field].tolist()
            if field in _WORD_FIELDS:
                column = [None if word == NO_INDEX else words[word] for word in column]
            elif rows[field].ndim > 1:
                column = map(tuple, column)
            columns.append(column)
        return [dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)]

    outlines = np.split(tables["points"]["xy"].copy(), np.cumsum(_point_counts(tables), dtype=int))[:-1]
    ring_count = len(tables["rings"])
    walls = tables["walls"]
    (header,) = records("scenes")
    header["to_source"] = np.array(header["to_source"])
    return Scene(
        name=name,
        floor=tuple(outlines[:ring_count]),
        walls=Walls(
            segments=walls["segment"].copy(),
            heights_m=walls["heights_m"].copy(),
            surfaces=walls["surface"].copy(),
        ),
        rooms=tuple(
            Room(kind=room["kind"], outline=outline, floor_surface=room["floor_surface"])
            for room, outline in zip(records("rooms"), outlines[ring_count:], strict=True)
        ),
        doors=tuple(Door(**door) for door in records("doors")),
        objects=tuple(SceneObject(**item) for item in records("objects")),
        surfaces=tuple(Surface(**surface) for surface in records("surfaces")),
        **header,
    )
