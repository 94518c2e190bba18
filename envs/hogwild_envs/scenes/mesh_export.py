"""A scene as coloured triangles, and as binary glTF for other simulators."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from hogwild_envs.categories import CATEGORIES, CEILING, FIRST_OBJECT, FLOOR, WALL
from hogwild_envs.errors import InputError, import_extra
from hogwild_envs.files import OutputKind, starts_with
from hogwild_envs.scenes.import_options import stage_config_of
from hogwild_envs.scenes.scene import NO_INDEX, Colour, Floats, Scene
from hogwild_envs.scenes.solids import (
    BARE_FLOOR,
    CEILING_SURFACE,
    SKIN_M,
    Solids,
    face_colours,
    main_direction_rad,
    object_solids,
    part_solids,
    wall_solids,
)

# [axis, side, corner, xyz]: the faces of a cube, anticlockwise from outside.
_SQUARE = np.array([[1, -1, -1], [1, 1, -1], [1, 1, 1], [1, -1, 1]])
_CUBE = np.array([[np.roll(face, axis, axis=1) for face in (_SQUARE, -_SQUARE[::-1])] for axis in range(3)])

VERSION = 1
_UNLIT = "KHR_materials_unlit"
_STAGE_SETTINGS = {"up": [0, 1, 0], "front": [0, 0, -1], "shader_type": "flat"}

MESH = OutputKind("a mesh", starts_with(rb'glTF.*"hogwild_version"'), (".glb",))
STAGE_CONFIG = OutputKind(
    "a stage config",
    starts_with(rb'\{"render_asset": "[^"]*", ' + re.escape(json.dumps(_STAGE_SETTINGS)[1:].encode()) + b"$"),
)


class InstanceMesh(NamedTuple):
    """The triangles of one instance."""

    name: str
    category: int
    instance: int
    vertices: Floats  # [V, 3], in the plan frame
    faces: NDArray[np.int64]  # [F, 3], anticlockwise from the side that is seen
    colours: NDArray[np.uint8]  # [V, 3], shaded


def triangulate_scene(scene: Scene) -> list[InstanceMesh]:
    """The walls, floor and ceiling, where there are any, and then each object."""
    direction_rad = main_direction_rad(scene)
    floor = shapely.make_valid(scene.floor_shape())
    roof = shapely.union_all([shapely.Polygon(part.exterior) for part in _polygons(floor)])
    ceiling = _sheet([(roof, CEILING_SURFACE.colour)], scene.ceiling_m, faces_up=False)
    pieces = [
        InstanceMesh("wall", WALL, WALL, *_walls(wall_solids(scene), direction_rad)),
        InstanceMesh("floor", FLOOR, FLOOR, *_sheet(_floors_by_room(scene, floor), 0.0, faces_up=True)),
        InstanceMesh("ceiling", CEILING, CEILING, *ceiling),
    ]
    objects = object_solids(scene)
    parts = part_solids(scene, objects)
    for instance, category in enumerate(objects.labels[:, 0].tolist(), FIRST_OBJECT):
        triangles = _boxes(parts.take(parts.labels[:, 1] == instance), direction_rad, axes=[0, 1, 2])
        pieces.append(InstanceMesh(f"{CATEGORIES[category]}_{instance}", category, instance, *triangles))
    return [piece for piece in pieces if len(piece.faces)]


def write_glb(scene: Scene, path: str | Path) -> None:
    """Write a node for each instance, in Habitat's frame, with the shading baked into vertex colours."""
    trimesh = import_extra("trimesh", extra="meshes", needed_for="Writing a GLB")
    model = trimesh.Scene(metadata={"hogwild_version": VERSION, "name": scene.name})
    for piece in triangulate_scene(scene):
        x, y, z = (piece.vertices + scene.origin).T
        mesh = trimesh.Trimesh(
            np.column_stack([x, z, -y]),
            piece.faces,
            vertex_colors=piece.colours,
            metadata={"category": piece.category, "instance": piece.instance},
            process=False,
        )
        model.add_geometry(mesh, node_name=piece.name, geom_name=piece.name)
    if model.is_empty:
        raise InputError(
            f"Scene {scene.name!r} has no floor, walls or objects, so there is nothing to export."
        )
    content = trimesh.exchange.gltf.export_glb(model, include_normals=True, tree_postprocessor=_make_unlit)
    MESH.write(Path(path), content)


def write_stage_config(glb: Path) -> None:
    """Without this beside it, habitat-sim takes a GLB to have z up, and lays ours on its side."""
    STAGE_CONFIG.write(
        stage_config_of(glb), json.dumps({"render_asset": glb.name, **_STAGE_SETTINGS}).encode()
    )


def _boxes(solids: Solids, direction_rad: float, axes: list[int]) -> tuple[Any, Any, Any]:
    """The faces across the given axes of each box."""
    corners = _CUBE[axes].reshape(-1, 3) * solids.halves[:, None]
    turned = (corners[..., 0] + 1j * corners[..., 1]) * np.exp(1j * solids.yaws_rad)[:, None]
    vertices = np.stack([turned.real, turned.imag, corners[..., 2]], axis=-1) + solids.centres[:, None]
    colours = face_colours(solids, direction_rad)[:, axes].reshape(-1, 3).repeat(8, axis=0)
    faces = np.arange(len(colours)).reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]]
    return vertices.reshape(-1, 3), faces.reshape(-1, 3), colours


def _walls(walls: Solids, direction_rad: float) -> tuple[Any, Any, Any]:
    """The two sides of each wall, and the underside of each that has a thickness."""
    vertices, faces, colours = _boxes(walls, direction_rad, axes=[1, 2])
    kept = np.tile([True, True, False, False], (len(walls.halves), 1))
    kept[:, 3] = walls.halves[:, 1] > SKIN_M
    corners = kept.ravel().repeat(4)
    return vertices[corners], faces[: 2 * kept.sum()], colours[corners]


def _polygons(shape: Any) -> list[Any]:
    return [part for part in shapely.get_parts(shapely.get_parts(shape)) if part.area > 0]


def _floors_by_room(scene: Scene, floor: Any) -> list[tuple[Any, Colour]]:
    regions = []
    for room in scene.rooms:
        if room.floor_surface != NO_INDEX and len(room.outline) > 2:
            outline = shapely.make_valid(
                shapely.Polygon(room.outline), method="structure", keep_collapsed=False
            )
            regions.append((floor.intersection(outline), scene.surfaces[room.floor_surface].colour))
            floor = shapely.MultiPolygon(_polygons(floor.difference(outline)))
    return [*regions, (floor, BARE_FLOOR.colour)]


def _sheet(regions: list[tuple[Any, Colour]], height_m: float, *, faces_up: bool) -> tuple[Any, Any, Any]:
    corners, colours = [np.zeros((0, 2))], []
    for region, colour in regions:
        for polygon in _polygons(region):
            triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(polygon))
            oriented = shapely.orient_polygons(triangles, exterior_cw=not faces_up)
            corners.append(shapely.get_coordinates(oriented).reshape(-1, 4, 2)[:, :3].reshape(-1, 2))
            colours += [colour] * len(corners[-1])
    vertices = np.column_stack([np.concatenate(corners), np.full(len(colours), height_m)])
    return vertices, np.arange(len(colours)).reshape(-1, 3), np.array(colours, np.uint8)


def _make_unlit(tree: dict[str, Any]) -> None:
    tree["extensionsUsed"] = [_UNLIT]
    tree["materials"] = [{"pbrMetallicRoughness": {"metallicFactor": 0.0}, "extensions": {_UNLIT: {}}}]
    for mesh in tree["meshes"]:
        for primitive in mesh["primitives"]:
            primitive["material"] = 0
