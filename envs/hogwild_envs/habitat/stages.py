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
from hogwild_envs.habitat.native_scenes import MESH_ENDINGS, STAGE_ENDING, NativeScene
from hogwild_envs.habitat.pathfinder import to_habitat
from hogwild_envs.habitat.simulators import DEFAULT_DATASET
from hogwild_envs.reading import MEGABYTE, read_json
from hogwild_envs.scenes.import_options import stage_config_of
from hogwild_envs.scenes.importers.mesh import MAX_EXTENT_M
from hogwild_envs.scenes.importers.mesh.formats import read_mesh
from hogwild_envs.scenes.importers.mesh.orientation import TURNS, configured_directions, upright_turn
from hogwild_envs.scenes.importers.mesh.voxels import TriangleSoup
from hogwild_envs.scenes.mesh_export import triangulate_scene, write_glb
from hogwild_envs.scenes.scene import Floats, Scene

Labels = NDArray[np.int16]  # [ids, 2]: our category and instance for each of habitat-sim's ids

_FILE_KEYS = ("render_asset", "collision_asset", "semantic_asset", "semantic_descriptor_filename")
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
        config |= {"render_asset": "scene.glb", **_orientation(TURNS["y"])}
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
    """A handle for it. A mesh is turned as our importer turns it, unless a navmesh has fixed its frame."""
    path = Path(scene.handle)
    if scene.dataset != DEFAULT_DATASET or path.suffix.lower() not in MESH_ENDINGS:
        return scene.handle
    config = _config_beside(path)
    if "nav_asset" in config or path.with_suffix(".navmesh").exists() or (turn := _turn_of(path)) is None:
        return scene.handle
    if not config and np.array_equal(turn, TURNS["z" if path.suffix == ".glb" else "y"]):
        return scene.handle
    config = {"render_asset": scene.handle} | config | _orientation(turn)
    if path.suffix.lower() == ".ply":  # no setting turns one
        upright = _write_ply(folder / "scene.ply", to_habitat(read_mesh(path).triangles @ turn.T))
        config |= {"render_asset": upright, "collision_asset": upright}
    return _write_stage(folder, config)


def _config_beside(mesh: Path) -> dict[str, Any]:
    """Its stage config, if any, with paths that hold in another folder."""
    path = stage_config_of(mesh)
    config = read_json(path, what="stage configuration", max_bytes=MEGABYTE) if path.is_file() else {}
    if not isinstance(config, dict):
        raise InputError(f"{path}: expected a JSON object of settings. Correct it, or remove it.")
    return config | {key: str(path.parent / str(config[key])) for key in _FILE_KEYS if config.get(key)}


@functools.cache
def _turn_of(path: Path) -> Floats | None:
    """From the mesh's frame to the plan's. None if we cannot read the mesh, which habitat-sim may yet."""
    configured = configured_directions(path)
    with suppress(InputError):
        mesh = read_mesh(path)
        if np.ptp(mesh.triangles, axis=(0, 1)).max() <= MAX_EXTENT_M:
            return upright_turn(TriangleSoup.of(mesh.triangles), mesh.stated_up, configured)
    return None


def _orientation(turn: Floats) -> dict[str, list[float]]:
    _, front, up = turn
    # habitat-sim turns -z to +z about the x axis, which stands the scene on its head.
    is_flipped = min(front[2], abs(up[1])) > 1 - 1e-5
    return {"up": (-up if is_flipped else up).tolist(), "front": front.tolist()}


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
    # The scans' ObjectNav episodes count an armchair as a chair.
    labels[labels[:, 0] == category_id("armchair"), 0] = category_id("chair")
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
