"""The files from which habitat-sim loads a scene, and what the ids in its semantic frames stand for."""

import dataclasses
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hogwild_envs.habitat.floor import to_habitat
from hogwild_envs.habitat.scenes import STAGE_ENDING, NativeScene
from hogwild_envs.scenes.categories import CEILING, FIRST_OBJECT, FLOOR, NOTHING, WALL, category_id
from hogwild_envs.scenes.glb import write_glb
from hogwild_envs.scenes.scene import Scene
from hogwild_envs.scenes.triangles import Piece, triangulate_scene

Labels = NDArray[np.int16]  # [ids, 2]: our category and instance for each of habitat-sim's ids

_Y_UP = {"up": [0, 1, 0], "front": [0, 0, -1]}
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
    points = np.concatenate([piece.vertices for piece in pieces])
    config: dict[str, Any] = {"shader_type": "flat", **_Y_UP}
    if "rgb" in sensors:
        write_glb(dataclasses.replace(scene, to_source=np.eye(4)), folder / "scene.glb")
        config["render_asset"] = "scene.glb"
    else:  # one mesh draws fastest, but habitat-sim paints a PLY black
        (folder / "scene.ply").write_bytes(_as_ply(pieces, to_habitat(points)))
        config["render_asset"] = "scene.ply"
    if "semantic" in sensors:  # habitat-sim takes this kind of PLY to have z up
        (folder / "scene_semantic.ply").write_bytes(_as_ply(pieces, points))
        config["semantic_asset"] = "scene_semantic.ply"
    labels = np.zeros((FIRST_OBJECT + len(scene.objects), 2), np.int16)
    for piece in pieces:
        labels[piece.instance] = piece.category, piece.instance
    return _write_stage(folder, config), labels


def stage_for(scene: NativeScene, folder: Path) -> str:
    return scene.handle


def labels_of(simulator: Any) -> Labels:
    """From a native scene's annotations. Categories that we have no name for become `other`."""
    objects = [item for item in simulator.semantic_scene.objects if item and item.category]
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


def _as_ply(pieces: list[Piece], points: np.ndarray) -> bytes:
    sizes = [len(piece.vertices) for piece in pieces]
    vertices = np.zeros(sum(sizes), _VERTEX)
    vertices["point"] = points
    vertices["colour"] = np.concatenate([piece.colours for piece in pieces])
    vertices["instance"] = np.repeat([piece.instance for piece in pieces], sizes)
    firsts = np.cumsum([0, *sizes[:-1]])
    corners = np.concatenate([piece.faces + first for piece, first in zip(pieces, firsts, strict=True)])
    faces = np.zeros(len(corners), _FACE)
    faces["corners"], faces["vertices"] = 3, corners
    return _PLY_HEADER.format(len(vertices), len(faces)).encode() + vertices.tobytes() + faces.tobytes()
