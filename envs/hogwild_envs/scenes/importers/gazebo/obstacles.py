"""How high a world's floor is, and which of its shapes are in a ground robot's way."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers.gazebo.shapes import Circle, Ground, Rectangle, Shape, Solid, Unsupported
from hogwild_envs.scenes.importers.outline import MAX_WALLS

FLAT_M = 0.05  # the simulator's bodies step over this
LOWEST_BODY_M, TALLEST_BODY_M = 0.1, 10.0  # the range of the setting `height_m`
OVERHEAD_M = 2.0  # about a door's height, which no ground robot exceeds
MAX_OVERLAPS = 30_000

_NAMED = 5
_SLAB_SLENDERNESS = 10  # a slab is at least this many times as wide as it is high
_SLAB_OVERHANG_M = 0.5  # outer walls may stand beside a slab rather than on it
_BARE_SLAB_M = 0.3  # a higher one with nothing on it is a block
_MIN_SLAB_M2 = 5.0  # less is the foot of a table, or a step
_SLAB_LEVELS = 5  # only so many of the largest are tried, as each is compared with every shape


class Obstacle(NamedTuple):
    polygon: shapely.Polygon
    footprint: Rectangle | Circle
    bottom_m: float
    top_m: float

    @property
    def is_standing(self) -> bool:
        """Whether no body passes under it."""
        return self.bottom_m < LOWEST_BODY_M


def find_obstacles(shapes: Sequence[Shape]) -> tuple[float, list[Obstacle]]:
    """The floor's height in the world, and the obstacles with their heights above it."""
    solids = _outlined([shape for shape in shapes if isinstance(shape, Solid)])
    floor_m = _floor_height_m(solids, [shape.top_m for shape in shapes if isinstance(shape, Ground)])

    def heights_m(shape: Obstacle | Unsupported) -> tuple[float, float]:
        # Micrometres: rounding errors must not lift a rug into the way, nor a wall off the floor.
        bottom_m, top_m = (round(height_m - floor_m, 6) for height_m in (shape.bottom_m, shape.top_m))
        return max(bottom_m, 0.0), min(top_m, TALLEST_BODY_M)

    def is_within(shape: Obstacle | Unsupported, reach_m: float) -> bool:
        bottom_m, top_m = heights_m(shape)
        return bottom_m < reach_m and top_m > FLAT_M

    others = [shape for shape in shapes if isinstance(shape, Unsupported) and is_within(shape, OVERHEAD_M)]
    if others:
        raise _refusal(list(dict.fromkeys(shape.cause for shape in others)))
    if not any(is_within(solid, OVERHEAD_M) for solid in solids):
        raise InputError(
            "it has no obstacles, so its floor has no size. Give it a static box or cylinder "
            "with a <collision>; a <visual> does not count."
        )
    kept = (solid for solid in solids if is_within(solid, TALLEST_BODY_M))
    return floor_m, [Obstacle(solid.polygon, solid.footprint, *heights_m(solid)) for solid in kept]


def _refusal(causes: list[str]) -> InputError:
    more = [f"and {len(causes) - _NAMED:,} more"] if len(causes) > _NAMED else []
    return InputError(
        f"{'; '.join(causes[:_NAMED] + more)}. Only static, upright boxes and cylinders that are in the file "
        "itself may be in a robot's way. Replace the rest with those, or remove it."
    )


def _outlined(solids: Sequence[Solid]) -> list[Obstacle]:
    """With their heights still in the world's frame."""
    counts = [solid.footprint.sides for solid in solids]
    if sum(counts) > MAX_WALLS:
        raise InputError(
            f"its shapes have {sum(counts):,} sides; the limit is {MAX_WALLS:,}. "
            "Check that it is in metres, or split it."
        )
    if not solids:
        return []
    points = np.concatenate([solid.footprint.outline() for solid in solids])
    polygons = shapely.polygons(shapely.linearrings(points, indices=np.repeat(range(len(solids)), counts)))
    _check_overlaps(polygons)
    return [
        Obstacle(polygon, solid.footprint, solid.bottom_m, solid.top_m)
        for polygon, solid in zip(polygons, solids, strict=True)
    ]


def _check_overlaps(polygons: np.ndarray) -> None:
    """Merging takes time and memory for every pair that overlaps, and a small file can have millions."""
    tree, overlaps = shapely.STRtree(polygons), 0
    for first in range(0, len(polygons), 16):
        batch = polygons[first : first + 16]
        overlaps += tree.query(batch, predicate="intersects").shape[1] - len(batch)
        if overlaps > 2 * MAX_OVERLAPS:
            raise InputError(f"more than {MAX_OVERLAPS:,} pairs of its shapes overlap. Simplify it.")


def _floor_height_m(solids: Sequence[Obstacle], planes_m: Sequence[float]) -> float:
    """That of the highest plane, or else 0, unless everything stands on a slab."""
    floor_m = max(planes_m, default=0.0)
    levels: dict[float, list[Obstacle]] = defaultdict(list)
    for solid in solids:
        if solid.footprint.width_m >= _SLAB_SLENDERNESS * max(solid.top_m - floor_m, FLAT_M):
            levels[round(solid.top_m, 3)].append(solid)
    widest = sorted(levels, key=lambda level: -sum(slab.polygon.area for slab in levels[level]))
    for level in sorted(widest[:_SLAB_LEVELS]):
        slabs = [slab for slab in levels[level] if slab.bottom_m <= max(floor_m, 0.0) + FLAT_M]
        top_m = max((slab.top_m for slab in slabs), default=None)
        if top_m is not None and (top_m > floor_m or not planes_m) and _bear_all(slabs, solids, floor_m):
            floor_m = top_m
    return floor_m


def _bear_all(slabs: Sequence[Obstacle], solids: Sequence[Obstacle], floor_m: float) -> bool:
    """Whether shapes with one top are the floor, and not a platform among other obstacles."""
    top_m, own = slabs[0].top_m, set(map(id, slabs))
    low_m, high_m = min(floor_m, top_m) + FLAT_M, top_m + OVERHEAD_M
    others = [solid for solid in solids if id(solid) not in own and solid.top_m > low_m]
    is_buried = top_m < floor_m and all(solid.bottom_m > top_m + FLAT_M for solid in others)
    is_block = not others and top_m - floor_m > _BARE_SLAB_M
    area = shapely.union_all([slab.polygon for slab in slabs])
    if is_buried or is_block or area.area < _MIN_SLAB_M2:
        return False
    area = area.buffer(_SLAB_OVERHANG_M, join_style="mitre")
    shapely.prepare(area)
    return all(area.covers(solid.polygon) for solid in others if solid.bottom_m < high_m)
