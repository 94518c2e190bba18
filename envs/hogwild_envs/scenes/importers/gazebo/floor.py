"""Where a world's floor is: inside the building that its obstacles enclose, or else all around them."""

from collections.abc import Sequence

import shapely

from hogwild_envs.scenes.importers.gazebo.obstacles import OVERHEAD_M, Obstacle
from hogwild_envs.scenes.importers.outline import MIN_FLOOR_M2, polygons_in

MARGIN_M = 4.0
CRACK_M = 0.15  # narrower than any agent

_INSET_M = 1e-4  # into the outer walls, so that rounding errors leave no sliver of floor outside them
# A shed in a field encloses something too. A building has these shares of the obstacles' outline on its
# inside, and of the ground that they spread over.
_MIN_OUTLINE_SHARE = 1 / 3
_MIN_GROUND_SHARE = 1 / 4


def find_floor(obstacles: Sequence[Obstacle]) -> tuple[shapely.MultiPolygon, dict[str, float]]:
    """The floor, and the area in m² that is left out for each cause."""
    standing = shapely.union_all([obstacle.polygon for obstacle in obstacles if obstacle.is_standing])
    in_reach = [obstacle.polygon for obstacle in obstacles if obstacle.bottom_m < OVERHEAD_M]
    ground = shapely.geometrycollections(in_reach).convex_hull
    left_out = {}
    if (building := _building(standing, ground)) is None:
        west, south, east, north = ground.bounds
        region = shapely.box(west - MARGIN_M, south - MARGIN_M, east + MARGIN_M, north + MARGIN_M)
    else:
        region = building
        outside = ground.difference(building.convex_hull.buffer(CRACK_M))
        left_out["lies among obstacles outside the building"] = outside.area
    parts = polygons_in(region.difference(standing))
    small_m2 = sum(part.area for part in parts if part.area < MIN_FLOOR_M2)
    left_out[f"is in closed spaces of under {MIN_FLOOR_M2:g} m²"] = small_m2
    return shapely.MultiPolygon([part for part in parts if part.area >= MIN_FLOOR_M2]), left_out


def _building(standing: shapely.Geometry, ground: shapely.Geometry) -> shapely.Geometry | None:
    """All that lies within the outer walls, or None if the world is open."""
    blocks = polygons_in(standing.buffer(CRACK_M / 2, join_style="mitre", mitre_limit=2))
    walled = [block for block in blocks if any(map(_is_room, block.interiors))]
    if not walled:
        return None
    building = shapely.union_all([shapely.Polygon(block.exterior) for block in walled])
    shapely.prepare(building)
    inside_m = sum(block.length for block in blocks if building.intersects(block)) - building.length
    if (
        inside_m < _MIN_OUTLINE_SHARE * sum(block.length for block in blocks)
        or building.convex_hull.area < _MIN_GROUND_SHARE * ground.area
    ):
        return None
    return building.buffer(-CRACK_M / 2 - _INSET_M, join_style="mitre", mitre_limit=2)


def _is_room(hole: shapely.LinearRing) -> bool:
    """Sealing the cracks has taken a strip from all round it."""
    return bool(shapely.Polygon(hole).area + hole.length * CRACK_M / 2 >= MIN_FLOOR_M2)
