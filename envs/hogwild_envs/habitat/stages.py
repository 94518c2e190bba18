"""The files from which habitat-sim loads a scene, and what the ids in its semantic frames stand for."""

import dataclasses
import functools
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.categories import CEILING, FIRST_OBJECT, FLOOR, NOTHING, WALL, category_id
from hogwild_envs.errors import InputError
from hogwild_envs.habitat.floor import to_habitat
from hogwild_envs.habitat.scenes import MESH_ENDINGS, STAGE_ENDING, NativeScene
from hogwild_envs.habitat.simulators import DEFAULT_DATASET
from hogwild_envs.scenes.glb import write_glb
from hogwild_envs.scenes.import_options import Axis
from hogwild_envs.scenes.importers.mesh import MAX_EXTENT_M
from hogwild_envs.scenes.importers.mesh.loading import read_mesh
from hogwild_envs.scenes.importers.mesh.orientation import TURNS, detect_up
from hogwild_envs.scenes.importers.mesh.voxels import Soup
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.scenes.triangles import triangulate_scene

Labels = NDArray[np.int16]  # [ids, 2]: our category and instance for each of habitat-sim's ids

_VERTEX = np.dtype([("point", "<f4", 3), ("colour", "u1", 3), ("instance", "<u2")])
_FACE = np.dtype([("corners", "u1"), ("vertices", "<u4", 3)])
_PLY_HEADER = """ply
format binary_little_endian 1.0
element vertex {}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
property ushort object_id
element face {}
property list uchar uint vertex_indices
end_header
"""


def export_stage(scene: Scene, folder: Path, sensors: Collection[str]) -> tuple[str, Labels]:
    """One of our scenes, in its plan's frame. Returns its handle and its labels."""
    pieces = triangulate_scene(scene)
    triangles = np.concatenate([piece.vertices[piece.faces] for piece in pieces])
    config: dict[str, Any] = {"shader_type": "flat"}
    if "rgb" in sensors:
        write_glb(dataclasses.replace(scene, to_source=np.eye(4)), folder / "scene.glb")
        config |= {"render_asset": "scene.glb", **_orientation("y")}
    else:  # one mesh draws fastest, but habitat-sim paints a PLY black
        config["render_asset"] = _write_ply(folder / "scene.ply", to_habitat(triangles))
    if "semantic" in sensors:  # habitat-sim takes this kind of PLY to have z up
        instances = np.concatenate([np.full(piece.faces.size, piece.instance) for piece in pieces])
        config["semantic_asset"] = _write_ply(folder / "scene_semantic.ply", triangles, instances)
    labels = np.zeros((FIRST_OBJECT + len(scene.objects), 2), np.int16)
    for piece in pieces:
        labels[piece.instance] = piece.category, piece.instance
    return _write_stage(folder, config), labels


def stage_for(scene: NativeScene, folder: Path) -> str:
    """Its own handle, unless it is a bare mesh that habitat-sim would load on its side."""
    path = Path(scene.handle)
    is_prepared = path.with_suffix(".navmesh").exists() or path.with_suffix(STAGE_ENDING).exists()
    if is_prepared or scene.dataset != DEFAULT_DATASET or path.suffix.lower() not in MESH_ENDINGS:
        return scene.handle
    up = _up_of(path)
    if up is None or up == ("z" if path.suffix == ".glb" else "y"):
        return scene.handle
    if path.suffix.lower() != ".ply":
        return _write_stage(folder, {"render_asset": scene.handle, **_orientation(up)})
    upright = to_habitat(read_mesh(path).triangles @ TURNS[up].T)  # no setting turns a PLY
    return _write_stage(folder, {"render_asset": _write_ply(folder / "scene.ply", upright)})


@functools.cache
def _up_of(path: Path) -> Axis | None:
    """None if we cannot read the mesh, which habitat-sim may yet."""
    with suppress(InputError):
        mesh = read_mesh(path)
        if np.ptp(mesh.triangles, axis=(0, 1)).max() <= MAX_EXTENT_M:
            return mesh.stated_up or detect_up(Soup.of(mesh.triangles))
    return None


def _orientation(up: Axis) -> dict[str, list[float]]:
    return {"up": TURNS[up][2].tolist(), "front": TURNS[up][1].tolist()}


def labels_of(simulator: Any) -> Labels:
    """From a native scene's annotations. Categories that we have no name for become `other`."""
    annotations = simulator.semantic_scene
    objects = [item for item in (annotations.objects if annotations else ()) if item and item.category]
    if not objects:
        raise InputError("It has no semantic annotations. Give its dataset's config, or drop that sensor.")
    most = np.iinfo(np.int16).max - FIRST_OBJECT
    categories = {
        item.semantic_id: category_id(item.category.name())
        for item in objects
        if 0 <= item.semantic_id <= most
    }
    labels = np.full((max(categories, default=0) + 1, 2), NOTHING, np.int16)
    for number, category in categories.items():
        labels[number] = category, category if category in (WALL, FLOOR, CEILING) else FIRST_OBJECT + number
    return labels


def _write_stage(folder: Path, config: dict[str, Any]) -> str:
    path = folder / f"scene{STAGE_ENDING}"
    path.write_text(json.dumps(config))
    return str(path)


def _write_ply(path: Path, triangles: np.ndarray, instances: np.ndarray | int = 0) -> str:
    """Returns its name."""
    points, corners = triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3)
    vertices, faces = np.zeros(len(points), _VERTEX), np.zeros(len(triangles), _FACE)
    vertices["point"], vertices["instance"] = points, instances
    vertices, places = np.unique(vertices.view(f"V{_VERTEX.itemsize}"), return_inverse=True)
    faces["corners"], faces["vertices"] = 3, places[corners]
    path.write_bytes(
        _PLY_HEADER.format(len(vertices), len(faces)).encode() + vertices.tobytes() + faces.tobytes()
    )
    return path.name
