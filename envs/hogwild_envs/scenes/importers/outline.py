"""Outlines of floors, which all importers share: tracing one from grid cells, checking it, and its Scene."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy
import shapely
from numpy.typing import NDArray

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.polygons import simplify
from hogwild_envs.scenes.scene import NO_INDEX, Floats, LeftOut, Room, Scene, Walls

MAX_EXTENT_M = 5_000.0
MAX_COORDINATE_M = 1e8  # leaves room for UTM coordinates
MAX_WALLS = 200_000
MIN_FLOOR_M2 = 2.0
MIN_WIDTH_M = 0.3
CEILING_M = 2.5
FAR_FROM_ORIGIN_M = 10_000.0  # single precision resolves a millimetre up to here
MAX_CELL_EDGES = 2_000_000
MAX_RINGS = 20_000  # simplifying takes time in proportion to their square

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

# East, north, west and south as (x, y): one further is a left turn.
_STEPS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
# The corner of a cell at which the edge that runs each way around it starts.
_STARTS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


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
    shift = np.floor(lower_left) if np.abs(lower_left).max() > FAR_FROM_ORIGIN_M else np.zeros(2)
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


def trace(mask: Mask) -> shapely.MultiPolygon:
    """A valid outline of `mask`, in which cell [row, column] is the unit square at (column, row).

    Square corners stay square. Staircases, and corners where two cells meet only diagonally, are cut
    through the middles of the cells' edges. So a diagonal line of unset cells is a wall with some
    thickness, and every cell's centre stays on its own side.
    """
    cells, headings = _boundary_edges(mask)
    if len(cells) == 0:
        return shapely.MultiPolygon()
    starts = cells + _STARTS[headings]
    ends = starts + _STEPS[headings]
    following, turns, pinched = _link(starts, ends, headings, width=mask.shape[1] + 1)
    preceding = np.argsort(following)

    is_step = turns * turns[preceding] == -1
    is_cut = (turns != 0) & (pinched | is_step | is_step[following])
    # Each edge offers its middle and its end.
    points = np.stack([(starts + ends) / 2, ends], axis=1)
    wanted = np.stack([is_cut | is_cut[preceding], (turns != 0) & ~is_cut], axis=1)

    order, ring_of_edge = _cycles(following)
    if ring_of_edge[-1] >= MAX_RINGS:
        raise InputError(
            f"its floor has more than {MAX_RINGS:,} separate obstacles. Crop the map, or clean up its noise."
        )
    rings = shapely.linearrings(
        points[order][wanted[order]], indices=np.repeat(ring_of_edge, wanted[order].sum(axis=1))
    )
    x, y = cells[order[np.flatnonzero(np.diff(ring_of_edge, prepend=-1))]].T
    island_of_ring = scipy.ndimage.label(mask)[0][y, x] - 1
    shell_first = np.lexsort((~shapely.is_ccw(rings), island_of_ring))
    return shapely.multipolygons(shapely.polygons(rings[shell_first], indices=island_of_ring[shell_first]))


def _is_wide(part: shapely.Polygon) -> bool:
    # The band along the boundary covers at most this much, which spares most floors the erosion.
    radius_m = MIN_WIDTH_M / 2
    band_m2 = radius_m * part.length + np.pi * radius_m**2 * shapely.get_num_interior_rings(part)
    return bool(part.area > band_m2 or not part.buffer(-radius_m, quad_segs=2).is_empty)


def _boundary_edges(mask: Mask) -> tuple[Indices, Indices]:
    """For each edge between a set and an unset cell: the set one as (x, y), and the heading that has
    it on the left."""
    padded = np.pad(mask, 1)
    on_the_right = (padded[:-2, 1:-1], padded[1:-1, 2:], padded[2:, 1:-1], padded[1:-1, :-2])
    exposed = [mask & ~neighbour for neighbour in on_the_right]
    counts = [np.count_nonzero(side) for side in exposed]
    if sum(counts) > MAX_CELL_EDGES:
        raise InputError(
            f"the outline of its floor has {sum(counts):,} cell edges; the limit is {MAX_CELL_EDGES:,}. "
            "Crop the map, or clean up its noise."
        )
    y, x = np.divmod(np.concatenate([np.flatnonzero(side) for side in exposed]), mask.shape[1])
    return np.stack([x, y], axis=1), np.repeat(np.arange(4), counts)


def _link(starts: Indices, ends: Indices, headings: Indices, width: int) -> tuple[Indices, Indices, Mask]:
    """For each edge: the next one, the turn onto it (left is 1), and whether there was a choice."""
    keys = (starts @ [1, width]) * 4 + headings
    by_key = np.argsort(keys)
    sorted_keys = keys[by_key]
    following, turns, choices = (np.zeros(len(keys), dtype=np.intp) for _ in range(3))
    for turn in (-1, 0, 1):  # left wins, which keeps cells apart that touch only at a corner
        sought = (ends @ [1, width]) * 4 + (headings + turn) % 4
        place = np.minimum(np.searchsorted(sorted_keys, sought), len(keys) - 1)
        found = sorted_keys[place] == sought
        following[found], turns[found] = by_key[place[found]], turn
        choices += found
    return following, turns, choices > 1


def _cycles(following: Indices) -> tuple[Indices, Indices]:
    """The edges ring by ring in walking order, and the ring of each."""
    successor = following.tolist()
    order: list[int] = []
    lengths = []
    for first in range(len(successor)):
        edge, before = first, len(order)
        while successor[edge] >= 0:
            order.append(edge)
            successor[edge], edge = -1, successor[edge]
        if len(order) > before:
            lengths.append(len(order) - before)
    return np.array(order), np.repeat(np.arange(len(lengths)), lengths)
