"""A house's walls with their doors and windows cut out.

Each room has its own walls, which have no thickness, so every wall has a twin in the same place.
"""

import itertools
from typing import NamedTuple

import numpy as np
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers.procthor.assets import DOOR, GLASS, Palette
from hogwild_envs.scenes.importers.procthor.records import Record, each_record, open_boundaries, points_of
from hogwild_envs.scenes.scene import NO_INDEX, Door, Floats, Walls

_TOUCH_M = 0.02  # lines this close are the same line
_INSET_M = 0.001  # keeps twins apart, so that any renderer shows each room its own
_PROBE_M = 0.05
_SLIVER_M = 0.002


class _Wall(NamedTuple):
    name: str
    ends: Floats  # [2, 2]
    top_m: float
    surface: int
    is_open: bool

    def direction(self) -> Floats:
        span = self.ends[1] - self.ends[0]
        return span / max(np.linalg.norm(span), 1e-9)


class _Hole(NamedTuple):
    ends: Floats  # [2, 2]
    bottom_m: float
    top_m: float
    filling: int | None  # the surface of the pane or the closed door in it


def build_walls(house: Record, rooms: shapely.STRtree, palette: Palette) -> tuple[Walls, tuple[Door, ...]]:
    """Doors between two rooms stand open, whatever the file says, because no agent can open one."""
    walls = each_record(house, "walls", lambda record: _read_wall(record, palette))
    by_name = {wall.name: wall for wall in walls}
    holes = each_record(house, "windows", lambda record: _read_hole(record, by_name, palette.number(GLASS)))
    doors = []
    for hole in each_record(house, "doors", lambda record: _read_hole(record, by_name, None)):
        if door := _door(hole.ends, hole.top_m, rooms):
            doors.append(door)
        holes.append(hole if door else hole._replace(filling=palette.number(DOOR)))
    boundaries = {frozenset(map(tuple, wall.ends.round(3))): wall for wall in walls if wall.is_open}
    doors += filter(None, (_door(wall.ends, wall.top_m, rooms) for wall in boundaries.values()))
    top_m = max((wall.top_m for wall in walls), default=0.0)
    doors += filter(None, (_door(ends, top_m, rooms) for ends in open_boundaries(house)))

    hole_ends = np.reshape([hole.ends for hole in holes], (-1, 2, 2))
    faces = _faces([wall for wall in walls if not wall.is_open], house, rooms)
    rows = np.array([row for face in faces for row in _pieces(face, holes, hole_ends)]).reshape(-1, 7)
    if not len(rows):
        raise InputError('the house has no walls. Add them to "walls".')
    segments, heights_m = rows[:, :4].copy(), rows[:, 4:6].copy()
    return Walls(segments=segments, heights_m=heights_m, surfaces=rows[:, 6].astype(np.int32)), tuple(doors)


def _read_wall(record: Record, palette: Palette) -> _Wall:
    # The corners come in several orders, but holes are always measured from the first.
    corners = points_of(record, "polygon", 3, 8)
    farthest = np.linalg.norm(corners[:, :2] - corners[0, :2], axis=1).argmax()
    is_open = record.get("empty") in (True, "true", "True")
    top_m = float(corners[:, 2].max())
    return _Wall(str(record.get("id")), corners[[0, farthest], :2], top_m, palette.wall(record), is_open)


def _read_hole(record: Record, walls: dict[str, _Wall], filling: int | None) -> _Hole:
    wall = walls.get(str(record.get("wall0")))
    if wall is None:
        raise InputError(f'its "wall0" is {record.get("wall0")!r}, and no wall has that id. Correct it.')
    if "holePolygon" not in record and isinstance(box := record.get("boundingBox"), dict):  # before 1.0.0
        record = {"holePolygon": [box.get("min"), box.get("max")]}
    corners = points_of(record, "holePolygon", 2, 8)
    (first_m, _, bottom_m), (last_m, _, top_m) = corners.min(axis=0), corners.max(axis=0)
    return _Hole(wall.ends[0] + np.outer([first_m, last_m], wall.direction()), bottom_m, top_m, filling)


def _rooms_beside(ends: Floats, rooms: shapely.STRtree) -> tuple[int, int]:
    """The rooms to the left and right of a line's middle."""
    x, y = ends[1] - ends[0]
    step = np.array([-y, x]) * _PROBE_M / max(np.hypot(x, y), 1e-9)
    found = dict(
        rooms.query(shapely.points(ends.mean(axis=0) + np.stack([step, -step])), "within").T.tolist()
    )
    return found.get(0, NO_INDEX), found.get(1, NO_INDEX)


def _door(ends: Floats, height_m: float, rooms: shapely.STRtree) -> Door | None:
    """None if it leads outside."""
    left, right = _rooms_beside(ends, rooms)
    if NO_INDEX in (left, right):
        return None
    x0, y0, x1, y1 = ends.ravel().tolist()
    return Door(segment=(x0, y0, x1, y1), rooms=(left, right), height_m=float(height_m))


def _faces(walls: list[_Wall], house: Record, rooms: shapely.STRtree) -> list[_Wall]:
    """The walls that can be seen from inside, each turned to have its room on its left."""
    room_ids = {str(record.get("id")): index for index, record in enumerate(house["rooms"])}
    owners = {str(record.get("id")): room_ids.get(str(record.get("roomId"))) for record in house["walls"]}
    inner = {frozenset(map(tuple, wall.ends.round(2))) for wall in walls if "exterior" not in wall.name}
    faces = []
    for wall in walls:
        if "exterior" in wall.name and frozenset(map(tuple, wall.ends.round(2))) in inner:
            continue
        left, right = _rooms_beside(wall.ends, rooms)
        is_backwards = left == NO_INDEX or right == owners[wall.name]
        faces.append(wall._replace(ends=wall.ends[::-1]) if is_backwards else wall)
    return faces


def _pieces(wall: _Wall, holes: list[_Hole], hole_ends: Floats) -> list[list[float]]:
    """Rows of x0, y0, x1, y1, bottom, top and surface."""
    along = wall.direction()
    left = np.array([-along[1], along[0]])
    length_m = float((wall.ends[1] - wall.ends[0]) @ along)
    spans = np.sort((hole_ends - wall.ends[0]) @ along).clip(0, length_m)
    is_in_wall = (np.abs((hole_ends - wall.ends[0]) @ left) < _TOUCH_M).all(axis=1)
    cuts = np.flatnonzero(is_in_wall & (spans[:, 1] - spans[:, 0] > _TOUCH_M))

    rows = []
    for first_m, last_m in itertools.pairwise(sorted({0.0, length_m, *spans[cuts].ravel().tolist()})):
        hole = next((holes[k] for k in cuts if spans[k, 0] <= first_m and last_m <= spans[k, 1]), None)
        bands: list[tuple[float, float, int | None]] = [(0.0, wall.top_m, wall.surface)]
        if hole is not None:
            sill_m = 0.0 if hole.filling is None else min(max(hole.bottom_m, 0.0), wall.top_m)
            head_m = min(max(hole.top_m, sill_m), wall.top_m)
            bands = [
                (0.0, sill_m, wall.surface),
                (sill_m, head_m, hole.filling),
                (head_m, wall.top_m, wall.surface),
            ]
        # A face runs a little past its wall's ends, to meet the next one around an outer corner.
        reach = [first_m or -_INSET_M, last_m + _INSET_M * (last_m == length_m)]
        segment = (wall.ends[0] + np.outer(reach, along) + _INSET_M * left).ravel().tolist()
        rows += [
            [*segment, bottom_m, top_m, surface]
            for bottom_m, top_m, surface in bands
            if surface is not None and top_m - bottom_m > _SLIVER_M
        ]
    return rows
