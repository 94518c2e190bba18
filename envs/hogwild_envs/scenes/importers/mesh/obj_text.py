"""An OBJ file's text, put in the form that trimesh reads correctly."""

import re

import numpy as np
import shapely

from hogwild_envs.scenes.scene import Floats

_LARGE_FACE = re.compile(r"(?m)^f(?: +\S+){5}")


def tidied_obj(text: str) -> str:
    """trimesh needs each line to start with its keyword and one space, and to have no comment after it."""
    text = re.sub(r"(?m)^ +", "", re.sub(r"#.*", "", text.replace("\t", " ")).replace("\\\n", " "))
    return _with_large_faces_split(text) if _LARGE_FACE.search(text) else text


def _with_large_faces_split(text: str) -> str:
    """trimesh splits a face as a fan, which fills in the corner of an L and the door of a wall."""
    vertices: list[list[str]] = []
    lines = []
    for line in text.split("\n"):
        keyword, *values = line.split() or [""]
        if keyword == "v":
            vertices.append(values[:3])
        if keyword == "f" and len(values) > 4:
            numbers = [int(value.partition("/")[0]) for value in values]
            corners = np.array([vertices[number - (number > 0)] for number in numbers], float)
            if triangles := _split(corners):
                line = "\n".join("f " + " ".join(values[k] for k in triangle) for triangle in triangles)
        lines.append(line)
    return "\n".join(lines)


def _split(corners: Floats) -> list[list[int]]:
    """Triangles that wind as the flat polygon does; none if it is not a simple one."""
    normal = np.cross(corners, np.roll(corners, -1, axis=0)).sum(axis=0)
    flat = np.delete(corners, np.abs(normal).argmax(), axis=1)
    polygon = shapely.Polygon(flat)
    if not polygon.is_valid:  # as when a seam joins the outline to a hole
        polygon = shapely.make_valid(polygon, method="structure", keep_collapsed=False)
    pieces = shapely.get_parts(shapely.constrained_delaunay_triangles(polygon))
    pieces = shapely.orient_polygons(pieces, exterior_cw=not shapely.LinearRing(flat).is_ccw)
    numbers = {point: k for k, point in enumerate(map(tuple, flat.tolist()))}
    triangles = [[numbers.get(point, -1) for point in piece.exterior.coords[:3]] for piece in pieces]
    return [] if any(-1 in triangle for triangle in triangles) else triangles
