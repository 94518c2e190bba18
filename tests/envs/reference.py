"""Slow twins of the simulator's kernels, written from the definitions and sharing no code with them."""

import numpy as np
import shapely
from scipy.sparse.csgraph import dijkstra


def blocking_segments(scene, height_m=1.5):
    walls = zip(scene.walls.segments, scene.walls.heights_m, strict=True)
    segments = [segment for segment, (bottom, top) in walls if bottom < height_m and top > 0.05]
    for corners in blocking_footprints(scene, height_m):
        segments += [[*corners[k - 1], *corners[k]] for k in range(4)]
    return np.array(segments)


def blocking_footprints(scene, height_m=1.5):
    return [item.footprint() for item in scene.objects if item.bottom_m < height_m and item.top_m > 0.05]


def ranges(segments, position, angles, max_m=np.inf):
    """Solve position + t·direction = a + s·(b − a) for every ray and segment."""
    a, along = segments[:, :2] - position, segments[:, 2:] - segments[:, :2]
    dx, dy = np.cos(angles)[:, None], np.sin(angles)[:, None]
    with np.errstate(all="ignore"):
        determinant = dx * along[:, 1] - dy * along[:, 0]
        t = (a[:, 0] * along[:, 1] - a[:, 1] * along[:, 0]) / determinant
        s = (a[:, 0] * dy - a[:, 1] * dx) / determinant
    return np.where((t > 0) & (s >= 0) & (s <= 1), t, np.inf).min(axis=1, initial=max_m)


def exact_free_space(scene, radius_m):
    """With 32-sided circles drawn inside the true ones, so distances err on the short side."""
    floor = shapely.Polygon()
    for ring in scene.floor:
        floor = floor.symmetric_difference(shapely.make_valid(shapely.Polygon(ring)))
    walls = shapely.linestrings(blocking_segments(scene).reshape(-1, 2, 2))
    solids = [*walls, *map(shapely.Polygon, blocking_footprints(scene))]
    return floor.buffer(-radius_m, quad_segs=8) - shapely.union_all(
        shapely.buffer(solids, radius_m, quad_segs=8)
    )


def shortest_distances(space, starts, goals):
    """Dijkstra on the visibility graph of the ends and of the corners that jut into `space`."""
    points, sides = [np.array([*starts, *goals])], [np.zeros((2 * len(starts), 2, 2))]
    for ring in shapely.get_rings(shapely.get_parts(shapely.orient_polygons(space))):
        here = shapely.get_coordinates(ring)[:-1]
        neighbours = np.stack([np.roll(here, 1, axis=0), np.roll(here, -1, axis=0)], axis=1) - here[:, None]
        juts = _cross(neighbours[:, 0], neighbours[:, 1]) > 0
        points.append(here[juts])
        sides.append(neighbours[juts])
    points, sides = np.concatenate(points), np.concatenate(sides)

    # Only a line that leaves both walls of a corner on one side can be part of a shortest path.
    offsets = points[None] - points[:, None]
    tangent = _cross(offsets, sides[:, None, 0]) * _cross(offsets, sides[:, None, 1]) >= -1e-12
    i, j = np.nonzero(np.triu(tangent & tangent.T, 1))
    room = space.buffer(1e-7, join_style="mitre")
    shapely.prepare(room)
    is_clear = shapely.covers(room, shapely.linestrings(np.stack([points[i], points[j]], axis=1)))
    lengths = np.zeros(tangent.shape)
    lengths[i, j] = is_clear * np.linalg.norm(offsets[i, j], axis=1)
    rows = np.arange(len(starts))
    return dijkstra(lengths, directed=False, indices=rows)[rows, rows + len(starts)]


def _cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
