"""What the importers of flat plans share: from the outline of a floor to a Scene."""

from collections.abc import Mapping, Sequence

import numpy as np
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.polygons import simplify
from hogwild_envs.scenes.scene import NO_INDEX, Floats, LeftOut, Room, Scene, Walls

MAX_EXTENT_M = 5_000.0
MAX_COORDINATE_M = 1e8  # leaves room for UTM coordinates
MAX_WALLS = 200_000
MIN_FLOOR_M2 = 2.0
MIN_WIDTH_M = 0.3
CEILING_M = 2.5

_FAR_FROM_ORIGIN_M = 10_000.0  # single precision resolves a millimetre up to here


def check_extent(points: Floats, cure: str) -> None:
    """Refuse [N, 2] points that no building could have."""
    if not (np.abs(points) <= MAX_COORDINATE_M).all():
        raise InputError(f"it has coordinates beyond the limit of {MAX_COORDINATE_M:g} m. {cure}")
    extent_m = np.ptp(points, axis=0).max()
    if extent_m > MAX_EXTENT_M:
        raise InputError(f"it is {extent_m:,.0f} m across; the limit is {MAX_EXTENT_M:,.0f} m. {cure}")


def check_room_to_walk(floor: shapely.Geometry, cure: str) -> None:
    parts = sorted(polygons_in(floor), key=lambda part: -part.area)
    roomy = (part for part in parts if part.area >= MIN_FLOOR_M2)
    if not any(_is_wide(part) for part in roomy):
        raise no_room_error(parts[0].area if parts else 0.0, cure)


def no_room_error(largest_m2: float, cure: str) -> InputError:
    return InputError(
        f"there is no room to walk: the largest free area is {largest_m2:.2f} m², and an agent needs "
        f"{MIN_FLOOR_M2:g} m² at least {MIN_WIDTH_M:g} m wide. {cure}"
    )


def polygons_in(geometry: shapely.Geometry) -> list[shapely.Polygon]:
    """The parts that have area, without the lines and points that repair and clipping leave."""
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return [part for part in parts if isinstance(part, shapely.Polygon) and part.area > 0]


def rings_of(polygons: Sequence[shapely.Polygon]) -> list[Floats]:
    """Closed [K, 2] rings, each with its polygon on its left."""
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.orient_polygons(polygons))]


def simplified(floor: shapely.MultiPolygon, tolerance: float) -> shapely.Geometry:
    """Fewer vertices within `tolerance`. No ring crosses or touches another, so nothing leaks."""
    for attempt in (tolerance, tolerance / 2):
        result = simplify(floor, attempt)
        if result.is_valid:  # older GEOS releases can move a ring past a small hole
            return result
    return floor


def scene_from_floor(
    floor: shapely.Geometry,
    *,
    name: str,
    source: str,
    partitions: Sequence[Floats] = (),
    rooms: Sequence[Room] = (),
    left_out: Mapping[str, float] | None = None,
) -> Scene:
    """A scene walled along the edge of `floor` and along the [K, 2] lines in `partitions`.

    `left_out` has the area in m² for each cause.
    """
    lower_left = np.array(floor.bounds[:2])
    shift = np.floor(lower_left) if np.abs(lower_left).max() > _FAR_FROM_ORIGIN_M else np.zeros(2)
    to_source = np.eye(4)
    to_source[:2, 3] = shift

    rings = rings_of(polygons_in(floor))
    segments = np.concatenate([np.hstack([line[:-1], line[1:]]) for line in [*rings, *partitions]])
    if len(segments) > MAX_WALLS:
        raise InputError(f"it has {len(segments):,} walls; the limit is {MAX_WALLS:,}. Crop or clean it.")
    return Scene(
        name=name,
        floor=tuple(ring[:-1] - shift for ring in rings),
        walls=Walls(
            segments=segments - np.tile(shift, 2),
            heights_m=np.tile([0.0, CEILING_M], (len(segments), 1)),
            surfaces=np.full(len(segments), NO_INDEX, dtype=np.int32),
        ),
        rooms=tuple(Room(kind=room.kind, outline=room.outline - shift) for room in rooms),
        ceiling_m=CEILING_M,
        source=source,
        to_source=to_source,
        left_out=tuple(LeftOut(area_m2=m2, cause=cause) for cause, m2 in (left_out or {}).items() if m2 > 0),
    )


def _is_wide(part: shapely.Polygon) -> bool:
    # The band along the boundary covers at most this much, which spares most floors the erosion.
    radius_m = MIN_WIDTH_M / 2
    band_m2 = radius_m * part.length + np.pi * radius_m**2 * shapely.get_num_interior_rings(part)
    return bool(part.area > band_m2 or not part.buffer(-radius_m, quad_segs=2).is_empty)
