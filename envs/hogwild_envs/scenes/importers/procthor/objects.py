"""A house's objects as upright boxes."""

import dataclasses
import math
import re

import numpy as np
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.generator.furniture import COLOURS
from hogwild_envs.scenes.importers.procthor.assets import (
    STANDING,
    TYPICAL,
    UNKNOWN,
    Asset,
    AssetDatabase,
    nearest_colour_name,
    stated_colour,
)
from hogwild_envs.scenes.importers.procthor.records import (
    MAX_RECORDS,
    Record,
    Vector,
    each_record,
    id_of_support,
    ids_on_the_floor,
    outlined_sides_m,
    vector,
)
from hogwild_envs.scenes.scene import Floats, SceneObject

_COUNTER = re.compile(r"Countertop_(I|L|C|Island)_(\d\d?)x(\d\d?)$")  # its shape, then its sides in feet
_FOOT_M = 0.3048
_COUNTER_DEPTH_M = 2 * _FOOT_M
_RESTING_M = 0.04  # a gap this small is contact
_THINNEST_M = 0.005


def read_objects(house: Record, rooms: shapely.STRtree, assets: AssetDatabase) -> tuple[SceneObject, ...]:
    objects: list[SceneObject] = []
    sides = shapely.geometrycollections(shapely.boundary(rooms.geometries))
    on_floor, parts_of = ids_on_the_floor(house), dict[str, range]()

    def add(record: Record, parts_below: range) -> None:
        if len(objects) > MAX_RECORDS:
            raise InputError(f"the house has more than {MAX_RECORDS:,} objects. Remove some.")
        asset = assets.find(record)
        name = str(record.get("id"))
        item = _read_object(record, asset, is_child=bool(parts_below), is_on_floor=name in on_floor)
        if asset.size_m is None and not parts_below:
            item = _within_its_room(item, sides)
        if parts_below:
            item = dataclasses.replace(item, support=min(parts_below, key=lambda k: _gap_m(objects[k], item)))
        first = len(objects)
        objects.extend(_arms(item, str(record.get("assetId"))))
        parts = parts_of[name] = range(first, len(objects))
        each_record(record, "children", lambda child: add(child, parts))

    each_record(house, "objects", lambda record: add(record, parts_of.get(id_of_support(record), range(0))))
    centres = shapely.points(np.reshape([item.centre for item in objects], (-1, 2)))
    room_of = dict(rooms.query_nearest(centres, all_matches=False).T.tolist())
    return tuple(dataclasses.replace(item, room=room_of[index]) for index, item in enumerate(objects))


def _read_object(record: Record, asset: Asset, *, is_child: bool, is_on_floor: bool) -> SceneObject:
    typical = TYPICAL.get(asset.category, UNKNOWN)
    x, y, middle_m = vector(record.get("position"), "position")
    angles_deg = vector(record.get("rotation") or dict.fromkeys("xyz", 0), "rotation")
    pitch_rad, roll_rad, yaw_rad = map(math.radians, angles_deg)
    size_m = asset.size_m or _estimated_size_m(record, asset.category, None if is_child else middle_m)
    if asset.size_m is None:
        sides_m = outlined_sides_m(record, -yaw_rad, is_on_floor=is_on_floor)
        width_m, depth_m = size_m[:2] if sides_m is None else sides_m
        size_m = width_m, depth_m, 2 * middle_m if is_on_floor else size_m[2]
    width_m, depth_m, height_m = np.maximum(_tilt(pitch_rad, roll_rad) @ size_m, _THINNEST_M).tolist()
    bottom_m = middle_m - height_m / 2
    colour = stated_colour(record)
    return SceneObject(
        category=asset.category,
        centre=(x, y),
        size_m=(width_m, depth_m),
        yaw_rad=math.remainder(-yaw_rad, math.tau),
        bottom_m=bottom_m if bottom_m > _RESTING_M else 0.0,
        top_m=max(middle_m + height_m / 2, _THINNEST_M),
        colour=colour or COLOURS[asset.colour_name or typical.colour],
        colour_name=nearest_colour_name(colour) if colour else asset.colour_name,
    )


def _estimated_size_m(record: Record, category: str, middle_m: float | None) -> Vector:
    """`middle_m` is the height of its centre, unless it stands on another object."""
    width_m, depth_m, height_m, _ = TYPICAL.get(category, UNKNOWN)
    if counter := _COUNTER.match(str(record.get("assetId"))):
        width_m, depth_m = int(counter[2]) * _FOOT_M, int(counter[3]) * _FOOT_M
    if middle_m is not None and (middle_m < height_m or (category in STANDING and middle_m < 1.3)):
        height_m = 2 * max(middle_m, 0.0)
    return width_m, depth_m, height_m


def _within_its_room(item: SceneObject, sides: shapely.Geometry) -> SceneObject:
    """An estimate that reaches through a wall is too large."""
    corners, centre = item.footprint(), shapely.Point(item.centre)
    middles = (corners + np.roll(corners, -1, axis=0)) / 2
    crossings = shapely.intersection(shapely.linestrings([middles[[1, 3]], middles[[0, 2]]]), sides)
    room_m = np.maximum(2 * shapely.distance(centre, crossings), _THINNEST_M)  # NaN without a crossing
    width_m, depth_m = np.fmin(item.size_m, room_m).tolist()
    return dataclasses.replace(item, size_m=(width_m, depth_m))


def _tilt(pitch_rad: float, roll_rad: float) -> Floats:
    """Takes a box's sides to those of the upright box around it. Unity rolls first, and yaws last."""
    cos_p, sin_p, cos_r, sin_r = np.abs([f(a) for a in (pitch_rad, roll_rad) for f in (math.cos, math.sin)])
    return np.array(
        [[cos_r, 0, sin_r], [sin_p * sin_r, cos_p, sin_p * cos_r], [cos_p * sin_r, sin_p, cos_p * cos_r]]
    )


def _arms(item: SceneObject, asset_id: str) -> list[SceneObject]:
    """An L- or C-shaped counter as straight ones. Its one box would fill the floor between them."""
    counter = _COUNTER.match(asset_id)
    width_m, depth_m = item.size_m
    if counter is None or counter[1] not in ("L", "C") or min(item.size_m) <= 1.5 * _COUNTER_DEPTH_M:
        return [item]

    def arm(offset: complex, length_m: float, quarter_turns: int) -> SceneObject:
        centre = complex(*item.centre) + offset * np.exp(1j * item.yaw_rad)
        return dataclasses.replace(
            item,
            centre=(float(centre.real), float(centre.imag)),
            size_m=(length_m, _COUNTER_DEPTH_M),
            yaw_rad=math.remainder(item.yaw_rad + quarter_turns * math.pi / 2, math.tau),
        )

    side_length_m = depth_m - _COUNTER_DEPTH_M
    sides = [
        arm(complex(side * (width_m - _COUNTER_DEPTH_M), _COUNTER_DEPTH_M) / 2, side_length_m, side)
        for side in ((1,) if counter[1] == "L" else (1, -1))
    ]
    return [arm(-0.5j * side_length_m, width_m, 0), *sides]


def _gap_m(below: SceneObject, item: SceneObject) -> float:
    """How far the centre of `item` lies outside the footprint of `below`; negative inside."""
    offset = (complex(*item.centre) - complex(*below.centre)) * np.exp(-1j * below.yaw_rad)
    return float(max(abs(offset.real) - below.size_m[0] / 2, abs(offset.imag) - below.size_m[1] / 2))
