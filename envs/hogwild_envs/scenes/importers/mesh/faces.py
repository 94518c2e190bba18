"""Faces of any number of corners, as triangles."""

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from hogwild_envs.errors import InputError
from hogwild_envs.scenes.scene import Floats

Indices = NDArray[np.int64]

MAX_TRIANGLES = 20_000_000


def check_triangle_count(count: int) -> None:
    if count > MAX_TRIANGLES:
        raise InputError(f"it has more than {MAX_TRIANGLES:,} triangles. Simplify it.")


def triangulated(vertices: Floats, corners: Indices, sizes: Indices) -> Floats:
    """[T, 3, 3], wound as the faces are. `corners` has the vertices of one face after another."""
    check_triangle_count(np.maximum(sizes - 2, 0).sum())
    if len(corners) and not 0 <= corners.min() <= corners.max() < len(vertices):
        raise ValueError("a face names a vertex that is not there")
    starts, triangles = np.cumsum(sizes) - sizes, [np.empty((0, 3, 3))]
    for size in np.unique(sizes[sizes >= 3]).tolist():
        faces = vertices[corners[starts[sizes == size, None] + np.arange(size)]]
        triangles += [faces] if size == 3 else _split(faces[np.isfinite(faces).all(axis=(1, 2))])
    return np.concatenate(triangles)


def fan(count: int) -> Indices:
    """[T, 3]: the triangles that share the first of so many corners."""
    return np.arange(max(count - 2, 0))[:, None] * (0, 1, 1) + (0, 1, 2)


def strip(count: int) -> Indices:
    """[T, 3]: each three corners in a row, all wound as the first."""
    triangles = np.arange(max(count - 2, 0))[:, None] + (0, 1, 2)
    triangles[1::2] = triangles[1::2, ::-1]
    return triangles


def _split(faces: Floats) -> list[Floats]:
    """[F, K, 3]. A fan is quickest, but one that folds over fills in the corner of an L or a doorway."""
    size = faces.shape[1]
    fans = faces[:, fan(size)]
    normals = np.cross(fans[:, :, 1] - fans[:, :, 0], fans[:, :, 2] - fans[:, :, 0])
    folds = (np.einsum("ftk,fk->ft", normals, normals.sum(axis=1)) < 0).any(axis=1)
    if size == 4:  # the other diagonal lies inside
        fans[folds] = faces[folds][:, (fan(4) + 1) % 4]
        return [fans.reshape(-1, 3, 3)]
    concave = map(_split_concave, faces[folds], normals[folds].sum(axis=1))
    return [fans[~folds].reshape(-1, 3, 3), *concave]


def _split_concave(face: Floats, normal: Floats) -> Floats:
    axis = np.abs(normal).argmax()
    across = [(axis + 1) % 3, (axis + 2) % 3]
    # A seam that joins the outline to a hole makes the polygon invalid.
    polygon = shapely.make_valid(shapely.Polygon(face[:, across]), method="structure", keep_collapsed=False)
    pieces = shapely.get_parts(shapely.constrained_delaunay_triangles(polygon))
    pieces = shapely.orient_polygons(pieces, exterior_cw=bool(normal[axis] < 0))
    flat = shapely.get_coordinates(pieces).reshape(-1, 4, 2)[:, :3].reshape(-1, 2)
    # Each point is a corner, or is where two edges cross, and then lies in the plane through the nearest.
    points = face[KDTree(face[:, across]).query(flat)[1]]
    points[:, axis] -= (flat - points[:, across]) @ normal[across] / normal[axis]
    points[:, across] = flat
    return points.reshape(-1, 3, 3)
