"""Operations on polygons with thousands of holes, on which GEOS spends the square of their number.

Rings that are far apart do not affect each other, so GEOS is given them a batch at a time.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

BATCH_RINGS = 250
MANY_RINGS = 4000  # below this, sorting rings into batches costs more than it saves

_REACH = 1.5  # in offsets: the mitre of a right angle, and a little more


def simplify(polygons: Any, tolerance: float) -> Any:
    """`shapely.simplify`, keeping the topology."""
    if not _has_many_rings(polygons):
        return shapely.simplify(polygons, tolerance)
    rings, owners = shapely.get_rings(shapely.get_parts(polygons), return_index=True)
    batches = _batches(_clusters(rings, 2 * tolerance))
    order = np.argsort(batches, kind="stable")
    collections = shapely.geometrycollections(rings[order], indices=batches[order])
    rings[order] = shapely.get_parts(shapely.simplify(collections, tolerance))
    return shapely.multipolygons(shapely.polygons(rings, indices=owners))


def erode(polygons: Any, distance: float, **style: Any) -> Any:
    """`buffer` by minus the distance. For mitres, no corner that juts may be sharper than a right angle."""
    if not _has_many_rings(polygons):
        return polygons.buffer(-distance, **style)
    parts = [_erode_part(part, distance, style) for part in shapely.get_parts(polygons)]
    eroded = shapely.get_parts(np.concatenate(parts))
    return shapely.multipolygons(eroded[~shapely.is_empty(eroded)])


def enclosed_by(rings: Sequence[NDArray[np.float64]]) -> Any:
    """`build_area` of open [K, 2] rings that do not cross."""
    if len(rings) < MANY_RINGS:
        return shapely.build_area(shapely.MultiLineString([[*ring, ring[0]] for ring in rings]))
    numbers = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
    return shapely.multipolygons(_nested(shapely.linearrings(np.concatenate(rings), indices=numbers)))


def sides_of(rings: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """[N, 4], ring after ring."""
    points, sizes = np.concatenate(rings, dtype=np.float64), np.array([len(ring) for ring in rings])
    following, ends = np.arange(1, len(points) + 1), np.cumsum(sizes)
    following[ends - 1] = ends - sizes
    return np.hstack([points, points[following]])


def _erode_part(polygon: Any, distance: float, style: dict[str, Any]) -> Any:
    if not _has_many_rings(polygon):
        return [polygon.buffer(-distance, **style)]
    rings, reach = shapely.get_rings(polygon), _REACH * distance
    batches = _batches(_clusters(rings, 2 * reach))
    # The first batch has the shell. Each other lies in a frame, whose outline is dropped afterwards.
    frame = polygon.envelope.buffer(2 * reach, join_style="mitre").exterior
    eroded = shapely.Polygon(rings[0], rings[batches == 0][1:]).buffer(-distance, **style)
    found = [shapely.get_rings(shapely.get_parts(eroded))]
    for batch in range(1, batches.max() + 1):
        eroded = shapely.Polygon(frame, rings[batches == batch]).buffer(-distance, **style)
        around = shapely.get_rings(shapely.get_parts(eroded))
        found.append(np.delete(around, shapely.bounds(around)[:, 0].argmin()))
    return _nested(np.concatenate(found))


def _nested(rings: Any) -> Any:
    """The polygons that lie inside an odd number of rings, which do not cross."""
    discs = shapely.polygons(rings)
    areas = shapely.area(discs)
    outer, inner = shapely.STRtree(shapely.point_on_surface(discs)).query(discs, predicate="contains")
    outer, inner = (side[areas[outer] > areas[inner]] for side in (outer, inner))
    depths = np.bincount(inner, minlength=len(rings))
    is_hole = depths % 2 == 1
    shells = np.arange(len(rings))
    is_own = is_hole[inner] & (depths[outer] == depths[inner] - 1)
    shells[inner[is_own]] = outer[is_own]
    order = np.lexsort((is_hole, shells))
    return shapely.polygons(rings[order], indices=np.cumsum(~is_hole[order]) - 1)


def _has_many_rings(polygons: Any) -> bool:
    if shapely.get_num_coordinates(polygons) < 4 * MANY_RINGS:
        return False
    parts = shapely.get_parts(polygons)
    return bool(len(parts) + shapely.get_num_interior_rings(parts).sum() >= MANY_RINGS)


def _clusters(rings: Any, distance: float) -> NDArray[np.integer]:
    """A number for each ring, from 0 for the first, that it shares with all within the distance."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and seldom needed

    boxes = shapely.box(*(shapely.bounds(rings) + distance * np.array([-1, -1, 1, 1])).T)
    pairs = shapely.STRtree(rings).query(boxes)
    # The longer ring of each pair goes first, as only that one is searched through an index.
    ranks = np.argsort(np.argsort(shapely.get_num_coordinates(rings)))
    pairs = pairs[:, ranks[pairs[0]] > ranks[pairs[1]]]
    shapely.prepare(rings)
    pairs = pairs[:, shapely.dwithin(rings[pairs[0]], rings[pairs[1]], distance)]
    links = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(rings),) * 2)
    return csgraph.connected_components(links, directed=False)[1]


def _batches(clusters: NDArray[np.integer]) -> NDArray[np.integer]:
    """Whole clusters, gathered in their order into batches that are numbered from 0."""
    return np.unique(np.cumsum(np.bincount(clusters))[clusters] // BATCH_RINGS, return_inverse=True)[1]
